"""From a question to answers: an index, a wider search where it finds little, and a reranker."""
