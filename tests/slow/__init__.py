"""Checks that take minutes, and so are left out of the usual run: `pytest -m slow`."""
