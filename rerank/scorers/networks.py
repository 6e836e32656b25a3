"""A transformer as a function of token ids, for encoders and cross-encoders alike."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

from rerank.errors import ModelError, RerankError
from rerank.scorers.light.lexicon import Floats, Ints
from rerank.scorers.light.onnx_engine import open_session

# From token ids, their mask and their segment ids, each (texts, tokens), to the first output.
Network = Callable[[Ints, Ints, Ints], Floats]

INPUTS = ("input_ids", "attention_mask", "token_type_ids")
MAX_TOKENS = 512
TOKENS_PER_BATCH = {"cpu": 768, "gpu": 32_768}  # on a CPU, padding costs more than batches save


def on_onnx(graph: Path, threads: int = 1) -> Network:
    session = open_session(graph, threads)
    names = [given.name for given in session.get_inputs()]

    def run(*arrays: Ints) -> Floats:
        inputs = dict(zip(INPUTS, arrays, strict=True), position_ids=arrays[1].cumsum(1) - 1)
        return session.run(None, {name: inputs[name] for name in names})[0]

    return run


@contextlib.contextmanager
def loading(name: str, kind: str) -> Iterator[None]:
    try:
        yield
    except RerankError:
        raise
    except Exception as error:  # the libraries' errors share no narrower base class
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise ModelError(f"Cannot load {name!r} as a {kind}: {cause}. Name another.") from error
