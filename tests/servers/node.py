"""One process of a search server, in a scratch folder."""

import base64
import os
import signal
import socket
import ssl
import subprocess
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

ADMIN = ("admin", "only-for-tests")  # on a node with security

JIT_LEVEL = 1  # starts soonest. A benchmark raises it to Java's usual 4

_NOBODY = 65534
_START_SECONDS = 300


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


class Node:
    def __init__(
        self, program: Path, variables: str, java: Path, settings: dict[str, object], heap: str
    ):
        """`variables` is the prefix of the server's environment variables."""
        port, folder, self._program = free_port(), program.parents[1], program
        self.url = f"http://127.0.0.1:{port}"
        self.trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._folder = folder
        self._process: subprocess.Popen[bytes] | None = None
        self._settings = {
            "network.host": "127.0.0.1",
            "http.port": port,
            "cluster.routing.allocation.disk.threshold_enabled": "false",
            **settings,
        }
        self._environment = {
            "PATH": os.environ["PATH"],
            f"{variables}_JAVA_HOME": str(java),
            f"{variables}_TMPDIR": str(folder / "tmp"),
            f"{variables}_JAVA_OPTS": f"-Xms{heap} -Xmx{heap} -XX:TieredStopAtLevel={JIT_LEVEL}",
        }
        # The server writes beside its own files, and dies if it cannot create plugins/.
        for name in ("plugins", "tmp"):
            (folder / name).mkdir(exist_ok=True)
        # It also refuses to run as root.
        self._user = _NOBODY if os.geteuid() == 0 else None
        if self._user:
            for path in (folder, *folder.rglob("*")):
                os.chown(path, _NOBODY, _NOBODY)

    def start(self) -> None:
        flags = [f"-E{key}={value}" for key, value in self._settings.items()]
        with (self._folder / "output.log").open("ab") as log:
            self._process = subprocess.Popen(
                [self._program, *flags],
                start_new_session=True,
                cwd=self._folder,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                user=self._user,
                group=self._user,
                extra_groups=[] if self._user else None,
            )

    def wait(self, nodes: int = 1, status: str = "yellow") -> None:
        health = f"/_cluster/health?wait_for_status={status}&wait_for_nodes={nodes}&timeout=5s"
        direct = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=self.trust)
        )
        login = base64.b64encode(":".join(ADMIN).encode()).decode()
        direct.addheaders = [("Authorization", f"Basic {login}")]
        deadline = time.monotonic() + _START_SECONDS
        while self._process and self._process.poll() is None and time.monotonic() < deadline:
            try:
                direct.open(self.url + health, timeout=10).close()
                return
            except OSError:
                time.sleep(0.3)
        log = (self._folder / "output.log").read_text(errors="replace")
        raise RuntimeError(f"The server did not start:\n{log[-3000:]}")

    def kill(self) -> None:
        if self._process:
            with suppress(ProcessLookupError):  # the group, as Elasticsearch has a launcher
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
