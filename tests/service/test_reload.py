"""SIGHUP, on `rerank serve` as a process."""

import itertools
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.servers.node import free_port
from tests.service.harness import client_for, ids, metrics, profile_file, wait_until

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGHUP")


@pytest.mark.parametrize("workers", [1, 2])
def test_a_reload_under_load_fails_no_request_and_a_bad_one_changes_nothing(
    workers, tmp_path, faq_home
):
    port, log, settings = free_port(), tmp_path / "log", tmp_path / "rerank.toml"
    url, done, served = f"http://127.0.0.1:{port}", threading.Event(), []
    settings.write_text('model = "decatt"')
    flags = [f"--port={port}", f"--workers={workers}", "--index=faq", "--timeout=25"]
    with log.open("wb") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", "rerank", "serve", *flags],
            env=os.environ | {"RERANK_CONFIG": str(settings), "RERANK_HOME": faq_home},
            stderr=output,
        )

    def logged(text, count=workers):
        wait_until(lambda: log.read_text().count(text) == count or process.poll() is not None)

    def keep_asking():
        with client_for(url) as client:  # on one connection, which has to stay open
            while not done.wait(0.02):
                reply = client.post("/ask", json={"query": "descale the kettle"})
                assert (reply.status_code, reply.headers["x-rerank"]) == (200, "reranked")
                served.append((reply.headers["x-rerank-model"], reply.headers["x-rerank-profile"]))

    def reload(text, outcome):
        settings.write_text(text)
        process.send_signal(signal.SIGHUP)
        logged(outcome)
        before = len(served)
        wait_until(lambda: len(served) > before + 6 or any(one.done() for one in asking))
        return set(served[before + 3 :])

    try:
        logged("startup complete")
        with ThreadPoolExecutor() as pool, client_for(url) as client:
            asking = [pool.submit(keep_asking) for _ in range(2)]
            try:
                assert reload('model = "./absent"', "reload failed") == {("decatt", "shipped")}
                profile_file(tmp_path, "next")
                new = reload('model = "abcnn3"\nprofile = "next.json"\nes_timeout = 5', "Reloaded")
            finally:
                done.set()
            assert [one.result() for one in asking] == [None, None]
            assert new == {("abcnn3", "next")}
            values = metrics(client)
        assert values["rerank_reloads_total", "failed"] == workers
        assert values["rerank_workers", "abcnn3", "next", "current"] == workers
        assert values["rerank_workers", "decatt", "shipped", "current"] == 0
        assert "restart to change es_timeout" in log.read_text()
        assert "Traceback" not in log.read_text()

        if workers > 1:  # one that dies comes back with what was reloaded
            first = log.read_text().partition("Started server process [")[2].partition("]")[0]
            os.kill(int(first), signal.SIGKILL)
            logged("startup complete", workers + 1)
            with client_for(url) as client:
                assert metrics(client)["rerank_workers", "abcnn3", "next", "current"] == workers
    finally:
        process.terminate()
        process.wait()


def test_a_rollout_and_its_way_back_take_only_reloads(es_url, shop, tmp_path):
    port, log, settings = free_port(), tmp_path / "log", tmp_path / "rerank.toml"
    done, phases = threading.Event(), [[]]
    settings.write_text("shadow = true")
    flags = [f"--port={port}", f"--es={es_url}", "--timeout=25", "--depth=5"]

    def keep_searching(callers):
        with client_for(f"http://127.0.0.1:{port}") as client:
            for caller in itertools.cycle(map(str, callers)):
                if done.is_set():
                    return
                # A search belongs to the phase in which it was sent, however late its reply.
                arms, headers = phases[-1], {"X-Rerank-Caller": caller}
                reply = client.get(f"/{shop}/_search?q=name:kettle", headers=headers)
                assert len(ids(reply.json())) == 10
                arms.append(reply.headers["x-rerank"].removeprefix("skipped; reason="))

    def served_after(line, count):
        wait_until(lambda: log.read_text().count(line) == count or process.poll() is not None)
        phases.append(arms := [])
        wait_until(lambda: len(arms) > 60 or any(one.done() for one in searching))
        return set(arms)

    with log.open("wb") as output, ThreadPoolExecutor() as pool:
        process = subprocess.Popen(
            [sys.executable, "-m", "rerank", "serve", *flags],
            env=os.environ | {"RERANK_CONFIG": str(settings)},
            stderr=output,
        )
        try:
            wait_until(lambda: "Uvicorn running" in log.read_text() or process.poll() is not None)
            searching = [pool.submit(keep_searching, range(30)) for _ in range(2)]
            served = [served_after("Reloaded", 0)]
            for count, text in enumerate(["share = 0.1", "", "share = 0"], 1):
                settings.write_text(text)
                process.send_signal(signal.SIGHUP)
                served.append(served_after("Reloaded", count))
            done.set()
            assert [one.result() for one in searching] == [None, None]
        finally:
            done.set()
            process.terminate()
            process.wait()
    assert served == [{"shadow"}, {"control", "reranked"}, {"reranked"}, {"control"}]
