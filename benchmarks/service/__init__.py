"""What the proxy adds to a search, and how it stands load."""
