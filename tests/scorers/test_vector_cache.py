"""The encoder's cache: a fault in it costs time and a notice, and never changes a result."""

import os
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from click.testing import CliRunner

from rerank import Reranker, Searcher
from rerank.cli import main
from rerank.vectors.cache import VectorCache
from rerank.vectors.cached_encoder import HIT_TOKENS
from rerank.vectors.sentence_encoder import SentenceEncoder
from tests.encoders import Indifferent, save_encoder
from tests.format_1 import FIXTURES
from tests.ranking.support import order, run_python

TEXTS = [f"The {word} {n}." for n in range(40) for word in ("kettle", "parcel", "warranty")]
FILE = "vectors-1.sqlite"


@pytest.fixture
def encoder(tmp_path):
    return save_encoder(tmp_path / "encoder")


@pytest.fixture
def rank(encoder):
    reranker = Reranker(Indifferent(), encoder=encoder, encoder_top=None)
    return lambda texts=TEXTS: reranker.rank("guarantee 7", texts)


@pytest.fixture
def encoded(monkeypatch):
    texts, real = [], SentenceEncoder.encode

    def noted(self, given, **options):
        texts.extend(given if "most_tokens" in options else [])
        return real(self, given, **options)

    monkeypatch.setattr(SentenceEncoder, "encode", noted)
    return texts


def test_a_text_is_encoded_once_for_each_encoder_and_is_not_stored(rank, encoded, home, encoder):
    assert rank() == rank() and sorted(encoded) == sorted(TEXTS)
    assert b"kettle" not in (home / FILE).read_bytes() and list(home.iterdir()) == [home / FILE]
    changed = Reranker(Indifferent(), encoder=save_encoder(encoder, dimension=16))
    assert "vector" in changed.rank("kettle", TEXTS[:2])[0].parts
    assert len(encoded) == len(TEXTS) + 2


def test_a_hit_is_read_up_to_a_limit_that_an_index_does_not_have(encoder, rank):
    start = "kettle " * HIT_TOKENS
    texts = [start, f"{start} {'warranty ' * 50}"]
    Searcher("faq").add(texts, vectors=str(encoder))
    for ranking, alike in ((rank(texts), True), (Searcher("faq").ask("kettle"), False)):
        assert (ranking[0].parts["vector"] == ranking[1].parts["vector"]) is alike


@pytest.mark.parametrize("seed", range(12))
def test_a_damaged_file_gives_the_same_ranking_and_mends_itself(rank, home, seed):
    wanted, content, draw = rank(), bytearray((home / FILE).read_bytes()), random.Random(seed)
    for _ in range(4 ** (seed % 4 + 1)):
        content[draw.randrange(len(content))] ^= 1 << draw.randrange(8)
    (home / FILE).write_bytes([content, content[:5000], b"no database" * 99][seed % 3])
    damaged = rank()
    assert list(damaged) == list(wanted)
    assert seed % 3 == 0 or "damaged" in damaged.notices[0]
    assert list(rank()) == list(wanted) and rank() == wanted


def test_a_schema_that_is_no_longer_text_starts_afresh(rank, home):
    wanted = rank()
    (home / FILE).write_bytes((home / FILE).read_bytes().replace(b"TABLE", b"TAB\xb3E"))
    damaged = rank()
    assert list(damaged) == list(wanted) and "starts afresh" in damaged.notices[0]
    assert rank() == wanted


def test_a_read_only_or_full_cache_is_still_read(rank, home, encoder):
    wanted = order(rank())
    (home / FILE).unlink()
    rank(TEXTS[:10])
    done = run_python(f"""
        import functools, resource, signal, sqlite3
        from rerank import Reranker
        from tests.encoders import Indifferent

        reranker = Reranker(Indifferent(), encoder={str(encoder)!r}, encoder_top=None)
        def check():
            assert not reranker.rank("guarantee 7", {TEXTS[:10]!r}).notices
            ranking = reranker.rank("guarantee 7", {TEXTS!r} + ["x" * n for n in range(1, 300)])
            assert [hit.index for hit in ranking if hit.index < {len(TEXTS)}] == {wanted}
            print(*ranking.notices)

        connect = sqlite3.connect  # root may write to any file
        sqlite3.connect = lambda path, wait: connect(f"file:{{path}}?mode=ro", wait, uri=True)
        check()
        sqlite3.connect = connect
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, ({(home / FILE).stat().st_size},) * 2)
        check()
    """)
    assert done.stdout.count("could not be written") == 2 and "readonly" in done.stdout


def test_it_stays_within_its_size_and_keeps_the_newest(tmp_path):
    cache, notices = VectorCache(tmp_path, 2**20), []
    keys = [random.Random(n).randbytes(16) for n in range(10_000)]
    for start in range(0, len(keys), 100):
        cache.write(dict.fromkeys(keys[start : start + 100], bytes(384)), notices)
    kept = cache.read(set(keys), notices)
    assert cache.path.stat().st_size < 1.1 * 2**20 and notices == []
    assert kept.keys() == set(keys[-len(kept) :]) and len(kept) > 1500
    roomy = VectorCache(tmp_path / "roomy", cache.bytes_for(len(keys), 384))
    roomy.write(dict.fromkeys(keys, bytes(384)), notices)
    assert len(roomy.read(set(keys), notices)) == len(keys)


def test_threads_share_it(rank):
    with ThreadPoolExecutor(6) as pool:
        rankings = list(pool.map(rank, [TEXTS[n : n + 30] for n in range(0, 90, 5)]))
    assert list(map(list, rankings)) == [list(rank(TEXTS[n : n + 30])) for n in range(0, 90, 5)]


WRITER = """
import itertools, pathlib, sys
from rerank.vectors.cache import VectorCache
cache = VectorCache(pathlib.Path(sys.argv[1]), 2**21)
for step in itertools.count(int(sys.argv[2])):
    keys = [b"%d-%d" % (step, n) for n in range(300)]
    cache.write({key: key * 40 for key in keys}, [])
    print(step, flush=True)
"""


def test_a_writer_that_is_killed_leaves_a_sound_file_with_its_finished_work(tmp_path):
    cache, caught_writing = VectorCache(tmp_path, 2**21), 0
    journal = tmp_path / f"{FILE}-journal"
    for round_ in range(4):
        command = [sys.executable, "-c", WRITER, tmp_path, str(1000 * round_)]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as writer:
            writer.stdout.readline()
            while True:  # until it is caught inside a write
                writer.send_signal(signal.SIGSTOP)
                os.waitpid(writer.pid, os.WUNTRACED)
                if journal.exists():
                    break
                writer.send_signal(signal.SIGCONT)
                while not journal.exists():
                    pass
            writer.kill()
            last = int([1000 * round_, *writer.stdout.read().split()][-1])
        caught_writing += journal.exists()
        keys, notices = {b"%d-%d" % (last, n) for n in range(300)}, []
        assert cache.read(keys, notices) == {key: key * 40 for key in keys} and not notices
        assert sqlite3.connect(cache.path).execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert caught_writing == 4


def test_encode_fills_it_for_ask_resumes_and_its_file_can_be_copied(
    encoder, encoded, home, tmp_path, monkeypatch
):
    Searcher("faq").add(
        [{"title": "Kettle", "text": "A <b>warranty</b> is due. A parcel."}], split="sentences"
    )
    Searcher("faq").add(TEXTS[:3])
    command = ["encode", "--index", "faq", "--encoder", str(encoder)]
    assert "Encoded 5 new" in CliRunner().invoke(main, command).output
    assert "Encoded 0 new text(s), and found 5" in CliRunner().invoke(main, command).output
    monkeypatch.setenv("RERANK_HOME", str(shutil.copytree(home, tmp_path / "replica")))
    asked = CliRunner().invoke(main, ["ask", "kettle", *command[1:], "--explain"])
    assert ", vector " in asked.output and len(encoded) == 5
    monkeypatch.setenv("RERANK_ENCODER_CACHE_MB", "0")
    assert "Raise RERANK_ENCODER_CACHE_MB" in CliRunner().invoke(main, command).output


def test_it_is_private_to_its_owner_even_if_an_earlier_release_made_it(rank, home):
    rank()
    assert (home / FILE).stat().st_mode & 0o777 == 0o600
    (home / FILE).chmod(0o644)
    rank()  # which only reads
    assert (home / FILE).stat().st_mode & 0o777 == 0o600


def test_a_cache_of_format_1_is_read(home, encoded):
    shutil.copytree(FIXTURES / "cache-v1", home)
    ranking = Reranker(encoder=home / "encoder").rank("guarantee", TEXTS[:3])
    assert (ranking[0].index, ranking.notices, encoded) == (2, [], [])


def test_a_locked_cache_leaves_most_of_a_timeout_to_the_encoder(encoder, rank, home, monkeypatch):
    wanted, waits, connect = rank(TEXTS[:3]), [], sqlite3.connect
    reranker = Reranker(Indifferent(), encoder=encoder, encoder_top=None)
    with closing(connect(home / FILE)) as other:
        other.execute("BEGIN EXCLUSIVE")
        monkeypatch.setattr(time, "perf_counter", lambda: 0.0)  # so that no machine is too slow
        monkeypatch.setattr(sqlite3, "connect", lambda *own: waits.append(own[1]) or connect(*own))
        ranking = reranker.rank("guarantee 7", TEXTS[:3], timeout=0.5)
    assert list(ranking) == list(wanted) and "locked" in ranking.notices[0]
    assert 0 < sum(waits) < 0.25
