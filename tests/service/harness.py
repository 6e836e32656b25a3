"""Services to test against, and scorers whose behaviour a test controls."""

import json
import socket
import threading
import time
from contextlib import contextmanager

import httpx
import uvicorn
from prometheus_client.parser import text_string_to_metric_families

from rerank.service.app import create_app
from rerank.service.config import ServiceConfig
from rerank.service.connections import GuardedProtocol
from rerank.settings import Settings

MODEL = "decatt"
PATIENCE = 120  # seconds: far more than anything here takes, even on a loaded machine
KETTLE = {"match": {"name": {"query": "kettle"}}}
RERANKED = [*range(11, -1, -1), *range(12, 30)]  # its hits in `shop`, through `proxy`
NDJSON = {"content-type": "application/x-ndjson"}


def ids(reply):
    return [int(hit["_id"]) for hit in reply["hits"]["hits"]]


def timeless(reply):
    return {key: value for key, value in dict(reply).items() if key != "took"}


def metrics(service):
    """Each sample, by its name and then its labels' values in the order of their names."""
    families = text_string_to_metric_families(service.get("/metrics").text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def profile_file(folder, name="shop", **weights):
    scale = {"kind": "number", "mean": 0, "spread": 2}
    fields = {path: scale | {"weight": weight} for path, weight in weights.items()}
    (path := folder / f"{name}.json").write_text(
        json.dumps({"rerank_profile": 1, "fields": fields})
    )
    return str(path)


class Stars:
    """A text is as good as it has stars, which no analyser indexes."""

    def __init__(self):
        self.calls = []

    def score(self, query, texts):
        self.calls.append((query, texts))
        return [text.count("*") / 10 - 1 for text in texts]


class Held(Stars):
    """Does not return until the test lets it."""

    def __init__(self):
        super().__init__()
        self.entered, self.release = threading.Semaphore(0), threading.Event()

    def score(self, query, texts):
        self.entered.release()
        self.release.wait(PATIENCE)
        return super().score(query, texts)


class Broken:
    def score(self, query, texts):
        raise RuntimeError("a detail for the log alone")


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def client_for(url):
    # No TLS here, and loading the root certificates takes longer than most tests.
    return httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False, verify=False)


@contextmanager
def running(scorer=None, **options):
    """Yield an HTTP client of a service that runs on a thread of this process."""
    own = {name: options.pop(name) for name in options.keys() & ServiceConfig.__annotations__}
    config = ServiceConfig(Settings(model=MODEL, **options), **{"timeout": 25, "queue": 16} | own)
    app = create_app(config, scorer)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, http=GuardedProtocol, ws="none"))
    with socket.socket(proto=socket.IPPROTO_TCP) as listener:
        listener.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            wait_until(lambda: server.started)
            with client_for(url) as client:
                yield client
        finally:
            if isinstance(scorer, Held):
                scorer.release.set()
            server.should_exit = True
            thread.join(PATIENCE)
