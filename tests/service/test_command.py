"""`rerank serve` as a process."""

import json
import os
import signal
import socket
import ssl
import subprocess
import sys

import httpx
import pytest
import trustme
from click.testing import CliRunner

from rerank.cli import main
from tests.servers.node import free_port
from tests.service import harness

BODY = json.dumps({"query": "kettle", "texts": ["a toaster", "a kettle"]}).encode()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def is_healthy(client):
    try:
        return client.get("/health").is_success
    except httpx.TransportError:
        return False


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM")
@pytest.mark.parametrize("workers", [1, 2])
def test_it_serves_and_sigterm_lets_a_request_finish(workers, tmp_path):
    port, log = free_port(), tmp_path / "log"
    command = [sys.executable, "-m", "rerank", "serve", f"--model={harness.MODEL}"]
    with log.open("wb") as output, harness.client_for(f"http://127.0.0.1:{port}") as client:
        process = subprocess.Popen(
            [*command, f"--port={port}", f"--workers={workers}"],
            env=os.environ | {"RERANK_API_KEY": "s3cret"},
            stderr=output,
        )
        try:
            harness.wait_until(lambda: process.poll() is not None or is_healthy(client))
            assert process.poll() is None, log.read_text()
            harness.wait_until(lambda: log.read_text().count("startup complete") == workers)
            for _ in range(8):  # a connection each, so that any worker may get it
                assert client.post("/rerank", headers={"Connection": "close"}).status_code == 401
            assert client.get("/metrics").status_code == 401
            assert "profile" not in client.get("/_rerank/ready").text
            counted = client.get("/metrics", headers={"Authorization": "Bearer s3cret"}).text
            assert 'route="/rerank",status="401"} 8.0' in counted

            with socket.create_connection(("127.0.0.1", port), harness.PATIENCE) as connection:
                connection.sendall(
                    b"POST /rerank HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer s3cret\r\n"
                    b"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n" % len(BODY)
                )
                assert connection.recv(1024).startswith(b"HTTP/1.1 100")
                process.send_signal(signal.SIGTERM)
                harness.wait_until(lambda: log.read_text().count("Shutting down") == workers)
                harness.wait_until(lambda: not is_listening(port))  # before the request has ended
                connection.sendall(BODY)
                reply = b"".join(iter(lambda: connection.recv(4096), b""))
            assert b"200 OK" in reply
            assert b'[{"index":1,' in reply
            assert process.wait(harness.PATIENCE) == 0
            assert not is_listening(port)
        finally:
            process.terminate()
            process.wait()
    assert "s3cret" not in log.read_text()
    assert "Traceback" not in log.read_text()


@pytest.mark.parametrize(
    ("flags", "key", "remedy"),
    [
        (["--host", "0.0.0.0"], None, "Set RERANK_API_KEY"),
        (["--no-auth"], "s3cret", "leave out --no-auth"),
        ([], "two s3cret words", "without spaces"),
        (["--timeout", "500"], None, "in seconds"),
        (["--model", "none"], None, "needs a model"),
        (["--model", "no-such-model"], None, "no-such-model"),
        (["--tls-key", "absent.pem"], None, "--tls-cert takes"),
        (["--tls-cert", __file__], None, "--tls-cert takes"),
        (["--es", "localhost"], None, "must look like"),
    ],
)
def test_it_refuses_to_start(flags, key, remedy, monkeypatch):
    monkeypatch.setattr("uvicorn.run", lambda *_, **__: pytest.fail("it started"))
    monkeypatch.setattr("rerank.service.server._check_address", lambda *_: None)
    result = CliRunner().invoke(main, ["serve", *flags], env={"RERANK_API_KEY": key})
    assert result.exit_code == 1
    assert remedy in result.stderr
    assert "s3cret" not in result.output


def test_it_serves_tls(tmp_path):
    authority, port, trust = trustme.CA(), free_port(), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority.configure_trust(trust)
    issued = authority.issue_cert("127.0.0.1")
    issued.cert_chain_pems[0].write_to_path(tmp_path / "cert")
    issued.private_key_pem.write_to_path(tmp_path / "key")
    flags = [f"--port={port}", f"--tls-cert={tmp_path}/cert", f"--tls-key={tmp_path}/key"]
    options = {"verify": trust, "trust_env": False, "timeout": harness.PATIENCE}
    with (
        subprocess.Popen([sys.executable, "-m", "rerank", "serve", *flags]) as process,
        httpx.Client(base_url=f"https://127.0.0.1:{port}", **options) as client,
    ):
        try:
            harness.wait_until(lambda: process.poll() is not None or is_healthy(client))
            assert client.post("/rerank", content=BODY).json()[0]["index"] == 1
            assert client.get("/health", headers={"a": "b" * 70_000}).status_code == 431
            with pytest.raises(httpx.TransportError):
                client.get(f"http://127.0.0.1:{port}/health")
        finally:
            process.terminate()


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = CliRunner().invoke(main, ["serve", "--port", str(taken.getsockname()[1])])
    assert result.exit_code == 1
    assert "Choose another --port" in result.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGKILL")
def test_the_workers_end_with_a_supervisor_that_is_killed(tmp_path):
    port, log = free_port(), tmp_path / "log"
    command = [sys.executable, "-m", "rerank", "serve", f"--port={port}", "--workers=2"]
    with log.open("wb") as output:
        process = subprocess.Popen(command, stderr=output, start_new_session=True)
    try:
        harness.wait_until(lambda: log.read_text().count("startup complete") == 2)
        process.kill()
        harness.wait_until(lambda: not is_listening(port))
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
