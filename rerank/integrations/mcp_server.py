"""Read-only tools for agents, over the Model Context Protocol. Agents read the docstrings."""

import asyncio
import contextlib
import json
from collections.abc import Iterator
from typing import Annotated, Any

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import Tool, ToolAnnotations
from pydantic import BaseModel, Field

from rerank import __version__
from rerank.errors import RerankError
from rerank.limits import MAX_DOCUMENTS
from rerank.search.answering import with_answers
from rerank.search.as_json import notices_of, passages_json, results_json
from rerank.search.searcher import Searcher

_READ_ONLY = ToolAnnotations(read_only_hint=True, idempotent_hint=True, open_world_hint=False)
_MOST_RESULTS = 50
_LONGEST_TEXT = 4_000  # characters of one result, as an agent pays for each
_LONGEST_READ = 40_000
_LONGEST_VALUES = 200  # characters of one filter's examples
_DESCRIBING_SECONDS = 10  # a client waits for the list of tools before it does anything else

Value = str | bool | int | float
Question = Annotated[str, Field(description="A whole question, in the language of the texts.")]
Confidence = Annotated[float | None, Field(description="The chance that it is right, from 0 to 1.")]
Relevance = Annotated[float | None, Field(description="To the question, from 0 to 1.")]
Position = Annotated[int, Field(description="The text's position in `texts`, from 0.")]
Neighbours = Annotated[int, Field(ge=0, le=10, description="Passages wanted on this side.")]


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
    metadata: dict[str, Any]


class RankedPassage(Passage):
    relevance: Relevance


class ReadReply(BaseModel):
    passages: list[Passage]


class AskReply(Reply):
    answer: IndexAnswer | None
    results: list[RankedPassage]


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


class _IndexServer(MCPServer):
    """Its tools say what the index holds now, and refuse an argument that the SDK would drop."""

    def __init__(self, searcher: Searcher) -> None:
        advice = f"`ask` searches the index {searcher.settings.index!r}. Cite each source."
        super().__init__("rerank", version=__version__, instructions=advice, log_level="WARNING")
        self._searcher = searcher

    async def list_tools(self) -> list[Tool]:
        tools = {tool.name: tool.model_copy(deep=True) for tool in await super().list_tools()}
        for tool in tools.values():
            tool.input_schema["additionalProperties"] = False
        with contextlib.suppress(RerankError, OSError):  # `ask` names the cause when it is called
            async with asyncio.timeout(_DESCRIBING_SECONDS):
                _describe(tools["ask"], await asyncio.to_thread(self._searcher.describe))
        return list(tools.values())

    async def call_tool(self, name: str, arguments: dict[str, Any], context: Any = None) -> Any:
        for tool in await super().list_tools():
            known = list(tool.input_schema["properties"])
            if tool.name == name and (unknown := [key for key in arguments if key not in known]):
                raise ToolError(f"{name} has no argument {unknown[0]!r}. Use {', '.join(known)}.")
        return await super().call_tool(name, arguments, context)


def _describe(ask: Tool, index: dict[str, Any]) -> None:
    """What comes from the index is quoted, so that it reads as data."""
    filters = index.pop("filters")
    for values in filters.values():
        while len("".join(values)) > _LONGEST_VALUES:
            values.pop()
    facts = json.dumps({key: value for key, value in index.items() if value}, ensure_ascii=False)
    ask.description = f"{ask.description}\nThe index, with a sample of its titles: {facts}"
    ask.input_schema["properties"]["filters"]["description"] += (
        f" The keys here, with their commonest values: {json.dumps(filters, ensure_ascii=False)}"
    )


def mcp_server(searcher: Searcher) -> MCPServer:
    server = _IndexServer(searcher)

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
        return AskReply(**reply | {"results": _cut(reply["results"], _LONGEST_TEXT)})

    @server.tool(title="Read around a passage", annotations=_READ_ONLY)
    def read(
        id: Annotated[str | int, Field(description="The `id` of a passage that `ask` gave.")],
        before: Neighbours = 1,
        after: Neighbours = 1,
    ) -> ReadReply:
        """Read a passage with those before and after it, in the order of their document."""
        with _told_to_the_agent():
            passages = passages_json(searcher.read(id, before=before, after=after))
        return ReadReply(passages=_cut(passages, _LONGEST_READ))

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


def _cut(passages: list[dict[str, Any]], longest: int) -> list[Any]:
    """A long text is cut around its own answer."""
    for passage in passages:
        if len(text := passage["text"]) > longest:
            start = max(0, (passage.get("answer") or {}).get("start", 0) - longest // 4)
            end = start + longest
            passage["text"] = "…" * bool(start) + text[start:end] + "…" * (end < len(text))
        # In somebody else's index the metadata is the whole document, with its texts and vectors.
        passage["metadata"] = {
            key: value
            for key, value in passage["metadata"].items()
            if key != "lines" and len(str(value)) <= _LONGEST_TEXT // 8
        }
    return passages


@contextlib.contextmanager
def _told_to_the_agent() -> Iterator[None]:
    """The SDK hides the message of any other exception."""
    try:
        yield
    except (RerankError, OSError) as error:
        raise ToolError(str(error)) from error
