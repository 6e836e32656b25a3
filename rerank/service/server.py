"""Running the application on uvicorn, in one process or several."""

import dataclasses
import gc
import json
import multiprocessing
import os
import queue
import signal
import socket
import ssl
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI
from prometheus_client.multiprocess import mark_process_dead
from pydantic import TypeAdapter
from uvicorn.supervisors import Multiprocess

from rerank.errors import ConfigError
from rerank.service.app import create_app
from rerank.service.config import DRAIN_SECONDS, ServiceConfig, is_loopback
from rerank.service.connections import GuardedProtocol, allow_more_connections
from rerank.service.deployment import RELOADED, Models
from rerank.service.logs import log_config
from rerank.service.metrics import SHARED_FOLDER

_HANDOVER = "_RERANK_SERVICE_CONFIG"  # uvicorn gives a worker no arguments
_KEEP_ALIVE_SECONDS = 75  # past the 60 after which load balancers drop idle connections
# How long the event loop waits, each time it wakes, for a scoring thread to let go of the GIL.
_SWITCH_SECONDS = 0.001
_OBJECTS_PER_COLLECTION = 10_000  # by default each search's hits would be walked while they live
_SILENT_SECONDS = 60  # before a worker counts as hung. Loading a model can keep it busy for long


def run(
    config: ServiceConfig,
    host: str,
    port: int,
    workers: int,
    tls_cert: str | None,
    tls_key: str | None,
) -> None:
    if config.local_only and not is_loopback(host):
        raise ConfigError(
            f"Other machines could reach the service on {host!r}. Set RERANK_API_KEY to a key "
            "that callers must send, or pass --no-auth if something else keeps strangers out."
        )
    _check_address(host, port)
    if tls_cert or tls_key:
        _check_certificate(tls_cert, tls_key)
    _prepare_process()
    options: dict[str, Any] = {
        "host": host,
        "port": port,
        "workers": workers,
        "ssl_certfile": tls_cert,
        "ssl_keyfile": tls_key,
        "log_config": log_config(),
        "access_log": False,  # a URL can hold a user's question
        "server_header": False,
        "proxy_headers": False,  # nothing here asks for a caller's address
        "http": GuardedProtocol,
        "ws": "none",
        "timeout_keep_alive": _KEEP_ALIVE_SECONDS,
        "timeout_graceful_shutdown": DRAIN_SECONDS,
        "timeout_worker_healthcheck": _SILENT_SECONDS,
    }
    if workers == 1:
        app = _reloading_app(config)
        # uvicorn drains, then raises the signal again for the handler that it replaced.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        return uvicorn.run(app, **options)
    create_app(config)  # so that a bad model is one message, and not one from each worker
    with tempfile.TemporaryDirectory(prefix="rerank-workers-") as folder:
        os.environ[_HANDOVER] = json.dumps(dataclasses.asdict(config))
        os.environ[SHARED_FOLDER] = folder
        own = uvicorn.Config(f"{__name__}:{worker_app.__name__}", factory=True, **options)
        _Supervisor(own, [own.bind_socket()]).run()


class _Supervisor(Multiprocess):
    def handle_hup(self) -> None:
        """uvicorn would replace the workers, and so drop the connections that callers keep."""
        for worker in self.processes:
            if worker.pid and worker.exitcode is None:
                os.kill(worker.pid, signal.SIGHUP)

    def terminate_all(self) -> None:
        """The workers close their copies of the socket. Ours would keep callers waiting."""
        for listener in self.sockets:
            listener.close()
        super().terminate_all()

    def keep_subprocess_alive(self) -> None:
        before = {worker.pid for worker in self.processes}
        super().keep_subprocess_alive()
        for pid in before - {worker.pid for worker in self.processes}:
            mark_process_dead(pid)


def worker_app() -> FastAPI:
    _prepare_process()
    threading.Thread(target=_end_with_supervisor, daemon=True).start()
    values = json.loads(os.environ[_HANDOVER])
    # A worker that replaces a dead one must serve what the others have reloaded.
    latest = Path(os.environ[SHARED_FOLDER], "reloaded.json")
    if latest.exists():
        values["settings"] |= json.loads(latest.read_bytes())

    def remember(models: Models) -> None:
        aside = latest.with_suffix(f".{os.getpid()}")
        aside.write_text(json.dumps({name: getattr(models.settings, name) for name in RELOADED}))
        aside.replace(latest)

    app = _reloading_app(TypeAdapter(ServiceConfig).validate_python(values))
    app.state.deployment.on_reload.insert(0, remember)
    return app


def _reloading_app(config: ServiceConfig) -> FastAPI:
    """SIGHUP reloads on a thread of its own, while the old models go on serving."""
    wanted: queue.SimpleQueue[int] = queue.SimpleQueue()  # safe to use in a signal's handler
    if sys.platform != "win32":
        signal.signal(signal.SIGHUP, lambda number, _: wanted.put(number))
    gc.collect()
    gc.freeze()  # or each full collection walks all that was imported, while requests wait
    app = create_app(config)

    def reload_when_asked() -> None:
        while wanted.get():
            app.state.deployment.reload()

    threading.Thread(target=reload_when_asked, name="rerank-reload", daemon=True).start()
    return app


def _prepare_process() -> None:
    allow_more_connections()
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.set_threshold(_OBJECTS_PER_COLLECTION)


def _end_with_supervisor() -> None:
    """A supervisor that is killed outright cannot stop its workers, which would keep the port."""
    if supervisor := multiprocessing.parent_process():
        supervisor.join()
        signal.raise_signal(signal.SIGTERM)


def _check_certificate(certificate: str | None, key: str | None) -> None:
    try:  # with a password, or OpenSSL would wait for one at the terminal
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate or "", key, "")
    except OSError as error:
        raise ConfigError(
            f"Cannot serve TLS ({error.strerror}). --tls-cert takes a certificate chain in PEM, "
            "and --tls-key its private key, with no password."
        ) from None


def _check_address(host: str, port: int) -> None:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]  # the rest repeats the address
        raise ConfigError(
            f"Cannot listen on {host}, port {port}: {cause}. Choose another --port or --host."
        ) from None
