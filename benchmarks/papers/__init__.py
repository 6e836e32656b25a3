"""The reproductions in docs/reference/papers.md."""
