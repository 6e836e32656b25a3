"""OpenSearch nodes in scratch folders, from conda-forge's package, with the k-NN plugin."""

import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.servers.node import Node, free_port


def installed_prefix() -> Path | None:
    prefix = Path(os.environ.get("RERANK_TEST_OPENSEARCH") or "/opt/rerank-opensearch")
    return prefix if (prefix / "libexec/opensearch/bin/opensearch").exists() else None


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
            shutil.copytree(prefix / "libexec/opensearch", folder, dirs_exist_ok=True)
            for plugin in prefix.glob("opensearch-knn-*.zip"):  # only its Lucene engine works here
                with zipfile.ZipFile(plugin) as content:
                    content.extractall(Path(folder, "plugins/opensearch-knn"))
            program = Path(folder, "bin/opensearch")
            nodes.append(Node(program, "OPENSEARCH", prefix / "lib/jvm", settings, heap))
            stack.callback(nodes[-1].kill)
            nodes[-1].start()
        for node in nodes:
            node.wait(size)
        yield nodes
