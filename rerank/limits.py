"""Limits on one ranking call. docs/limits.md lists these beside those on files and requests."""

MAX_QUERY_CHARACTERS = 100_000
MAX_HITS = 100_000
MAX_TEXT_CHARACTERS = 16_000_000
