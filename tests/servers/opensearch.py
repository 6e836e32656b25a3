"""OpenSearch nodes in scratch folders, from conda-forge's package."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

_NOBODY = 65534
_START_SECONDS = 300


def installed_prefix() -> Path | None:
    prefix = Path(os.environ.get("RERANK_TEST_OPENSEARCH") or "/opt/rerank-opensearch")
    return prefix if (prefix / "libexec/opensearch/bin/opensearch").exists() else None


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


class Node:
    def __init__(self, prefix: Path, folder: Path, settings: dict[str, object], heap: str):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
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
            "OPENSEARCH_JAVA_HOME": str(prefix / "lib/jvm"),
            "OPENSEARCH_TMPDIR": str(folder / "tmp"),
            "OPENSEARCH_JAVA_OPTS": f"-Xms{heap} -Xmx{heap} -XX:TieredStopAtLevel=1",
        }
        # The server writes beside its own files, and dies if it cannot create plugins/.
        shutil.copytree(prefix / "libexec/opensearch", folder, dirs_exist_ok=True)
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
                [self._folder / "bin/opensearch", *flags],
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
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        deadline = time.monotonic() + _START_SECONDS
        while self._process and self._process.poll() is None and time.monotonic() < deadline:
            try:
                direct.open(self.url + health, timeout=10).close()
                return
            except OSError:
                time.sleep(0.3)
        log = (self._folder / "output.log").read_text(errors="replace")
        raise RuntimeError(f"OpenSearch did not start:\n{log[-3000:]}")

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()


@contextmanager
def cluster(prefix: Path, size: int = 1, heap: str = "512m") -> Iterator[list[Node]]:
    """Run `size` nodes. The first is the only manager, so the cluster outlives any other."""
    ports = [free_port() for _ in range(size)]
    with ExitStack() as stack:
        nodes = []
        for number, port in enumerate(ports):
            settings: dict[str, object] = {
                "node.name": f"node{number}",
                "transport.port": port,
                "discovery.seed_hosts": f"127.0.0.1:{ports[0]}",
                "cluster.initial_cluster_manager_nodes": "node0",
            }
            if number:
                settings["node.roles"] = "data"
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="rerank-opensearch-"))
            nodes.append(Node(prefix, Path(folder), settings, heap))
            stack.callback(nodes[-1].kill)
            nodes[-1].start()
        for node in nodes:
            node.wait(size)
        yield nodes
