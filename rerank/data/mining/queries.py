"""Made-up queries: rewordings of a text, and questions about a title."""

import re
from random import Random

from rerank.text.chinese import has_han

_TOPIC_QUESTIONS = (
    "{}", "what is {}", "what is {}", "what are {}", "who is {}", "who was {}", "where is {}",
    "what is {} known for", "what does {} mean", "what is {} about", "when did {} start",
    "what is {} used for", "what is {} made of", "how does {} work", "who created {}",
    "how big is {}", "how old is {}", "what happened to {}", "what causes {}", "what does {} do",
)  # fmt: skip
_HAN_TOPIC_QUESTIONS = ("{}", "{}是什么", "什么是{}？", "{}在哪里", "你知道{}有什么特点吗？")
# What people type around a question without changing it.
_OPENINGS = (
    "can you tell me", "i want to know", "does anyone know", "is there a way to find out",
    "how can i find", "i need help with", "is it possible to see", "please explain",
)  # fmt: skip
_HAN_OPENINGS = ("请问", "你知道", "我想知道", "谁能告诉我", "我很好奇")
_MAX_WORDS = 24


def topic_of(title: str) -> str:
    """Drop the note in brackets that tells like titles apart."""
    return re.sub(r"\s*[(（][^()（）]*[)）]$", "", title)


def joined(first: str, second: str) -> str:
    return f"{first}{'' if has_han(second) else ' '}{second}"


def with_name(text: str, topic: str, name: str) -> str:
    """Put `name` where the text names its topic, or else in front."""
    return text.replace(topic, name) if topic in text else joined(name, text)


def topic_question(title: str, random: Random) -> str:
    topic = topic_of(title)
    return random.choice(_HAN_TOPIC_QUESTIONS if has_han(topic) else _TOPIC_QUESTIONS).format(topic)


def with_words_dropped(text: str, share: float, random: Random) -> str:
    han = has_han(text)
    words = (re.findall(r"\w{1,2}", text) if han else text.split())[:_MAX_WORDS]
    kept = [word for word in words if random.random() >= share]
    return ("" if han else " ").join(kept if len(kept) >= 2 else words)


def with_opening(question: str, random: Random) -> str:
    if has_han(question):
        return random.choice(_HAN_OPENINGS) + question
    return f"{random.choice(_OPENINGS)} {question}"


def reworded(question: str, random: Random) -> str:
    """Drop words, and sometimes swap the halves or add an opening."""
    words = with_words_dropped(question.rstrip("?？ "), random.uniform(0.1, 0.4), random).split()
    if len(words) > 4 and random.random() < 0.3:
        cut = random.randrange(2, len(words) - 1)
        words = words[cut:] + words[:cut]
    text = " ".join(words)
    return with_opening(text, random) if random.random() < 0.35 else text
