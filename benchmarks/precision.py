"""How far the kernel's integer products move results from those of float32, on ONNX Runtime.

python -m benchmarks.precision --data DIR
"""

import numpy as np

from benchmarks.speed import on_onnx_runtime
from benchmarks.suite import SUITES, figure_of_orders, parser_for, print_header, print_row, read_set
from rerank import Reranker
from rerank.evaluation.labels.groups import Group
from rerank.scorers.light.folder import SHIPPED

_PAGE = 10


def results(reranker: Reranker, groups: list[Group]) -> tuple[list[list[int]], np.ndarray]:
    """Return each question's order, and all hits' relevances in the order that they were given."""
    rankings = [reranker.rank(group.query, group.hits()) for group in groups]
    given = (hit for ranking in rankings for hit in sorted(ranking, key=lambda hit: hit.index))
    orders = [[hit.index for hit in ranking] for ranking in rankings]
    return orders, np.array([hit.relevance or 0 for hit in given])


def main() -> None:
    data = parser_for(__doc__).parse_args().data
    sets = {name: read_set(data, name) for names in SUITES.values() for name in names}
    print_header(["model", "a relevance, at most", "a set's figure, at most", "first tens changed"])
    for model in SHIPPED:
        engines = Reranker(model, threads=1), on_onnx_runtime(model, 1)
        relevances, figures, changed = [], [], []
        for name, groups in sets.items():
            (ours, own), (floats, exact) = (results(engine, groups) for engine in engines)
            relevances.append(np.abs(own - exact).max())
            figures.append(np.ptp([figure_of_orders(name, groups, way) for way in (ours, floats)]))
            changed += [a[:_PAGE] != b[:_PAGE] for a, b in zip(ours, floats, strict=True)]
        print_row(model, f"{max(relevances):.5f}", f"{max(figures):.4f}", f"{np.mean(changed):.1%}")


if __name__ == "__main__":
    main()
