"""A model folder on an engine of the test's choosing."""

import os
import shutil

import pytest
import torch

from rerank.scorers.light.onnx_engine import OnnxEngine
from rerank.scorers.light.scorer import LightScorer
from rerank.scorers.light.torch_engine import TorchEngine

LANES = ["4", "8", "16"]  # the C kernel, with vectors of that many floats


def kernel_module():
    if not (shutil.which("cc") or os.environ.get("CI")):
        pytest.importorskip("rerank.scorers.light._kernel", reason="no C compiler built the kernel")
    from rerank.scorers.light import kernel_engine

    return kernel_engine


def engine_on(folder, kind):
    if kind == "onnx":
        return OnnxEngine(folder, 1)
    if kind == "torch":
        return TorchEngine(folder, torch.device("cpu"))
    if int(kind) > kernel_module()._kernel.WIDEST_LANES:
        pytest.skip(f"this processor has no vectors of {kind} floats")
    return kernel_module().KernelEngine(folder, 3, int(kind))


def scorer_on(folder, kind):
    return LightScorer(folder, engine_on(folder, kind))
