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
        shown, missed = self._seen.get(key, (0, 0))
        if record.created - shown < _SECONDS:
            self._seen[key] = shown, missed + 1
            return False
        self._seen[key] = record.created, 0
        if missed:
            record.msg = f"{record.msg} ({missed:,} more since the last such line.)"
        return True


def log_config() -> dict[str, Any]:
    config = copy.deepcopy(LOGGING_CONFIG)
    config["filters"] = {"limited": {"()": OncePerMinute}}
    config["handlers"]["limited"] = config["handlers"]["default"] | {"filters": ["limited"]}
    config["loggers"]["rerank"] = {"handlers": ["limited"], "level": logging.INFO}
    return config
