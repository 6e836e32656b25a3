"""Metrics, and comparing models on labelled questions."""
