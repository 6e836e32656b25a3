"""An Elasticsearch node in a scratch folder, from the test distribution on Maven Central."""

import os
import re
import shutil
import subprocess
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.servers.node import ADMIN, Node, free_port
from tests.servers.opensearch import installed_prefix

# As in tests/run. The oldest is only for the slow differential test.
VERSIONS = {"elasticsearch-9": "9.1.5", "elasticsearch-8": "8.19.5", "elasticsearch-8.17": "8.17.4"}

_PLUGIN = Path(__file__).with_name("StandIn.java")
_DESCRIPTOR = """name=stand-in
description=What the tests need of the modules that this distribution lacks
version=1
classname=StandIn
java.version=17
elasticsearch.version={}
"""
_JDK_NEEDED = {"elasticsearch-9": 21, "elasticsearch-8": 17, "elasticsearch-8.17": 17}


def is_available(kind: str) -> bool:
    return _archive(kind).is_file() and _jdk(kind) is not None


def _archive(kind: str) -> Path:
    folder = Path(os.environ.get("RERANK_TEST_ELASTICSEARCH") or os.devnull)
    return folder / f"elasticsearch-{VERSIONS[kind]}.zip"


def _jdk(kind: str) -> Path | None:
    """The oldest that is new enough. conda-forge's OpenSearch brings a recent one."""
    homes = list(Path("/usr/lib/jvm").glob("*"))
    if javac := shutil.which("javac"):
        homes.append(Path(javac).resolve().parents[1])
    if prefix := installed_prefix():
        homes.append(prefix / "lib/jvm")
    found = [
        (int(re.findall(r'JAVA_VERSION="(\d+)', (home / "release").read_text())[0]), home)
        for home in homes
        if (home / "bin/javac").exists() and (home / "release").exists()
    ]
    return min((one for one in found if one[0] >= _JDK_NEEDED[kind]), default=(0, None))[1]


@contextmanager
def node_of(kind: str, authority=None, heap: str = "512m") -> Iterator[Node]:
    """With a `trustme.CA`, the node has TLS and security on, and the superuser `ADMIN`."""
    jdk = _jdk(kind)
    with tempfile.TemporaryDirectory(prefix="rerank-elasticsearch-") as scratch:
        with zipfile.ZipFile(_archive(kind)) as content:
            content.extractall(scratch)
        [folder] = Path(scratch).iterdir()
        for path in (Path(scratch), *folder.glob("bin/*")):
            path.chmod(0o755)
        _add_plugin(folder, jdk / "bin", VERSIONS[kind])
        settings = {
            "discovery.type": "single-node",
            "transport.port": free_port(),
            "xpack.security.enabled": "false",
        }
        if authority:
            settings |= _secure(folder, jdk, authority)
        node = Node(folder / "bin/elasticsearch", "ES", jdk, settings, heap)
        if authority:
            node.url = node.url.replace("http", "https")
            authority.configure_trust(node.trust)
        try:
            node.start()
            node.wait()
            yield node
        finally:
            node.kill()


def _add_plugin(folder: Path, tools: Path, version: str) -> None:
    plugin, classes = folder / "plugins/stand-in", folder / "classes"
    plugin.mkdir(parents=True)
    compile_it = [tools / "javac", "--release=17", "-proc:none", "-cp", f"{folder}/lib/*"]
    subprocess.run([*compile_it, "-d", classes, _PLUGIN], check=True)
    subprocess.run([tools / "jar", "cf", plugin / "plugin.jar", "-C", classes, "."], check=True)
    (plugin / "plugin-descriptor.properties").write_text(_DESCRIPTOR.format(version))


def _secure(folder: Path, jdk: Path, authority) -> dict[str, str]:
    issued = authority.issue_cert("127.0.0.1")
    issued.private_key_pem.write_to_path(folder / "config/http.key")
    chain = issued.cert_chain_pems[0].bytes() + authority.cert_pem.bytes()
    (folder / "config/http.crt").write_bytes(chain)
    name, password = ADMIN
    subprocess.run(
        [folder / "bin/elasticsearch-users", "useradd", name, "-p", password, "-r", "superuser"],
        env={"PATH": os.environ["PATH"], "ES_JAVA_HOME": str(jdk)},
        check=True,
    )
    return {
        "xpack.security.enabled": "true",
        "xpack.security.http.ssl.enabled": "true",
        "xpack.security.http.ssl.key": "http.key",
        "xpack.security.http.ssl.certificate": "http.crt",
    }
