"""Servers that the tests start, all on loopback."""
