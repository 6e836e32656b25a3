"""The shortcuts in C against the Python that they stand for. Wheels run these too."""

import importlib.util
import os
import shutil
import sys
import types
from unittest import mock

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from rerank.errors import InputError
from rerank.ranking import hits as reading
from rerank.ranking import spelling, values

if not (shutil.which("cc") or os.environ.get("CI")):
    pytest.importorskip("rerank.ranking._shortcuts", reason="no C compiler built them")
from rerank.ranking import _shortcuts


@pytest.fixture(scope="module")
def in_python():
    spec = importlib.util.find_spec(values.__name__)
    module = importlib.util.module_from_spec(spec)
    with mock.patch.dict(sys.modules, {_shortcuts.__name__: None}):
        spec.loader.exec_module(module)
    assert isinstance(module.dot, types.FunctionType)
    return module


_NUMBERS = st.floats(-1e100, 1e100) | st.floats(-800, 800) | st.integers(-9, 9)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(pairs=st.lists(st.tuples(_NUMBERS, _NUMBERS), min_size=1, max_size=9), rng=st.randoms())
def test_arithmetic_gives_the_same_numbers(in_python, pairs, rng):
    first, second = map(list, zip(*pairs, strict=True))
    positions = rng.sample(range(len(first)), len(first))
    rounding = 1e-12 * max(1, *map(abs, first))
    for name, arguments, tolerance in [
        ("picked", (first, positions), 0),
        ("scaled", (first, *pairs[0]), 0),
        ("added", (first, second), 0),
        ("sigmoid", (first,), 0),
        ("dot", (first, second), rounding * max(map(abs, second))),
        ("mean_and_spread", (first,), rounding),
    ]:
        assert getattr(values, name) is getattr(_shortcuts, name)
        expected = pytest.approx(getattr(in_python, name)(*arguments), rel=1e-12, abs=tolerance)
        assert getattr(values, name)(*arguments) == expected
    values.place(native := list(first), positions, second)
    in_python.place(first, positions, second)
    assert native == first


@pytest.mark.parametrize(
    ("numbers", "expected"),
    [([1234.567] * 21, (1234.567, 0)), ([-1e300, 1e300], (0, pytest.approx(1e300)))],
)
def test_a_spread_has_neither_rounding_noise_nor_overflow(in_python, numbers, expected):
    assert values.mean_and_spread(numbers) == in_python.mean_and_spread(numbers) == expected


@pytest.mark.parametrize(
    ("name", "arguments", "error"),
    [
        ("picked", ([1], [1]), IndexError),
        ("picked", ([1], ["0"]), TypeError),
        ("place", ([1], [1], [2]), IndexError),
        ("place", ([1], [0], []), ValueError),
        ("added", ([1], []), ValueError),
        ("scaled", ([1, None], 2), TypeError),
        ("mean_and_spread", (["a"],), TypeError),
    ],
)
def test_arithmetic_refuses_what_python_does(in_python, name, arguments, error):
    for module in (in_python, values):
        with pytest.raises(error):
            getattr(module, name)(*arguments)


_TEXTS = st.sampled_from(["a b", "c", "é", "", " ", "\u3000", None, 0, ["x"]])
_FIELDS = dict.fromkeys(["text", "title", "body", "passage"], _TEXTS)
_SCORES = st.sampled_from([1.5, -2.0, 3, None, "4", True, float("nan"), float("inf"), 1e200])
_SOURCES = st.fixed_dictionaries({}, optional=_FIELDS)
_OUTER = {"_score": _SCORES, "score": _SCORES, "_id": _TEXTS, "id": _TEXTS, "_source": _SOURCES}
_HITS = st.fixed_dictionaries({}, optional=_FIELDS | _OUTER | {"fields": _SOURCES})


@settings(derandomize=True, max_examples=1000, deadline=None)
@given(st.lists(_HITS | _TEXTS, max_size=2), st.sampled_from([None, "text", ["body", "title"]]))
@example([{"_id": 1, "_score": 2.0, "_source": {"title": "a", "text": "b"}}, "c"], None)
def test_hits_are_read_alike(hits, field):
    def read():
        try:
            return repr(reading.read_hits(hits, field))
        except InputError as error:
            return str(error)

    with mock.patch.object(reading, "plain_hits", None):
        expected = read()
    assert read() == expected


def test_the_usual_shapes_of_hits_take_the_shortcut():
    hits = ["a", {"text": "a"}, {"_id": "1", "_score": 2.0, "_source": {"title": "", "body": "a"}}]
    with mock.patch.object(reading, "_as_mapping", None):
        assert [hit.text for hit in reading.read_hits(hits, None)] == ["a"] * 3


_WORDS = "kettle Kettles kettel ket tle tea pot teapot tea-pot the a 750 ml 750ml 1.5 1,5l x2 what"
_PIECES = st.sampled_from(
    [
        *_WORDS.split(),
        "x" * 41,
        "\u212aett\u00e9l",
        "teakettles",
        "taekettlez",
        "teapots",
        "12345abcde",
    ]
)
_GAPS = st.sampled_from([*"    ", *"\n\0-.?'\"(", ", ", ") ", "", "s "])


def _texts(gaps):
    return st.lists(st.builds(str.__add__, _PIECES, gaps), max_size=5).map("".join)


@settings(derandomize=True, max_examples=2000, deadline=None)
@given(_texts(_GAPS), st.lists(_texts(_GAPS | st.sampled_from("é水\ud800\x1c\xa0")), max_size=3))
@example("the " * 32 + "kettel", ["the kettle"])
def test_a_question_is_spelt_alike(query, texts):
    is_word = {"kettle", "kettles", "teapot", "what", "tea", "pot"}.__contains__
    with mock.patch.object(spelling, "absent_words", None):
        expected = spelling.respelt(query, texts, is_word)
    assert spelling.respelt(query, texts, is_word) == expected


def test_a_question_that_needs_no_change_takes_the_shortcut():
    found = _shortcuts.absent_words("What boils the kettle in 1999?", ["The kettle boiled."])
    assert found == ([], ["what", "boils", "1999"])
