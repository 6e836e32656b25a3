"""The reproductions in docs/papers.md."""
