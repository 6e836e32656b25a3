"""A model folder on an engine of the test's choosing."""

import functools
import os
import shutil

import pytest
from hypothesis import strategies as st

from rerank.scorers.light.folder import SHIPPED, ModelFolder
from rerank.scorers.light.onnx_engine import OnnxEngine
from rerank.scorers.light.scorer import LightScorer
from tests.format_1 import FIXTURES
from tests.ranking.support import ANSWER, filler

VARIANTS = ["128-bit vectors", "AVX2", "AVX-VNNI", "AVX-512", "AVX-512 VNNI"]  # of the C kernel
KERNELS = [f"{model} {variant}" for model in SHIPPED for variant in VARIANTS]
ANY_KERNEL = VARIANTS[0]
KERNEL_TOLERANCE = 2e-3  # of a logit, which its 16-bit products keep

_ODD = "水 壶 保修 保修期 ? 4471 1.2 KX-1.2 C++ c zzxqy naïve кот kettles"
_WORDS = st.sampled_from(f"{ANSWER} {filler(16)} {_ODD}".split())
TEXTS = st.lists(_WORDS, max_size=70).map(" ".join)


def kernel_module():
    if not (shutil.which("cc") or os.environ.get("CI")):
        pytest.importorskip("rerank.scorers.light._kernel", reason="no C compiler built the kernel")
    from rerank.scorers.light import kernel_engine

    return kernel_engine


def engine_on(folder, kind):
    if kind == "onnx":
        return OnnxEngine(folder, 1)
    if kind == "torch":
        import torch

        from rerank.scorers.light.torch_engine import TorchEngine

        return TorchEngine(folder, torch.device("cpu"))
    if kind not in kernel_module().VARIANTS:
        pytest.skip(f"this processor has no {kind}")
    return kernel_module().KernelEngine(folder, 3, kind)


def scorer_on(folder, kind):
    return LightScorer(folder, engine_on(folder, kind))


@functools.cache
def folder_of(model):
    return ModelFolder(model if model in SHIPPED else FIXTURES / model)


@functools.cache
def engine_of(name):
    model, kind = name.split(" ", 1)
    return engine_on(folder_of(model), kind)


@functools.cache
def scorer_of(name):
    return LightScorer(folder_of(name.split()[0]), engine_of(name))
