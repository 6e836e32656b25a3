"""Learning from teachers, on mined groups. The teachers' results are kept in the cache folder."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from random import Random
from typing import Any

import torch

from rerank.errors import InputError
from rerank.evaluation.labels.groups import Group
from rerank.evaluation.metrics import mean_metrics
from rerank.models.registry import format_of
from rerank.scorers.light.folder import ModelInfo
from rerank.text.chinese import has_han
from rerank.training.calibration import calibrated
from rerank.training.checkpoint import checkpoint_of
from rerank.training.config import Config
from rerank.training.encoder_vectors import Language, encoder_lexicon
from rerank.training.loop import fit
from rerank.training.losses import teacher_loss
from rerank.training.mined import Miner, without_answers
from rerank.training.plan import Distillation, GroupSource
from rerank.training.student import Student
from rerank.training.synonyms import Synonyms
from rerank.training.targets import mix_teachers, score_codes, texts_of, with_cosines
from rerank.training.teacher import Teacher

Sources = list[tuple[GroupSource, list[Group]]]
Teachers = Callable[[str], Teacher]  # by a key of the plan's models


def distil(
    config: Config, data: Path, device: torch.device, cache: Path, place: Path
) -> tuple[Student, ModelInfo]:
    plan = config.distil
    assert plan and config.architecture
    miner, version = Miner(plan, data), format_of(config.architecture)
    teachers = functools.cache(
        lambda key: Teacher(plan.models[key].name, cache, str(device), plan.models[key].int8)
    )
    sources, encoded = _encoded_sources(plan, miner, teachers)
    collections = (miner.collection(name, False) for name in plan.data)
    documents = [d.full_text for collection in collections for d in collection.documents]
    english = Language(teachers(plan.encoder), encoded[plan.encoder])
    chinese = Language(teachers(key), encoded[key]) if (key := plan.han_encoder) else None
    lexicon = encoder_lexicon(plan, version, english, chinese, documents)
    info = ModelInfo(
        config.architecture,
        config.network,
        max_query_words=config.max_query_words,
        window=config.window,
        scripts=["LATIN", "CJK"] if plan.han_encoder else ["LATIN"],
        format_version=version,
        **config.fusion_weights(),
    )
    student = Student(info, lexicon, device, seed=config.seed)
    held_out = miner.held_out()
    if config.use_teachers:
        _teach(sources, teachers)
    groups = _training_groups(sources, config.share, Synonyms(student.table.tokeniser))

    checkpoint = checkpoint_of(place, student, config, groups + held_out)
    examples = student.encode(held_out)

    def mrr() -> float:
        return mean_metrics(held_out, student.scores(examples))["mrr"]

    scores = fit(student, groups, teacher_loss, mrr, config, checkpoint)
    info.training.update(provenance(config, groups), held_out_mrr=round(max(scores), 4))
    unanswerable = {"off_topic": miner.off_topic(held_out), "on_topic": without_answers(held_out)}
    return student, calibrated(student, held_out, unanswerable)


def _encoded_sources(
    plan: Distillation, miner: Miner, teachers: Teachers
) -> tuple[Sources, dict[str, list[str]]]:
    """Return each source's groups, and the texts that each encoder has read for them."""
    sources: Sources = []
    read: dict[str, dict[str, None]] = defaultdict(dict)
    for source in plan.sources:
        groups = miner.groups(source)
        if source.cosine and groups:
            chinese = sum(has_han(group.texts[0]) for group in groups) > len(groups) / 2
            key = plan.han_encoder if chinese and plan.han_encoder else plan.encoder
            read[key] |= dict.fromkeys(texts_of(groups))
            groups = with_cosines(groups, source.size, teachers(key))
        sources.append((source, groups))
    return sources, defaultdict(list, {key: list(texts) for key, texts in read.items()})


def _teach(sources: Sources, teachers: Teachers) -> None:
    for key in dict.fromkeys(source.teacher for source, _ in sources if source.teacher):
        own = [(source, groups) for source, groups in sources if source.teacher == key]
        for source, groups in own:
            teachers(key).score(groups[: source.read])
        mix_teachers(own)
    score_codes([group for source, own in sources if source.kind == "codes" for group in own])


def _training_groups(sources: Sources, share: float, synonyms: Synonyms) -> list[Group]:
    every, random = [], Random(0)
    for source, groups in sources:
        drawn = itertools.compress(groups, (n * share % 1 < share for n in itertools.count()))
        usable = [group for group in drawn if group.teacher_scores or any(group.labels)]
        every += synonyms.varied(usable * source.repeat, source.synonyms, random)
    if not every:
        raise InputError("The sources give no group to train on. Check the folders under --data.")
    return every


def provenance(config: Config, groups: Sequence[Group]) -> dict[str, Any]:
    plan = config.distil
    assert plan
    roles = {source.teacher: "teacher" for source in plan.sources if config.use_teachers}
    roles |= {
        plan.encoder: "English sentence encoder",
        plan.han_encoder: "Chinese sentence encoder",
    }
    roles.setdefault(plan.word_list, "list of words")
    return {
        "config": config.model_dump(exclude={"distil"}, exclude_unset=True),
        "data": [data_set.model_dump() for data_set in plan.data.values()],
        "models": [
            plan.models[key].model_dump() | {"role": role} for key, role in roles.items() if key
        ],
        "languages": ["English", "Chinese"] if plan.han_encoder else ["English"],
        "groups_per_epoch": len(groups),
        "pairs_per_epoch": sum(len(group.texts) for group in groups),
    }
