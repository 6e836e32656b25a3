"""Files as people save them, read into rows."""
