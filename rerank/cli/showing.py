"""The output of `ask` and `rank`: JSON, or text for people."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rerank.ranking.results import Ranking
    from rerank.reranker import Reranker


def show(
    ranking: "Ranking",
    reranker: "Reranker",
    reply: dict[str, Any] | None,
    *,
    explain: bool,
    titles: Sequence[str] = (),
    first_rank: int = 1,
) -> None:
    """Print the JSON reply if there is one, and otherwise the ranking for people."""
    explanations = [
        reranker.explain(ranking.query, ranked.text) | {"parts": ranked.parts}
        for ranked in (ranking if explain else ())
    ]
    if reply is None:
        from rerank.cli.printing import print_ranking

        print_ranking(
            ranking, reranker, titles=titles, explanations=explanations, first_rank=first_rank
        )
        return
    from rerank.cli.json_output import print_json

    for result, ranked, explanation in zip(reply["results"], ranking, explanations, strict=False):
        result["explanation"] = explanation | {"scored_text": ranked.text}
    print_json(reply)
