"""Distilling a transformer into a light model."""
