"""The embedded index: tantivy, on disk, with no server."""
