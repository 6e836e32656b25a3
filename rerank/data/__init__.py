"""Groups of a question and its texts: read from labelled files, or mined from a corpus."""
