"""Training groups from a corpus that has no labels."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from random import Random
from typing import Any

from rerank.errors import InputError
from rerank.evaluation.labels.groups import Group
from rerank.training.mining import queries
from rerank.training.mining.collection import Collection, Document, Query, clipped
from rerank.training.mining.kinds import DEPTH, choose, mine

_GROUP_SIZE = 5
_DOCUMENTS_READ = 100_000
_DOCUMENTS_KEPT = 3000
_FEWEST_DOCUMENTS = 10
_ROUNDS_OF_TITLES = 6
_FAQ_SHARE = 1 / 3
_ROUNDS_OF_DRILLS, _MOST_DRILLS = 48, 9000
_OPENING_QUESTION = re.compile(r"[^.!。！?？]{10,200}[?？]")


def sample_documents(records: Iterable[Mapping[str, Any]], random: Random) -> list[Document]:
    documents = [
        _document(record["title"], clipped(record["text"]))
        for record in itertools.islice(records, _DOCUMENTS_READ)
    ]
    if len(documents) < _FEWEST_DOCUMENTS:
        raise InputError(
            f"The index has {len(documents)} records, too few to learn from. "
            f"Adapting needs at least {_FEWEST_DOCUMENTS}, and helps from a few hundred."
        )
    return random.sample(documents, min(len(documents), _DOCUMENTS_KEPT))


def _document(title: str, text: str) -> Document:
    """A text that opens with a question, as one from a foreign index may, has that as its title."""
    if not title and (opening := _OPENING_QUESTION.match(text)):
        return Document(opening.group(), text[opening.end() :].strip())
    return Document(title, text)


def corpus_groups(documents: list[Document], log: list[str], seed: int) -> Iterator[Group]:
    """Take turns among logged queries, reworded titles and sentences with words dropped.

    Groups that came from one title or one logged query share an `id`.
    """
    collection = Collection(documents, [Query(query) for query in log])
    streams = [
        mine(collection, "passages", size=_GROUP_SIZE, seed=seed),
        _title_groups(collection, _ROUNDS_OF_TITLES, Random(seed)),
        mine(collection, "statements", size=_GROUP_SIZE, seed=seed),
    ]
    title_of = {document.full_text: document.title for document in documents}
    for group in filter(None, itertools.chain.from_iterable(itertools.zip_longest(*streams))):
        if not group.id:
            group.id, group.labels = title_of.get(group.texts[0]) or group.query, []
        yield group


def faq_drills(documents: list[Document], seed: int) -> list[Group]:
    """Many more rewordings of a FAQ's questions. Their answers are known, so no teacher is needed.

    Titles of other kinds look nothing like what people ask, so other corpora get none.
    """
    questions = sum(document.title.endswith(("?", "？")) for document in documents)
    if questions < _FAQ_SHARE * len(documents):
        return []
    groups = _title_groups(Collection(documents, []), _ROUNDS_OF_DRILLS, Random(f"drills {seed}"))
    return list(itertools.islice(groups, _MOST_DRILLS))


def _title_groups(collection: Collection, rounds: int, random: Random) -> Iterator[Group]:
    documents = collection.documents
    with_title: dict[str, list[int]] = {}
    for position, document in enumerate(documents):
        with_title.setdefault(document.title, []).append(position)
    with_title.pop("", None)
    for title in list(with_title) * rounds:
        query = queries.reworded(title, random) or title
        # One text for each other title, or a question with many answers would have no rivals.
        rivals = {
            documents[position].title or position: (position, score)
            for position, score in reversed(collection.passage_search.top(query, 2 * DEPTH))
            if documents[position].title != title
        }
        found = sorted(rivals.values(), key=lambda hit: -hit[1])
        own = [random.choice(with_title[title])]
        chosen = [documents[at] for at in choose(own, found, len(documents), _GROUP_SIZE, random)]
        labels = [int(document.title == title) for document in chosen]
        yield Group(query, [document.full_text for document in chosen], labels, id=title)
