"""The steps of `adapt`, each within its share of the time."""

import dataclasses
import itertools
import os
import time
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from random import Random
from typing import Any

import numpy as np

from rerank.data.groups import Group
from rerank.data.mining.corpus_queries import (
    corpus_groups,
    faq_drills,
    read_query_log,
    sample_documents,
)
from rerank.errors import InputError, ModelError
from rerank.progress import progress_bar
from rerank.scorers.devices import resolve_device
from rerank.scorers.light.folder import ModelFolder
from rerank.scorers.light.lexicon import Lexicon
from rerank.scorers.light.table import WordTable
from rerank.scorers.light.torch_engine import load_network
from rerank.scorers.light.words import fold, split_words
from rerank.text.chinese import has_han
from rerank.training.adaptation import Adaptation
from rerank.training.batches import encode
from rerank.training.distil.objective import Objective, optimizer_for
from rerank.training.distil.synonyms import Synonyms
from rerank.training.distil.teacher import Teacher
from rerank.training.distil.vectors import measure_idf
from rerank.training.loop import Schedule, fit
from rerank.training.saving import save_model

_ENGLISH_TEACHER = "cross-encoder/ms-marco-MiniLM-L6-v2"
_CHINESE_TEACHER = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"
_TEACHER_SHARE = 0.62  # of the time that is left when it starts
_GROUPS_A_STEP, _MOST_GROUPS = 12, 20_000
_HELD_OUT_ONE_IN, _FEWEST_HELD_OUT = 6, 5
_MOST_PASSES = 3
_PASS_COST = 5  # training on a group, against scoring it
_SECONDS_TO_SAVE = 5
_LEARNING_RATE = 1e-3
_FAQ_LEARNING_RATE = 3e-3  # its made-up queries are like real ones, so they can be trusted further
_SYNONYM_SHARE = 0.4
_CORPUS_IDF_SHARE = 0.5
_LEAST_DOCUMENTS_A_WORD, _MOST_NEW_WORDS = 3, 5000


class Adapter:
    def __init__(
        self, model: str | os.PathLike[str], device: str, seed: int, deadline: float
    ) -> None:
        self._start = ModelFolder(model if isinstance(model, str) else Path(model))
        if self._start.info.labels:
            raise ModelError(f"{model} is a pair classifier. Only a ranking model can be adapted.")
        self._device, self._seed, self._deadline = resolve_device(device), seed, deadline
        self._network = load_network(self._start).to(self._device)

    def run(
        self,
        records: Iterable[Mapping[str, Any]],
        queries: str | os.PathLike[str] | Iterable[str] | None,
        teacher: str | None,
        cache: Path,
        out: Path,
    ) -> Adaptation:
        log, documents = read_query_log(queries), sample_documents(records, Random(self._seed))
        texts = [document.full_text for document in documents]
        chinese = sum(map(has_han, texts)) > len(texts) / 4
        teacher = teacher or (_CHINESE_TEACHER if chinese else _ENGLISH_TEACHER)
        lexicon = _with_corpus_idf(self._start.lexicon, texts)
        groups = corpus_groups(documents, log, self._seed)
        drills = [group for group in faq_drills(documents, self._seed) if not _is_held_out(group)]
        training, held_out = _split(
            self._scored(groups, Teacher(teacher, cache, str(self._device)))
        )

        started = time.monotonic()
        before = self._agreement(self._objective(self._start.lexicon), held_out)
        seconds_a_group = _PASS_COST * (time.monotonic() - started) / len(held_out)
        affordable = int((self._deadline - time.monotonic() - _SECONDS_TO_SAVE) / seconds_a_group)
        further = training * (_MOST_PASSES - 1) + drills
        Random(self._seed).shuffle(further)
        del further[max(0, affordable - len(training)) :]
        rate = _FAQ_LEARNING_RATE if drills else _LEARNING_RATE
        after = self._train(lexicon, training + self._varied(further, lexicon), held_out, rate)

        result = Adaptation(before, after, after > before, teacher, len(training), len(held_out))
        if result.kept:
            start = {"model": self._start.path.name, "training": self._start.info.training}
            facts = {"adapted": dataclasses.asdict(result), "started_from": start}
            info = dataclasses.replace(self._start.info, training=facts)
            save_model(out, self._network, lexicon, info, _card(out.resolve().name, facts, result))
        return result

    def _scored(self, groups: Iterator[Group], teacher: Teacher) -> list[Group]:
        started = time.monotonic()
        seconds = _TEACHER_SHARE * (self._deadline - started)
        scored: list[Group] = []
        with progress_bar("The teacher scores", 100) as advance:
            shown = 0
            while time.monotonic() < started + seconds and len(scored) < _MOST_GROUPS:
                step = list(itertools.islice(groups, _GROUPS_A_STEP))
                if not sum(teacher.score(step)):
                    break
                scored += step
                percent = int(100 * (time.monotonic() - started) / seconds)
                advance(percent - shown)
                shown = percent
        return scored

    def _objective(self, lexicon: Lexicon) -> Objective:
        return Objective(self._network, WordTable(lexicon), self._device)

    def _varied(self, groups: list[Group], lexicon: Lexicon) -> list[Group]:
        synonyms, random = Synonyms(lexicon), Random(self._seed)
        return [
            dataclasses.replace(group, query=synonyms.swapped(group.query, _SYNONYM_SHARE, random))
            for group in groups
        ]

    def _train(
        self, lexicon: Lexicon, training: list[Group], held_out: list[Group], rate: float
    ) -> float:
        objective = self._objective(lexicon)
        outcome = fit(
            self._network,
            optimizer_for(self._network, rate),
            encode(training, objective.table, self._start.info),
            objective,
            lambda: self._agreement(objective, held_out),
            Schedule(epochs=1, batch_size=16, seed=self._seed, one_cycle=True),
        )
        return outcome.scores[-1]

    def _agreement(self, objective: Objective, groups: Sequence[Group]) -> float:
        agreed = compared = 0
        examples = encode(groups, objective.table, self._start.info)
        for group, logits in zip(groups, objective.logits(examples), strict=True):
            teacher = np.array(group.teacher_scores)
            preferred = teacher[:, None] > teacher
            agreed += int((preferred & (logits[:, None] > logits)).sum())
            compared += int(preferred.sum())
        return round(agreed / max(1, compared), 4)


def _is_held_out(group: Group) -> bool:
    """Hold out whole titles, so that no held-out query is a rewording of a trained one."""
    return zlib.crc32(group.id.encode(errors="replace")) % _HELD_OUT_ONE_IN == 0


def _split(groups: list[Group]) -> tuple[list[Group], list[Group]]:
    training = [group for group in groups if not _is_held_out(group)]
    held_out = [group for group in groups if _is_held_out(group)]
    if min(len(training), len(held_out)) < _FEWEST_HELD_OUT:
        raise InputError(
            f"The teacher scored only {len(groups)} queries, too few to train on and to judge by. "
            "Allow more minutes, or give more records or queries. Its scores so far are kept."
        )
    return training, held_out


def _with_corpus_idf(lexicon: Lexicon, texts: list[str]) -> Lexicon:
    """A word that is rare in an encyclopaedia may be in every text here, and so say little."""
    counts = Counter(word for text in texts for word in set(map(fold, split_words(text))))
    known = {*lexicon.vocabulary, *lexicon.aliases}
    common = [w for w, n in counts.items() if n >= _LEAST_DOCUMENTS_A_WORD and w not in known]
    new = sorted(common, key=lambda word: (-counts[word], word))[:_MOST_NEW_WORDS]
    vocabulary = lexicon.vocabulary + new
    vectors, _, general = lexicon.describe(vocabulary)
    own = np.minimum(general, measure_idf(vocabulary, texts, lexicon.aliases))
    idf = general + _CORPUS_IDF_SHARE * (own - general)
    return Lexicon.from_vectors(vocabulary, vectors, idf, lexicon.aliases)


def _card(name: str, facts: dict[str, Any], result: Adaptation) -> str:
    start = facts["started_from"]["model"]
    return (
        f"# {name}\n\n`{start}`, adapted to one corpus by `rerank adapt` on "
        f"{result.training_queries:,} queries that {result.teacher} labelled. On "
        f"{result.held_out_queries:,} held-out queries its agreement with that teacher went from "
        f"{result.before:.3f} to {result.after:.3f}. This is not a measure of accuracy.\n\n"
        f"The terms of `{start}`, of the teacher and of the corpus apply to it. Its vocabulary "
        "lists the corpus's common words, so share it only where those may be seen.\n"
    )
