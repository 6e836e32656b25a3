"""Index names that are valid in Elasticsearch and safe as a folder's name."""

import re

from rerank.errors import InputError

# Leaves room, within 255 bytes, for the suffixes that both backends add.
_MAX_BYTES = 200
_NAME = re.compile(r"[^\W_][\w.+@-]*")


def check_name(name: str) -> None:
    if not (_NAME.fullmatch(name) and name == name.lower() and len(name.encode()) <= _MAX_BYTES):
        raise InputError(
            f"{name[:80]!r} cannot name an index. Use up to {_MAX_BYTES} bytes of lower-case "
            "letters, digits, '-', '_' and '.', starting with a letter or a digit."
        )
