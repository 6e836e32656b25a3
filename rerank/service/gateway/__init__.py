"""Elasticsearch's search, passed on and re-ranked."""
