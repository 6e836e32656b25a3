"""What a supervised run reports: a summary for the terminal, and the folder's README."""

import json

from rerank.scorers.light.folder import SHIPPED, ModelInfo

_FEW = 50  # development examples, below which a figure is mostly chance


def summary(info: ModelInfo) -> list[str]:
    facts = info.training
    if "dev_by_epoch" not in facts:  # a distilled model's card has its own account
        return []
    unit = "pairs" if info.labels else "questions"
    start = facts.get("started_from", {}).get("model")
    what = f"Fine-tuned {start}" if start else f"Trained {info.architecture}"
    figure = f"Development {facts['metric']}, on {facts['dev_size']:,} {unit}: {facts['dev']:.3f}"
    epochs = len(facts["dev_by_epoch"])
    lines = [f"{what} on {facts['train_size']:,} {unit}."]
    if facts["best_epoch"] == 0:
        lines.append(f"{figure}. No epoch of {epochs} beat {start}, so its weights are kept.")
    else:
        before = f" ({facts['dev_before']:.3f} before)" if start else ""
        lines.append(f"{figure}{before}, at epoch {facts['best_epoch']} of {epochs}.")
    lines.append(
        f"So few {unit} say little: label more before you trust this figure."
        if facts["dev_size"] < _FEW
        else f"These {unit} chose the epoch, so measure on others with `rerank evaluate`."
    )
    return lines


def model_card(name: str, info: ModelInfo) -> str:
    facts = info.training
    if info.labels:
        kind = f"A pair classifier for rerank, with the labels {', '.join(info.labels)}."
        use = 'from rerank import PairClassifier\n\nPairClassifier("{}").classify(text_a, text_b)'
    else:
        kind = "A ranking model for rerank."
        use = 'from rerank import Reranker\n\nReranker("{}").rank(query, hits)'
    base = facts.get("started_from", {}).get("model") or facts["config"].get("vectors", SHIPPED[0])
    sections = [
        f"# {name}",
        kind,
        f"```python\n{use.format(name)}\n```",
        "## Training",
        " ".join(summary(info)),
        f"```json\n{json.dumps(facts['config'], ensure_ascii=False, indent=2)}\n```",
        "## Licence",
        f"The terms of the training data, and of `{base}`, whose word vectors this folder holds, "
        "apply to it.",
    ]
    return "\n\n".join(sections) + "\n"
