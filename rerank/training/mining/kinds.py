"""Training groups: a query, its answer where one is known, and hard negatives from BM25."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from random import Random
from typing import TypeVar

from rerank.evaluation.labels.bm25 import TextSearch
from rerank.evaluation.labels.groups import Group
from rerank.text.chinese import has_han
from rerank.training.mining import queries
from rerank.training.mining.cloze import cloze_question
from rerank.training.mining.codes import code_group
from rerank.training.mining.collection import Collection, Document, Query

T = TypeVar("T")

DEPTH = 40
_TITLED_SHARE = 0.3
_OPENED_SHARE = 0.25
_OFF_TOPIC_SHARE = 0.4
_UNANSWERED_SHARE = 0.06
_CLOZES_PER_SENTENCE = 4
_NAMES_PER_QUESTION = 2
_NAMING_SHARE = 0.15
_SPOKEN_SHARE = 0.5
_KEYWORD_ROUNDS = 3
_OPENING_CHARACTERS = 200


def mine(collection: Collection, kind: str, *, size: int, seed: int = 0) -> Iterator[Group]:
    """Yield groups of up to `size` texts. A longer run begins with a shorter one's groups."""
    groups = KINDS[kind](collection, size, Random(f"{kind} {seed}"))
    return (group for group in groups if len(group.texts) > 1 and group.query.strip())


def _shuffled(items: Sequence[T], random: Random) -> list[T]:
    return random.sample(items, len(items))


def choose(
    first: Sequence[int], found: list[tuple[int, float]], total: int, size: int, random: Random
) -> list[int]:
    """Take `first`, then BM25's hits with a bias to the top, and often one text at random."""
    ranks = sorted(range(len(found)), key=lambda rank: (rank + 1) * random.lognormvariate(0, 1.2))
    chosen = list(dict.fromkeys([*first, *(found[rank][0] for rank in ranks)]))[:size]
    if random.random() < _OFF_TOPIC_SHARE or len(chosen) < 2:
        chosen = list(dict.fromkeys([*chosen[: size - 1], random.randrange(total)]))
    return chosen


def _bm25_shares(search: TextSearch, query: str, chosen: list[int]) -> list[float]:
    """Return BM25's scores as shares of a full match, so that all queries are on one scale."""
    ceiling = search.ceiling(query) or 1
    return [round(score / ceiling, 3) for score in search.scores(query, chosen)]


def _sentence_group(collection: Collection, question: Query, size: int, random: Random) -> Group:
    answer = collection.answer_sentence(question)
    own = [] if question.document is None else collection.sentences_of[question.document]
    if answer is None:
        first = [*own[:1], *_shuffled(own[1:], random)][: size - 2]
    else:
        first = [answer, *_shuffled([s for s in own if s != answer], random)[: size // 2 - 1]]
    found = collection.sentence_search.top(question.text, DEPTH)
    chosen = choose(first, found, len(collection.sentences), size, random)
    titled = random.random() < _TITLED_SHARE
    texts = []
    for sentence in (collection.sentences[position] for position in chosen):
        title = collection.documents[sentence.document].title if titled else ""
        texts.append(f"{title} {sentence.text}".strip())
    labels = [] if answer is None else [int(position == answer) for position in chosen]
    shares = _bm25_shares(collection.sentence_search, question.text, chosen)
    return Group(question.text, texts, labels, shares)


def _sentences(collection: Collection, size: int, random: Random) -> Iterator[Group]:
    for question in _shuffled(collection.questions, random):
        yield _sentence_group(collection, question, size, random)


def _neighbour_group(
    collection: Collection, question: Query, answer: int, size: int, random: Random
) -> Group:
    """Every text is from the answer's own passage, so naming the topic is not enough."""
    document = collection.sentences[answer].document
    others = [s for s in collection.sentences_of[document] if s != answer]
    chosen = [answer, *_shuffled(others, random)][:size]
    texts = [collection.sentences[position].text for position in chosen]
    labels = [int(position == answer) for position in chosen]
    title = collection.documents[document].title
    if title and random.random() < _TITLED_SHARE:  # a heading matches well and says nothing
        texts, labels = [*texts[: size - 1], title], [*labels[: size - 1], 0]
    query = question.text
    if random.random() < _OPENED_SHARE:
        query = queries.with_opening(query, random)
    return Group(query, texts, labels)


def _neighbours(collection: Collection, size: int, random: Random) -> Iterator[Group]:
    for question in _shuffled(collection.questions, random):
        if (answer := collection.answer_sentence(question)) is not None:
            yield _neighbour_group(collection, question, answer, size, random)


def _renamed(collection: Collection, size: int, random: Random) -> Iterator[Group]:
    """The topic gets a long name. The question and the passage's opening spell it out, and the
    answer seldom does, so the text that shares most with the question is mostly wrong."""
    for question in _shuffled(collection.questions * _NAMES_PER_QUESTION, random):
        answer = collection.answer_sentence(question)
        if answer is None:
            continue
        document = collection.sentences[answer].document
        topic = queries.topic_of(collection.documents[document].title)
        if not topic:
            continue
        name = queries.joined(queries.topic_of(random.choice(collection.documents).title), topic)
        opening, *rest = collection.sentences_of[document]
        chosen = list(dict.fromkeys([answer, opening, *_shuffled(rest, random)]))[:size]
        texts = []
        for position in chosen:
            text = collection.sentences[position].text
            if position == opening or (position != answer and random.random() < _NAMING_SHARE):
                texts.append(queries.with_name(text, topic, name))
            else:
                texts.append(text.replace(topic, random.choice((name, ""))) or text)
        labels = [int(position == answer) for position in chosen]
        yield Group(queries.with_name(question.text, topic, name), texts, labels)


def _cloze(collection: Collection, size: int, random: Random) -> Iterator[Group]:
    """Questions cut from Chinese sentences, half among neighbours and half among BM25's hits."""
    for answer in _shuffled([*range(len(collection.sentences))] * _CLOZES_PER_SENTENCE, random):
        sentence = collection.sentences[answer]
        title = collection.documents[sentence.document].title
        if query := cloze_question(sentence.text, title, random):
            question = Query(query, sentence.document, sentence.start)
            if random.random() < 0.5:
                yield _neighbour_group(collection, question, answer, size, random)
            else:
                yield _sentence_group(collection, question, size, random)


def _topics(collection: Collection, size: int, random: Random) -> Iterator[Group]:
    titled = [number for number, document in enumerate(collection.documents) if document.title]
    while titled:
        for number in _shuffled(titled, random):
            query = queries.topic_question(collection.documents[number].title, random)
            yield _sentence_group(collection, Query(query, number), size, random)


def _passage_group(collection: Collection, question: Query, size: int, random: Random) -> Group:
    answer = question.document
    found = collection.passage_search.top(question.text, DEPTH)
    first = [] if answer is None else [answer]
    if first and random.random() < _UNANSWERED_SHARE:
        first, found = [], [hit for hit in found if hit[0] != answer]
    chosen = choose(first, found, len(collection.documents), size, random)
    texts = [collection.documents[position].full_text for position in chosen]
    labels = [
        int(position == answer or question.grades.get(position, 0) > 0) for position in chosen
    ]
    shares = _bm25_shares(collection.passage_search, question.text, chosen)
    return Group(question.text, texts, [] if answer is None else labels, shares)


def _passages(collection: Collection, size: int, random: Random) -> Iterator[Group]:
    for question in _shuffled(collection.questions, random):
        yield _passage_group(collection, question, size, random)


def _statements(collection: Collection, size: int, random: Random) -> Iterator[Group]:
    """A sentence with words dropped seeks its passage, which mostly no longer holds it."""
    for sentence in _shuffled(collection.sentences, random):
        if len(sentence.text) < 30:
            continue
        query = queries.with_words_dropped(sentence.text, random.uniform(0.1, 0.5), random)
        group = _passage_group(collection, Query(query, sentence.document), size, random)
        if len(collection.sentences_of[sentence.document]) > 2 and random.random() < 0.7:
            group.texts = [text.replace(sentence.text, "") or text for text in group.texts]
        yield group


def _faq_group(
    collection: Collection, query: str, answer: int, asked: int, size: int, random: Random
) -> Group:
    """Texts are a question and then its answer; `asked` is the query's own entry, left out."""
    found = collection.question_search.top(query, DEPTH)
    found = [hit for hit in found if hit[0] != asked]
    chosen = choose([answer], found, len(collection.questions), size, random)
    chosen = [position for position in chosen if position != asked]  # it may be drawn at random
    longest = random.choice((0, 1, 1, 2, 4))
    texts = []
    for question in (collection.questions[position] for position in chosen):
        own = [] if question.document is None else collection.sentences_of[question.document]
        start = collection.answer_sentence(question)
        body = [s for s in own if s >= (start or 0)][: random.randint(min(1, longest), longest)]
        texts.append(" ".join([question.text, *(collection.sentences[s].text for s in body)]))
    labels = [int(position == answer) for position in chosen]
    return Group(query, texts, labels, _bm25_shares(collection.question_search, query, chosen))


def _faq(collection: Collection, size: int, random: Random) -> Iterator[Group]:
    for position in _shuffled(range(len(collection.questions)), random):
        query = queries.reworded(collection.questions[position].text, random)
        yield _faq_group(collection, query, position, -1, size, random)


def _paraphrases(collection: Collection, size: int, random: Random) -> Iterator[Group]:
    """Two questions that people wrote for the same answer span are taken as paraphrases."""
    by_answer = defaultdict(list)
    for position, question in enumerate(collection.questions):
        if question.answer_start is not None:
            by_answer[question.document, question.answer_start].append(position)
    pairs = [pair for same in by_answer.values() for pair in itertools.permutations(same, 2)]
    for asked, answer in _shuffled(pairs, random):
        yield _faq_group(collection, collection.questions[asked].text, answer, asked, size, random)


def _judged(collection: Collection, size: int, random: Random) -> Iterator[Group]:
    """The texts that people judged for a question. Those of its best grade are its answers."""
    for question in _shuffled(collection.questions, random):
        if question.document is None:
            continue
        chosen = list(dict.fromkeys([question.document, *_shuffled([*question.grades], random)]))
        documents = [collection.documents[position] for position in chosen[:size]]
        same_title = len({document.title for document in documents}) == 1
        texts = [d.text if same_title else d.full_text for d in documents]
        best = question.grades[question.document]
        labels = [int(question.grades[position] == best) for position in chosen[:size]]
        shares = _bm25_shares(collection.passage_search, question.text, chosen[:size])
        yield Group(question.text, texts, labels, shares)


def _titles(collection: Collection, size: int, random: Random) -> Iterator[Group]:
    """A title seeks the passages under it, and no passage shows its title."""
    under = defaultdict(list)
    for position, document in enumerate(collection.documents):
        under[document.title].append(position)
    bodies = Collection([Document("", document.text) for document in collection.documents], [])
    for title in _shuffled([title for title in under if title], random):
        question = Query(title, under[title][0], grades=dict.fromkeys(under[title], 1))
        yield _passage_group(bodies, question, size, random)


def _keywords(collection: Collection, size: int, random: Random) -> Iterator[Group]:
    """Keywords from a passage's title, opening or question. Others may fit as well: no labels."""
    origins = [document.title for document in collection.documents if document.title]
    origins += [document.text[:_OPENING_CHARACTERS] for document in collection.documents]
    origins += [question.text for question in collection.questions]
    for origin in _shuffled(origins * _KEYWORD_ROUNDS, random):
        yield _passage_group(collection, Query(queries.keywords(origin, random)), size, random)


def _phrases(collection: Collection, size: int, random: Random) -> Iterator[Group]:
    """Keywords against single sentences, with no labels."""
    search, sentences = collection.sentence_search, collection.sentences
    for sentence in _shuffled(sentences * _KEYWORD_ROUNDS, random):
        query = queries.keywords(sentence.text, random)
        chosen = choose([], search.top(query, DEPTH), len(sentences), size, random)
        texts = [sentences[position].text for position in chosen]
        yield Group(query, texts, [], _bm25_shares(search, query, chosen))


def _questions(collection: Collection, size: int, random: Random) -> Iterator[Group]:
    """A question against the nearest other questions, with no labels."""
    search, every = collection.question_search, collection.questions
    for question in _shuffled(every, random):
        query = question.text
        if has_han(query) and random.random() < _SPOKEN_SHARE:
            query = queries.spoken(query, random)
        found = [hit for hit in search.top(query, DEPTH) if every[hit[0]].text != question.text]
        drawn = choose([], found, len(every), size, random)
        chosen = [position for position in drawn if every[position].text != question.text]
        texts = [every[position].text for position in chosen]
        yield Group(query, texts, [], _bm25_shares(search, query, chosen))


def _codes(collection: Collection, size: int, random: Random) -> Iterator[Group]:
    sentences = [sentence.text for sentence in collection.sentences]
    for position in _shuffled(range(len(sentences)), random):
        yield code_group(sentences[position : position + size], size, random)


_MINERS = (
    _sentences, _neighbours, _renamed, _cloze, _passages, _statements, _topics, _faq, _paraphrases,
    _judged, _titles, _keywords, _phrases, _questions, _codes,
)  # fmt: skip
KINDS = {miner.__name__.removeprefix("_"): miner for miner in _MINERS}
