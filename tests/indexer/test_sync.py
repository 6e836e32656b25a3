"""Loading documents again brings the index up to date, on both backends."""

import shutil

import pytest

from rerank import Searcher
from rerank.indexer import loading
from rerank.indexer.elastic import bulk
from rerank.indexer.readers.rows import PassageData
from rerank.indexer.readers.worker import Worker
from tests.indexer.support import ids

POLICY = "# Shop\n## Refunds\nWithin 30 days.\n## Hours\nNine to five."


@pytest.fixture(autouse=True)
def parsed_here(monkeypatch):
    monkeypatch.setattr(
        Worker, "rows", lambda _, parse, content, file, caps: iter(parse(content, file))
    )


def write(folder, **files):
    for name, content in files.items():
        (path := folder / name.replace("__", "/").replace("_", ".")).parent.mkdir(
            parents=True, exist_ok=True
        )
        path.write_text(content, encoding="utf-8")
    return folder


def texts(searcher):
    return sorted(record["text"] for record in searcher.export())


@pytest.mark.parametrize("split", [None, "sentences"])
def test_an_edit_replaces_the_old_passages(searcher, tmp_path, split, monkeypatch):
    monkeypatch.setattr(loading, "_RECORDS_PER_BATCH", 2)
    folder = write(
        tmp_path / "退货 #1", a_md=POLICY, b_html="<p>Is 30 kg.", sub__c_txt="Yes, 30.\nNo."
    )
    searcher.add(folder, split=split)
    again = searcher.add(folder, split=split)
    assert (again.stored, again.unchanged, again.removed) == (5, 5, 0)

    write(folder, a_md=POLICY.replace("30", "14"), b_html="<p>", sub__c_txt="Yes, 14.\nNo.")
    report = searcher.add(folder, split=split)
    assert (report.stored, report.unchanged, report.removed) == (4, 2, 3)
    assert texts(searcher) == ["Nine to five.", "No.", "Within 14 days.", "Yes, 14."]
    assert ids(searcher, "30") == []


def test_a_file_is_the_same_by_any_path(searcher, tmp_path):
    folder = write(tmp_path / "docs", sub__a_md="One.")
    (tmp_path / "link").symlink_to(folder)
    for number, path in enumerate(
        [folder, folder / "sub/a.md", tmp_path / "link", folder / "sub/.."]
    ):
        write(folder, sub__a_md=f"Version {number}.")
        searcher.add(path)
        assert texts(searcher) == [f"Version {number}."]


def test_a_link_may_be_pointed_at_a_new_copy(searcher, tmp_path):
    for number in range(2):
        (link := tmp_path / "current").unlink(missing_ok=True)
        link.symlink_to(write(tmp_path / str(number), a_md=f"Version {number}."))
        searcher.add(link)
    assert texts(searcher) == ["Version 1."]


@pytest.mark.parametrize("together", [False, True])
def test_two_folders_with_the_same_names_do_not_collide(searcher, tmp_path, together):
    one, two = (write(tmp_path / name, a_md=POLICY) for name in ("one", "two"))
    for paths in [[one, two]] if together else [one, two]:
        searcher.add(paths)
    assert searcher.add([two, one]).unchanged == 4

    searcher.add(write(one, a_md="Closed."))
    assert texts(searcher) == ["Closed.", "Nine to five.", "Within 30 days."]


def test_a_folder_that_has_moved_keeps_its_ids(searcher, tmp_path):
    searcher.add(write(tmp_path / "old", a_md=POLICY))
    shutil.move(tmp_path / "old", tmp_path / "new")
    report = searcher.add(write(tmp_path / "new", a_md=POLICY.replace("30", "14")))
    assert texts(searcher).count("Nine to five.") == 1
    assert "--replace" not in "".join(report.notices)


def test_a_document_that_fails_keeps_its_passages(searcher, tmp_path):
    folder = write(tmp_path / "docs", a_rst="Old.", b_md="Old too.")
    searcher.add(folder)
    report = searcher.add(write(folder, a_rst="x " * 6_000, b_md="New."), allow_errors=True)
    assert (report.failed, texts(searcher)) == (1, ["New.", "Old."])


def test_rows_of_data_and_a_users_own_records_are_never_removed(searcher, tmp_path):
    folder = write(tmp_path / "docs", a_md="Old.", day_jsonl='{"text": "Monday"}')
    searcher.add([{"id": "1", "text": "Mine.", "document": "a.md", "source": str(folder / "a.md")}])
    searcher.add(folder)
    searcher.add(write(folder, a_md="New.", day_jsonl='{"text": "Tuesday"}'))
    assert texts(searcher) == ["Mine.", "Monday", "New.", "Tuesday"]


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
    assert "1 passage(s) were kept because release 1" in report.notices[-1]


def test_the_passages_of_release_2_are_replaced(searcher, tmp_path):
    folder = write(tmp_path / "退货", a_html="<p>In 14 days.", b_md="In 14 days too.")
    old = {"a.html": f"{(folder / 'a.html').as_uri()}#top", "b.md": f"{folder / 'b.md'}:1"}
    searcher.add(
        (PassageData(title="", text="In 30 days.", document=name, source=source))
        for name, source in old.items()
    )
    assert searcher.add(folder).removed == 2
    assert texts(searcher) == ["In 14 days too.", "In 14 days."]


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
    report = searcher.add(write(folder, a_md=POLICY.replace("30", "14")), vectors=False)
    assert (report.rebuilt, texts(searcher)) == (2, ["Nine to five.", "Within 14 days."])


def test_text_that_only_looks_plain_is_found(searcher):
    searcher.add(
        [
            {"id": "shy", "text": "The thermo\xadstat is behind the panel."},
            {"id": "radicals", "text": "\u2ecb\u2ed4的保修期是三年。"},
            {"id": "kangxi", "text": "\u2f64户\u2f3f册在盒底。"},
            {"id": "spaced", "text": "发 票 在 订 单 完 成 后 寄 出 。"},
        ]
    )
    questions = ("thermostat", "thermo\xadstat", "车门", "手册", "发票")
    assert [ids(searcher, one) for one in questions] == [
        ["shy"],
        ["shy"],
        ["radicals"],
        ["kangxi"],
        ["spaced"],
    ]
