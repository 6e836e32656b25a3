"""Made-up queries: keywords, rewordings of a text, and questions about a title."""

import re
from random import Random

from rerank.text.chinese import has_han, tagged_words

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
_SPOKEN = {
    "如何": ("怎么", "咋", "怎样"), "怎么": ("咋", "如何"), "怎样": ("怎么", "咋"),
    "为什么": ("为啥", "怎么"), "什么": ("啥",), "哪里": ("哪儿", "哪"), "哪些": ("啥", "什么"),
    "是否": ("是不是",), "能否": ("能不能", "可不可以"), "可以": ("能",), "需要": ("要", "得"),
    "多长时间": ("多久",), "何时": ("啥时候", "什么时候"), "应该": ("该", "要"), "使用": ("用",),
}  # fmt: skip
_WRITTEN = re.compile("|".join(sorted(_SPOKEN, key=len, reverse=True)))
_PARTICLES = ("", "", "啊", "呀", "呢")
_CONTENT_TAGS = ("n", "v", "a", "j", "l", "i", "s", "eng")  # jieba's, by their first letters
_FUNCTION_WORDS = frozenset((
    "a", "about", "all", "also", "an", "and", "any", "are", "as", "at", "be", "been", "but", "by",
    "can", "could", "did", "do", "does", "for", "from", "had", "has", "have", "he", "her", "his",
    "how", "i", "if", "in", "into", "is", "it", "its", "just", "may", "me", "more", "most", "my",
    "no", "not", "of", "on", "one", "only", "or", "other", "our", "she", "should", "so", "some",
    "such", "than", "that", "the", "their", "them", "then", "there", "these", "they", "this",
    "those", "to", "too", "very", "was", "we", "were", "what", "when", "where", "which", "while",
    "who", "why", "will", "with", "would", "you", "your",
))  # fmt: skip
_WORD = re.compile(r"\w+(?:[.'-]\w+)*[+#]*")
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
    words = ([word for word, _ in tagged_words(text)] if han else text.split())[:_MAX_WORDS]
    kept = [word for word in words if random.random() >= share]
    return ("" if han else " ").join(kept if len(kept) >= 2 else words)


def with_opening(question: str, random: Random) -> str:
    if has_han(question):
        return random.choice(_HAN_OPENINGS) + question
    return f"{random.choice(_OPENINGS)} {question}"


def spoken(question: str, random: Random) -> str:
    """Put a Chinese question as it is said, not as it is written."""
    plain = _WRITTEN.sub(lambda word: random.choice(_SPOKEN[word[0]]), question.rstrip("?？ "))
    return plain + random.choice(_PARTICLES)


def keywords(text: str, random: Random) -> str:
    """Return one to four of the text's content words, mostly neighbours, or "" if it has none."""
    if han := has_han(text):
        words = [w for w, tag in tagged_words(text) if tag.startswith(_CONTENT_TAGS) and len(w) > 1]
    else:
        words = [w for w in _WORD.findall(text.lower()) if w not in _FUNCTION_WORDS and len(w) > 1]
    words = list(dict.fromkeys(words))
    count = min(len(words), random.choice((1, 2, 2, 3, 3, 4)))
    span = min(len(words), count + random.choice((0, 0, 1, 4)))
    start = random.randint(0, len(words) - span)
    places = random.sample(range(start, start + span), count)
    if random.random() < 0.8:
        places.sort()
    return ("" if han and random.random() < 0.7 else " ").join(words[place] for place in places)


def reworded(question: str, random: Random) -> str:
    """Drop words, and sometimes swap the halves or add an opening."""
    words = with_words_dropped(question.rstrip("?？ "), random.uniform(0.1, 0.4), random).split()
    if len(words) > 4 and random.random() < 0.3:
        cut = random.randrange(2, len(words) - 1)
        words = words[cut:] + words[:cut]
    text = " ".join(words)
    if has_han(text) and random.random() < 0.6:
        text = spoken(text, random)
    return with_opening(text, random) if random.random() < 0.35 else text
