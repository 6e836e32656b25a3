"""A `Reranker` as a guest in someone's server."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from rerank import Reranker
from rerank.scorers.light import scorer as light
from rerank.scorers.loading import load_scorer
from tests.ranking.support import KETTLE, run_python


def test_eight_threads_on_a_cold_reranker_agree_with_one(model, reranker, monkeypatch):
    monkeypatch.setattr(light, "_CACHED_WORDS", 300)  # so that it is also emptied under them
    work = [
        (f"kettle part{n}", [f"{text} part{n + k} x{n}y{k}" for k, text in enumerate(KETTLE * 4)])
        for n in range(64)
    ]
    cold = Reranker(model)
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda pair: cold.relevance(*pair), work))
    assert found == [pytest.approx(reranker.relevance(*pair), abs=1e-5) for pair in work]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork here")
def test_a_forked_child_can_rank(model):
    run_python(f"""
        import os, signal
        from rerank import Reranker

        reranker, texts = Reranker({model!r}, threads=2), ["the kettle boils " * 90] * 60
        before = reranker.relevance("kettle", texts)
        if os.fork() == 0:
            signal.alarm(60)
            raise SystemExit(reranker.relevance("kettle", texts) != before)
        assert os.wait()[1] == 0
    """)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork here")
def test_children_forked_beside_working_threads_never_hang(tmp_path):
    run_python(f"""
        from tests.forks import failed_children
        from tests.encoders import save_encoder
        import pathlib

        folder = pathlib.Path({str(tmp_path)!r})
        assert failed_children(40, folder, save_encoder(folder / "encoder")) == 0
    """)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork here")
def test_a_fork_waits_for_a_section_and_a_lock_that_outlasts_the_wait_is_renewed():
    run_python("""
        import os, signal, threading, time
        from rerank import forking

        lock, entered, done = forking.Lock(), threading.Semaphore(0), []

        def work(seconds):
            with forking.delaying_forks(), lock:
                entered.release()
                time.sleep(seconds)
                done.append(seconds)

        for seconds, forking._LONGEST_WAIT in ((0.2, 60), (60, 0.1)):
            threading.Thread(target=work, args=[seconds], daemon=True).start()
            entered.acquire()
            if os.fork() == 0:
                signal.alarm(30)
                with forking.delaying_forks(), lock:
                    os._exit(done != [0.2])
            assert os.wait()[1] == 0
    """)


def test_onnx_runtime_starts_without_telemetry(tmp_path):
    """With it, a device id and a queue of events appear in the home folder."""
    run_python(f"""
        import os, sys
        os.environ.clear()  # it also stays off where it finds the variables of a CI service
        os.environ["HOME"] = {str(tmp_path)!r}
        from rerank import Reranker

        Reranker().explain("kettle", "a kettle")  # the alignment comes from the graph
        assert "onnxruntime" in sys.modules
    """)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("word_length", [4, 5000])
def test_the_word_cache_is_bounded(monkeypatch, word_length):
    monkeypatch.setattr(light, "_CACHED_WORDS", 500)
    monkeypatch.setattr(light, "_CACHED_CHARACTERS", 50_000)
    scorer = load_scorer("decatt")
    for call in range(600):
        texts = [f"{'x' * word_length}{'y' * call}{n}" for n in range(5)]
        scorer.score("kettle", texts)
        scorer.meanings(texts)
        assert len(scorer._table) < 510
        assert scorer._table.characters < 80_000


def test_ranking_needs_no_network_and_no_torch_and_changes_nothing_global(model):
    done = run_python(f"""
        import logging, os, socket, sys, threading

        sys.modules["torch"] = None
        socket.socket.connect = socket.getaddrinfo = None
        environment = dict(os.environ)
        import rerank

        assert "numpy" not in sys.modules and threading.active_count() == 1
        assert rerank.Reranker({model!r}).rank("kettle", ["a cord", "a kettle"])[0].index == 1
        assert (logging.root.handlers, logging.root.level) == ([], logging.WARNING)
        assert environment == os.environ
        try:
            rerank.Reranker(device="cuda")
        except rerank.MissingExtraError as error:
            print(error)
    """)
    assert 'pip install ".[torch]"' in done.stdout
    assert done.stderr == ""


def test_without_the_kernel_the_default_model_runs_on_onnx_runtime():
    done = run_python("""
        import sys

        sys.modules["rerank.scorers.light._kernel"] = None
        from rerank import Reranker

        print(Reranker().relevance("kettle", ["a kettle"])[0], "onnxruntime" in sys.modules)
    """)
    relevance, on_onnx_runtime = done.stdout.split()
    assert float(relevance) == pytest.approx(
        Reranker().relevance("kettle", ["a kettle"])[0], abs=1e-5
    )
    assert on_onnx_runtime == "True"
