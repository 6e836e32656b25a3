"""The steps of `adapt`, each within its share of the time."""

import dataclasses
import itertools
import time
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from random import Random

import numpy as np

from rerank.errors import InputError
from rerank.evaluation.labels.bm25 import commonest_language
from rerank.evaluation.labels.groups import Group
from rerank.progress import progress_bar
from rerank.scorers.devices import resolve_device
from rerank.scorers.light.folder import ModelFolder
from rerank.scorers.light.lexicon import Lexicon
from rerank.scorers.light.packs import lexicon_for
from rerank.scorers.light.tokeniser import Tokeniser
from rerank.scorers.light.words import fold
from rerank.training.card import model_card
from rerank.training.config import TEACHER_DEFAULTS, Config
from rerank.training.loop import fit
from rerank.training.losses import teacher_loss
from rerank.training.mining.collection import Document
from rerank.training.mining.corpus_queries import corpus_groups, faq_drills
from rerank.training.saving import save_model
from rerank.training.student import Example, Student
from rerank.training.synonyms import Synonyms
from rerank.training.teacher import Teacher
from rerank.training.vocabulary import measure_idf

_TEACHER_SHARE = 0.62  # of the time that is left when it starts
_GROUPS_PER_STEP, _MOST_GROUPS = 12, 20_000
_HELD_OUT_ONE_IN, _FEWEST_HELD_OUT = 6, 5
_MOST_PASSES = 3
_PASS_COST = 5  # training on a group, against scoring it
_SECONDS_TO_SAVE = 5
_LEARNING_RATE = 1e-3
_FAQ_LEARNING_RATE = 3e-3  # its made-up queries are like real ones, so they can be trusted further
_SYNONYM_SHARE = 0.4
_CORPUS_IDF_SHARE = 0.5
_LEAST_DOCUMENTS_PER_WORD, _MOST_NEW_WORDS = 3, 5000


@dataclasses.dataclass(frozen=True)
class Adaptation:
    """`before` and `after` are agreement with the teacher, not accuracy: the share of pairs of
    texts, for held-out queries, that the model orders as the teacher does."""

    before: float
    after: float
    kept: bool  # whether the new model was better, and so was written
    teacher: str
    training_queries: int
    held_out_queries: int


def adapt_model(
    start: ModelFolder,
    documents: list[Document],
    log: list[str],
    teacher: Teacher,
    out: Path,
    *,
    seed: int,
    deadline: float,
) -> Adaptation:
    device = resolve_device(teacher.device)
    drills = [group for group in faq_drills(documents, seed) if not _is_held_out(group)]
    texts = [document.full_text for document in documents]
    language = commonest_language(texts)
    # A pack's words are not the model's own, so they get neither the corpus's IDF nor synonyms.
    has_pack = lexicon_for(language, start.lexicon) is not start.lexicon
    lexicon = start.lexicon if has_pack else _with_corpus_idf(start.tokeniser, texts)
    training, held_out = _split(_scored(corpus_groups(documents, log, seed), teacher, deadline))

    unchanged = Student(start.info, start.lexicon, device, start=start, language=language)
    started = time.monotonic()
    before = _agreement(unchanged, unchanged.encode(held_out))
    seconds_per_group = _PASS_COST * (time.monotonic() - started) / len(held_out)
    affordable = int((deadline - time.monotonic() - _SECONDS_TO_SAVE) / seconds_per_group)
    further, random = training * (_MOST_PASSES - 1) + drills, Random(seed)
    random.shuffle(further)
    del further[max(0, affordable - len(training)) :]
    share = 0 if has_pack else _SYNONYM_SHARE
    groups = training + Synonyms(start.tokeniser).varied(further, share, random)
    rate = _FAQ_LEARNING_RATE if drills else _LEARNING_RATE
    config = Config(**TEACHER_DEFAULTS | {"epochs": 1, "learning_rate": rate, "seed": seed})

    student = Student(start.info, lexicon, device, start=start, language=language)
    validate = partial(_agreement, student, student.encode(held_out))
    [after] = fit(student, groups, teacher_loss, validate, config)
    result = Adaptation(before, after, after > before, teacher.name, len(training), len(held_out))
    if result.kept:
        origin = {"model": start.path.name, "training": start.info.training}
        facts = {"adapted": dataclasses.asdict(result), "started_from": origin} | student.languages
        info = dataclasses.replace(start.info, training=facts)
        save_model(out, student.network, student.lexicon, info, model_card(out.name, info))
    return result


def _scored(groups: Iterator[Group], teacher: Teacher, deadline: float) -> list[Group]:
    started = time.monotonic()
    seconds = _TEACHER_SHARE * (deadline - started)
    scored: list[Group] = []
    with progress_bar("The teacher scores", 100) as advance:
        shown = 0
        while time.monotonic() < started + seconds and len(scored) < _MOST_GROUPS:
            step = list(itertools.islice(groups, _GROUPS_PER_STEP))
            if not step:
                break
            teacher.score(step)
            scored += step
            percent = int(100 * (time.monotonic() - started) / seconds)
            advance(percent - shown)
            shown = percent
    return scored


def _agreement(student: Student, examples: Sequence[Example]) -> float:
    agreed = compared = 0
    for example, logits in zip(examples, student.scores(examples), strict=True):
        teacher = np.array(example.group.teacher_scores)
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


def _with_corpus_idf(tokeniser: Tokeniser, texts: list[str]) -> Lexicon:
    """A word that is rare in an encyclopaedia may be in every text here, and so say little."""
    lexicon = tokeniser.lexicon
    parts = ({fold(word.split()[0]) for word in tokeniser.words(text)} for text in texts)
    counts = Counter(itertools.chain.from_iterable(parts))
    known = {*lexicon.vocabulary, *lexicon.aliases}
    common = [w for w, n in counts.items() if n >= _LEAST_DOCUMENTS_PER_WORD and w not in known]
    new = sorted(common, key=lambda word: (-counts[word], word))[:_MOST_NEW_WORDS]
    vocabulary = lexicon.vocabulary + new
    vectors, _, general, weights = lexicon.describe(vocabulary)
    own = np.minimum(general, measure_idf(vocabulary, texts, lexicon.aliases))
    idf = general + _CORPUS_IDF_SHARE * (own - general)
    return Lexicon.from_vectors(vocabulary, vectors, idf, lexicon.aliases, weights * idf / general)
