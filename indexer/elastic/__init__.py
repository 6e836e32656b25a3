"""Indexes in Elasticsearch or OpenSearch."""
