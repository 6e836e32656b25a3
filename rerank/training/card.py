"""What a run reports: a summary for the terminal, and the folder's README."""

import json
from typing import Any

from rerank.scorers.light.folder import SHIPPED, ModelInfo

_FEW = 50  # development examples, below which a figure is mostly chance


def summary(info: ModelInfo) -> list[str]:
    facts = info.training
    if adapted := facts.get("adapted"):
        return [
            f"Adapted {facts['started_from']['model']} to one corpus, on "
            f"{adapted['training_queries']:,} queries that {adapted['teacher']} labelled.",
            f"On {adapted['held_out_queries']:,} held-out queries its agreement with that teacher "
            f"went from {adapted['before']:.3f} to {adapted['after']:.3f}. This is not a measure "
            "of accuracy.",
        ]
    if "held_out_mrr" in facts:
        return [
            f"Distilled {info.architecture} for {facts['config']['epochs']} epochs of "
            f"{facts['pairs_per_epoch']:,} pairs in {facts['groups_per_epoch']:,} groups.",
            "The answers were labelled by the data sets' makers. Teachers' scores are "
            "model-labelled, and some queries are made up from the texts.",
            f"Its MRR on groups from held-out titles: {facts['held_out_mrr']:.3f}.",
        ]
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
        kind = (
            "A ranking model for rerank. It scores how well a text answers a question, and counts "
            f"it as an answer from relevance {info.answer_threshold:.3g}. It matches words and "
            "their near-synonyms in context; it does not reason, and negation misleads it."
        )
        use = 'from rerank import Reranker\n\nReranker("{}").rank(query, hits)'
    sections = [f"# {name}", kind, f"```python\n{use.format(name)}\n```"]
    sections += ["## Training", " ".join(summary(info))]
    if "config" in facts:
        sections.append(
            f"```json\n{json.dumps(facts['config'], ensure_ascii=False, indent=2)}\n```"
        )
    return "\n\n".join([*sections, "## Terms", *_terms(facts)]) + "\n"


def _terms(facts: dict[str, Any]) -> list[str]:
    if "data" not in facts:
        base = facts.get("started_from", {}).get("model") or facts["config"].get("vectors")
        terms = (
            f"The terms of the training data, and of `{base or SHIPPED[0]}`, whose word vectors "
            "this folder holds, apply to it."
        )
        private = (
            "So do the teacher's. Its vocabulary lists the corpus's common words, so share it "
            "only where those may be seen."
        )
        return [terms, private] if "adapted" in facts else [terms]
    data = [f"| {d['credit']} | {d['qrels'] or ''} | {d['licence']} |" for d in facts["data"]]
    models = [f"| {m['name']} | {m['role']} | {m['terms']} |" for m in facts["models"]]
    return [
        "\n".join(["| data | labels | licence |", "|---|---|---|", *data]),
        "\n".join(["| model | used for | terms |", "|---|---|---|", *models]),
        "The weights derive from all of the above. Where any of that text is under CC BY-SA, "
        "treat them as CC BY-SA 4.0: keep this card with them, and share changed weights alike. "
        "MS MARCO's own terms allow non-commercial research only. None of its text was used here, "
        "but a model above may have learnt from it, so check that this suits your use.",
    ]
