"""The one decision of `answered`, for `rank` and `ask` alike."""

from collections.abc import Callable
from typing import NamedTuple


class Verdict(NamedTuple):
    answered: bool | None
    confidence: float | None
    notices: list[str]


def verdict(
    confidence: float | None, threshold: float, only_similar: Callable[[], tuple[str, str] | None]
) -> Verdict:
    """`confidence` is the answer's, or after `rank` the best relevance. None means not scored.

    :param only_similar: finds an identifier of the question that no hit has, and a similar one
        that some hit has. No confidence stands against that.
    """
    if confidence is None:
        return Verdict(None, None, [])
    notices = []
    if pair := only_similar():
        confidence = min(confidence, 0.0)
        notices.append("No hit mentions {}. They have others, such as {}.".format(*pair))
    return Verdict(confidence >= threshold, confidence, notices)
