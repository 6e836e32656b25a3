"""Two read-only tools for agents, over the Model Context Protocol. Agents read the docstrings."""

import contextlib
from collections.abc import Iterator
from typing import Annotated, Any

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel, Field

from rerank import __version__
from rerank.errors import RerankError
from rerank.limits import MAX_DOCUMENTS
from rerank.ranking.hits import source_of
from rerank.search.answering import with_answers
from rerank.search.as_json import notices_of, results_json
from rerank.search.searcher import Searcher

_READ_ONLY = ToolAnnotations(read_only_hint=True, idempotent_hint=True, open_world_hint=False)
_MOST_RESULTS = 50
_LONGEST_TEXT = 4_000  # characters of one result, as an agent pays for each

Value = str | bool | int | float
Question = Annotated[str, Field(description="A whole question, in English or Chinese.")]
Confidence = Annotated[float | None, Field(description="The chance that it is right, from 0 to 1.")]
Relevance = Annotated[float | None, Field(description="To the question, from 0 to 1.")]
Position = Annotated[int, Field(description="The text's position in `texts`, from 0.")]


class Reply(BaseModel):
    answered: bool | None = Field(description="If false, `answer` is only the closest guess.")
    notices: list[str]


class Sourced(BaseModel):
    id: str
    title: str
    source: str = Field(description="A link or a file to cite, if the record has one.")
    text: str


class IndexAnswer(Sourced):
    confidence: Confidence


class Passage(Sourced):
    relevance: Relevance
    metadata: dict[str, Any] = Field(description="Its keys can be used in `filters`.")


class AskReply(Reply):
    answer: IndexAnswer | None
    results: list[Passage]


class TextAnswer(BaseModel):
    index: Position
    text: str
    confidence: Confidence


class RankedText(BaseModel):
    index: Position
    relevance: Relevance


class RerankReply(Reply):
    answer: TextAnswer | None
    results: list[RankedText]


def mcp_server(searcher: Searcher) -> MCPServer:
    server = MCPServer(
        "rerank",
        version=__version__,
        instructions=f"`ask` searches the index {searcher.settings.index!r}. Cite each source.",
        log_level="WARNING",
    )

    @server.tool(title="Ask the index", annotations=_READ_ONLY)
    def ask(
        question: Question,
        filters: Annotated[
            dict[str, Value | list[Value]] | None,
            Field(description="Metadata keys that must all match, each a value or a list of them."),
        ] = None,
        top_n: Annotated[int, Field(ge=0, le=_MOST_RESULTS, description="Passages wanted.")] = 5,
    ) -> AskReply:
        """Answer a question from the index, with the best passages and their sources.

        If `answered` is false, read the passages before you rely on them, or ask in other words.
        """
        with _told_to_the_agent():
            reply = results_json(searcher.ask(question, top_n=top_n, filters=filters))
        return AskReply(**reply | {"results": list(map(_passage, reply["results"]))})

    @server.tool(title="Re-rank texts", annotations=_READ_ONLY)
    def rerank(
        question: Question,
        texts: Annotated[list[str], Field(max_length=MAX_DOCUMENTS)],
        top_n: Annotated[int | None, Field(ge=0, description="By default, all.")] = None,
    ) -> RerankReply:
        """Order texts that you have, best first for a question, and pick the answer from them."""
        with _told_to_the_agent():
            ranking = with_answers(
                searcher.reranker.rank(question, texts),
                searcher.reranker,
                title_end=lambda hit: 0,
                page=slice(top_n),
                min_confidence=searcher.settings.min_confidence,
            )
        best = ranking.answer
        return RerankReply(
            answer=best
            and TextAnswer(index=best.hit.index, text=best.text, confidence=best.confidence),
            answered=ranking.answered,
            notices=notices_of(ranking),
            results=[RankedText(index=hit.index, relevance=hit.relevance) for hit in ranking],
        )

    return server


def _passage(result: dict[str, Any]) -> Passage:
    """A long text is cut around its own answer."""
    text, metadata = result["text"], result["metadata"]
    if len(text) > _LONGEST_TEXT:
        start = max(0, (result["answer"] or {}).get("start", 0) - _LONGEST_TEXT // 4)
        end = start + _LONGEST_TEXT
        text = "…" * bool(start) + text[start:end] + "…" * (end < len(text))
    # In somebody else's index the metadata is the whole document, with its texts and vectors.
    short = {key: value for key, value in metadata.items() if len(str(value)) <= _LONGEST_TEXT // 8}
    return Passage(**result | {"text": text, "source": source_of(metadata), "metadata": short})


@contextlib.contextmanager
def _told_to_the_agent() -> Iterator[None]:
    """The SDK hides the message of any other exception."""
    try:
        yield
    except (RerankError, OSError) as error:
        raise ToolError(str(error)) from error
