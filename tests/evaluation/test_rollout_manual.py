"""docs/rollout.md's own commands, from a query log to a reload, on a real server."""

import csv
import json
import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from random import Random

import pytest
from click.testing import CliRunner
from elasticsearch.helpers import bulk

from rerank.cli import main
from tests.labelled import write_csv
from tests.servers.node import free_port
from tests.service.harness import client_for, metrics, wait_until
from tests.test_docs import ROOT, blocks

PAGE = ROOT / "docs/rollout.md"
TOPICS = [f"topic{n}x" for n in range(30)]
# The search ties a topic's texts, the model likes the second, and users want the best seller.
DOCUMENTS = [
    {
        "_id": f"{topic}-{n}",
        "title": topic,
        "body": f"a kettle{' and a lid' * lids}",
        "sales": 10**n,
    }
    for topic in TOPICS
    for n, lids in enumerate((2, 0, 4, 5))
]


def is_wanted(key):
    return key.endswith("3")


@contextmanager
def serving(arguments):
    port, log = free_port(), Path("service.log")
    with log.open("wb") as output:
        command = [sys.executable, "-m", "rerank", *arguments, f"--port={port}", "--timeout=25"]
        process = subprocess.Popen(command, stderr=output)
    try:
        wait_until(lambda: "startup complete" in log.read_text() or process.poll() is not None)
        with client_for(f"http://127.0.0.1:{port}") as client:
            yield process, client
    finally:
        process.terminate()
        process.wait()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGHUP")
def test_from_a_query_log_to_a_reload(es_client, es_url, es_index, tmp_path, monkeypatch):
    bulk(es_client, DOCUMENTS, index=es_index, refresh=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    for name, value in {"ES": es_url, "INDEX": es_index, "CONFIG": "rerank.toml"}.items():
        monkeypatch.setenv(f"RERANK_{name}", value)
    lines = re.findall(r"^rerank (.*)", "".join(blocks(PAGE, "sh")), re.M)
    commands, random = iter(map(shlex.split, lines)), Random(0)
    body = json.dumps(json.loads(blocks(PAGE, "json")[0]) | {"_source": ["title"]})
    for name, text in {
        "search.json": body,
        "queries.txt": "\n".join(TOPICS),
        "rerank.toml": "",
    }.items():
        Path(name).write_text(text)

    def run(*more):
        done = CliRunner().invoke(main, [*next(commands), *more])
        assert done.exit_code == 0, done.output
        return done.output

    def search(client, topic, user="someone"):
        asked = json.loads(body.replace("{{query}}", topic))
        reply = client.post(f"/{es_index}/_search", json=asked, headers={"X-User-Id": user})
        assert all(hit["_source"].keys() == {"title"} for hit in reply.json()["hits"]["hits"])
        return reply.headers, [hit["_id"] for hit in reply.json()["hits"]["hits"]]

    def clicks(position, key):
        return random.random() < (0.95 if is_wanted(key) else 0.02) / position

    assert "model-judged" in run("--judge", "abcnn3")
    sheet = list(csv.DictReader(Path("to-grade.csv").read_text("utf-8-sig").splitlines()))
    write_csv(Path("to-grade.csv"), [row | {"grade": int(row["doc_id"][-1])} for row in sheet])
    assert "your search" in run()
    shown = [(topic, n + 1, f"{topic}-{n}") for topic in TOPICS * 20 for n in range(4)]
    rows = [
        {"query": q, "doc_id": key, "position": p, "clicked": int(clicks(p, key))}
        for q, p, key in shown
    ]
    write_csv(Path("clicks.csv"), rows)
    assert "by clicks" in run()
    assert "Wrote profile.json" in run("--signal", "sales")

    def reload(settings, profile):
        Path("rerank.toml").write_text(settings)
        process.send_signal(signal.SIGHUP)
        wait_until(lambda: client.get("/_rerank/ready").json()["profile"] == profile)

    Path("rerank.toml").write_text(blocks(PAGE, "toml")[0])
    with serving(next(commands)) as (process, client):
        headers, ids = search(client, TOPICS[0])
        assert (headers["x-rerank-arm"], is_wanted(ids[0])) == ("shadow", False)
        wait_until(lambda: metrics(client).get(("rerank_first_hits_total", "shadow", "true")))

        reload("share = 0.1", "shipped")
        clicked, in_the_share = [], None
        for user, topic in enumerate(TOPICS * 8):
            headers, ids = search(client, topic, str(user))
            in_the_share = str(user) if headers["x-rerank-arm"] == "rerank" else in_the_share
            wanted = (key for position, key in enumerate(ids, 1) if clicks(position, key))
            clicked += [{"search_id": headers["x-rerank-id"], "doc_id": key} for key in wanted]
        write_csv(Path("clicked.csv"), clicked)
        wait_until(lambda: Path("requests.jsonl").read_text().count("\n") == 1 + 8 * len(TOPICS))
        assert re.search(r"by arm: .*control \d", run())
        assert "Wrote next.json" in run()
        assert not is_wanted(search(client, TOPICS[0], in_the_share)[1][0])

        reload('share = 0.1\nprofile = "next.json"', "next")
        assert all(is_wanted(search(client, topic, in_the_share)[1][0]) for topic in TOPICS)
    assert next(commands, None) is None
