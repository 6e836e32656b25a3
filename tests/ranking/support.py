import itertools
import subprocess
import sys
import textwrap

QUESTION = "how do I remove limescale from the kettle?"
ANSWER = "To remove limescale, boil equal parts of water and vinegar in the kettle, then rinse it."
KETTLE = [
    "The kettle switches itself off when the water boils.",
    "The warranty lasts two years from the day of purchase.",
    ANSWER,
    "Keep the cord and the base dry.",
    "The lid opens with the button on the handle.",
]
_FILLER = "Our shop ships parcels on weekdays and sends an invoice with every order placed online."


def filler(words):
    return " ".join(itertools.islice(itertools.cycle(_FILLER.split()), words))


def as_hits(texts, scores=None):
    scores = scores or [10.0 - position / 10 for position in range(len(texts))]
    return [
        {"_id": f"d{position}", "_score": score, "_source": {"text": text}}
        for position, (text, score) in enumerate(zip(texts, scores, strict=True))
    ]


def order(ranking):
    return [ranked.index for ranked in ranking]


class Numbers:
    """A scorer whose logit is the text, read as a number."""

    def __init__(self, factor=1):
        self.factor, self.seen = factor, []

    def score(self, query, texts):
        self.seen.append(list(texts))
        return [self.factor * float(text) for text in texts]


def run_python(code):
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done
