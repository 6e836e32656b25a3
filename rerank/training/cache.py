"""Results of slow steps, kept in a folder under a key of all that they depend on."""

import hashlib
import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).parents[1]


def digest_of_files(paths: Iterable[Path]) -> str:
    """A folder stands for all the files below it."""
    digest = hashlib.sha256()
    for root in paths:
        for path in sorted(filter(Path.is_file, [root, *root.rglob("*")])):
            if "__pycache__" not in path.parts:
                digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def cached(
    folder: Path, name: str, key: Any, code: Iterable[str], make: Callable[[], bytes]
) -> bytes:
    """`code` names the modules of rerank that `make` runs: a change to one makes it run again."""
    known = json.dumps([key, digest_of_files(_PACKAGE / module for module in code)])
    path = folder / f"{name}-{hashlib.sha256(known.encode()).hexdigest()[:16]}"
    if not path.exists():
        content = make()
        folder.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".partial").write_bytes(content)
        path.with_suffix(".partial").replace(path)
    return path.read_bytes()
