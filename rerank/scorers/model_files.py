"""A transformer's files, in a folder or from the hub, which is asked only for what is missing."""

import contextlib
import fnmatch
import importlib.util
import json
import logging
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rerank.errors import ModelError, RerankError, require

HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")

# In order of preference. Those with 8-bit weights are about three times as fast on a CPU.
GRAPHS = (
    "onnx/model_quantized.onnx", "onnx/model_quint8_avx2.onnx", "onnx/model.onnx",
    "model_quantized.onnx", "model.onnx",
)  # fmt: skip
TORCH_WEIGHTS = ("model*.safetensors", "model.safetensors.index.json")
_SECONDS_TO_ANSWER = 10


class ModelFiles(NamedTuple):
    name: str  # a hub id, or a folder
    revision: str  # the hub's commit, or a digest of an encoder's files
    files: tuple[str, ...]
    folder: Path

    @property
    def graph(self) -> Path | None:
        return next((self.folder / file for file in self.files if file.endswith(".onnx")), None)

    def read(self, file: str) -> Any:
        """Return a JSON file's content, or {} if the model has no such file."""
        return json.loads((self.folder / file).read_bytes()) if file in self.files else {}


def is_hub_id(name: str) -> bool:
    """A missing folder inside one that exists is a slip, not a name to send to the hub."""
    return bool(HUB_ID.fullmatch(name)) and not Path(name).parent.is_dir()


def require_torch(name: str) -> None:
    for module in ("torch", "transformers"):
        require(module, extra="torch", purpose=f"Running {name!r} without an ONNX file")


def find_files(
    name: str, configs: Sequence[str], graphs: Sequence[str], *, proof: str = "config.json"
) -> ModelFiles:
    """Return the files that match `configs`, and the first of `graphs` or else torch's weights.

    :param proof: a file which shows that another library's download of torch weights is whole.
    """

    def chosen(folder: Path, present: Sequence[str]) -> ModelFiles:
        graph = next(filter(present.__contains__, graphs), None)
        weights = [graph, f"{graph}_data", f"{graph}.data"] if graph else TORCH_WEIGHTS
        if not _matching(present, weights):
            either = "onnx/model.onnx or " * bool(graphs)
            raise ModelError(f"Cannot load {name!r}: it needs {either}model.safetensors.")
        files = _matching(present, configs) + _matching(present, weights)
        return ModelFiles(name, folder.name, files, folder)

    if (folder := Path(name).expanduser()).is_dir():
        return chosen(folder, _listed(folder))
    hub, found = _client(name), None
    with contextlib.suppress(OSError, ValueError, ModelError):
        folder = Path(hub.snapshot_download(name, allow_patterns=configs, local_files_only=True))
        found = chosen(folder, _listed(folder))
        try:  # the client keeps the hub's list of files, if it has ever asked for it
            if found == chosen(folder, [file.path for file in hub.get_cached_repo_tree(name)]):
                return found
        except hub.errors.CachedRepoTreeNotFoundError:
            runs = found.graph or (proof in found.files and importlib.util.find_spec("torch"))
            if runs and "tokenizer.json" in found.files:
                return found
    try:
        with _downloading(name):
            folder = Path(hub.snapshot_download(name, allow_patterns=configs))
            wanted = chosen(folder, [file.path for file in hub.get_cached_repo_tree(name)])
            if not wanted.graph:
                require_torch(name)  # before the long wait
            hub.snapshot_download(name, revision=folder.name, allow_patterns=wanted.files)
            return wanted
    except ModelError:
        if not found:
            raise
        return found


def fetch_files(name: str, revision: str, files: Sequence[str]) -> ModelFiles:
    """Return just these files of a hub model's commit."""
    hub = _client(name)
    paths = [hub.try_to_load_from_cache(name, file, revision=revision) for file in files]
    if not all(isinstance(path, str) for path in paths):
        with _downloading(name):
            paths = [hub.hf_hub_download(name, file, revision=revision) for file in files]
    return ModelFiles(name, revision, tuple(files), Path(paths[0]).parents[files[0].count("/")])


def _listed(folder: Path) -> list[str]:
    paths = (*folder.glob("*"), *folder.glob("*/*"))
    return [path.relative_to(folder).as_posix() for path in paths if path.is_file()]


def _matching(present: Sequence[str], patterns: Sequence[str]) -> tuple[str, ...]:
    return tuple(sorted(file for pattern in patterns for file in fnmatch.filter(present, pattern)))


def _client(name: str) -> Any:
    return require("huggingface_hub", extra="vectors", purpose=f"The model {name!r}")


@contextlib.contextmanager
def _downloading(name: str) -> Iterator[None]:
    logging.getLogger("rerank").warning(f"Downloading {name}. Later starts need no network.")
    hub, on_terminal = _client(name), sys.stderr and sys.stderr.isatty()
    try:
        # The client limits each wait for a file, but would wait for ever for the list of them.
        hub.model_info(name, timeout=_SECONDS_TO_ANSWER)
        with contextlib.nullcontext() if on_terminal else hub.utils.disable_progress_bars():
            yield
    except RerankError:
        raise
    except Exception as error:  # the client raises many unrelated classes
        cause = str(error).strip().partition("\n")[0]
        raise ModelError(
            f"Cannot download {name!r} ({cause}). Check the name and the network, or name a folder."
        ) from error
