"""The tables of docs/papers.md.

    python -m benchmarks.papers quality --data DIR --out DIR   # trains; resumes where it stopped
    python -m benchmarks.papers latency --data DIR --out DIR   # times the models that it left

--data holds wikiqa/, msrp/, sick/ and glove/, with the files that the recipes name.
"""

import argparse
import dataclasses
import json
import statistics
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

import rerank
from rerank.evaluation.labels.datasets import read_groups
from rerank.evaluation.metrics import paired_bootstrap
from rerank.scorers.light.folder import ModelFolder
from rerank.training.config import read_config

RECIPES = Path(__file__).parent.parent / "configs" / "papers"
SEEDS = (0, 1, 2)
MODELS = {
    "wikiqa": ("bcnn", "abcnn1", "abcnn2", "abcnn3", "abcnn3-glove", "decatt", "esim"),
    "msrp": ("abcnn3", "decatt"),
    "sick": ("abcnn3", "decatt"),
}
METRICS = {"wikiqa": ("map", "mrr"), "msrp": ("accuracy", "f1:1"), "sick": ("accuracy",)}
CLAIMS = (("abcnn1", "bcnn"), ("abcnn2", "bcnn"), ("abcnn3", "bcnn"), ("abcnn2", "abcnn1"))
PUBLISHED_WIDTHS = {"decatt": 200, "esim": 300}
TIMED_CALLS, HITS_PER_CALL = 20, 100

Result = dict[str, Any]


def measured(model: str, task: str, seed: int, arguments: argparse.Namespace) -> Result:
    """Train and test one seed, unless this very recipe's result is already there."""
    recipe, out = RECIPES / f"{model}-{task}.toml", arguments.out / f"{model}-{task}-{seed}"
    config, record = read_config(recipe), out.with_suffix(".json")
    if record.exists() and (result := json.loads(record.read_text()))["config"] == config:
        return result
    started = time.process_time()
    info = rerank.train(recipe, out, data=arguments.data, seed=seed, cache=arguments.cache)
    seconds = time.process_time() - started
    baseline, system = rerank.evaluate(
        arguments.data / task / "test.jsonl.gz", out, threads=1
    ).systems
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


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def header(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


def spread(values: Iterable[float]) -> str:
    listed = list(values)
    return f"{statistics.mean(listed):.3f} ± {statistics.stdev(listed):.3f}"


def quality(arguments: argparse.Namespace) -> None:
    import torch

    torch.set_num_threads(1)  # the last digits depend on it
    for task in arguments.task or MODELS:
        header(task, *METRICS[task], "development", "seconds to train")
        results = {}
        for model in MODELS[task]:
            runs = results[model] = [measured(model, task, seed, arguments) for seed in SEEDS]
            row(
                model,
                *(spread(run["test"][metric] for run in runs) for metric in METRICS[task]),
                spread(run["dev"] for run in runs),
                f"{statistics.median(run['seconds'] for run in runs):.0f}",
            )
        name, metrics = runs[0]["baseline"]
        row(name, *(f"{metrics[metric]:.3f}" for metric in METRICS[task]), "", "")
        if task == "wikiqa":
            claims(results)


def claims(results: dict[str, list[Result]]) -> None:
    """Average each question over the seeds, then resample the questions."""
    header("difference in MAP", "mean", "95% interval")
    for names in (*CLAIMS, ("abcnn3", "abcnn3-glove"), ("esim", "abcnn3")):
        means = (np.mean([run["by_question"] for run in results[name]], 0) for name in names)
        gain = paired_bootstrap(*means)
        row(" − ".join(names), f"{gain.mean:+.3f}", f"{gain.low:+.3f} to {gain.high:+.3f}")


def widened(model: Path, width: int, out: Path) -> Path:
    """Save an untrained twin of another width: speed does not depend on the weights."""
    from rerank.models.registry import build_network
    from rerank.training.saving import save_model

    folder = ModelFolder(model)
    info = dataclasses.replace(folder.info, network=folder.info.network | {"width": width})
    network = build_network(info.architecture, folder.lexicon.dimension, info.network)
    save_model(out, network, folder.lexicon, info, "")
    return out


def latency(arguments: argparse.Namespace) -> None:
    groups = read_groups(arguments.data / "wikiqa" / "test.jsonl.gz")
    texts = [text for group in groups for text in group.texts]
    folders = {model: arguments.out / f"{model}-wikiqa-{SEEDS[0]}" for model in MODELS["wikiqa"]}
    with tempfile.TemporaryDirectory() as scratch:
        for model, width in PUBLISHED_WIDTHS.items():
            folders[f"{model}, width {width}"] = widened(
                folders[model], width, Path(scratch, model)
            )
        rerankers = {name: rerank.Reranker(path, threads=1) for name, path in folders.items()}
        sizes = {
            name: sum(array.size for array in ModelFolder(path).weights().values())
            for name, path in folders.items()
        }
    seconds: dict[str, list[float]] = {name: [] for name in folders}
    for call in range(1 + TIMED_CALLS):  # models take turns, so that drift hits them alike
        hits = texts[call * HITS_PER_CALL : (call + 1) * HITS_PER_CALL]
        for name, reranker in rerankers.items():
            started = time.process_time()
            reranker.rank(groups[call].query, hits)
            seconds[name].append(time.process_time() - started)
    header("model", "parameters", f"ms for {HITS_PER_CALL} sentences")
    for name, times in seconds.items():
        row(name, f"{sizes[name]:,}", f"{1000 * statistics.median(times[1:]):.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("mode", choices=("quality", "latency"))
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True, help="for the models and their results")
    parser.add_argument("--cache", type=Path, help="for the encoded word vectors and checkpoints")
    parser.add_argument("--task", action="append", choices=list(MODELS), help="default: all")
    arguments = parser.parse_args()
    {"quality": quality, "latency": latency}[arguments.mode](arguments)


if __name__ == "__main__":
    main()
