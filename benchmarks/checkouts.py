"""Timing code in a process of its own, which imports rerank from a given checkout. Needs Linux."""

import json
import os
import re
import select
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.command import ROOT

PAUSE = 0.1  # seconds before a timed call: a service's calls do not come back to back
_LOOP = """
import json, os, sys, time
def clocks():
    return time.perf_counter(), time.process_time() + sum(os.times()[2:4])
names = {}
for line in sys.stdin:
    source, pause, values = json.loads(line)
    code = compile(source, "<benchmark>", "exec")
    names.update(values)
    time.sleep(pause)
    started = clocks()
    exec(code, names)
    print(json.dumps([now - then for now, then in zip(clocks(), started)]), flush=True)
"""


class Spent(NamedTuple):
    seconds: float
    cpu_seconds: float  # with those of the processes that it started and that have ended


class Worker(subprocess.Popen[bytes]):
    """A context manager. The code that it runs starts with `rerank` imported, and keeps names."""

    def __init__(self, checkout: Path = ROOT) -> None:
        variables = os.environ | {
            "PYTHONPATH": str(checkout.resolve()),
            "RERANK_CONFIG": os.devnull,
        }
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        super().__init__([sys.executable, "-c", _LOOP], cwd=checkout, env=variables, **pipes)
        self.most_anonymous_mb = 0.0  # sampled, during runs that take over a second
        self.run("import rerank")

    def run(self, code: str, pause: float = 0, **values: object) -> Spent:
        self.stdin.write(f"{json.dumps([code, pause, values], default=str)}\n".encode())
        wait = 1.0
        while not select.select([self.stdout], [], [], wait)[0]:
            self.most_anonymous_mb = max(self.most_anonymous_mb, self.megabytes("RssAnon"))
            wait = 0.02
        return Spent(*json.loads(self.stdout.readline() or sys.exit(f"This failed: {code}")))

    def megabytes(self, kind: str = "VmHWM") -> float:
        """By default, the most that was ever resident."""
        found = re.search(rf"{kind}:\s+(\d+)", Path(f"/proc/{self.pid}/status").read_text())
        return int(found[1]) * 1024 / 1e6 if found else 0


def checkouts(against: Path | None) -> list[Path]:
    return [ROOT, against] if against else [ROOT]


def columns(unit: str, against: Path | None) -> list[str]:
    theirs = [f"{against.name}, {unit}", "ours / theirs", "in CPU time"] if against else []
    return [unit, f"CPU {unit}", *theirs]


def compared(rounds: Sequence[Sequence[Spent]], scale: float) -> list[str]:
    """The cells under `columns`: medians of rounds, in each of which every checkout had a turn."""
    ours, *others = scale * np.swapaxes(rounds, 0, 1)
    cells = [f"{value:,.2f}" for value in np.median(ours, 0)]
    for theirs in others:
        cells.append(f"{np.median(theirs[:, 0]):,.2f}")
        cells += [f"{ratio:.2f}×" for ratio in np.median(ours / theirs, 0)]
    return cells
