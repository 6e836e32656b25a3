"""Loading files again brings the index up to date, on both backends."""

import os
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner

from rerank import BackendError, InputError, Searcher
from rerank.cli import main
from rerank.indexer import loading, reading
from rerank.indexer.elastic import bulk, lock
from rerank.indexer.readers.rows import PassageData
from rerank.indexer.seen import SeenIds
from tests.indexer.support import flags, ids, metadata, stored, texts, write

pytestmark = pytest.mark.usefixtures("parsed_here")
# What is decided before a backend is asked needs only one of them.
embedded = pytest.mark.parametrize("place", ["embedded"], indirect=True)

POLICY = "# Shop\n## Refunds\nWithin 30 days.\n## Hours\nNine to five."
EDITED = POLICY.replace("30", "14")


def command(place, *words):
    return CliRunner().invoke(main, ["index", *map(str, words), *flags(place)])


def as_release_3(searcher, folder, split=None, **passages):
    """It stored each passage with its file's path, and no origin."""
    searcher.add(
        (
            PassageData(title="", text=text, document=name, source=f"{folder / name}:1", line=1)
            for key, text in passages.items()
            for name in [key.replace("__", "/").replace("_", ".")]
        ),
        split=split,
    )
    return write(folder, **passages)


@pytest.mark.parametrize("split", [None, "sentences"])
def test_an_edit_replaces_the_old_passages(searcher, tmp_path, split, monkeypatch):
    monkeypatch.setattr(loading, "_RECORDS_PER_BATCH", 2)
    folder = write(
        tmp_path / "退货 #1", a_md=POLICY, b_html="<p>Is 30 kg.", sub__c_txt="Yes, 30.\nNo."
    )
    searcher.add(folder, split=split)
    again = searcher.add(folder, split=split)
    assert (again.stored, again.unchanged, again.removed) == (5, 5, 0)

    write(folder, a_md=EDITED, b_html="<p>", sub__c_txt="Yes, 14.\nNo.")
    report = searcher.add(folder, split=split)
    assert (report.stored, report.unchanged, report.removed) == (4, 2, 3)
    assert texts(searcher) == ["Nine to five.", "No.", "Within 14 days.", "Yes, 14."]
    assert ids(searcher, "30") == []


@embedded
def test_only_changed_files_are_read(searcher, tmp_path, monkeypatch):
    searcher.add(folder := write(tmp_path / "docs", a_md="One.", b_md="Two.", c_csv="text\nRow"))
    read, real = [], reading.Reader.records
    monkeypatch.setattr(
        reading.Reader, "records", lambda *given: read.append(given[1].path) or real(*given)
    )
    before = (folder / "a.md").stat()
    write(folder, a_md="Uno.")  # of the same size, and with the same time
    os.utime(folder / "a.md", ns=(before.st_atime_ns, before.st_mtime_ns))
    report = searcher.add(folder)
    assert (read, report.stored, texts(searcher)) == (["a.md"], 3, ["Row", "Two.", "Uno."])


@embedded
def test_a_part_of_a_folder_keeps_its_document_by_any_path(searcher, tmp_path):
    folder = write(tmp_path / "docs", sub__a_md="One.")
    (tmp_path / "link").symlink_to(folder)
    paths = "docs", "docs/sub/a.md", "link", "docs/sub", "link/sub", "docs/sub/.."
    for number, path in enumerate(paths):
        write(folder, sub__a_md=f"Version {number}.")
        searcher.add(tmp_path / path)
        assert metadata(searcher, "document") == {f"Version {number}.": "sub/a.md"}


@embedded
def test_a_folder_takes_in_its_parts_that_were_loaded_before(searcher, tmp_path):
    folder = write(tmp_path / "docs", sub__a_md="One.", b_md="Two.")
    searcher.add(folder / "sub", metadata={"team": "sub"}, base_url="https://sub.example")
    searcher.add(folder / "b.md")
    searcher.add(folder)
    assert metadata(searcher, "document") == {"One.": "sub/a.md", "Two.": "b.md"}
    assert metadata(searcher, "team") == {"One.": "sub", "Two.": None}
    assert metadata(searcher, "source")["One."] == "https://sub.example/a.md"


@embedded
@pytest.mark.parametrize("from_inside", [False, True])
def test_a_link_may_be_pointed_at_a_new_copy(searcher, tmp_path, monkeypatch, from_inside):
    for number in range(2):
        (link := tmp_path / "current").unlink(missing_ok=True)
        link.symlink_to(write(tmp_path / str(number), docs__a_md=f"Version{number}."))
        monkeypatch.chdir(link)
        monkeypatch.setenv("PWD", str(link))
        searcher.add("docs" if from_inside else link / "docs")
    assert texts(searcher) == ["Version1."]


@pytest.mark.parametrize("together", [False, True])
def test_two_folders_with_the_same_names_do_not_collide(searcher, tmp_path, together):
    one, two = (write(tmp_path / name, a_md=POLICY) for name in ("one", "two"))
    for paths in [[one, two]] if together else [one, two]:
        searcher.add(paths)
    assert searcher.add([two, one]).unchanged == 4

    searcher.add(write(one, a_md="Closed."))
    assert texts(searcher) == ["Closed.", "Nine to five.", "Within 30 days."]


@pytest.mark.parametrize("content", [POLICY, EDITED])
def test_a_renamed_file_is_updated(searcher, tmp_path, content):
    searcher.add(folder := write(tmp_path / "docs", a_md=POLICY, b_md="Other."))
    (folder / "a.md").unlink()
    searcher.add(write(folder, sub__c_md=content))
    assert sorted(metadata(searcher, "document").values()) == ["b.md", "sub/c.md", "sub/c.md"]
    assert searcher.info()["records"] == 3


@embedded
def test_a_renamed_subfolder_keeps_its_options(searcher, tmp_path):
    searcher.add(folder := write(tmp_path / "docs", old__a_md="One.", old__b_md="Two.", c_md="C."))
    searcher.add(folder / "old", metadata={"team": "care"})
    write((folder / "old").rename(folder / "new"), d_md="Three.")
    searcher.add(folder)
    assert metadata(searcher, "team") == {
        "One.": "care",
        "Two.": "care",
        "Three.": "care",
        "C.": None,
    }


@embedded
@pytest.mark.skipif(sys.platform != "linux", reason="needs names that are any bytes")
def test_files_with_odd_names_are_kept_apart(searcher, tmp_path):
    names = [os.fsdecode(b"\xe9.md"), os.fsdecode(b"\xe8.md"), "e\u0301.md", "é.md", "%C3%A9.md"]
    for version in ("Old", "New", "New"):
        for number, name in enumerate(names):
            (tmp_path / name).write_text(f"{version}{number}")
        searcher.add(tmp_path, prune=True)
        assert texts(searcher) == [f"{version}{number}" for number in range(5)]


@embedded
def test_a_renamed_file_of_rows_is_read_as_it_was(searcher, tmp_path):
    rows = "id,reply\n1,Kettle\n2,Toaster\n3,Urn"
    searcher.add(write(tmp_path, jan_csv=rows) / "jan.csv", field="reply")
    (tmp_path / "jan.csv").unlink()
    searcher.add(write(tmp_path, feb_csv=rows.replace("Urn", "Pan")) / "feb.csv")
    assert stored(searcher) == {"1": "Kettle", "2": "Toaster", "3": "Pan"}


@embedded
def test_a_new_file_from_the_same_template_is_no_rename(searcher, tmp_path):
    manual = "# {0}\nUnplug it before you clean it, and never put it in water. {1}"
    searcher.add(folder := write(tmp_path / "docs", a_md=manual.format("Kettle", "Descale it.")))
    (folder / "a.md").unlink()
    searcher.add(write(folder, b_md=manual.format("Toaster", "Empty the crumb tray.")))
    assert searcher.info()["records"] == 2


@pytest.mark.parametrize("first", ["new", "new/a.md"])
def test_a_folder_that_has_moved_keeps_its_ids_and_options(searcher, tmp_path, first):
    old = write(tmp_path / "old", a_md=POLICY, sub__b_md="Stays.", sub__c_md="Goes.")
    searcher.add(old, metadata={"product": "kettle"})
    before = stored(searcher)
    (new := write(old.rename(tmp_path / "new"), a_md=EDITED)).joinpath("sub/c.md").unlink()
    report = searcher.add(tmp_path / first)
    assert texts(searcher) == ["Goes.", "Nine to five.", "Stays.", "Within 14 days."]
    assert "--replace" not in "".join(report.notices)

    searcher.add(new, prune=True)
    assert len(before.keys() & stored(searcher)) == 2 == len(stored(searcher)) - 1
    assert set(metadata(searcher, "product").values()) == {"kettle"}
    assert all(source.startswith(str(new)) for source in metadata(searcher, "source").values())


@embedded
def test_a_new_checkout_replaces_the_old_once_that_is_gone(searcher, tmp_path):
    searcher.add(old := write(tmp_path / "1/docs", a_md=POLICY))
    searcher.add(new := write(tmp_path / "2/docs", a_md=EDITED))
    assert len(texts(searcher)) == 4
    shutil.rmtree(old.parent)
    searcher.add(new)
    assert texts(searcher) == ["Nine to five.", "Within 14 days."]


@embedded
@pytest.mark.parametrize("labelled", [False, True])
def test_another_folder_is_not_taken_for_one_that_is_gone(searcher, tmp_path, labelled):
    files = {"licence_md": "Free to use.", "a_md": "Boil water.", "b_md": "Descale it."}
    searcher.add(write(tmp_path / "kettle", **files), metadata={"product": "kettle"})
    shutil.rmtree(tmp_path / "kettle")
    files |= {} if labelled else {"a_md": "Toast bread.", "b_md": "Shake crumbs out."}
    labels = {"product": "toaster"} if labelled else None
    searcher.add(write(tmp_path / "toaster", **files), metadata=labels, prune=True)
    assert len(texts(searcher)) == 6


@pytest.mark.parametrize("content", ["x " * 6_000, ""], ids=["unreadable", "no bytes"])
def test_a_document_that_fails_keeps_its_passages(searcher, tmp_path, content):
    searcher.add(folder := write(tmp_path / "docs", a_rst="Old.", b_md="Old too."))
    for _ in range(2):
        report = searcher.add(
            write(folder, a_rst=content, b_md="New."), allow_errors=True, prune=True
        )
        assert (report.failed, texts(searcher)) == (1, ["New.", "Old."])


def test_prune_touches_only_what_came_from_that_folder(searcher, tmp_path):
    docs = write(tmp_path / "docs", a_md=POLICY, b_html="<p>Stays.", c_md="Unreadable.")
    other = write(tmp_path / "docs2", a_md="Other.")
    searcher.add([docs, other])
    searcher.add([{"id": "1", "text": "Mine.", "document": "a.md", "source": str(docs / "a.md")}])
    for path in (docs / "a.md", other / "a.md", docs / "c.md"):
        path.unlink()
    (docs / "c.md").symlink_to("nowhere")

    notice = searcher.add(docs, allow_errors=True).notices[-1]
    assert "2 record(s) are from 1 deleted file(s)" in notice and "--prune" in notice
    assert searcher.add(docs, prune=True, dry_run=True, allow_errors=True).removed == 2
    assert len(texts(searcher)) == 6
    assert searcher.add(docs, prune=True, allow_errors=True).removed == 2
    assert texts(searcher) == ["Mine.", "Other.", "Stays.", "Unreadable."]
    with pytest.raises(InputError, match="folder"):
        searcher.add(["text"], prune=True)


@embedded
@pytest.mark.parametrize(
    ("gone", "left"), [("**/*.md", 0), ("sub/*", 15), ("?[!5].md", 3), ("../docs", 0)]
)
def test_a_removal_that_looks_like_an_accident_stops(searcher, place, tmp_path, gone, left):
    files = {f"{number:02}_md": f"Page{number}" for number in range(15)}
    searcher.add(docs := write(tmp_path / "docs", sub__a_md=POLICY, **files))
    for path in list(docs.glob(gone)):
        shutil.rmtree(docs) if path.is_dir() else path.unlink()
    result = command(place, docs, "--prune")
    assert (result.exit_code, len(texts(searcher))) == (1, 17)
    assert "--force" in result.output
    assert command(place, docs, "--prune", "--force").exit_code == 0
    assert len(texts(searcher)) == left


def test_rows_without_ids_follow_their_file(searcher, tmp_path):
    searcher.add(folder := write(tmp_path / "docs", a_csv="text\nMonday\nSunday", b_md="Stays."))
    searcher.add(write(folder, a_csv="text\nTuesday\nSunday"))
    assert texts(searcher) == ["Stays.", "Sunday", "Tuesday"]
    (folder / "a.csv").unlink()
    assert (searcher.add(folder).removed, searcher.add(folder, prune=True).removed) == (0, 2)


@embedded
def test_a_row_whose_id_has_left_its_file_stays_until_prune(searcher, tmp_path):
    searcher.add(file := write(tmp_path, a_csv="id,text\n1,One\n2,Two") / "a.csv")
    write(tmp_path, a_csv="id,text\n2,Deux")
    assert "--prune" in searcher.add(file).notices[-1]
    assert stored(searcher) == {"1": "One", "2": "Deux"}
    searcher.add(file, prune=True)
    assert stored(searcher) == {"2": "Deux"}


@embedded
@pytest.mark.parametrize("rows", [0, 3])
def test_an_export_that_was_cut_short_removes_nothing(searcher, tmp_path, rows):
    lines = ["text", *(f"Row{number}" for number in range(30))]
    searcher.add(file := write(tmp_path, a_csv="\n".join(lines)) / "a.csv")
    write(tmp_path, a_csv="\n".join(lines[: rows + 1]))
    for _ in range(2):
        with pytest.raises(InputError, match="--force"):
            searcher.add(file)
        assert len(texts(searcher)) == 30
    searcher.add(file, force=True)
    assert len(texts(searcher)) == rows


@pytest.mark.parametrize("loads", [["."], ["a.csv", "b.csv"]])
def test_two_files_rows_do_not_overwrite_each_other(searcher, place, tmp_path, loads):
    write(tmp_path, a_csv="id,text\n1,Kettle\n2,Same", b_csv="id,text\n1,Pan\n2,Same\n3,Urn")
    for _ in range(2):
        *_, result = (command(place, tmp_path / name) for name in loads)
        assert (result.exit_code, texts(searcher)) == (1, ["Kettle", "Same", "Urn"])
        assert "a.csv" in result.output and "--replace" not in result.output
    assert command(place, tmp_path / loads[-1], "--overwrite").exit_code == 0
    assert texts(searcher) == ["Pan", "Same", "Urn"]


@embedded
def test_a_linked_subfolder_is_read_only_when_named_and_then_stays(searcher, tmp_path):
    folder = write(tmp_path / "docs", a_md="One.")
    for name in ("shared", "twice"):
        (folder / name).symlink_to(write(tmp_path / "elsewhere", b_md="Two."))
    searcher.add(folder)
    assert texts(searcher) == ["One."]
    for path in (folder / "shared", folder):
        searcher.add(path, prune=True)
        assert texts(searcher) == ["One.", "Two."]


@embedded
def test_ids_that_a_spreadsheet_has_rounded_fail_the_load(searcher, tmp_path):
    write(tmp_path, a_csv="id,text\n1.23457E+12,Kettle\n1.23457E+12,Toaster")
    with pytest.raises(InputError, match="line 2: a spreadsheet"):
        searcher.add(tmp_path / "a.csv")


@embedded
def test_a_document_that_becomes_a_draft_goes(searcher, place, tmp_path):
    searcher.add(folder := write(tmp_path / "docs", a_md="One.", b_md="Two."))
    result = command(place, write(folder, a_md="---\ndraft: true\n---\nOne."))
    assert (texts(searcher), "Left out 1 " in result.output) == (["Two."], True)
    assert command(place, folder, "--keep-drafts").exit_code == 0
    assert (searcher.add(folder).left_out, texts(searcher)) == (0, ["One.", "Two."])


@embedded
def test_release_3s_rows_without_ids_are_not_doubled(searcher, tmp_path):
    searcher.add([{"text": "Warm.", "metadata": {"name": "Hat"}}, {"text": "Plain."}])
    write(tmp_path, a_csv="name,text\nHat,Warm.", b_csv="text\nPlain.")
    searcher.add(tmp_path, metadata={"shop": "oslo"})
    assert texts(searcher) == ["Plain.", "Warm."]


def test_options_are_remembered_until_they_are_forgotten(searcher, tmp_path):
    folder = write(tmp_path / "docs", a_csv="topic|reply\nLid|One. Two.")
    searcher.add(folder, split="sentences", field=["reply", "text"], metadata={"shop": "oslo"})
    searcher.add(write(folder, b_md="Three. Four."))
    assert (searcher.info()["records"], searcher.info()["candidates"]) == (2, 4)
    assert set(metadata(searcher, "shop").values()) == {"oslo"}
    searcher.add(folder, forget=True, field=["reply", "text"])
    assert (searcher.info()["candidates"], set(metadata(searcher, "shop").values())) == (2, {None})


@embedded
def test_options_that_load_nothing_are_not_remembered(searcher, tmp_path):
    searcher.add(file := write(tmp_path, a_csv="id,text\n1,One") / "a.csv")
    with pytest.raises(InputError, match="--field"):
        searcher.add(file, field="wrong")
    assert searcher.add(file).unchanged == 1


def test_an_edit_that_is_synced_during_another_load_wins(searcher, place, tmp_path, monkeypatch):
    searcher.add(folder := write(tmp_path / "docs", a_md="First."))
    has_read, is_waiting, real = threading.Event(), threading.Event(), loading.Loader._write

    def slow(*given, **options):
        if not has_read.is_set():
            has_read.set()
            is_waiting.wait(0.5)
        return real(*given, **options)

    monkeypatch.setattr(loading.Loader, "_write", slow)
    with ThreadPoolExecutor() as pool:
        earlier = pool.submit(Searcher(**place).add, write(folder, a_md="Second."))
        has_read.wait()
        searcher.add(loading.Files([write(folder, a_md="Third.")], lambda _: is_waiting.set()))
        earlier.result()
    assert texts(searcher) == ["Third."]


def test_the_lock_of_a_load_that_stands_still_is_taken_over(
    es_client, es_index, tmp_path, monkeypatch
):
    monkeypatch.setattr(lock, "_LEASE_SECONDS", 0.3)
    monkeypatch.setattr(lock, "_BEAT_SECONDS", 60)
    with lock.locked(es_client, es_index, print) as check:
        report = Searcher(es_index, es=es_client).add(write(tmp_path, a_md="One."))
        with pytest.raises(BackendError, match="took over"):
            check()
    assert (report.stored, report.notices[0][:7]) == (1, "Waiting")
    assert len(es_client.indices.get(index=f"{es_index}*", expand_wildcards="all")) == 1


def test_the_passages_of_release_1_are_replaced_if_their_top_heading_agrees(searcher, tmp_path):
    searcher.add(
        [
            {"title": "Shop > Refunds", "text": "Within 30\ndays.", "document": "a.md"},
            {"title": "Other folder", "text": "Kept.", "document": "a.md"},
            "Yes.",
        ]
    )
    report = searcher.add(write(tmp_path / "docs", a_md="# Shop\nIn 14 days.", b_txt="Yes.\nNo."))
    assert texts(searcher) == ["In 14 days.", "Kept.", "No.", "Yes."]
    assert "1 passage(s) were kept " in report.notices[-1]


def test_the_passages_of_release_2_are_replaced(searcher, tmp_path):
    folder = write(tmp_path / "退货", a_html="<p>In 14 days.", b_md="In 14 days too.")
    old = {"a.html": f"{(folder / 'a.html').as_uri()}#top", "b.md": f"{folder / 'b.md'}:1"}
    searcher.add(
        (PassageData(title="", text="In 30 days.", document=name, source=source))
        for name, source in old.items()
    )
    assert searcher.add(folder).removed == 2
    assert texts(searcher) == ["In 14 days too.", "In 14 days."]


@pytest.mark.parametrize("load", ["docs", "docs/sub", "moved"])
def test_an_index_of_release_3_syncs(searcher, tmp_path, load):
    as_release_3(searcher, tmp_path / "other", sub__a_md="Another folder's.")
    files = {"sub__a_md": "Open from nine. Shut at five.", "b_md": "Stays.", "sub__c_md": "Goes."}
    folder = as_release_3(searcher, tmp_path / "docs", "sentences", **files)
    searcher.add([{"id": "1", "text": "A row. Its end."}], split="sentences")
    (folder / "sub/c.md").unlink()
    write(folder, sub__a_md="Open from nine. Shut at six.", sub__d_csv="id,text\n1,A row. New end.")
    if load == "moved":
        folder.rename(tmp_path / load)
    searcher.add(tmp_path / load, prune=True)
    assert metadata(searcher, "document") == {
        "Another folder's.": "sub/a.md",
        "Open from nine. Shut at six.": "sub/a.md",
        "Stays.": "b.md",
        "A row. New end.": None,
    }
    assert (searcher.info()["records"], searcher.info()["candidates"]) == (4, 6)


@embedded
def test_a_new_source_leaves_release_3s_copy_of_its_passage(searcher, tmp_path):
    as_release_3(searcher, tmp_path / "one", a_md="Same.")
    searcher.add(write(tmp_path / "two", a_md="Same."), prune=True)
    assert texts(searcher) == ["Same.", "Same."]


@embedded
def test_passages_that_came_by_an_export_still_follow_their_files(searcher, place, tmp_path):
    Searcher("first").add(folder := write(tmp_path / "docs", a_md=POLICY))
    exported = CliRunner().invoke(main, ["export", "--index", "first"]).stdout
    searcher.add(write(tmp_path, export_jsonl=exported) / "export.jsonl")
    searcher.add(write(folder, a_md=EDITED))
    assert texts(searcher) == ["Nine to five.", "Within 14 days."]


def test_a_document_whose_new_passage_the_server_refuses_keeps_the_old(
    es_client, es_index, tmp_path, monkeypatch
):
    searcher = Searcher(es_index, es=es_client)
    searcher.add(folder := write(tmp_path / "docs", a_md="Old.", b_md="Old too."))
    send = bulk.send

    def refusing(client, alias, actions):
        actions = list(actions)
        refused = {one.record_id: "too large" for one in actions if b"Huge" in one.lines}
        return refused | send(client, alias, [a for a in actions if a.record_id not in refused])

    monkeypatch.setattr(bulk, "send", refusing)
    report = searcher.add(write(folder, a_md="Huge.", b_md="New."), allow_errors=True)
    assert (report.failed, texts(searcher)) == (1, ["New.", "Old."])


def test_an_index_is_synced_while_it_is_built_again(searcher, tmp_path, monkeypatch):
    searcher.add(folder := write(tmp_path / "docs", a_md=POLICY))
    monkeypatch.setattr(loading, "is_like", lambda *_: False)
    report = searcher.add(write(folder, a_md=EDITED), vectors=False)
    assert (report.rebuilt, texts(searcher)) == (2, ["Nine to five.", "Within 14 days."])
    assert searcher.add(write(folder, a_md=POLICY)).removed == 1


def test_each_id_keeps_the_mark_that_it_first_came_with():
    seen, expected = SeenIds(), {}
    for size in (3, 50, 1, 200, 7, 90):
        batch = [(str(number * size % 311), size + number) for number in range(size)]
        firsts = []
        for key, mark in batch:
            firsts.append(expected.get(key))
            expected.setdefault(key, mark)
        assert seen.add(*zip(*batch, strict=True)) == firsts
