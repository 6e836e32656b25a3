"""The embedded index and Elasticsearch, behind one protocol."""
