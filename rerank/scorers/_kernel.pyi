from rerank.text.lexicon import Floats, Ints

WIDEST_LANES: int
WIDTH: int
BLOCK: int
MAX_LENGTH: int

def encode_words(
    lanes: int, dimension: int, weights: Floats, vectors: Floats, idf: Floats, out: Floats, /
) -> None: ...
def score(
    lanes: int,
    dimension: int,
    weights: Floats,
    vectors: Floats,
    encoded: Floats,
    idf: Floats,
    terms: Ints,
    query: Ints,
    words: Ints,
    lengths: Ints,
    out: Floats,
    /,
) -> None: ...
