"""The benchmarks reach into the package, so a move inside it can break one unnoticed."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]
FILES = sorted(ROOT.glob("benchmarks/*/[!_]*.py"))


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}-{file.stem}")
def test_each_subcommand_starts(file):
    name = [f"benchmarks.{file.parent.name}", file.stem.replace("_", "-")]
    shown = subprocess.check_output([sys.executable, "-m", *name, "--help"], cwd=ROOT, text=True)
    assert shown.startswith(f"usage: python -m {' '.join(name)}")
