"""`Searcher`: an index's hits, query relaxation where they are few, and their ranking."""
