"""The model being trained: its network, how it reads groups, and what its folder will say."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from rerank.evaluation.labels.groups import Group
from rerank.models.registry import build_network
from rerank.scorers.base import length_sorted_batches
from rerank.scorers.light.folder import TOKENISERS, ModelFolder, ModelInfo
from rerank.scorers.light.lexicon import Ints, Lexicon
from rerank.scorers.light.packs import lexicon_for
from rerank.scorers.light.table import WordTable
from rerank.scorers.light.torch_engine import batch_of_pairs, load_network

_WORDS_PER_PASS = {"cpu": 3072, "other": 65_536}  # a CPU pays for padding, a GPU for launches


@dataclass
class Example:
    """A group as rows of its student's table."""

    group: Group
    query: Ints
    texts: list[Ints]


class Student:
    def __init__(
        self,
        info: ModelInfo,
        lexicon: Lexicon,
        device: torch.device,
        *,
        start: ModelFolder | None = None,
        seed: int = 0,
        language: str = "en",
    ) -> None:
        """The network has the weights of `start`, or else random ones.

        It reads `language` through that language's pack, if it has one, as it will when it ranks.
        """
        if info.format_version == 1:  # its folder will hold no weights
            lexicon = replace(lexicon, weights=lexicon.idf)
        self.info, self.lexicon, self.device = info, lexicon, device
        # For its folder. A model that lists its languages leaves the order alone in any other.
        learnt = info.training.get("languages")
        self.languages = {"languages": sorted({*learnt, language})} if learnt else {}
        self.table = WordTable(TOKENISERS[info.format_version](lexicon_for(language, lexicon)))
        with torch.random.fork_rng(devices=[]):  # the caller's random state is left alone
            torch.manual_seed(seed)
            shape = info.architecture, lexicon.dimension, info.network
            self.network = (load_network(start) if start else build_network(*shape)).to(device)

    def encode(self, groups: Sequence[Group]) -> list[Example]:
        """Texts are cut to the model's window."""
        rows, tokeniser, info = self.table.rows, self.table.tokeniser, self.info
        texts = dict.fromkeys(text for group in groups for text in group.texts)
        rows_of = {text: rows(tokeniser.words(text)[: info.window]) for text in texts}
        queries = (rows(tokeniser.query_words(g.query)[: info.max_query_words]) for g in groups)
        return [
            Example(group, query, [rows_of[text] for text in group.texts])
            for group, query in zip(groups, queries, strict=True)
        ]

    def logits(self, examples: Sequence[Example]) -> Tensor:
        """Return the network's output for every pair, (pairs, classes), before calibration."""
        pairs = [(example.query, text) for example in examples for text in example.texts]
        lengths = np.array([len(text) for _, text in pairs])
        budget = _WORDS_PER_PASS.get(self.device.type, _WORDS_PER_PASS["other"])
        passes = list(length_sorted_batches(lengths, budget))
        outputs = []
        for positions in passes:
            batch = batch_of_pairs(self.device, self.table, [pairs[at] for at in positions])
            outputs.append(self.network(batch)[:, 0])
        return torch.cat(outputs)[torch.from_numpy(np.argsort(np.concatenate(passes)))]

    def scores(self, examples: Sequence[Example]) -> list[np.ndarray]:
        """Return a ranker's `logits` for each example, without gradients."""
        with torch.no_grad():
            logits = self.logits(examples)[:, 0].cpu().double().numpy()
        return np.split(logits, np.cumsum([len(example.texts) for example in examples])[:-1])
