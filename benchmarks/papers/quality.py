"""Train and test each paper's model with three seeds. It resumes where it stopped.

--data holds wikiqa/, msrp/, sick/ and glove/, with the files that the recipes name.
"""

import argparse
import json
import statistics
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch

import rerank
from benchmarks.command import ROOT, parser_for, print_header, print_row
from rerank.evaluation.metrics import paired_bootstrap
from rerank.training.config import read_config

RECIPES = ROOT / "configs" / "papers"
SEEDS = (0, 1, 2)
MODELS = {
    "wikiqa": ("bcnn", "abcnn1", "abcnn2", "abcnn3", "abcnn3-glove", "decatt", "esim"),
    "msrp": ("abcnn3", "decatt"),
    "sick": ("abcnn3", "decatt"),
}
METRICS = {"wikiqa": ("map", "mrr"), "msrp": ("accuracy", "f1:1"), "sick": ("accuracy",)}
CLAIMS = (("abcnn1", "bcnn"), ("abcnn2", "bcnn"), ("abcnn3", "bcnn"), ("abcnn2", "abcnn1"))

Result = dict[str, Any]


def measured(model: str, task: str, seed: int, given: argparse.Namespace) -> Result:
    """Train and test one seed, unless this very recipe's result is already there."""
    recipe, out = RECIPES / f"{model}-{task}.toml", given.out / f"{model}-{task}-{seed}"
    config, record = read_config(recipe), out.with_suffix(".json")
    if record.exists() and (result := json.loads(record.read_text()))["config"] == config:
        return result
    started = time.process_time()
    info = rerank.train(recipe, out, data=given.data, seed=seed, cache=given.cache)
    seconds = time.process_time() - started
    test = given.data / task / "test.jsonl.gz"
    baseline, system = rerank.evaluate(test, out, threads=1).systems
    result = {
        "config": config,
        "seconds": seconds,
        "dev": info.training["dev"],
        "test": system.metrics,
        "baseline": [baseline.name, baseline.metrics],
        "by_question": list(system.per_question.get("map", [])),
    }
    record.write_text(json.dumps(result))
    return result


def spread(values: Iterable[float]) -> str:
    listed = list(values)
    return f"{statistics.mean(listed):.3f} ± {statistics.stdev(listed):.3f}"


def main() -> None:
    parser = parser_for(__doc__, "data", "cache")
    parser.add_argument("--out", type=Path, required=True, help="for the models and their results")
    parser.add_argument("--task", action="append", choices=list(MODELS), help="default: all")
    given = parser.parse_args()
    torch.set_num_threads(1)  # the last digits depend on it
    for task in given.task or MODELS:
        print_header([task, *METRICS[task], "development", "seconds to train"])
        results = {}
        for model in MODELS[task]:
            runs = results[model] = [measured(model, task, seed, given) for seed in SEEDS]
            print_row(
                model,
                *(spread(run["test"][metric] for run in runs) for metric in METRICS[task]),
                spread(run["dev"] for run in runs),
                f"{statistics.median(run['seconds'] for run in runs):.0f}",
            )
        name, metrics = runs[0]["baseline"]
        print_row(name, *(f"{metrics[metric]:.3f}" for metric in METRICS[task]), "", "")
        if task == "wikiqa":
            claims(results)


def claims(results: dict[str, list[Result]]) -> None:
    """Average each question over the seeds, then resample the questions."""
    print_header(["difference in MAP", "mean", "95% interval"])
    for names in (*CLAIMS, ("abcnn3", "abcnn3-glove"), ("esim", "abcnn3")):
        means = (np.mean([run["by_question"] for run in results[name]], 0) for name in names)
        gain = paired_bootstrap(*means)
        print_row(" − ".join(names), f"{gain.mean:+.3f}", f"{gain.low:+.3f} to {gain.high:+.3f}")
