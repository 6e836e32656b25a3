"""Export a trained network and write its folder, all at once or not at all."""

import copy
import io
import os
import shutil
import tempfile
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from rerank.errors import ModelError, require
from rerank.models.blocks import Batch, PairNetwork
from rerank.scorers.light.folder import CARD, ModelInfo, check_destination, folder_files
from rerank.scorers.light.lexicon import Lexicon


class _Graph(nn.Module):
    """ONNX takes plain tensors. The alignment is a second output, where there is one."""

    def __init__(self, network: PairNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        batch = Batch(*tensors)
        outputs = (self.network(batch), self.network.alignment(batch))
        return tuple(output for output in outputs if output is not None)


def export_graph(network: PairNetwork, dimension: int) -> bytes:
    require("onnx", extra="torch", purpose="Saving a model")
    example = Batch(
        torch.ones(6, dimension),
        torch.arange(6),
        torch.ones(6),
        torch.tensor([[1, 2, 3]]),
        torch.tensor([[[1, 4, 5, 2], [3, 4, 0, 0]]]),
        torch.arange(6),
        torch.ones(6, dimension),
        torch.ones(6),
        torch.ones(6),
    )
    graph = _Graph(copy.deepcopy(network).cpu()).eval()
    axes = {name: {0: "words"} for name in Batch._fields}
    axes |= {"query": {1: "m"}, "text": {1: "texts", 2: "n"}, "logits": {1: "texts"}}
    if len(graph(*example)) > 1:
        axes["alignment"] = {1: "texts", 2: "m", 3: "n"}
    content = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but takes a second where its successor takes many.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            graph,
            tuple(example),
            content,  # type: ignore[arg-type]
            input_names=list(Batch._fields),
            output_names=list(axes)[len(example) :],
            dynamic_axes=axes,
            opset_version=18,
            dynamo=False,
        )
    return content.getvalue()


def save_model(
    out: Path, network: PairNetwork, lexicon: Lexicon, info: ModelInfo, card: str
) -> None:
    check_destination(out)
    weights = {name: value.cpu().numpy() for name, value in network.state_dict().items()}
    files = folder_files(info, lexicon, weights, export_graph(network, lexicon.dimension))
    out = out.resolve()
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        _replace_folder(out, files | {CARD: card.encode()})
    except OSError as error:
        raise ModelError(
            f"Cannot write the model to {out}: {error.strerror}. Nothing there has changed. "
            "Free some space or choose another folder, and run the command again."
        ) from error


def _replace_folder(out: Path, files: dict[str, bytes]) -> None:
    staging = Path(tempfile.mkdtemp(prefix=f".{out.name}-", dir=out.parent))
    new, old = staging / "new", staging / "old"
    try:
        if out.exists():  # a user's own files in the folder stay
            shutil.copytree(out, new, symlinks=True)
        new.mkdir(exist_ok=True)
        for name, content in files.items():
            (new / name).unlink(missing_ok=True)
            with (new / name).open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        if out.exists():
            out.rename(old)
        new.rename(out)
    finally:
        if old.exists() and not out.exists():
            old.rename(out)
        shutil.rmtree(staging)
