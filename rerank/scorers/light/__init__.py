"""Model folders, and all that their scores depend on: words, windows and engines."""
