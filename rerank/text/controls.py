"""Characters that a terminal, an editor or a spreadsheet obeys, where it should show them."""

import re

# Controls but for tabs and line ends, bidirectional overrides, and surrogates.
CONTROL = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escaped(text: str) -> str:
    """Write each as JSON's escape, so that JSON text keeps its meaning."""
    return CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
