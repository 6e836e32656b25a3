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
_MARKUP = re.compile(
    rf"<(?:style|script)\b[^<>]*>[^<]*+</(?:style|script)>|<!--[^<>]*>"
    rf"|</?(?:{_NAMES})(?:[\s/][^<>]*+)?>|(?P<entity>&#?\w{{1,30}};)",
    re.IGNORECASE,
)


def without_markup(text: str) -> str:
    """Blank out tags and decode entities, keeping every other character at its offset."""
    if "<" not in text or not _IS_MARKUP.search(text):
        return text
    return _MARKUP.sub(
        lambda found: html.unescape(found["entity"] or "").ljust(len(found[0])), text
    )
