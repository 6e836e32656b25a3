"""Sentence encoders, their cache, and the sources of a hit's similarity to the question."""
