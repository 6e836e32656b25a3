"""Models from the hub, which is here a server on loopback that can be made to fail."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import pytest
from huggingface_hub import constants, hf_api

from rerank import ModelError, Reranker, Searcher
from rerank.scorers import model_files
from tests.encoders import save_cross_encoder, save_encoder
from tests.servers.node import free_port

ENCODER, CROSS_ENCODER, COMMIT = "maker/encoder", "maker/cross-encoder", "c0" * 20
TEXTS = ["The kettle.", "A warranty."]


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(path := self.path.partition("?")[0])
        if self.server.fault == "silent":
            self.server.closing.wait()
            return
        parts = path.removeprefix("/api/models").split("/")[1:]
        folder = self.server.folder.joinpath(*parts[:2])
        files = [p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file()]
        if parts[2:3] == ["resolve"]:
            body = folder.joinpath(*parts[4:]).read_bytes()
        elif parts[2:3] == ["tree"]:
            sizes = {file: (folder / file).stat().st_size for file in files}
            entries = [{"type": "file", "path": f, "size": sizes[f], "oid": ""} for f in files]
            body = json.dumps(entries).encode()
        else:
            body = json.dumps({"id": "/".join(parts[:2]), "sha": COMMIT}).encode()
        self.send_response(403 if self.server.fault in ("forbidden", parts[-1]) else 200)
        self.send_header("Content-Length", len(body))
        self.send_header("ETag", hashlib.sha1(body).hexdigest())
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.folder, server.requests, server.fault = tmp_path / "hub", [], None
    server.closing = threading.Event()
    save_encoder(server.folder / ENCODER)
    url, cache = f"http://127.0.0.1:{server.server_port}", str(tmp_path / "cache")
    monkeypatch.setenv("HF_ENDPOINT", url)
    monkeypatch.setenv("HF_HUB_CACHE", cache)
    # The client has read the environment already.
    monkeypatch.setattr(constants, "ENDPOINT", url)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", cache)
    template = url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(hf_api.api, "endpoint", url)
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    yield server
    server.closing.set()
    server.shutdown()
    server.server_close()


def test_a_model_is_announced_and_downloaded_once(hub, caplog, capfd):
    save_cross_encoder(hub.folder / CROSS_ENCODER)
    capfd.readouterr()
    first = Reranker(encoder=ENCODER, refine=CROSS_ENCODER).rank("guarantee", TEXTS)
    said = [record.message.split(".")[0] for record in caplog.records if record.name == "rerank"]
    assert sorted(said) == [f"Downloading {CROSS_ENCODER}", f"Downloading {ENCODER}"]
    hub.fault, hub.requests = "forbidden", []
    caplog.clear()
    assert Reranker(encoder=ENCODER, refine=CROSS_ENCODER).rank("guarantee", TEXTS) == first
    assert [record for record in caplog.records if record.name == "rerank"] == []
    assert (hub.requests, capfd.readouterr().err) == ([], "")


def test_a_new_process_asks_the_hub_nothing_for_an_encoder_or_an_indexs_vectors(hub):
    Searcher("plain").add(TEXTS)
    Searcher("vectors").add(TEXTS, vectors=ENCODER)
    hub.fault, hub.requests = "silent", []
    for flags in (["--index=plain", f"--encoder={ENCODER}"], ["--index=vectors"]):
        command = [sys.executable, "-m", "rerank", "ask", "warranty", "--explain", *flags]
        fresh = os.environ | {"HF_HOME": str(hub.folder / "home")}
        done = subprocess.run(command, capture_output=True, timeout=120, env=fresh, check=True)
        assert b", vector " in done.stdout
    assert hub.requests == []


@pytest.mark.parametrize("role", ["encoder", "refine"])
@pytest.mark.parametrize("fault", ["silent", "forbidden", "refused"])
def test_a_download_that_cannot_start_is_announced_and_fails(hub, fault, role, caplog, monkeypatch):
    hub.fault = fault
    if fault == "refused":
        monkeypatch.setattr(hf_api.api, "endpoint", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setattr(model_files, "_SECONDS_TO_ANSWER", 0.2)
    with pytest.raises(ModelError, match=f"Cannot download '{ENCODER}'.*the network"):
        Reranker(**{role: ENCODER})
    assert f"Downloading {ENCODER}" in caplog.text


@pytest.mark.parametrize("file", ["tokenizer.json", "model.onnx"])
def test_a_download_that_was_cut_short_is_finished_later(hub, file):
    hub.fault = file
    with pytest.raises(ModelError, match="Cannot download"):
        Reranker(encoder=ENCODER)
    hub.fault = None
    assert Reranker(encoder=ENCODER).rank("guarantee", TEXTS)[0].index == 1


def test_of_a_cross_encoder_with_an_onnx_file_torchs_weights_are_not_downloaded(hub):
    save_cross_encoder(hub.folder / CROSS_ENCODER, "onnx/model.onnx")
    assert "refine" in Reranker(refine=CROSS_ENCODER).rank("kettle", TEXTS)[0].parts
    assert not any("safetensors" in request for request in hub.requests)


def test_files_that_another_library_downloaded_are_enough(hub):
    for path in save_cross_encoder(hub.folder / CROSS_ENCODER).iterdir():
        huggingface_hub.hf_hub_download(CROSS_ENCODER, path.name)
    hub.fault, hub.requests = "forbidden", []
    assert "refine" in Reranker(refine=CROSS_ENCODER).rank("kettle", TEXTS)[0].parts
    assert hub.requests == []
