"""What can go wrong with an index on disk."""

import os
import subprocess
import sys
import tempfile
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from rerank import BackendError, IndexNotFoundError, Reranker, Searcher
from rerank.indexer import loading
from rerank.indexer.embedded import folder, snapshot, writer
from tests.indexer.support import ids, numbered, stored

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX limits and permissions")


def opened(name="faq", **options):
    return Searcher(name, reranker=Reranker("none"), **options)


def run(script, *arguments):
    opening = "import os, sys\nfrom rerank import BackendError, Reranker, Searcher\n"
    command = [sys.executable, "-c", opening + textwrap.dedent(script), *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_a_reader_sees_each_commit_of_another():
    reader, writer = opened(), opened()
    writer.add([{"id": "a", "text": "kettle"}])
    assert ids(reader, "kettle") == ["a"]
    writer.add([{"id": "b", "text": "kettle"}])
    assert ids(reader, "kettle") == ["a", "b"]
    writer.remove("a")
    assert ids(reader, "kettle") == ["b"]


@pytest.mark.parametrize("hard_links", [True, False])
def test_an_update_that_outgrows_the_queue_is_still_one_transaction(home, monkeypatch, hard_links):
    def no_link(*_):
        raise PermissionError

    def records(*, fail):
        yield from numbered(6, "new")
        assert stored(opened()) == before
        if fail:
            raise KeyboardInterrupt

    monkeypatch.setattr(writer, "_QUEUE_BYTES", 100)
    monkeypatch.setattr(loading, "_RECORDS_PER_BATCH", 2)
    if not hard_links:
        monkeypatch.setattr(os, "link", no_link)
    opened().add(numbered(7, "old"))
    before = stored(opened())

    with pytest.raises(KeyboardInterrupt):
        opened().add(records(fail=True))
    assert stored(opened()) == before
    opened().add(records(fail=False))
    assert list(stored(opened()).values()) == ["old 6", *(f"new {n}" for n in range(6))]
    assert len(list(home.glob("indexes/faq/data-*"))) == 1


def test_questions_during_updates_miss_no_record():
    reader = opened()
    reader.add(numbered(5))
    with ThreadPoolExecutor() as pool:
        updating = pool.submit(lambda: [opened().add(numbered(2)) for _ in range(20)])
        while not updating.done():
            assert sorted(ids(reader, "filler")) == list("01234")
        updating.result()


@posix_only
@pytest.mark.parametrize(("umask", "mode"), [(0o022, 0o644), (0o077, 0o600)])
def test_the_umask_decides_who_can_read_an_index(home, umask, mode):
    usual = os.umask(umask)
    try:
        opened().add(["kettle"])
        opened().add(["toaster"])
    finally:
        os.umask(usual)

    files = [path for path in (home / "indexes/faq").rglob("*") if path.is_file()]
    assert {path.stat().st_mode & 0o777 for path in files} == {mode}


def test_export_keeps_the_order_of_loading_across_pages(monkeypatch):
    monkeypatch.setattr(snapshot, "_RECORDS_PER_PAGE", 4)
    searcher = opened()
    searcher.add(numbered(11))
    searcher.add([{"id": "2", "text": "edited"}])

    assert list(stored(searcher)) == [*"013456789", "10", "2"]


def test_a_wrong_name_lists_the_indexes():
    opened("manuals").add(["kettle"])
    with pytest.raises(IndexNotFoundError, match="These are there: manuals"):
        opened("manual").ask("kettle")


def test_a_writer_that_waits_too_long_is_told_why(monkeypatch):
    monkeypatch.setattr(folder, "_LOCK_SECONDS", 0.01)

    def records():
        yield from numbered(2001)
        with pytest.raises(BackendError, match="Another process is writing"):
            opened().add(["second"])

    assert opened().add(records()).stored == len(stored(opened())) == 2001


@pytest.mark.parametrize("damage", ["truncate", "garble", "delete"])
@pytest.mark.parametrize("files", ["index.json", "*/meta.json", "*/*.store", "*/*.term"])
def test_a_damaged_index_says_so_and_can_be_rebuilt(home, files, damage):
    opened().add(numbered(20, "kettle"))
    for path in (home / "indexes/faq").glob(files):
        content = path.read_bytes()
        path.unlink()
        if damage != "delete":
            path.write_bytes(content[:9] if damage == "truncate" else content[::-1])

    with pytest.raises(BackendError, match=r"damaged.*--replace"):
        opened().ask("kettle")
    opened().add([{"id": "new", "text": "kettle"}], replace=True)
    assert ids(opened(), "kettle") == ["new"]
    assert len(list(home.glob("indexes/faq/data-*"))) == 1


def test_adding_to_an_index_without_its_manifest_keeps_the_data(home):
    opened().add(["kettle"])
    [data] = home.glob("indexes/faq/data-*")
    (home / "indexes/faq/index.json").unlink()

    with pytest.raises(BackendError, match="damaged"):
        opened().add(["toaster"])
    assert data.exists()


def test_a_manifest_cannot_point_outside_its_folder(home):
    opened().add(["kettle"])
    manifest = home / "indexes/faq/index.json"
    manifest.write_text(manifest.read_text().replace('"data-', '"../faq/data-'))

    with pytest.raises(BackendError, match="damaged"):
        opened().ask("kettle")


@posix_only
def test_a_full_disk_is_not_called_damage_when_it_is_the_vectors_that_fill_it(home):
    output = run(
        """
        import pathlib, resource, numpy
        from rerank.indexer.embedded import folder, vector_files
        place = pathlib.Path(sys.argv[1])
        place.mkdir(parents=True, exist_ok=True)
        files = vector_files.VectorFiles(place)
        files.add(dict.fromkeys(range(500), numpy.ones(384, numpy.int8)))
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
        try:
            with folder.IndexFolder(place, "faq").explained():
                files.flush()
        except BackendError as error:
            print(error)
    """,
        home,
    )
    assert "Nothing was changed. Free some space" in output


@posix_only
def test_a_full_disk_loses_nothing(home):
    opened().add([{"id": "old", "text": "kettle"}])
    output = run("""
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
        for replace, count in ((False, 500), (True, 500), (False, 30_000)):
            try:
                Searcher("faq").add((os.urandom(200).hex() for _ in range(count)), replace=replace)
            except BackendError as error:
                print(error)
    """)

    assert output.count("Nothing was changed. Free some space") == 3
    assert stored(opened()) == {"old": "kettle"}
    opened().add(["more"])
    assert len(stored(opened())) == 2


@posix_only
def test_a_read_only_home_answers_questions_and_refuses_writes():
    with tempfile.TemporaryDirectory() as home:  # unlike tmp_path, any user can reach it
        opened(home=home).add([{"id": "old", "text": "kettle"}])
        for path in (Path(home), *Path(home).rglob("*")):
            path.chmod(0o555 if path.is_dir() else 0o444)
        output = run(
            """
            import filelock, tempfile, rerank.indexer.loading
            searcher = Searcher("faq", home=sys.argv[1], reranker=Reranker("none"))
            if os.geteuid() == 0:
                os.setuid(65534)
            print(searcher.ask("kettle")[0].id)
            try:
                searcher.add(["new"])
            except BackendError as error:
                print(error)
            """,
            home,
        )

    assert output.startswith("old\n")
    assert "Permission denied. Nothing was changed. Set RERANK_HOME" in output


def test_a_home_that_is_a_file_is_an_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(BackendError, match="RERANK_HOME"):
        opened(home=tmp_path / "file").add(["kettle"])
