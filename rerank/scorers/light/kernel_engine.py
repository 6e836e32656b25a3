"""The shipped networks on their fused C kernel. Importing fails where no compiler built that."""

import numpy as np

from rerank.scorers.base import check_deadline
from rerank.scorers.light import _kernel
from rerank.scorers.light.engine import Job
from rerank.scorers.light.folder import ModelFolder
from rerank.scorers.light.kernel_table import KernelLexicon, KernelTable, can_read
from rerank.scorers.light.kernel_weights import packed
from rerank.scorers.light.lexicon import Floats
from rerank.scorers.light.onnx_engine import OnnxEngine
from rerank.scorers.light.table import WordTable

_ARCHITECTURES = {
    "lexical-decatt": _kernel.DECATT,
    "lexical-decatt-2": _kernel.DECATT,
    "lexical-abcnn3": _kernel.ABCNN,
    "lexical-abcnn3-2": _kernel.ABCNN,
}
_OPTIONS = {
    "width": _kernel.WIDTH, "lexical": True, "attend": True, "max_length": _kernel.ABCNN_LENGTH,
}  # fmt: skip
_INSTRUCTIONS = {16: "AVX-512", 8: "AVX2", 4: "128-bit vectors"}
_WORDS_PER_THREAD = 400  # fewer do not repay starting one

Network = tuple[int, int, int, Floats]  # lanes, architecture, dimension and packed weights


def fits(folder: ModelFolder) -> bool:
    info, architecture = folder.info, _ARCHITECTURES.get(folder.info.architecture)
    longest = _kernel.ABCNN_LENGTH if architecture == _kernel.ABCNN else _kernel.MAX_LENGTH
    return (
        architecture is not None
        and _OPTIONS | info.network == _OPTIONS
        and can_read(folder.lexicon)
        and max(info.window, info.max_query_words) <= longest
    )


class EncodedTable(KernelTable):
    """Also keeps all of the network's work on a word that depends on the word alone."""

    def __init__(self, known: KernelLexicon, network: Network) -> None:
        super().__init__(known)
        self.encoded: Floats = np.zeros((len(self.terms), _kernel.ENCODED_WIDTH), np.float32)
        self._network = network

    def _fill(self, rows: slice, words: list[str]) -> None:
        super()._fill(rows, words)
        _kernel.encode_words(*self._network, self.vectors[rows], self.idf[rows], self.encoded[rows])

    def _grow(self, capacity: int) -> None:
        super()._grow(capacity)
        self.encoded = self._grown(self.encoded, capacity)


class KernelEngine(OnnxEngine):
    """Alignments still come from the graph, which loads when the first is asked for."""

    def __init__(
        self, folder: ModelFolder, threads: int | None, lanes: int = _kernel.WIDEST_LANES
    ) -> None:
        super().__init__(folder, threads)
        self.name = f"C kernel, {_INSTRUCTIONS[lanes]}"
        architecture = _ARCHITECTURES[folder.info.architecture]
        try:
            weights = packed(folder.weights(), architecture, folder.info.format_version)
            self._network = lanes, architecture, folder.lexicon.dimension, weights
            self.new_table().rows(["word"])
        except (KeyError, ValueError, IndexError) as error:
            raise folder.misfit(error) from error

    def new_table(self) -> WordTable:
        assert self._known
        return EncodedTable(self._known, self._network)

    def _run_job(self, table: WordTable, job: Job, deadline: float | None) -> Floats:
        assert isinstance(table, EncodedTable)
        check_deadline(deadline)
        size = len(table)  # first: another thread may be growing the arrays
        vectors = table.vectors[:size], table.encoded[:size]
        words = (*vectors, table.idf[:size], table.weights[:size], table.terms[:size])
        logits = np.empty((len(job.lengths), 1), np.float32)
        threads = max(1, min(self._threads, len(logits), len(job.words) // _WORDS_PER_THREAD))
        arguments = (*self._network, *table.known.arguments, *words, *job, logits, threads)
        _kernel.score(*arguments)
        return logits
