"""Running the application on uvicorn, in one process or several."""

import copy
import dataclasses
import json
import logging
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import threading
from contextlib import ExitStack
from typing import Any

import uvicorn
from fastapi import FastAPI
from pydantic import TypeAdapter
from uvicorn.config import LOGGING_CONFIG

from rerank.errors import ConfigError
from rerank.service.app import create_app
from rerank.service.config import DRAIN_SECONDS, ServiceConfig, is_loopback
from rerank.service.connections import GuardedProtocol, allow_more_connections
from rerank.service.metrics import SHARED_FOLDER

_HANDOVER = "_RERANK_SERVICE_CONFIG"  # uvicorn gives a worker no arguments
_KEEP_ALIVE_SECONDS = 75  # past the 60 after which load balancers drop idle connections
# How long the event loop waits, each time it wakes, for a scoring thread to let go of the GIL.
_SWITCH_SECONDS = 0.001


def run(config: ServiceConfig, host: str, port: int, workers: int) -> None:
    if config.local_only and not is_loopback(host):
        raise ConfigError(
            f"Other machines could reach the service on {host!r}. Set RERANK_API_KEY to a key "
            "that callers must send, or pass --no-auth if something else keeps strangers out."
        )
    _check_address(host, port)
    _prepare_process()
    app: Any = create_app(config)  # here for workers too: a bad model is one message, not a loop
    with ExitStack() as stack:
        if workers == 1:
            # uvicorn drains, then raises the signal again for the handler that it replaced.
            signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        else:
            app = f"{__name__}:{worker_app.__name__}"
            os.environ[_HANDOVER] = json.dumps(dataclasses.asdict(config))
            folder = tempfile.TemporaryDirectory(prefix="rerank-metrics-")
            os.environ[SHARED_FOLDER] = stack.enter_context(folder)
        uvicorn.run(
            app,
            factory=workers > 1,
            host=host,
            port=port,
            workers=workers,
            log_config=_log_config(),
            access_log=False,  # a URL can hold a user's question
            server_header=False,
            http=GuardedProtocol,
            ws="none",
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=DRAIN_SECONDS,
        )


def worker_app() -> FastAPI:
    _prepare_process()
    threading.Thread(target=_end_with_supervisor, daemon=True).start()
    values = json.loads(os.environ[_HANDOVER])
    return create_app(TypeAdapter(ServiceConfig).validate_python(values))


def _prepare_process() -> None:
    allow_more_connections()
    sys.setswitchinterval(_SWITCH_SECONDS)


def _end_with_supervisor() -> None:
    """A supervisor that is killed outright cannot stop its workers, which would keep the port."""
    if supervisor := multiprocessing.parent_process():
        supervisor.join()
        signal.raise_signal(signal.SIGTERM)


def _check_address(host: str, port: int) -> None:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]  # the rest repeats the address
        raise ConfigError(
            f"Cannot listen on {host}, port {port}: {cause}. Choose another --port or --host."
        ) from None


def _log_config() -> dict[str, Any]:
    config = copy.deepcopy(LOGGING_CONFIG)
    config["loggers"]["rerank"] = {"handlers": ["default"], "level": logging.INFO}
    return config
