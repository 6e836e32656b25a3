"""How-to questions, made from the sentences of a manual that say what can be done."""

import re
from random import Random

from rerank.text.chinese import has_han
from rerank.training.mining.queries import spoken

_VERBS = (
    "add|adjust|apply|assign|calculate|change|check|choose|close|configure|connect|convert|copy|"
    "create|define|delete|disable|display|download|edit|enable|export|find|format|generate|hide|"
    "import|insert|install|list|load|manage|move|open|print|remove|rename|replace|reset|restore|"
    "run|save|search|send|set|show|sort|specify|start|stop|switch|turn|update|view"
)
_REST = r"(?P<rest>(?: [^\s,;:.()]+){2,8}?)(?=[,;:.(]| \(| (?:by|using|that|which|if|when) |$)"
# Each finds the goal in a sentence, and leaves out the means, which the asker does not know.
_GOALS = tuple(
    re.compile(opening + _REST, re.IGNORECASE)
    for opening in (
        r"^(?:in order to|if you (?:want|need|wish) to|to) (?P<verb>(?!(?:the|each)\b)[a-z]+)",
        r"\b(?:you can(?: also| still| then| now)?|lets you|allows you to) "
        r"(?P<verb>(?!not\b|use\b)[a-z]+)",
        rf"\bto (?P<verb>{_VERBS})",
        rf"^(?P<verb>{_VERBS})(?:e?s)?",
    )
)
_HAN_GOAL = re.compile(
    r"(?:^(?:如果|若)?您?[想需]?要|^如需|(?<![适应])用于|用来|即可|[您你]可以)(\w{4,18})[，。：]"
)
_ASKINGS = (
    "how do I {}?", "how can I {}", "how to {}", "can I {}?", "where do I {}", "I want to {}",
    "is there a way to {}?", "what should I do to {}?",
)  # fmt: skip
_HAN_ASKINGS = ("如何{}？", "怎么{}", "怎样才能{}？", "我想{}", "在哪里{}")
_HEADERS = (
    ("Option", "Description"), ("Name", "Purpose"), ("Item", "What it does"), ("Topic", "Details"),
)  # fmt: skip
_HAN_HEADERS = (("选项", "说明"), ("名称", "用途"), ("项目", "描述"))


def howto_question(sentence: str, random: Random) -> str | None:
    if has_han(sentence):
        goal = _HAN_GOAL.search(sentence)
        return goal and spoken(random.choice(_HAN_ASKINGS).format(goal[1]), random)
    goal = next(filter(None, (pattern.search(sentence) for pattern in _GOALS)), None)
    return goal and random.choice(_ASKINGS).format(
        goal["verb"].lower() + re.sub(r"\byour\b", "my", goal["rest"])
    )


def as_rows(cells: list[tuple[str, str]], random: Random) -> list[str]:
    """Write names and their descriptions as a table's rows, each of which repeats the header."""
    first, second = random.choice(_HAN_HEADERS if has_han(cells[0][1]) else _HEADERS)
    return [f"{first}: {name}\n{second}: {text}" for name, text in cells]
