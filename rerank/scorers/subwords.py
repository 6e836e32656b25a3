"""A transformer's tokenizer, through the little that tokenizers 0.x and 1.x have in common."""

from collections.abc import Sequence

from rerank.errors import require

_UNKNOWN_SHARE = 0.25


class Subwords:
    """:param definition: the content of a tokenizer.json."""

    def __init__(self, definition: str) -> None:
        library = require("tokenizers", extra="vectors", purpose="A transformer")
        tokenizer = library.Tokenizer.from_str(definition)
        unknown = getattr(tokenizer.model, "unk_token", None) or "[UNK]"
        if hasattr(tokenizer, "compile"):  # 1.x
            tokenizer.padding = tokenizer.truncation = None
            tokenizer = tokenizer.compile()
            pair = tokenizer.encode(("a", "a"))
        else:  # transformers holds it to 0.x
            tokenizer.no_padding()
            tokenizer.no_truncation()
            pair = tokenizer.encode("a", "a")
        self._tokenizer = tokenizer
        self._unknown = {tokenizer.token_to_id(token) for token in (unknown, "<unk>")}
        # Where the special tokens go is read from how a one-letter text is wrapped.
        word, single = self.ids("a"), tokenizer.encode("a").ids
        start = single.index(word[0])
        self.opening, self.closing = single[:start], single[start + len(word) :]
        first = pair.ids.index(word[0])
        second = pair.ids.index(word[0], first + len(word))
        self._pair = pair.ids, pair.type_ids
        self._places = slice(second, second + len(word)), slice(first, first + len(word))
        self.marks_in_a_pair = len(pair.ids) - 2 * len(word)

    def ids(self, text: str) -> list[int]:
        """Without special tokens. One text a call, as a batch's threads do not survive a fork."""
        return self._tokenizer.encode(encodable(text), add_special_tokens=False).ids

    def pair(self, first: Sequence[int], second: Sequence[int]) -> tuple[list[int], list[int]]:
        """Return the two as one input: its token ids, and its segment ids."""
        ids, segments = map(list, self._pair)
        for place, own in zip(self._places, (second, first), strict=True):
            ids[place], segments[place] = own, [segments[place.start]] * len(own)
        return ids, segments

    def can_read(self, text: str) -> bool:
        ids = self.ids(text)
        return sum(map(self._unknown.__contains__, ids)) <= _UNKNOWN_SHARE * len(ids)


def encodable(text: str) -> str:
    return text.encode(errors="replace").decode()  # the tokenizer refuses lone surrogates
