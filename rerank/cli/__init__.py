"""The command line. Command modules import anything heavy inside their functions."""

from rerank.cli.group import main

__all__ = ["main"]
