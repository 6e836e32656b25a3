"""BM25's nDCG@10 in other languages, in an index of format 3 and in one of format 4.

Each set's index holds the candidates of all its questions. No model re-ranks.
"""

import statistics
import tempfile
from unittest import mock

import numpy as np

from benchmarks.command import parser_for, print_header, print_row
from benchmarks.sets import spread_over
from rerank import Searcher
from rerank.evaluation.labels.datasets import read_groups
from rerank.indexer import stamp

_DISCOUNTS = 1 / np.log2(np.arange(2, 12))


def main() -> None:
    given = parser_for(__doc__, "data", "limit").parse_args()
    print_header(["set", "format 3", "format 4", "stems"])
    for file in sorted((given.data / "languages").glob("*.jsonl.gz")):
        groups, row = spread_over(read_groups(file), given.limit), []
        texts = {k: text for one in groups for k, text in zip(one.text_ids, one.texts, strict=True)}
        for formats in (stamp.FORMATS[:3], stamp.FORMATS):
            with (
                tempfile.TemporaryDirectory() as home,
                mock.patch.object(stamp, "FORMATS", formats),
            ):
                searcher, scores = Searcher(home=home), []
                searcher.add({"id": key, "text": text} for key, text in texts.items())
                for one in groups:
                    grades = dict(zip(one.text_ids, one.labels, strict=True))
                    hits = searcher.first_stage.retrieve(one.query, depth=10).hits
                    found, best = (
                        [grades.get(hit["_id"], 0) for hit in hits],
                        sorted(one.grades)[:-11:-1],
                    )
                    scores.append(
                        _DISCOUNTS[: len(found)] @ found / (_DISCOUNTS[: len(best)] @ best)
                    )
                row.append(statistics.fmean(scores))
                stems = searcher.info().get("stems", "en")
        print_row(file.name.partition(".")[0], *row, stems)
