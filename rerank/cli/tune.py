from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rerank.cli import options
from rerank.cli.terminal import print_json, printable, say

if TYPE_CHECKING:
    from rerank.evaluation.tuning import Tuning

_SIGNALS = {
    "model": "The model",
    "vector": "The vectors' similarity",
    "first_stage": "The search's own score",
    "refine": "The cross-encoder",
}


@click.command()
@click.argument("data", type=options.PATH)
@options.file("--out", required=True, help="The profile to write.")
@options.search
@click.option(
    "--signal",
    "signals",
    multiple=True,
    metavar="FIELD",
    help="A numeric or date field to weigh, such as popularity. Repeatable.",
)
@click.option(
    "--no-memory",
    "memory",
    flag_value=False,
    default=True,
    help="Keep no questions in the profile.",
)
@options.as_json
@options.model_name("--model")
@options.judgements
def tune(data: Path, out: Path, as_json: bool, **flags: Any) -> None:
    """Fit the ranking to your judgements or clicks.

    DATA is as for `rerank evaluate`. The profile is written only if it helps on questions that
    were held out. Give the model, encoder and search that you will use the profile with.

    \b
    rerank tune labels.csv --out profile.json
    rerank tune clicks.csv --search search.json --signal popularity --out profile.json
    """
    from rerank.cli.evaluate import searched
    from rerank.evaluation.tune import tune as tune_profile
    from rerank.ranking.reranker import configured_reranker

    settings, place = searched(data, flags)
    reranker = configured_reranker(settings, threads=flags["threads"], profile=None)
    result = tune_profile(data, out, reranker, **place, **flags)
    say(*result.notices)
    if as_json:
        return print_json(result.to_dict())
    click.echo(printable("\n".join(_described(result, out))))


def _described(result: "Tuning", out: Path) -> list[str]:
    from rerank.cli.report_printing import JUDGED_BY, gain_text
    from rerank.evaluation.report import metric_title

    lines = []
    if result.gain and result.over_baseline:
        lines += [
            f"On {result.questions:,} questions, each held out in turn"
            f"{JUDGED_BY[result.judged_by]}, "
            f"{metric_title(result.metric)} changes by:",
            f"  {gain_text(result.gain)} against the shipped weights",
            f"  {gain_text(result.over_baseline)} against the search without re-ranking",
        ]
    lines.append(result.reason)
    if not result.written:
        return [*lines, f"{out} is left as it was." if out.exists() else "Nothing was written."]
    lines += ["", *(_weight(name, weight) for name, weight in result.weights.items()), ""]
    if result.remembered:
        lines.append(
            f"The profile holds {result.remembered:,} of your users' questions: keep it as private "
            "as they are, or use --no-memory. A repeat of one gets its judged answer, which the "
            "gain above does not count."
        )
    return [*lines, f"Wrote {out}. Use it with --profile {out}."]


def _weight(name: str, weight: float) -> str:
    if name in _SIGNALS:
        return f"{_SIGNALS[name]} counts {weight:.2f} times as much as it did."
    if name == "memory":
        return f"The answer to a similar judged question gains up to {weight:.2f} in log-odds."
    verb = "gains" if weight >= 0 else "loses"
    return (
        f"A hit whose {name.partition(':')[2]} is one standard deviation higher, or later, "
        f"{verb} {abs(weight):.2f} in log-odds."
    )
