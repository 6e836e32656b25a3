"""Learning from teachers, on mined groups. Each slow step is kept in the cache folder."""

import functools
import hashlib
import itertools
import json
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from random import Random
from typing import Any

import torch

from rerank.data.groups import Group
from rerank.data.mining.collection import Collection, load_collection
from rerank.data.mining.kinds import mine
from rerank.errors import InputError
from rerank.evaluation.metrics import mean_metrics
from rerank.progress import progress_bar
from rerank.scorers.light.folder import ModelInfo
from rerank.scorers.light.lexicon import Lexicon
from rerank.training.calibration import calibrated
from rerank.training.config import Config
from rerank.training.lexicon import build_lexicon
from rerank.training.loop import Outcome
from rerank.training.losses import teacher_loss
from rerank.training.pipeline import Task
from rerank.training.plan import Distillation, GroupSource
from rerank.training.student import Example, Student
from rerank.training.synonyms import Synonyms
from rerank.training.teacher import Teacher

_HELD_OUT_GROUPS = 100
_HELD_OUT_SIZE = 8
_OFF_TOPIC_QUESTIONS = 60
_OFF_TOPIC_DEPTH = 10


def distillation_task(config: Config, data: Path, device: torch.device, cache: Path) -> Task:
    assert config.distil and config.architecture
    mined = MinedGroups(config.distil, data, cache, str(device))
    lexicon = build_lexicon(config, data, mined.texts(), cache)
    groups = mined.training_groups(config.share, lexicon, use_teachers=config.use_teachers)
    info = ModelInfo(
        config.architecture,
        config.network,
        max_query_words=config.max_query_words,
        window=config.window,
        scripts=["LATIN", "CJK"] if config.distil.han_encoder else ["LATIN"],
        training=provenance(config, groups),
        **config.blend(),
    )
    student, held_out = Student(info, lexicon, device, seed=config.seed), mined.held_out_groups()

    def finish(outcome: Outcome) -> ModelInfo:
        info.training["held_out_mrr"] = round(max(outcome.scores), 4)
        return calibrated(student, held_out, mined.off_topic_groups())

    return Task(student, config, groups, held_out, teacher_loss, _mrr, finish)


def _mrr(student: Student, examples: Sequence[Example]) -> float:
    return mean_metrics([example.group for example in examples], student.scores(examples))["mrr"]


def provenance(config: Config, groups: Sequence[Group]) -> dict[str, Any]:
    plan = config.distil
    assert plan
    roles = {source.teacher: "teacher" for source in plan.sources if config.use_teachers}
    roles |= {plan.encoder: "word vectors", plan.han_encoder: "Han character vectors"}
    roles.setdefault(plan.word_list, "list of words")
    return {
        "config": config.model_dump(exclude={"distil"}, exclude_unset=True),
        "data": [data_set.model_dump() for data_set in plan.data.values()],
        "models": [
            plan.models[key].model_dump() | {"role": role} for key, role in roles.items() if key
        ],
        "groups_an_epoch": len(groups),
        "pairs_an_epoch": sum(len(group.texts) for group in groups),
    }


class MinedGroups:
    def __init__(self, plan: Distillation, data: Path, cache: Path, device: str = "cpu") -> None:
        self._plan, self._data, self._cache = plan, data, cache
        self._teacher = functools.cache(lambda key: Teacher(plan.models[key].name, cache, device))
        self._collection = functools.cache(self._load)
        self._fingerprint = _fingerprint(data / name for name in plan.data)

    def texts(self) -> list[str]:
        collections = map(self._collection, self._plan.data)
        return [document.full_text for own in collections for document in own.documents]

    def training_groups(self, share: float, lexicon: Lexicon, *, use_teachers: bool) -> list[Group]:
        every = []
        synonyms, random = Synonyms(lexicon), Random(0)
        for source in self._plan.sources:
            groups = self._mined(source)
            groups = groups[: math.ceil(len(groups) * share)]
            if source.teacher and use_teachers:
                with progress_bar(f"Teacher: {source.data} {source.kind}", len(groups)) as advance:
                    for finished in self._teacher(source.teacher).score(groups):
                        advance(finished)
            usable = [group for group in groups if group.teacher_scores or any(group.labels or [])]
            every += synonyms.varied(usable * source.repeat, source.synonyms, random)
        if not every:
            raise InputError(
                f"The sources give no group to train on. Check the data in {self._data}."
            )
        return every

    def held_out_groups(self) -> list[Group]:
        """Labelled groups of each kind, from titles that training never sees."""

        def groups() -> Iterable[Group]:
            for name, kind in kinds:
                mined = mine(self._collection(name, held_out=True), kind, size=_HELD_OUT_SIZE)
                first = itertools.islice(mined, _HELD_OUT_GROUPS)
                yield from (group for group in first if any(group.labels or []))

        kinds = sorted({(source.data, source.kind) for source in self._plan.sources})
        held_out = self._cached(("held out", kinds), groups)
        if not held_out:
            raise InputError(
                f"The data in {self._data} is too small to hold any titles out. Add documents."
            )
        return held_out

    def off_topic_groups(self) -> list[Group]:
        """Held-out questions with BM25's best passages from a data set that is not theirs."""

        def groups() -> Iterable[Group]:
            held_out = [self._collection(name, held_out=True) for name in self._plan.data]
            for asking, other in itertools.permutations(held_out, 2):
                step = max(1, len(asking.questions) // _OFF_TOPIC_QUESTIONS)
                for question in asking.questions[::step]:
                    found = other.passage_search.top(question.text, _OFF_TOPIC_DEPTH)
                    if len(found) == _OFF_TOPIC_DEPTH:  # fewer, as across languages, is too easy
                        yield Group(question.text, [other.documents[i].full_text for i, _ in found])

        return self._cached("off topic", groups)

    def _load(self, name: str, *, held_out: bool = False) -> Collection:
        return load_collection(self._data / name, self._plan.data[name].qrels, held_out=held_out)

    def _mined(self, source: GroupSource) -> list[Group]:
        def groups() -> Iterable[Group]:
            mined = mine(self._collection(source.data), source.kind, size=source.size)
            return itertools.islice(mined, source.skip, source.skip + source.groups)

        return self._cached(source.model_dump(exclude={"teacher", "repeat", "synonyms"}), groups)

    def _cached(self, key: object, groups: Callable[[], Iterable[Group]]) -> list[Group]:
        qrels = {name: data_set.qrels for name, data_set in self._plan.data.items()}
        digest = hashlib.sha256(repr((key, qrels, self._fingerprint)).encode()).hexdigest()[:16]
        path = self._cache / f"groups-{digest}.json"
        if not path.exists():
            self._cache.mkdir(parents=True, exist_ok=True)
            path.with_suffix(".partial").write_text(json.dumps(list(map(asdict, groups()))))
            path.with_suffix(".partial").replace(path)
        return [Group(**fields) for fields in json.loads(path.read_text())]


def _fingerprint(folders: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for folder in folders:
        if not folder.is_dir():
            raise InputError(
                f"{folder} is missing. Pass --data the folder that holds {folder.name}."
            )
        for path in sorted(filter(Path.is_file, folder.rglob("*"))):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:16]
