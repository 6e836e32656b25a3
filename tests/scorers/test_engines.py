"""The kernel, ONNX Runtime and torch are held to the same scores."""

import dataclasses
import functools

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from rerank import ModelError, Reranker
from rerank.models.registry import build_network
from rerank.scorers.base import Request
from rerank.scorers.devices import run_in_batches
from rerank.scorers.light import onnx_engine
from rerank.scorers.light.folder import ModelFolder
from rerank.scorers.loading import engine_name
from tests.engines import (
    ANY_KERNEL,
    KERNEL_TOLERANCE,
    KERNELS,
    TEXTS,
    VARIANTS,
    scorer_of,
    scorer_on,
)
from tests.format_1 import FIXTURES
from tests.ranking.support import ANSWER, KETTLE, QUESTION, filler, order

TOLERANCE = 1e-4
ENGINES = ["decatt onnx", "decatt torch", "abcnn3 onnx", "abcnn3 torch"]


@pytest.mark.parametrize("name", ["decatt onnx", "abcnn3 onnx"])
@settings(derandomize=True, max_examples=25, deadline=None)
@given(query=TEXTS, texts=st.lists(TEXTS, min_size=1, max_size=4))
def test_the_graph_gives_the_torch_modules_scores(name, query, texts):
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


@pytest.mark.parametrize("name", [*ENGINES, f"decatt {ANY_KERNEL}"])
def test_every_hit_comes_back_around_a_batchs_edge(name):
    scorer, size = scorer_of(name), onnx_engine._WORDS_PER_BATCH // 16
    kinds = [f"{word} {filler(15)}" for word in ("kettle", "limescale", "cord")]
    expected = scorer.score(QUESTION, kinds)
    for count in (1, size - 1, size, size + 1, 1800):  # the last takes two steps, and threads
        found = scorer.score(QUESTION, (kinds * count)[:count])
        assert found == pytest.approx((expected * count)[:count], abs=TOLERANCE)


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_kernel_runs_an_abcnn3_of_format_1_at_its_full_width(variant):
    folder = ModelFolder(FIXTURES / "model-v1-abcnn3")  # which is too narrow for the kernel
    folder.info = dataclasses.replace(folder.info, network={})
    torch.manual_seed(0)
    state = build_network(folder.info.architecture, folder.lexicon.dimension, {}).state_dict()
    weights = {name: (own + 0.1 * torch.randn_like(own)).numpy() for name, own in state.items()}
    folder.weights = lambda: weights
    texts = [*KETTLE, filler(400), ""]
    expected = scorer_on(folder, "torch").score(QUESTION, texts)
    assert np.ptp(expected) > 100 * KERNEL_TOLERANCE
    found = scorer_on(folder, variant).score(QUESTION, texts)
    assert found == pytest.approx(expected, abs=KERNEL_TOLERANCE)


def test_out_of_memory_halves_the_batch_and_goes_on():
    sizes = []

    def outputs(positions, room=3):
        sizes.append(len(positions))
        if len(positions) > room:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return positions * 2.0

    assert run_in_batches(outputs, np.full(10, 5), 1000, None).tolist() == list(range(0, 20, 2))
    assert sizes == [10, 5, 2, 2, 2, 2, 2]
    with pytest.raises(ModelError, match="no memory for even the smallest batch"):
        run_in_batches(functools.partial(outputs, room=0), np.full(10, 5), 1000, None)


@pytest.mark.parametrize("device", ["cuda:99", "tpu"])
def test_a_device_that_is_not_there_is_a_clear_error(device):
    with pytest.raises(ModelError, match=f"no device '{device}' here.*cpu"):
        Reranker(device=device)


def test_auto_keeps_a_shipped_model_on_the_cpu_beside_a_gpu(model, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert engine_name(model, "auto") == engine_name(model, "cpu")
    assert Reranker(model, device="auto").rank(QUESTION, KETTLE)[0].text == ANSWER


def test_torch_packs_uneven_requests_and_words_that_come_later(model):
    packed, plain = scorer_of(f"{model} torch"), scorer_of(f"{model} onnx")
    for fresh in ("aardvark", "zymurgy"):
        requests = [
            Request(f"{fresh} {filler(count)}", [f"{fresh}{n} {filler(n)}" for n in range(count)])
            for count in (1, 0, 26, 3, 70)
        ]
        for found, wanted in zip(*(s.score_many(requests) for s in (packed, plain)), strict=True):
            assert found.logits == pytest.approx(wanted.logits, abs=TOLERANCE)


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
