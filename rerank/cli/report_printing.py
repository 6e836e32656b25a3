"""An evaluation report for people to read. Users' text goes in as `Text`, so none is markup."""

import sys
from collections.abc import Iterable, Sequence

from rich.table import Table
from rich.text import Text

from rerank.cli.terminal import printable, results_console, say
from rerank.evaluation.metrics import Interval
from rerank.evaluation.report import Moved, Report, System, metric_title

JUDGED_BY = {"labels": "", "model": ", model-judged", "clicks": ", by clicks"}
_QUOTED_CHARACTERS = 90
_PIPED_WIDTH = 10_000  # a table in a file is never folded


def print_report(report: Report, changes: int) -> None:
    for notice in report.notices:
        say(notice)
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
    parts += _answers(models)
    if rows := [row for system in models for row in _answering(system)]:
        header = ["ECE", "Brier", "Threshold", "Precision", "Recall", "F1"]
        rule = next(system.answering.rule for system in models if system.answering)
        parts += [
            _table(header, rows, corner="Answer or not"),
            Text(
                f"Suggested: the threshold that {rule} here, on a hit's relevance "
                "(--min-relevance). Confirm it on other questions."
            ),
        ]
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


def _answers(models: list[System]) -> list[Text | Table]:
    judged = [(system.name, system.answers) for system in models if system.answers]
    if not judged:
        return []
    header = ["Right first", "Confidence", "Right kept", "Wrong refused", "Unanswerable refused"]
    rows = [
        [*start, f"{at.min_confidence:.6g}"]
        + ["-" if v is None else f"{v:.3f}" for v in (at.kept, at.wrong_refused, at.refused)]
        for name, own in judged
        for start, at in (
            ([name, f"{own.right_first:.3f}"], own.current),
            (["  suggested", ""], own.suggested),
        )
    ]
    name, first = judged[0]
    least = f"{first.suggested.min_confidence:.6g}"
    advice = f"For {name}, min_confidence = {least} (--min-confidence {least}) {first.rule} here."
    if first.suggested.refused is None:
        advice += " Add questions that have no answer, to see how many are refused."
    return [_table(header, rows, corner="ask's answer"), _lines([advice])]


def _answering(system: System) -> list[list[str]]:
    if (found := system.answering) is None:
        return []
    first = [system.name, *(f"{found.calibration[key]:.3f}" for key in ("ece", "brier"))]
    return [
        [*start, f"{at.threshold:.6g}", *(f"{v:.3f}" for v in (at.precision, at.recall, at.f1))]
        for start, at in ((first, found.current), (["  suggested", "", ""], found.suggested))
    ]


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
