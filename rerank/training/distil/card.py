"""What a distilled model derives from, as facts for model.json and as its card."""

from collections.abc import Sequence
from typing import Any

from rerank.data.groups import Group
from rerank.scorers.light.folder import ModelInfo
from rerank.training.distil.recipe import Recipe

_SCRIPTS = {"LATIN": "English", "CJK": "Chinese"}


def provenance(recipe: Recipe, groups: Sequence[Group]) -> dict[str, Any]:
    plan = recipe.distil
    roles = {source.teacher: "teacher" for source in plan.sources if recipe.use_teachers}
    roles |= {plan.encoder: "word vectors", plan.han_encoder: "Han character vectors"}
    roles.setdefault(plan.word_list, "list of words")
    return {
        "config": recipe.model_dump(exclude={"distil"}),
        "data": [data_set.model_dump() for data_set in plan.data.values()],
        "models": [
            plan.models[key].model_dump() | {"role": role} for key, role in roles.items() if key
        ],
        "groups_an_epoch": len(groups),
        "pairs_an_epoch": sum(len(group.texts) for group in groups),
    }


def model_card(name: str, info: ModelInfo) -> str:
    facts = info.training
    languages = " and ".join(_SCRIPTS[script] for script in info.scripts)
    data = [f"| {d['credit']} | `{d['qrels']}` | {d['licence']} |" for d in facts["data"]]
    models = [f"| {m['name']} | {m['role']} | {m['terms']} |" for m in facts["models"]]
    sections = [
        f"# {name}",
        f"A `{info.architecture}` ranking model for rerank, for {languages}. It scores how well a "
        "text answers a question. It matches words and their near-synonyms in context; it does "
        "not reason, and it is easily misled by negation.",
        "## Training",
        f"{facts['config']['epochs']} epochs of {facts['pairs_an_epoch']:,} pairs in "
        f"{facts['groups_an_epoch']:,} groups, made by `rerank train`. The answers were labelled "
        "by the data sets' makers. Teachers' scores are model-labelled, and some queries are made "
        f"up from the texts. Its MRR on groups from held-out titles: {facts['held_out_mrr']:.3f}. "
        f"A hit counts as an answer from relevance {info.answer_threshold}.",
        "## What it derives from",
        "\n".join(["| data | split | licence |", "|---|---|---|", *data]),
        "\n".join(["| model | used for | terms |", "|---|---|---|", *models]),
        "## Terms",
        "The weights derive from all of the above. Where any of that text is under CC BY-SA, "
        "treat them as CC BY-SA 4.0: keep this card with them, and share changed weights alike. "
        "MS MARCO's own terms allow non-commercial research only. None of its text was used here, "
        "but a model above may have learnt from it, so check that this suits your use.",
    ]
    return "\n\n".join(sections) + "\n"
