"""Scorers: each maps a query and texts to one logit per text."""
