"""An evaluation report for people to read. Users' text goes in as `Text`, so none is markup."""

import sys
from collections.abc import Iterable, Sequence

from rich.table import Table
from rich.text import Text

from rerank.cli.terminal import printable, results_console, say
from rerank.evaluation.answers import Trade
from rerank.evaluation.metrics import Interval
from rerank.evaluation.rankers import FEW_QUESTIONS
from rerank.evaluation.report import Moved, Report, System, metric_title
from rerank.evaluation.thresholds import Triggering

JUDGED_BY = {"labels": "", "model": ", model-judged", "clicks": ", by clicks"}
_TOO_FEW = f"With {FEW_QUESTIONS} questions or more, a threshold is suggested."
_QUOTED_CHARACTERS = 90
_PIPED_WIDTH = 10_000  # a table in a file is never folded


def print_report(report: Report, changes: int) -> None:
    say(*report.notices)
    console = results_console(width=None if sys.stdout.isatty() else _PIPED_WIDTH)
    baseline, *models = report.systems
    header = [*map(metric_title, baseline.metrics), "Median ms", "p95 ms"]
    parts: list[Text | Table] = [
        Text(_description(report)),
        _table(header, map(_quality, report.systems)),
    ]
    if models:
        pairs = [(own.name, baseline.name, own.gains[report.metric]) for own in models]
        verdicts = [_verdict(*pair, report) for pair in pairs + report.comparisons()]
        moves = [_moves(system.name, system.moved) for system in models if system.moved]
        parts.append(_lines(filter(None, [*verdicts, *moves, report.caution])))
    advises = report.data.get("questions", 0) >= FEW_QUESTIONS
    parts += _answers(models, advises) + _answering(models, advises)
    for system in models if changes else ():
        parts += _changes(report, system.name, changes)
    for number, part in enumerate(parts):
        if number:
            console.print()
        console.print(part)


def _description(report: Report) -> str:
    data = report.data
    if report.task != "ranking":
        return f"{data['pairs']:,} pairs."
    if report.judged_by == "model":
        return (
            f"{data['questions']:,} questions, of which {data['answerable']:,} were model-judged."
        )
    return (
        f"{data['questions']:,} questions, {data['answerable']:,} with a relevant text; "
        f"{data['candidates']:,} candidates; first-stage recall {data['first_stage_recall']:.3f}."
    )


def _table(header: Sequence[str], rows: Iterable[Sequence[str]], corner: str = "") -> Table:
    table = Table(box=None, pad_edge=False)
    table.add_column(corner, overflow="fold")
    for name in header:
        table.add_column(Text(printable(name)), justify="right", no_wrap=True)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    return table


def _lines(lines: Iterable[str]) -> Text:
    return Text("\n".join(map(printable, lines)))


def _quality(system: System) -> list[str]:
    return [
        system.name,
        *(f"{value:.3f}" for value in system.metrics.values()),
        *((f"{value:.1f}" for value in system.latency) if system.latency else ("", "")),
    ]


def _verdict(name: str, baseline: str, gain: Interval, report: Report) -> str:
    if gain.low <= 0 <= gain.high:
        verdict = f"This data cannot tell {name} from {baseline}"
    else:
        verdict = f"{name} is {'better' if gain.low > 0 else 'worse'} than {baseline}"
    return (
        f"{verdict}{JUDGED_BY[report.judged_by]}: {metric_title(report.metric)} {gain_text(gain)}."
    )


def gain_text(gain: Interval) -> str:
    return f"{gain.mean:+.3f} (95% interval {gain.low:+.3f} to {gain.high:+.3f})"


def _moves(name: str, moved: Moved) -> str:
    return (
        f"{name} changes the first hit for {moved.first_hit:.0%} of the questions, and replaces "
        f"{moved.first_page:.0%} of the first ten."
    )


def _answers(models: list[System], advises: bool) -> list[Text | Table]:
    judged = [(system.name, system.answers) for system in models if system.answers]
    if not judged:
        return []
    header = ["Right first", "Confidence", "Right kept", "Wrong refused", "Unanswerable refused"]
    rows = []
    for name, own in judged:
        rows.append([name, *_figures(own.right_first), *_trade(own.current)])
        rows += [["  suggested", "", *_trade(own.suggested)]] * advises
    name, first = judged[0]
    least = f"{first.suggested.min_confidence:.6g}"
    advice = f"For {name}, min_confidence = {least} (--min-confidence {least}) {first.rule} here."
    if first.suggested.refused is None:
        advice += " Add questions that have no answer, to see how many are refused."
    return [
        _table(header, rows, corner="ask's answer"),
        _lines([advice] if advises else [_TOO_FEW]),
    ]


def _trade(at: Trade) -> list[str]:
    return [f"{at.min_confidence:.6g}", *_figures(at.kept, at.wrong_refused, at.refused)]


def _answering(models: list[System], advises: bool) -> list[Text | Table]:
    judged = [(system.name, system.answering) for system in models if system.answering]
    if not judged:
        return []
    rows = []
    for name, own in judged:
        errors = _figures(own.calibration["ece"], own.calibration["brier"])
        rows.append([name, *errors, *_triggering(own.current)])
        rows += [["  suggested", "", "", *_triggering(own.suggested)]] * advises
    table = _table(
        ["ECE", "Brier", "Threshold", "Precision", "Recall", "F1"], rows, "Answer or not"
    )
    advice = (
        f"Suggested: the threshold that {judged[0][1].rule} here, on a hit's relevance "
        "(--min-relevance). Confirm it on other questions."
    )
    return [table, Text(advice)] if advises else [table]


def _triggering(at: Triggering) -> list[str]:
    return [f"{at.threshold:.6g}", *_figures(at.precision, at.recall, at.f1)]


def _figures(*values: float | None) -> list[str]:
    return ["-" if value is None else f"{value:.3f}" for value in values]


def _changes(report: Report, name: str, count: int) -> list[Text]:
    parts = []
    for kind, questions in report.changes(name, count).items():
        lines = [
            f"Most {kind} by {name}, in {metric_title(report.metric)}:{' none' * (not questions)}"
        ]
        for one in questions:
            lines += [
                f"  {one['before']:.2f} -> {one['after']:.2f}  {_quoted(one['query'])}",
                f"      first before: {_quoted(one['first_before'])}",
                f"      first now:    {_quoted(one['first_after'])}",
            ]
        parts.append(_lines(lines))
    return parts


def _quoted(text: str) -> str:
    line = Text(" ".join(text.split()))
    line.truncate(_QUOTED_CHARACTERS, overflow="ellipsis")
    return line.plain
