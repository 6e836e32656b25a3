"""Files that hold users' questions or their vectors."""

import contextlib
from pathlib import Path


def private(path: Path) -> Path:
    """Make the file readable by its owner alone, before anything is written to it.

    A missing file is created, with its folder. A pipe or a device is left as it is.
    """
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o600)
    elif path.is_file():
        with contextlib.suppress(OSError):  # it is another user's, or on a read-only mount
            path.chmod(path.stat().st_mode & 0o700)
    return path
