"""Cutting passages into spans, picking one as the answer, and deciding `answered`."""
