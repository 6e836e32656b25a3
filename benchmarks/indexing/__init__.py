"""How fast and how truly files are loaded."""
