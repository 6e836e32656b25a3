"""Characters that a terminal, an editor or a spreadsheet obeys, where it should show them."""

import re

# Controls but for tabs and line ends, bidirectional overrides, and surrogates.
CONTROL = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_ESCAPE = re.compile(r"\\u([0-9a-f]{4})")


def escaped(text: str) -> str:
    """Write each as JSON's escape, so that JSON text keeps its meaning."""
    return CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def unescaped(text: str) -> str:
    """Undo `escaped`. Any other escape was in the text itself, and stays."""
    return _ESCAPE.sub(
        lambda found: own if CONTROL.match(own := chr(int(found[1], 16))) else found[0], text
    )
