"""Whether a model alone picks the sentence with the right number, version or part code.

Each question has 50 sentences that differ in nothing else, in random order and with no `_score`.
A tie for first place counts as a miss. No training group was made from these sentences.
"""

from collections.abc import Callable
from random import Random

from rerank import Reranker

_SENTENCES = 50


def _near_numbers(random: Random) -> set[str]:
    first = random.randrange(10 ** random.randint(2, 8))
    return {str(first + step) for step in range(2 * _SENTENCES)}


def _near_versions(random: Random) -> set[str]:
    first = random.randrange(12)
    pairs = {f"{first + major}.{first + minor}" for major in range(5) for minor in range(6)}
    return pairs | {f"{pair}.{patch}" for pair in pairs for patch in (1, 2)}


def _near_part_codes(random: Random) -> set[str]:
    shape = random.choice(("{}-{}-{}", "{}{}{}", "{}/{}.{}"))
    series, first = random.sample(["KX", "XK", "TB", "ZR", "QL", "MFP"], 2), random.randrange(9000)
    return {shape.format(s, first + n, end) for s in series for n in range(12) for end in "ABC"}


# Each kind's codes, and its (question, sentence) frames.
KINDS: dict[str, tuple[Callable[[Random], set[str]], list[tuple[str, str]]]] = {
    "numbers": (
        _near_numbers,
        [
            ("when does order {} ship", "Order {} ships in two working days."),
            ("invoice {}", "We have received your payment for invoice {}, thank you."),
            ("what does error {} mean?", "Error {} means that the printer has run out of paper."),
            ("订单{}什么时候发货", "您的订单{}将在两个工作日内发货。"),
        ],
    ),
    "versions": (
        _near_versions,
        [
            ("upgrade notes for version {}", "Read these notes before upgrading to version {}."),
            ("{} changelog", "The changelog of release {} lists every fix."),
            ("is firmware {} still supported?", "Firmware {} is supported until next spring."),
            ("{}版本怎么升级", "升级到{}版本之前请先备份数据。"),
        ],
    ),
    "part codes": (
        _near_part_codes,
        [
            ("how many in a pack of {}", "The {} comes in packs of twelve."),
            ("{}", "Replacement filter {} for upright vacuum cleaners."),
            ("i can't find the manual for my {}", "Download the user guide of the {} here."),
            ("{}保修多久", "型号{}的保修期为两年。"),
        ],
    ),
}


def share_right(reranker: Reranker, kind: str, questions: int) -> float:
    (near, frames), random, right = KINDS[kind], Random(kind), 0
    for number in range(questions):
        question, sentence = frames[number % len(frames)]
        codes = random.sample(sorted(near(random)), _SENTENCES)
        wanted = random.randrange(_SENTENCES)
        texts = list(map(sentence.format, codes))
        ranking = reranker.rank(question.format(codes[wanted]), texts, first_stage_weight=0)
        right += ranking[0].index == wanted and ranking[0].score > ranking[1].score
    return right / questions
