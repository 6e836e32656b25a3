"""The size and the CPU time of the WikiQA models that `papers quality` left in --out."""

import dataclasses
import statistics
import tempfile
import time
from pathlib import Path

import rerank
from benchmarks.command import parser_for, print_header, print_row
from benchmarks.papers.quality import MODELS, SEEDS
from rerank.evaluation.labels.datasets import read_groups
from rerank.models.registry import build_network
from rerank.scorers.light.folder import ModelFolder
from rerank.training.saving import save_model

PUBLISHED_WIDTHS = {"decatt": 200, "esim": 300}
TIMED_CALLS, HITS_PER_CALL = 20, 100


def widened(model: Path, width: int, out: Path) -> Path:
    """Save an untrained twin of another width: speed does not depend on the weights."""
    folder = ModelFolder(model)
    info = dataclasses.replace(folder.info, network=folder.info.network | {"width": width})
    network = build_network(info.architecture, folder.lexicon.dimension, info.network)
    save_model(out, network, folder.lexicon, info, "")
    return out


def main() -> None:
    parser = parser_for(__doc__, "data", "limit")
    parser.add_argument("--out", type=Path, required=True)
    given = parser.parse_args()
    groups = read_groups(given.data / "wikiqa" / "test.jsonl.gz")
    texts = [text for group in groups for text in group.texts]
    folders = {model: given.out / f"{model}-wikiqa-{SEEDS[0]}" for model in MODELS["wikiqa"]}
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
    for call in range(
        1 + (given.limit or TIMED_CALLS)
    ):  # models take turns, so that drift hits them alike
        hits = texts[call * HITS_PER_CALL : (call + 1) * HITS_PER_CALL]
        for name, reranker in rerankers.items():
            started = time.process_time()
            reranker.rank(groups[call].query, hits)
            seconds[name].append(time.process_time() - started)
    print_header(["model", "parameters", f"ms for {HITS_PER_CALL} sentences"])
    for name, times in seconds.items():
        print_row(name, f"{sizes[name]:,}", f"{1000 * statistics.median(times[1:]):.0f}")
