"""The output of `ask` and `rank`: JSON, or text for people."""

from typing import Any

from rerank.cli.json_output import print_json
from rerank.ranking.reranker import Reranker, explain_hit
from rerank.ranking.results import Ranking


def show(
    ranking: Ranking,
    reranker: Reranker,
    reply: dict[str, Any],
    *,
    explain: bool,
    as_json: bool,
    offset: int = 0,
) -> None:
    """`reply` is the ranking as the command's JSON."""
    if explain:
        for result, ranked in zip(reply["results"], ranking, strict=True):
            result["explanation"] = explain_hit(reranker, ranking, ranked)
    if as_json:
        return print_json(reply)
    from rerank.cli.printing import print_ranking  # late, as JSON has no need of rich

    print_ranking(ranking, reranker, reply, offset + 1)
