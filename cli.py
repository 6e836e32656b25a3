"""Launcher: `python cli.py ask …` is `rerank ask …`."""

from rerank.cli import main

if __name__ == "__main__":
    main()
