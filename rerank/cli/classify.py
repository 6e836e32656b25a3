import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from rerank.cli import options
from rerank.cli.terminal import print_json, print_json_lines, printable, say
from rerank.settings import load_settings

if TYPE_CHECKING:
    from rerank.scorers.pair_classifier import PairClassifier

_ROWS_PER_BATCH = 256


@click.command()
@click.argument("texts", nargs=-1, metavar="[TEXT_A TEXT_B]")
@click.option("--model", required=True, metavar="DIR", help="A classifier from `rerank train`.")
@click.option(
    "--file",
    metavar="FILE",
    help="Pairs with the columns text_a and text_b, or - for standard input. Prints JSON Lines.",
)
@options.as_json
@options.device
def classify(
    texts: tuple[str, ...], model: str, file: str | None, device: str | None, as_json: bool
) -> None:
    """Label a pair of texts, or each pair of a file.

    \b
    rerank classify --model nli "A man is cooking." "Nobody is cooking."
    rerank classify --model nli --file pairs.csv > labelled.jsonl
    """
    if len(texts) != (0 if file else 2):
        raise click.UsageError("Give either two texts, each in quotes, or --file.")
    from rerank.scorers.pair_classifier import PairClassifier

    classifier = PairClassifier(model, device=load_settings(device=device).device)
    if file:
        return print_json_lines(_labelled(classifier, file))
    prediction = classifier.classify(*texts)
    if as_json:
        return print_json(prediction.to_dict())
    say(*prediction.notices)
    for label, probability in sorted(prediction.probabilities.items(), key=lambda item: -item[1]):
        click.echo(f"{probability:.3f}  {printable(label)}")


def _labelled(classifier: "PairClassifier", file: str) -> Iterator[dict[str, Any]]:
    """Each row comes back whole, so a `label` that it already has is kept."""
    from rerank.evaluation.labels.columns import read_labelled_rows

    rows = read_labelled_rows(file)
    while step := list(itertools.islice(rows, _ROWS_PER_BATCH)):
        predictions = classifier.classify_many([row.pair() for row in step])
        for row, prediction in zip(step, predictions, strict=True):
            yield {**row.data, "prediction": prediction.to_dict()}
