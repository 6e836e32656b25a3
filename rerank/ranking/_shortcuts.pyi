from typing import Any

from rerank.ranking.hits import ReadHit

def plain_hits(
    hits: tuple[Any, ...],
    paths: tuple[str, ...],
    first_text: int,
    longest_text: int,
    largest_score: float,
    kind: type[ReadHit],
    /,
) -> list[ReadHit] | None: ...
def absent_words(query: str, texts: list[str], /) -> tuple[list[str], list[str]] | None: ...
