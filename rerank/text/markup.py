"""HTML inside a field, as help-desk exports have it."""

import html
import re

_NAMES = (
    "a|b|blockquote|body|br|caption|center|code|dd|del|div|dl|dt|em|figcaption|figure|font|h[1-6]|"
    "head|hr|html|i|iframe|img|ins|kbd|li|mark|o:p|ol|p|pre|s|section|small|span|strike|strong|"
    "sub|sup|table|tbody|td|tfoot|th|thead|tr|tt|u|ul"
)
# "The <table> element" and "List<b>" are text. Markup closes something, or breaks a line.
_IS_MARKUP = re.compile(rf"</(?:{_NAMES})>|<br ?/?>|<img\s", re.IGNORECASE)
# Java reads this pattern too, in the server's analyser. Its one group is an entity.
MARKUP = re.compile(
    rf"(?i)<(?:style|script)\b[^<>]*>[^<]*+</(?:style|script)>|<!--[^<>]*>"
    rf"|</?(?:{_NAMES})(?:[\s/][^<>]*+)?>|(&#?\w{{1,30}};)"
)


def is_markup(text: str) -> bool:
    return "<" in text and _IS_MARKUP.search(text) is not None


def without_markup(text: str) -> str:
    """Blank out tags and decode entities, keeping every other character at its offset."""
    if not is_markup(text):
        return text
    return MARKUP.sub(lambda found: html.unescape(found[1] or "").ljust(len(found[0])), text)
