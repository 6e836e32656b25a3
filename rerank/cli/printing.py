"""Results for people to read. Users' text goes in as `Text`, so none of it is markup."""

import re
from collections.abc import Sequence
from typing import Any

from rich.console import Console
from rich.text import Text

from rerank.answers.evidence import Question
from rerank.answers.layout import plain_form, readable
from rerank.cli.terminal import printable, results_console, say
from rerank.ranking.reranker import Reranker
from rerank.ranking.results import Answer, RankedHit, Ranking
from rerank.search.answering import answer_in, question_of
from rerank.text.markup import without_markup
from rerank.text.sentences import Span

_WIDEST = 100
_WHOLE_TEXT_CHARACTERS = 320
_TITLE_CHARACTERS = 200
_ALIGNED_STYLE = "bold underline yellow"
_NOT_BY_BM25 = {"vectors": "found by its vector", "widening": "found by query relaxation"}
_NOT_PROSE = re.compile(r"^\s*(?:\||```|~~~|#)", re.MULTILINE)
_GAPS = re.compile(r"\s+")


def print_ranking(
    ranking: Ranking, reranker: Reranker, reply: dict[str, Any], first_rank: int
) -> None:
    """A result's title, if `reply` gives one, is the start of its hit's text."""
    say(*reply["notices"] or ([] if ranking else ["There are no results to show."]))
    if ranking.query_used:
        say(f"Read the question as: {ranking.query_used}")
    console = results_console(soft_wrap=True)
    if ranking.answer and first_rank == 1:
        _print_answer(console, ranking, reply["answer"])
    question = question_of(ranking, reranker)
    margin = len(f"{first_rank + len(ranking) - 1}. ")
    for rank, (ranked, result) in enumerate(
        zip(ranking, reply["results"], strict=True), first_rank
    ):
        title, explanation = result.get("title", ""), result.get("explanation")
        paragraphs = _content(question, ranked, len(title), explanation)
        if source := result.get("source"):
            paragraphs.append(Text(printable(source), "cyan", no_wrap=True))
        paragraphs.append(Text(_one_line(_figures(ranked, rank)), "dim"))
        if explanation:
            paragraphs += _reasons(explanation)
        if rank > first_rank:
            console.print()
        _print_indented(console, f"{rank}. ".rjust(margin), paragraphs)


def _print_answer(console: Console, ranking: Ranking, answer: dict[str, Any]) -> None:
    """Lead with the answer, unless it is unsure: then the passages speak for themselves."""
    if not ranking.answered:
        return
    rank = next((n for n, hit in enumerate(ranking, 1) if hit.id == answer["id"]), None)
    where = f"result {rank}" if rank else f"id {answer['id']}"
    origin = f"From {where}{': ' * bool(answer['title'])}{answer['title'][:_TITLE_CHARACTERS]}"
    paragraphs = [
        Text(printable(line), "bold") for line in answer["text"].expandtabs(4).splitlines()
    ]
    paragraphs.append(Text(_one_line(origin)))
    if answer["source"]:
        paragraphs.append(Text(printable(answer["source"]), "cyan", no_wrap=True))
    paragraphs.append(Text(f"confidence {answer['confidence']:.2f}", "dim"))
    _print_indented(console, "", paragraphs)
    if ranking:
        console.print()


def _content(question: Question, ranked: RankedHit, start: int, explanation: Any) -> list[Text]:
    """The answer if there is one, and the title, which ends at `start`. Or else the text."""
    text, end = without_markup(ranked.text), len(ranked.text)
    marked = [link["text_span"] for link in explanation["alignment"]] if explanation else []
    title = _marked(text, (0, min(start, _TITLE_CHARACTERS)), marked, (0, start))
    if ranked.answer and not explanation:
        return list(filter(None, [_answer_and_sequel(ranked.answer, ranked.text), title]))
    title.stylize_before("bold")
    if end - start <= _WHOLE_TEXT_CHARACTERS:
        shown = start, end
    elif explanation and explanation["window"][1] > start:
        shown = max(start, explanation["window"][0]), explanation["window"][1]
    else:
        best = answer_in(question, text, start)
        shown = (best.start, best.end) if best else (start, end)
    return list(filter(None, [title, _marked(text, shown, marked, (start, end))]))


def _answer_and_sequel(answer: Answer, text: str) -> Text:
    """What follows the answer is often the rest of it, so a short ending is shown too."""
    rest = plain_form(text)[answer.end :].rstrip()
    is_prose = "\n" not in answer.text and not _NOT_PROSE.search(rest)
    if rest and not (is_prose and len(answer.text) + len(rest) <= _WHOLE_TEXT_CHARACTERS):
        sequel = " …"
    else:
        sequel = " " * rest[:1].isspace() + readable(rest)
    lines = " | ".join(filter(None, answer.text.splitlines()))
    return Text.assemble((_one_line(lines), "bold"), _one_line(sequel))


def _marked(text: str, shown: Span, marked: Sequence[Sequence[int]], whole: Span) -> Text:
    """Show a part of `whole` on one line, with its aligned words highlighted."""
    start, end = shown
    start = end - len(text[start:end].lstrip())
    result = Text("… " if text[whole[0] : start].strip() else "")
    for first, last in sorted(map(tuple, marked)):
        if start <= first and last <= end:
            result.append(_one_line(text[start:first]))
            result.append(_one_line(text[first:last]), _ALIGNED_STYLE)
            start = last
    result.append(_one_line(text[start:end].rstrip()))
    return result.append(" …" if text[end : whole[1]].strip() else "")


def _figures(ranked: RankedHit, rank: int) -> str:
    figures = [f"score {ranked.score:.3f}"]
    if ranked.relevance is not None:
        figures.append(f"relevance {ranked.relevance:.2f}")
    gain = ranked.index + 1 - rank
    move = f" ({'up' if gain > 0 else 'down'} {abs(gain)})" if gain else ""
    stage = "input" if ranked.first_stage_score is None else "BM25"
    if other := _NOT_BY_BM25.get(getattr(ranked, "found_by", "")):
        figures.append(other)
    else:
        found = ranked.first_stage_score != 0
        figures.append(f"{stage} rank {ranked.index + 1}{move}" if found else "no BM25 score")
    if ranked.id is not None:
        figures.append(f"id {ranked.id}")
    return " | ".join(figures)


def _reasons(explanation: dict[str, Any]) -> list[Text]:
    links = [f"{a['query']} → {a['text']} {a['weight']:.2f}" for a in explanation["alignment"]]
    weight = explanation["first_stage_weight"]
    lines = {
        "aligned": links,
        "no match": [word["query"] for word in explanation["unmatched"]],
        "log-odds": [
            f"{part.replace('_', ' ')} {value:+.2f}" for part, value in explanation["parts"].items()
        ],
        "first stage's weight": [] if weight is None else [f"{weight:.2f}"],
    }
    return [
        Text.assemble((f"{label}: ", "dim"), _one_line(", ".join(items)))
        for label, items in lines.items()
        if items
    ]


def _print_indented(console: Console, label: str, paragraphs: list[Text]) -> None:
    width = max(20, min(console.width, _WIDEST) - len(label))
    for paragraph in paragraphs:
        # rich measures in cells, two for a Han character. A pipe gets whole lines, for grep.
        wraps = console.is_terminal and not paragraph.no_wrap  # a link has to stay in one piece
        for line in paragraph.wrap(console, width) if wraps else [paragraph]:
            line.rstrip()
            console.print(Text.assemble(label, line))
            label = " " * len(label)


def _one_line(text: str) -> str:
    return printable(_GAPS.sub(" ", text))
