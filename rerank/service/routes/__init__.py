"""rerank's own routes, and those of other re-ranking services."""
