"""The kernel, ONNX Runtime and torch are held to the same scores."""

import copy
import dataclasses
import functools

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from rerank import ModelError, Reranker
from rerank.scorers.base import Request
from rerank.scorers.devices import run_in_batches
from rerank.scorers.light import onnx_engine
from rerank.scorers.light.folder import SHIPPED, ModelFolder
from rerank.scorers.light.scorer import LightScorer
from rerank.scorers.light.table import ROW_BITS, ROW_MASK, WordTable
from rerank.scorers.light.words import fold
from tests.engines import LANES, engine_on, kernel_module
from tests.format_1 import FIXTURES
from tests.ranking.support import ANSWER, KETTLE, QUESTION, filler, order

TOLERANCE = 1e-4
ENGINES = ["decatt onnx", "decatt torch", "abcnn3 onnx", "abcnn3 torch"]
KERNELS = [f"{model} {lanes}" for model in SHIPPED for lanes in LANES]


@functools.cache
def folder_of(model):
    return ModelFolder(model if model in SHIPPED else FIXTURES / model)


@functools.cache
def engine_of(name):
    model, kind = name.split()
    return engine_on(folder_of(model), kind)


@functools.cache
def scorer_of(name):
    return LightScorer(folder_of(name.split()[0]), engine_of(name))


_ODD = "水 壶 保修 保修期 ? 4471 1.2 KX-1.2 C++ c zzxqy naïve кот kettles"
_WORDS = st.sampled_from(f"{ANSWER} {filler(16)} {_ODD}".split())
_TEXTS = st.lists(_WORDS, max_size=70).map(" ".join)


@pytest.mark.parametrize("name", ["decatt onnx", "abcnn3 onnx", *KERNELS])
@settings(derandomize=True, max_examples=25, deadline=None)
@given(query=_TEXTS, texts=st.lists(_TEXTS, min_size=1, max_size=4))
def test_every_engine_gives_the_torch_modules_scores(name, query, texts):
    texts = [*texts, filler(700)]
    expected = scorer_of(f"{name.split()[0]} torch").score(query, texts)
    assert scorer_of(name).score(query, texts) == pytest.approx(expected, abs=TOLERANCE)


@pytest.mark.parametrize("name", ENGINES + KERNELS)
def test_a_logit_does_not_depend_on_its_companions(name):
    scorer, texts = scorer_of(name), [filler(300), "descale the kettle", "", *KETTLE]
    alone = [scorer.score(QUESTION, [text])[0] for text in texts]
    assert scorer.score(QUESTION, texts) == pytest.approx(alone, abs=TOLERANCE)
    together = scorer.score_many([Request(filler(40), texts), Request(QUESTION, texts[::-1])])
    assert together[1].logits[::-1] == pytest.approx(alone, abs=TOLERANCE)


@pytest.mark.parametrize("name", [*ENGINES, "decatt 4"])
def test_every_hit_comes_back_around_a_batchs_edge(name):
    scorer, size = scorer_of(name), onnx_engine._WORDS_PER_BATCH // 16
    kinds = [f"{word} {filler(15)}" for word in ("kettle", "limescale", "cord")]
    expected = scorer.score(QUESTION, kinds)
    for count in (1, size - 1, size, size + 1, 1800):  # the last takes two steps, and threads
        found = scorer.score(QUESTION, (kinds * count)[:count])
        assert found == pytest.approx((expected * count)[:count], abs=TOLERANCE)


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
    native, plain = engine_of(f"{model} 4").new_table(), WordTable(tokeniser)
    expected, expected_lengths = plain.read(texts)
    for _ in ("unseen", "remembered"):
        rows, lengths = native.read(texts)
        assert lengths.tolist() == expected_lengths.tolist()
        assert (rows >> ROW_BITS).tolist() == (expected >> ROW_BITS).tolist()
        for name in ("terms", "idf", "weights", "vectors"):
            found = getattr(native, name)[rows & ROW_MASK]
            wanted = getattr(plain, name)[expected & ROW_MASK]
            np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-6)


def test_more_distinct_words_than_the_table_first_holds():
    texts = [" ".join(map(str, range(start, start + 1000))) for start in range(0, 70_000, 1000)]
    table = engine_of("decatt 4").new_table()
    rows, _ = table.read(texts)
    assert len(set(rows.tolist())) == 70_000
    assert (table.read(texts)[0] == rows).all()
    fresh = engine_of("decatt 4").new_table()
    assert (
        fresh.encoded[fresh.rows(["0", "69999"])] == table.encoded[rows[[0, -1]] & ROW_MASK]
    ).all()


@pytest.mark.parametrize(
    "damage", [{"words": [9]}, {"query": [-1]}, {"starts": [1]}, {"lengths": [2]}, {"starts": []}]
)
def test_the_kernel_refuses_rows_and_slices_that_do_not_exist(damage):
    engine = engine_of("decatt 4")
    table, parts = engine.new_table(), {"query": [1], "words": [1], "starts": [0], "lengths": [1]}
    table.rows(["kettle"])
    job = kernel_module().Job(**{k: np.array(v, np.int64) for k, v in (parts | damage).items()})
    with pytest.raises(ValueError, match="do not fit"):
        engine.run(table, [job], None)


def test_only_the_fused_shape_takes_the_kernel():
    folder = copy.copy(folder_of("decatt"))
    assert kernel_module().fits(folder)
    for network in ({"width": 64}, {"attend": False}):
        folder.info = dataclasses.replace(folder.info, network=network)
        assert not kernel_module().fits(folder)


def test_out_of_memory_halves_the_batch_and_goes_on():
    sizes = []

    def outputs(positions, room=3):
        sizes.append(len(positions))
        if len(positions) > room:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return positions * 2.0

    assert run_in_batches(outputs, np.full(10, 5), 1000, None).tolist() == list(range(0, 20, 2))
    assert sizes == [10, 5, 2, 2, 2, 2, 2]
    with pytest.raises(ModelError, match="no memory for even one pair"):
        run_in_batches(functools.partial(outputs, room=0), np.full(10, 5), 1000, None)


@pytest.mark.parametrize("device", ["cuda:99", "tpu"])
def test_a_device_that_is_not_there_is_a_clear_error(device):
    with pytest.raises(ModelError, match=f"no device '{device}' here.*cpu"):
        Reranker(device=device)


def test_auto_finds_some_device():
    assert Reranker(device="auto").rank(QUESTION, KETTLE)[0].text == ANSWER


@pytest.mark.parametrize("device", ["cuda", "mps"])
def test_a_gpu_gives_the_cpus_ranking(model, reranker, device):
    if not getattr(torch, device).is_available():
        pytest.skip(f"no {device} device")
    work = [(QUESTION, KETTLE), ("warranty", [*KETTLE, filler(900)])]
    for found, expected in zip(
        Reranker(model, device=device).rank_many(work), reranker.rank_many(work), strict=True
    ):
        assert order(found) == order(expected)
        assert [r.relevance for r in found] == pytest.approx(
            [r.relevance for r in expected], abs=5e-3
        )
