"""Tests of `rerank serve`, over real sockets."""
