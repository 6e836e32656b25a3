"""The C kernel against Python and ONNX Runtime. No test needs torch: wheels run them too."""

import copy
import dataclasses
import functools
import os
import sys

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from rerank.scorers.base import Request
from rerank.scorers.light.lexicon import Lexicon
from rerank.scorers.light.scorer import LightScorer, open_engine
from rerank.scorers.light.table import ROW_BITS, ROW_MASK, WordTable
from rerank.scorers.light.words import fold
from tests.engines import (
    ANY_KERNEL,
    KERNEL_TOLERANCE,
    KERNELS,
    TEXTS,
    VARIANTS,
    engine_of,
    folder_of,
    kernel_module,
    scorer_of,
    scorer_on,
)
from tests.ranking.support import KETTLE, QUESTION, filler

TOKENISER = folder_of("decatt").tokeniser


@pytest.mark.parametrize("name", KERNELS)
@settings(derandomize=True, max_examples=25, deadline=None)
@given(query=TEXTS, texts=st.lists(TEXTS, min_size=1, max_size=4))
def test_the_kernel_gives_the_graphs_scores(name, query, texts):
    texts = [*texts, filler(700)]
    expected = scorer_of(f"{name.split()[0]} onnx").score(query, texts)
    assert scorer_of(name).score(query, texts) == pytest.approx(expected, abs=KERNEL_TOLERANCE)


@functools.cache
def python_tokeniser(model):
    tokeniser = folder_of(model).tokeniser
    lexicon = dataclasses.replace(tokeniser.lexicon)
    vars(lexicon)["index"] = None  # as where no compiler built the kernel
    return type(tokeniser)(lexicon)


_HARD_CHARACTERS = "aB3_-.+#/(?$%？ é\u0301ß水壺保修期〇Ａ１．²\ud800𠀀ing\xa0"


@pytest.mark.parametrize("model", ["decatt", "model-v1"])
@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.text() | st.text(_HARD_CHARACTERS) | st.text("c1.-+# /"), max_size=3))
@example(texts=["C/C++ (.NET) .a.b# ＫＸ－1382-A 1.2. mp3 1-" + "2" * 64, "水壺的保修期"])
@example(
    texts=["The the THE", "кот ก 𠀀 aกb " + "x" * 41]
)  # hashed words of one to four bytes a letter
@example(texts=[" ".join(map(str, range(15_000)))])  # enough to release the GIL
def test_the_kernel_reads_the_words_that_python_does(model, texts):
    tokeniser = folder_of(model).tokeniser
    for text in texts:
        spanned = [fold(text[start:end]) for start, end in tokeniser.spans(text)]
        assert [fold(word.partition(" ")[0]) for word in tokeniser.words(text)] == spanned
    native, plain = (
        engine_of(f"{model} {ANY_KERNEL}").new_table(tokeniser),
        WordTable(python_tokeniser(model)),
    )
    expected, expected_ends = plain.read(texts)
    for _ in ("unseen", "remembered"):
        rows, ends = native.read(texts)
        assert ends.tolist() == expected_ends.tolist()
        assert (rows >> ROW_BITS).tolist() == (expected >> ROW_BITS).tolist()
        for name in ("terms", "idf", "weights"):
            found = getattr(native, name)[rows & ROW_MASK]
            wanted = getattr(plain, name)[expected & ROW_MASK]
            np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-6)
        found, wanted = native.vectors(rows & ROW_MASK), plain.vectors(expected & ROW_MASK)
        np.testing.assert_allclose(found, wanted, rtol=0, atol=2e-5)  # half a step of 16 bits


def test_more_distinct_words_than_the_table_first_holds():
    texts = [" ".join(map(str, range(start, start + 1000))) for start in range(0, 70_000, 1000)]
    table = engine_of(f"decatt {ANY_KERNEL}").new_table(TOKENISER)
    rows, _ = table.read(texts)
    assert len(set(rows.tolist())) == 70_000
    again, _ = table.read(texts)
    assert (again[:60_000] == rows[:60_000]).all()
    assert (table.terms[again & ROW_MASK] == table.terms[rows & ROW_MASK]).all()


def test_a_score_is_the_same_from_the_table_and_from_rows_that_it_had_no_room_for():
    engine = engine_of(f"decatt {ANY_KERNEL}")
    texts = [" ".join(map(str, range(start, start + 300))) for start in range(0, 70_000, 300)]
    overflowing, roomy = engine.new_table(TOKENISER), engine.new_table(TOKENISER)
    outputs = overflowing.score(["17 69999", *texts], 2).logits
    assert overflowing._encoded > kernel_module()._kernel.TABLE_ROWS
    for table in (overflowing, roomy, roomy):
        assert (
            table.score(["17 69999", texts[0], texts[-1]], 1).logits == outputs[:: len(texts) - 1]
        )


@pytest.mark.parametrize("model", ["decatt", "model-v1"])
@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.text() | st.text(_HARD_CHARACTERS), min_size=2, max_size=4))
def test_texts_and_their_listed_words_score_as_python_reads_them(model, texts):
    query, *texts = texts
    kernel, graph = scorer_of(f"{model} {ANY_KERNEL}"), scorer_of(f"{model} onnx")
    found = kernel.score(query, texts)
    assert found == pytest.approx(graph.score(query, texts), abs=KERNEL_TOLERANCE)
    listed = kernel.query_words(query), list(map(kernel.tokeniser.words, texts))
    assert kernel._engine.calibrated(kernel.outputs([listed])[0]) == pytest.approx(found, abs=1e-12)


@pytest.mark.parametrize("model", ["decatt", "model-v1"])
@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(300, 2500), st.lists(st.tuples(st.floats(0, 1), st.sampled_from(KETTLE))))
def test_the_kernel_chooses_the_windows_that_python_does(model, length, answers):
    words = filler(length).split()
    for place, answer in answers[:8]:
        words.insert(int(place * length), answer)
    request = Request(QUESTION, [" ".join(words)])
    (found,), (expected,) = (
        scorer_of(f"{model} {engine}").score_many([request]) for engine in (ANY_KERNEL, "onnx")
    )
    assert found.logits == pytest.approx(expected.logits, abs=KERNEL_TOLERANCE)
    assert (found.notices, found.mean_words) == (expected.notices, expected.mean_words)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("factor", [0, 1e-4, 300])
def test_sixteen_bits_hold_weights_of_any_size(variant, factor):
    """One layer is scaled up and the next down, which leaves the network the same."""
    folder, texts = copy.copy(folder_of("decatt")), [*KETTLE, filler(400)]
    weights = folder.weights()
    for name in ("word_hidden.weight", "word_hidden.bias"):
        weights[name] = weights[name] * factor
    weights["word_output.weight"] = weights["word_output.weight"] / (factor or 1)
    folder.weights = lambda: weights
    found = scorer_on(folder, variant).score(QUESTION, texts)
    assert np.isfinite(found).all()
    if factor:
        expected = scorer_of("decatt onnx").score(QUESTION, texts)
        assert found == pytest.approx(expected, abs=KERNEL_TOLERANCE)


@pytest.mark.parametrize("method", ["canonical_forms", "stems"])
@pytest.mark.parametrize(
    ("fault", "error"),
    [(lambda *_: [], ValueError), (lambda *_: 1 / 0, ZeroDivisionError), (lambda *_: 1, TypeError)],
)
def test_a_call_that_fails_half_way_leaves_no_wrong_row(monkeypatch, method, fault, error):
    engine, texts = engine_of(f"decatt {ANY_KERNEL}"), [QUESTION, "naïve café", *KETTLE * 40]
    table = engine.new_table(TOKENISER)
    with monkeypatch.context() as patch, pytest.raises(error):
        patch.setattr(Lexicon, method, fault)
        table.score(texts, 3)
    assert table.score(texts, 3) == engine.new_table(TOKENISER).score(texts, 1)


@pytest.mark.parametrize("limits", [(0, 48, 64), (2**20, 48, 64), (320, 48, -1)])
def test_the_kernel_refuses_limits_that_it_has_no_room_for(limits):
    with pytest.raises(ValueError, match="do not fit"):
        kernel_module().EncodedTable(
            TOKENISER, engine_of(f"decatt {ANY_KERNEL}")._network, (*limits, 1, 0)
        )


def test_only_the_fused_shape_takes_the_kernel():
    folder = copy.copy(folder_of("decatt"))
    assert kernel_module().fits(folder)
    folder.info = dataclasses.replace(folder.info, network={"width": 64})
    assert not kernel_module().fits(folder)


@pytest.mark.parametrize("threads", [2, 3, 200])
def test_the_kernels_threads_give_one_threads_logits_exactly(model, threads):
    folder, texts = folder_of(model), [f"{n} kettles {filler(n % 90)}" for n in range(400)]
    one, many = (
        LightScorer(folder, kernel_module().KernelEngine(folder, count)) for count in (1, threads)
    )
    assert many.score(QUESTION, texts) == one.score(QUESTION, texts)


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("query_words", [0, 1, 16, 17, 64])
def test_a_logit_is_exactly_the_same_whatever_was_scored_before_it(name, query_words):
    """The kernel reuses its memory from text to text, and keeps the cosines of words that recur."""
    numbers = [" ".join(map(str, range(start, start + 300))) for start in range(0, 3000, 300)]
    texts = [f"{filler(n)} 保修期" for n in (320, 0, 13, 14, 29, 5)] + numbers + ["", *KETTLE]
    query, scorer = " ".join((f"{QUESTION} 保 {filler(60)}").split()[:query_words]), scorer_of(name)
    alone = [scorer.score(query, [text])[0] for text in texts]
    assert scorer.score(query, texts) == alone == scorer.score(query, texts[::-1])[::-1]
    expected = scorer_of(f"{name.split()[0]} onnx").score(query, texts)
    assert alone == pytest.approx(expected, abs=KERNEL_TOLERANCE)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux ties a process to cores")
def test_a_process_that_may_use_one_core_starts_no_second_thread():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    try:
        engine = open_engine(folder_of("decatt"), "cpu", None)
    finally:
        os.sched_setaffinity(0, allowed)
    assert engine._threads == 1
