"""The manual's way from clicks to a tuned profile and a reload, on a real server."""

import json
import re
import shlex
import sys
from contextlib import closing
from pathlib import Path
from random import Random

import pytest
from click.testing import CliRunner
from elasticsearch.helpers import bulk

from rerank.cli import main
from tests.labelled import write_csv
from tests.manual import ROOT, Reader, blocks
from tests.service.harness import client_for, metrics, wait_until

PROXY, QUALITY = ROOT / "docs/proxy.md", ROOT / "docs/quality.md"
TOPICS = [f"topic{n}x" for n in range(30)]
# The search ties a topic's texts, the model likes the second, and users want the best seller.
DOCUMENTS = [
    {
        "_id": f"{topic}-{n}",
        "title": topic,
        "text": f"a kettle{' and a lid' * lids}",
        "sales": 10**n,
    }
    for topic in TOPICS
    for n, lids in enumerate((2, 0, 4, 5))
]


def is_wanted(key):
    return key.endswith("3")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGHUP")
def test_from_clicks_to_a_reload(es_client, es_url, es_index, tmp_path, monkeypatch):
    bulk(es_client, DOCUMENTS, index=es_index, refresh=True)
    monkeypatch.chdir(tmp_path)
    for name, value in {"ES": es_url, "INDEX": es_index, "CONFIG": "rerank.toml"}.items():
        monkeypatch.setenv(f"RERANK_{name}", value)
    script = "".join(blocks(PROXY, "sh") + blocks(QUALITY, "sh")).replace("\\\n", "")
    script = script.replace("http://localhost:9200", es_url).replace(" shop ", f" {es_index} ")
    serve = re.search("rerank serve --share-header.*", script)[0]
    _, *logged = shlex.split(re.search("tune clicked.csv.*", script)[0])
    body = json.dumps(json.loads(blocks(PROXY, "json")[0]) | {"_source": ["title"]})
    Path("search.json").write_text(body)
    Path("rerank.toml").touch()
    random = Random(0)

    def run(*arguments):
        done = CliRunner().invoke(main, arguments)
        assert done.exit_code == 0, done.output
        return done.output

    def search(client, topic, user="someone"):
        asked = json.loads(body.replace("{{query}}", topic))
        reply = client.post(f"/{es_index}/_search", json=asked, headers={"X-User-Id": user})
        assert all(hit["_source"].keys() == {"title"} for hit in reply.json()["hits"]["hits"])
        return reply.headers, [hit["_id"] for hit in reply.json()["hits"]["hits"]]

    def clicks(position, key):
        return random.random() < (0.95 if is_wanted(key) else 0.02) / position

    shown = [(topic, n + 1, f"{topic}-{n}") for topic in TOPICS * 20 for n in range(4)]
    rows = [
        {"query": q, "doc_id": key, "position": p, "clicked": int(clicks(p, key))}
        for q, p, key in shown
    ]
    write_csv(Path("clicks.csv"), rows)
    assert "by clicks" in run("evaluate", "clicks.csv", "--search", "search.json")
    assert "Wrote first.json" in run("tune", "clicks.csv", *logged[3:-1], "first.json")

    def reload(settings, profile):
        Path("rerank.toml").write_text(settings)
        reader.follow("sh", "", "kill -HUP PID")
        wait_until(lambda: client.get("/_rerank/ready").json()["profile"] == profile)

    Path("rerank.toml").write_text('shadow = true\nprofile = "first.json"')
    with closing(Reader(monkeypatch)) as reader, client_for(reader.serve(serve)) as client:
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
        assert re.search(r"by arm: .*control \d", run("evaluate", *logged[:-4]))
        assert "Wrote next.json" in run("tune", *logged)
        assert not is_wanted(search(client, TOPICS[0], in_the_share)[1][0])

        reload('share = 0.1\nprofile = "next.json"', "next")
        assert all(is_wanted(search(client, topic, in_the_share)[1][0]) for topic in TOPICS)
