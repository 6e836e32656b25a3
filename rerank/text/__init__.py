"""Normalising, Chinese segmentation, sentence splitting and words."""
