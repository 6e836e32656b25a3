"""The service's own log, in which a fault that repeats takes one line a minute."""

import copy
import logging
from typing import Any

from uvicorn.config import LOGGING_CONFIG

_SECONDS = 60

log = logging.getLogger("rerank.service")


class OncePerMinute(logging.Filter):
    """Messages are alike if their format and first two arguments are: those are few."""

    def __init__(self) -> None:
        self._seen: dict[object, tuple[float, int]] = {}  # when it was shown, and how often since

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING or hasattr(record, "always"):
            return True
        key = (record.msg, *map(str, tuple(record.args or ())[:2]))
        if (ending := self.ending(key, record.created)) is not None:
            record.msg = f"{record.msg}{ending}"
        return ending is not None

    def ending(self, key: object, now: float) -> str | None:
        """Return what to add to the line, or None if it is not to be shown."""
        shown, missed = self._seen.get(key, (0, 0))
        if now - shown < _SECONDS:
            self._seen[key] = shown, missed + 1
            return None
        self._seen[key] = now, 0
        return f" ({missed:,} more since the last such line.)" if missed else ""


def log_config() -> dict[str, Any]:
    config = copy.deepcopy(LOGGING_CONFIG)
    config["filters"] = {"limited": {"()": OncePerMinute}}
    config["handlers"]["limited"] = config["handlers"]["default"] | {"filters": ["limited"]}
    config["loggers"]["rerank"] = {"handlers": ["limited"], "level": logging.INFO}
    return config
