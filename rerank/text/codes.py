"""Numbers, versions and part codes. Model format 2 and index format 2 both depend on this."""

import re

CHAIN = re.compile(r"(?:(?<![^\s(])\.)?[A-Za-z0-9]++(?:[-._/][A-Za-z0-9]++)*+(?:\+\+|#(?!\w))?")
_JOINT = re.compile("(?<=[0-9])([-._/])(?=[0-9])|(?<!^)[-._/]")


def whole_code(chain: str) -> str:
    """Spell a code one way: "KX-1382-A" is "KX1382A", but "1.2" is not "12"."""
    return _JOINT.sub(lambda joint: "." if joint[1] else "", chain.lower())
