"""An Elasticsearch node in a scratch folder, from the test distribution on Maven Central."""

import os
import shutil
import subprocess
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.servers.node import Node, free_port

_PLUGIN = Path(__file__).with_name("StandInAnalysis.java")
_DESCRIPTOR = """name=stand-in-analysis
description=Lucene's own filters, under the names of analysis-common
version=1
classname=StandInAnalysis
java.version=17
elasticsearch.version={}
"""


def downloaded_zip() -> Path | None:
    path = Path(os.environ.get("RERANK_TEST_ELASTICSEARCH") or os.devnull)
    return path if path.is_file() and shutil.which("javac") else None


@contextmanager
def node_from(archive: Path) -> Iterator[Node]:
    tools = Path(shutil.which("javac")).resolve().parent
    with tempfile.TemporaryDirectory(prefix="rerank-elasticsearch-") as scratch:
        with zipfile.ZipFile(archive) as content:
            content.extractall(scratch)
        [folder] = Path(scratch).iterdir()
        for path in (Path(scratch), *folder.glob("bin/*")):
            path.chmod(0o755)
        plugin, classes = folder / "plugins/stand-in-analysis", folder / "classes"
        plugin.mkdir(parents=True)
        compile_it = [tools / "javac", "--release=17", "-proc:none", "-cp", f"{folder}/lib/*"]
        subprocess.run([*compile_it, "-d", classes, _PLUGIN], check=True)
        subprocess.run([tools / "jar", "cf", plugin / "plugin.jar", "-C", classes, "."], check=True)
        version = folder.name.removeprefix("elasticsearch-")
        (plugin / "plugin-descriptor.properties").write_text(_DESCRIPTOR.format(version))
        settings = {
            "discovery.type": "single-node",
            "transport.port": free_port(),
            "xpack.security.enabled": "false",
        }
        node = Node(folder / "bin/elasticsearch", "ES", tools.parent, settings, "512m")
        try:
            node.start()
            node.wait()
            yield node
        finally:
            node.kill()
