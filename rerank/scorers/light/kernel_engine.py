"""The shipped networks on their fused C kernel. Importing fails where no compiler built that."""

import numpy as np

from rerank.scorers.base import check_deadline
from rerank.scorers.light import _kernel
from rerank.scorers.light.engine import Job
from rerank.scorers.light.folder import ModelFolder
from rerank.scorers.light.kernel_table import KernelTable
from rerank.scorers.light.kernel_weights import aligned_zeros, packed
from rerank.scorers.light.lexicon import Floats, Ints
from rerank.scorers.light.onnx_engine import OnnxEngine
from rerank.scorers.light.table import WordTable
from rerank.scorers.light.tokeniser import Tokeniser

_ARCHITECTURES = {
    "lexical-decatt": _kernel.DECATT,
    "lexical-decatt-2": _kernel.DECATT,
    "lexical-abcnn3": _kernel.ABCNN,
    "lexical-abcnn3-2": _kernel.ABCNN,
}
_OPTIONS = {"width": _kernel.WIDTH, "max_length": _kernel.ABCNN_LENGTH}
VARIANTS = _kernel.variant_names()  # the instruction sets that this processor has, slowest first
_WORDS_PER_THREAD = 400  # fewer do not repay starting one

Network = tuple[int, int, int, Floats]  # variant, architecture, dimension and packed weights


def fits(folder: ModelFolder) -> bool:
    info, architecture = folder.info, _ARCHITECTURES.get(folder.info.architecture)
    longest = _kernel.ABCNN_LENGTH if architecture == _kernel.ABCNN else _kernel.MAX_LENGTH
    return (
        architecture is not None
        and _OPTIONS | info.network == _OPTIONS
        and folder.lexicon.index is not None
        and max(info.window, info.max_query_words) <= longest
    )


class EncodedTable(KernelTable):
    """Keeps a word's vector, and all of the network's work on the word alone, in 16 bits."""

    def __init__(self, tokeniser: Tokeniser, network: Network) -> None:
        super().__init__(tokeniser)
        self._network, self._dimension = network, self._lexicon.dimension
        self._vectors = self._vectors[:, :0].copy()
        fields = [  # as Row in kernel/layout.h
            ("term", "i8"), ("weight", "f4"), ("idf", "f4"), ("vector_unit", "f4"),
            ("encoded_unit", "f4"), ("unused", "V40"), ("encoded", "i2", _kernel.ENCODED_WIDTH),
            ("vector", "i2", self._dimension),
        ]  # fmt: skip
        self.encoded = aligned_zeros(len(self.terms), np.dtype(fields))

    def vectors(self, rows: Ints) -> Floats:
        return self.encoded["vector"][rows] * self.encoded["vector_unit"][rows, None]

    def _fill(self, rows: slice, words: list[str]) -> None:
        vectors, terms, idf, weights = self._lexicon.describe(words)
        self.terms[rows], self.idf[rows], self.weights[rows] = terms, idf, weights
        _kernel.encode_words(*self._network, vectors, idf, weights, terms, self.encoded[rows])

    def _grow(self, capacity: int) -> None:
        super()._grow(capacity)
        grown = aligned_zeros(capacity, self.encoded.dtype)
        grown[: len(self)] = self.encoded[: len(self)]
        self.encoded = grown


class KernelEngine(OnnxEngine):
    """Alignments still come from the graph, which loads when the first is asked for."""

    def __init__(
        self, folder: ModelFolder, threads: int | None, variant: str = VARIANTS[-1]
    ) -> None:
        super().__init__(folder, threads)
        self.name = f"C kernel, {variant}"
        architecture = _ARCHITECTURES[folder.info.architecture]
        try:
            weights = packed(folder.weights(), architecture, folder.info.format_version)
            self._network = VARIANTS.index(variant), architecture, folder.lexicon.dimension, weights
            self.new_table(folder.tokeniser).rows(["word"])
        except (KeyError, ValueError, IndexError) as error:
            raise folder.misfit(error) from error

    def new_table(self, tokeniser: Tokeniser) -> WordTable:
        return EncodedTable(tokeniser, self._network)

    def _run_job(self, table: WordTable, job: Job, deadline: float | None) -> Floats:
        assert isinstance(table, EncodedTable)
        check_deadline(deadline)
        size = len(table)  # first: another thread may be growing the arrays
        logits = np.empty((len(job.lengths), 1), np.float32)
        threads = max(1, min(self._threads, len(logits), len(job.words) // _WORDS_PER_THREAD))
        lexicon = table.tokeniser.lexicon
        known, seen = len(lexicon.vocabulary), table.encoded[:size]
        _kernel.score(*self._network, known, *lexicon.columns, seen, *job, logits, threads)
        return logits
