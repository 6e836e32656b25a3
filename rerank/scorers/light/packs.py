"""Language packs: another language's words, in the space of a model's own word vectors.

The network sees only a word's vector, IDF, weight and stem. Given those, it reads a language that
it was never trained on.
"""

import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from rerank.errors import ModelError
from rerank.forking import delaying_forks
from rerank.scorers.light.folder import SHIPPED_ROOT
from rerank.scorers.light.lexicon import Floats, Lexicon
from rerank.text.stems import stems_of
from rerank.text.unicode import normalised

FORMAT_VERSION = 1
_STEP = 0.335  # between the 16 levels that best keep a normal variable of deviation 1 (Max, 1960)
_ROWS_THAT_NAME_A_SPACE = 1000
_ARABIC_MARKS = re.compile("[\u064b-\u065f\u0670]")  # vowels, which most writers leave out
_SILENT = re.compile("[\u0300-\u036f\u0640\u064b-\u065f\u0670]")


def own_packs() -> Path:
    """The folder of the packs that a user built."""
    import platformdirs

    usual = platformdirs.user_data_path("rerank", appauthor=False) / "packs"
    return Path(os.environ.get("RERANK_PACKS") or usual).expanduser()


@delaying_forks()
def lexicon_for(language: str, base: Lexicon) -> Lexicon:
    """Add the language's pack, if one is in this lexicon's space. A user's own comes first."""
    folders = own_packs(), SHIPPED_ROOT / "languages"
    paths = (path for own in folders for path in own.glob("*.pack") if path.stem == language)
    return next(filter(None, (_open(path, base) for path in paths)), base)


def space_of(lexicon: Lexicon) -> str:
    """Name a space by the signs of its first ASCII words' vectors, which tuning keeps."""
    first = enumerate(lexicon.vocabulary[:_ROWS_THAT_NAME_A_SPACE])
    rows = [row for row, word in first if word.isascii()]
    return hashlib.sha256((lexicon.codes[rows] > 0).tobytes()).hexdigest()[:16]


def lower_forms(words: Sequence[str]) -> list[str]:
    """As Snowball wants them: in lower case, with their accents."""
    lines = normalised("NFKC", "\n".join(words)).casefold()
    return _SILENT.sub("", lines).split("\n")[: len(words)]


def folded_forms(words: Sequence[str]) -> list[str]:
    """As a pack lists them. One long string is folded much faster than many short ones."""
    lines = normalised("NFKD", "\n".join(words)).casefold()
    return _SILENT.sub("", lines).replace("ı", "i").split("\n")[: len(words)]


@dataclass(frozen=True)
class PackLexicon(Lexicon):
    """A model's lexicon, which still gives English words, Chinese and codes, under a pack's."""

    language: str
    pack: Lexicon

    def knows(self, word: str) -> bool:
        return super().knows(word) or self.pack.knows(folded_forms([word])[0])

    def canonical_forms(self, words: Sequence[str]) -> list[str]:
        folded = folded_forms(words)
        return list(map(self.aliases.get, folded, folded))

    def stems(self, words: Sequence[str], canonical: list[str]) -> list[str]:
        return self.canonical_forms(stems_of(lower_forms(words), self.language))

    def spelt(self, canonical: list[str]) -> tuple[Floats, Floats, Floats]:
        """A word that neither lexicon lists is the sum of the pack's pieces."""
        vectors, idf, weights = self.pack.spelt(canonical)
        own, general = self.pack.rows, self.rows
        others = [
            at
            for at, word in enumerate(canonical)
            if word not in own and (word in general or not word.isalpha())
        ]
        vectors[others], idf[others], weights[others] = super().spelt(
            [canonical[at] for at in others]
        )
        return vectors, idf, weights

    def with_plain_marks(self, texts: Sequence[str]) -> Sequence[str]:
        arabic = "ا" in self.pack.rows
        return [_ARABIC_MARKS.sub("\u0300", text) for text in texts] if arabic else texts


def pack_file(language: str, base: Lexicon, words: list[str], *columns: Floats) -> bytes:
    """Take folded words and "##" pieces, then their unit vectors, IDF and weights."""
    vectors, idf, weights = columns
    levels = np.floor(vectors * np.sqrt(base.dimension) / _STEP + 8).clip(0, 15).astype(np.uint8)
    arrays = {
        "words": np.frombuffer("\n".join(words).encode(), np.uint8),
        "levels": levels[:, ::2] << 4 | levels[:, 1::2],
        "idf": idf.astype(np.float16),
        "weights": weights.astype(np.float16),
    }
    about = {"format_version": str(FORMAT_VERSION), "language": language, "space": space_of(base)}
    return safetensors.numpy.save(arrays, about | {"sha256": _checksum(arrays)})


def _open(path: Path, base: Lexicon) -> PackLexicon | None:
    """Return None if its vectors are in the space of another lexicon."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            about = file.metadata()
            if about["format_version"] != str(FORMAT_VERSION):
                raise ValueError(f"its format is {about['format_version']}, from a later release")
            if about["space"] != space_of(base):
                return None
            arrays = {name: file.get_tensor(name) for name in ("words", "levels", "idf", "weights")}
        if _checksum(arrays) != about["sha256"]:
            raise ValueError("its checksum is wrong")
    except (safetensors.SafetensorError, OSError, ValueError, KeyError, TypeError) as error:
        raise ModelError(
            f"The language pack {path} cannot be used: {error}. "
            f"Upgrade or reinstall rerank, or run `rerank pack {path.stem}` again."
        ) from error
    vocabulary = arrays["words"].tobytes().decode().split("\n")
    halves = np.array([divmod(byte, 16) for byte in range(256)], np.int8) * 2 - 15
    codes = halves.view(np.int16)[arrays["levels"], 0].view(np.int8)
    scales = 1 / np.sqrt(np.einsum("ij,ij->i", codes, codes, dtype=np.float32))
    own: Any = codes, scales, arrays["weights"], arrays["idf"]
    random = (array[len(base.vocabulary) :] for array in base.columns)
    own = [np.concatenate(pair) for pair in zip(own, random, strict=True)]
    codes, scales, weights, idf = own
    pack = Lexicon(vocabulary, codes, scales, idf, {}, weights)
    shared = (getattr(base, field.name) for field in fields(Lexicon))
    lexicon = PackLexicon(*shared, about["language"], pack)  # type: ignore[call-arg]
    vars(lexicon).update(rows=base.rows, index=base.index)  # not a second copy of each
    return lexicon


def _checksum(arrays: dict[str, np.ndarray]) -> str:
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays.values())).hexdigest()
