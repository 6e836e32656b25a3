"""A caller's own search: planning it, fetching its hits and rewriting the reply. No server."""
