"""The exported graph on ONNX Runtime, in length-sorted batches."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rerank.errors import ModelError
from rerank.forking import cached_property, delaying_forks
from rerank.limits import usable_cores
from rerank.scorers.base import check_deadline, in_threads, length_sorted_batches
from rerank.scorers.light.engine import Engine, Job
from rerank.scorers.light.folder import GRAPH, ModelFolder
from rerank.scorers.light.lexicon import Floats, Ints
from rerank.scorers.light.table import Arrays, WordTable, padded

_WORDS_PER_BATCH = 1024  # small enough to stay in the processor's cache and carry little padding
_DEFAULT_THREADS = 2  # a call is too short for more to help much
_NO_TELEMETRY = "ORT_DISABLE_TELEMETRY"


def import_onnxruntime() -> Any:
    """Import it with its telemetry off, unless the environment says otherwise.

    The telemetry reports to Microsoft, from threads whose absence aborts a forked child.
    """
    chosen_by_the_user = _NO_TELEMETRY in os.environ
    os.environ.setdefault(_NO_TELEMETRY, "1")
    try:
        import onnxruntime
    finally:
        if not chosen_by_the_user:
            os.environ.pop(_NO_TELEMETRY, None)
    return onnxruntime


@delaying_forks()
def open_session(graph: bytes | Path, threads: int = 1) -> Any:
    """A session with threads of its own hangs a forked child, which lacks them."""
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    options.enable_mem_pattern = False  # it would keep a plan for every shape that it sees
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


class OnnxEngine(Engine):
    name = "ONNX Runtime"

    def __init__(self, folder: ModelFolder, threads: int | None) -> None:
        super().__init__(folder)
        self._path = folder.path
        self._graph = folder.read(GRAPH)
        self._threads = threads or min(_DEFAULT_THREADS, usable_cores())

    def run(self, table: WordTable, jobs: Sequence[Job], deadline: float | None) -> list[Floats]:
        return [self._run_job(table, job, deadline) for job in jobs]

    def align(self, arrays: Arrays) -> Floats | None:
        outputs = [output.name for output in self.session.get_outputs()]
        return self._output("alignment", arrays) if "alignment" in outputs else None

    def _run_job(self, table: WordTable, job: Job, deadline: float | None) -> Floats:
        query, texts = padded([job.query]), job.texts

        def score(batch: Ints) -> Floats:
            check_deadline(deadline)
            text = padded([texts[position] for position in batch.tolist()])
            return self._output("logits", table.arrays(query, text[None]))[0]

        batches = list(length_sorted_batches(np.array(list(map(len, texts))), _WORDS_PER_BATCH))
        outputs = in_threads(score, batches, self._threads)
        return np.concatenate(outputs)[np.argsort(np.concatenate(batches))]

    @delaying_forks()
    def _output(self, name: str, arrays: Arrays) -> Floats:
        session = self.session
        # The exporter drops inputs that a network does not read.
        inputs = {given.name: getattr(arrays, given.name) for given in session.get_inputs()}
        return session.run([name], inputs)[0]

    @cached_property
    def session(self) -> Any:
        try:
            return open_session(self._graph)
        except Exception as error:  # ONNX Runtime's errors share no narrower base class
            raise ModelError(
                f"ONNX Runtime cannot load {self._path / GRAPH}: {error}. "
                "Upgrade onnxruntime, or train the model again."
            ) from error
