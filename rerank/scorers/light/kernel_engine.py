"""The shipped networks on their fused C kernel. Importing fails where no compiler built that."""

from collections.abc import Iterable, Sequence

import numpy as np

from rerank.scorers.base import Request, check_deadline
from rerank.scorers.light import _kernel
from rerank.scorers.light.engine import Listed, Scored
from rerank.scorers.light.folder import ModelFolder
from rerank.scorers.light.kernel_table import KernelTable
from rerank.scorers.light.kernel_weights import aligned_zeros, packed
from rerank.scorers.light.lexicon import Floats, new_index
from rerank.scorers.light.onnx_engine import OnnxEngine
from rerank.scorers.light.packs import PackLexicon
from rerank.scorers.light.table import WordTable
from rerank.scorers.light.tokeniser import Tokeniser, without_question_marks

_ARCHITECTURES = {
    "lexical-decatt": _kernel.DECATT,
    "lexical-decatt-2": _kernel.DECATT,
    "lexical-abcnn3": _kernel.ABCNN,
    "lexical-abcnn3-2": _kernel.ABCNN,
}
_OPTIONS = {"width": _kernel.WIDTH, "max_length": _kernel.ABCNN_LENGTH}
VARIANTS = _kernel.variant_names()  # the instruction sets that this processor has, slowest first
_WORDS_COUNTED_AS_ONE = 5

Network = tuple[int, int, int, Floats]  # variant, architecture, dimension and packed weights
Limits = tuple[int, int, int, float, float]  # window, focus, query; a logit's scale and shift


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
    """Also holds the kernel's own rows: a word's vector, and the network's work on it alone."""

    def __init__(self, tokeniser: Tokeniser, network: Network, limits: Limits) -> None:
        super().__init__(tokeniser)
        lexicon, self._encoded = self._lexicon, 0
        size = _kernel.TABLE_ROWS * _kernel.size_of_row(lexicon.dimension)
        pack = lexicon.pack.for_kernel if isinstance(lexicon, PackLexicon) else ()
        self._model = _kernel.open_model(
            *network,
            aligned_zeros(size, np.uint8),
            *new_index(_kernel.TABLE_ROWS),
            self.simplified,
            lexicon.for_kernel,
            pack,
            tokeniser.format_version,
            limits,
        )

    def __len__(self) -> int:
        """Count the kernel's words at a discount, so that it goes on when its rows are full.

        They are the commonest words' by then, and it works out the others in each call.
        """
        return max(self._size, self._encoded // _WORDS_COUNTED_AS_ONE)

    def score(self, texts: Sequence[str], threads: int, *, are_listed: bool = False) -> Scored:
        """The first text is the query.

        Listed ones have a line for each of their words, and get the network's own outputs.
        """
        lexicon = self._lexicon
        plain = tuple(lexicon.with_plain_marks(texts))
        logits, query_words, words, partly_read, self._encoded = _kernel.score(
            self._model, plain, are_listed, threads, lexicon.canonical_forms, lexicon.stems
        )
        return Scored(logits, query_words, words, partly_read)


class KernelEngine(OnnxEngine):
    """Alignments still come from the graph, which loads when the first is asked for."""

    is_fast = True

    def __init__(
        self, folder: ModelFolder, threads: int | None, variant: str = VARIANTS[-1]
    ) -> None:
        super().__init__(folder, threads)
        self.name = f"C kernel, {variant}"
        architecture = _ARCHITECTURES[folder.info.architecture]
        try:
            weights = packed(folder.weights(), architecture, folder.info.format_version)
            self._network = VARIANTS.index(variant), architecture, folder.lexicon.dimension, weights
            self.new_table(folder.tokeniser)
        except (KeyError, ValueError, IndexError) as error:
            raise folder.misfit(error) from error

    def new_table(self, tokeniser: Tokeniser) -> WordTable:
        info = self._info
        limits = info.window, self.focus, info.max_query_words, info.logit_scale, info.logit_shift
        return EncodedTable(tokeniser, self._network, limits)

    def score(
        self, table: WordTable, requests: Sequence[Request], deadline: float | None
    ) -> list[Scored]:
        assert isinstance(table, EncodedTable)
        scored = []
        for query, texts in requests:
            check_deadline(deadline)
            scored.append(table.score((without_question_marks(query), *texts), self._threads))
        return scored

    def outputs(self, table: WordTable, pairs: Iterable[Listed]) -> list[Floats]:
        assert isinstance(table, EncodedTable)
        lines = (["\n".join(words) for words in (query, *texts)] for query, texts in pairs)
        scored = (table.score(own, self._threads, are_listed=True) for own in lines)
        return [np.array(own.logits, np.float32)[:, None] for own in scored]
