"""What all sub-commands share: how they are found, their options, and their Markdown tables."""

import argparse
import ast
import importlib
import statistics
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import platformdirs

ROOT = Path(__file__).parents[1]
_CACHE = platformdirs.user_cache_path("rerank", appauthor=False)
_OPTIONS: dict[str, dict[str, Any]] = {
    "data": {"type": Path, "required": True, "help": "see docs/benchmarks.md"},
    "limit": {"type": int, "help": "at most so many questions or calls, for a quick trial"},
    "cache": {"type": Path, "default": _CACHE, "help": "keeps work for the next run"},
    "model": {"default": "decatt"},
    "encoder": {"help": "by default, the one that rerank would choose"},
    "against": {"type": Path, "metavar": "CHECKOUT", "help": "another, with its kernel built"},
    "es": {"metavar": "URL", "required": True, "help": "see docs/benchmarks.md"},
    "opensearch": {"action": "store_true", "help": "if that server is OpenSearch"},
}


def run_subcommand(command: str) -> None:
    """Only the one that is named is imported, as some take seconds to import."""
    files = sorted(ROOT.glob(f"benchmarks/{command}/[!_]*.py"))
    by_name = {file.stem.replace("_", "-"): file for file in files}
    name = sys.argv.pop(1) if sys.argv[1:] else "--help"
    if name not in by_name:
        print(f"usage: python -m benchmarks.{command} SUBCOMMAND [--help]\n")
        for own, file in by_name.items():
            about = ast.get_docstring(ast.parse(file.read_bytes())) or own
            print(f"  {own:14} {about.splitlines()[0]}")
        sys.exit(0 if name in ("-h", "--help") else f"\nThere is no sub-command {name!r}.")
    sys.argv[0] = f"python -m benchmarks.{command} {name}"
    importlib.import_module(f"benchmarks.{command}.{by_name[name].stem}").main()


def parser_for(description: str | None, *shared_options: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        sys.argv[0], description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name in shared_options:
        parser.add_argument(f"--{name}", **_OPTIONS[name])
    return parser


def print_row(*cells: object) -> None:
    shown = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(shown)} |", flush=True)


def print_header(names: Iterable[str]) -> None:
    columns = list(names)
    print()
    print_row(*columns)
    print("|---" * len(columns) + "|")


def print_with_means(names: Iterable[str], rows: Mapping[str, Sequence[float]]) -> None:
    print_header([*names, "mean"])
    for title, figures in rows.items():
        print_row(title, *figures, statistics.fmean(figures))
