"""Reading a passage's neighbours, folders, links, and what an index says that it holds."""

import pytest
from click.testing import CliRunner

from rerank import InputError, Reranker, Searcher
from rerank.cli import main
from rerank.indexer import analysis, stamp
from rerank.indexer.readers.rows import PassageData
from tests.indexer.support import EXAMPLES, ids, metadata, stored, write

pytestmark = pytest.mark.usefixtures("parsed_here")

PAGE = "".join(f"<h2 id=s{n}>Part {n}</h2><p>Step{n} here. More." for n in range(12))


def steps(records):
    return [int(record["text"].split()[0].removeprefix("Step")) for record in records]


def test_a_passage_is_read_with_its_neighbours(searcher, tmp_path):
    one, two = (write(tmp_path / name, a_html=PAGE, b_md="Other.") for name in ("one", "two"))
    searcher.add([one, two], split="sentences")
    for found in ids(searcher, "step9"):
        assert steps(searcher.read(found)) == [8, 9, 10]
    assert steps(searcher.read(found, before=0, after=5)) == [9, 10, 11]
    assert steps(searcher.read(ids(searcher, "step1")[0], before=3, after=0)) == [0, 1]

    searcher.add([{"id": 7, "text": "A row."}])
    assert searcher.read(7) == [{"id": "7", "title": "", "text": "A row.", "metadata": {}}]
    with pytest.raises(InputError, match="No record has the id"):
        searcher.read("absent")


def test_an_earlier_formats_passages_have_neighbours_and_folders(searcher, monkeypatch):
    monkeypatch.setattr(stamp, "FORMATS", stamp.FORMATS[:3])
    monkeypatch.setattr(analysis, "filter_pairs", lambda _: [("document", "a/b.md")])
    searcher.add(
        PassageData(title="", text=f"Step{n}", document="a/b.md", source=f"/a/b.md:{n}", line=n)
        for n in (10, 2, 30, 4)
    )
    assert steps(searcher.read(ids(searcher, "step4", filters={"folder": "a"})[0])) == [2, 4, 10]


def test_a_folder_filter_matches_any_folder_above(searcher, tmp_path):
    files = {"a__b__c_md": "Lid 1", "a__d_csv": "text\nLid 2", "ab__e_md": "Lid 3", "f_md": "Lid 4"}
    searcher.add(write(tmp_path, **files))
    texts = stored(searcher)
    for folder, numbers in (
        ("a", "12"),
        ("a/b", "1"),
        ("a/b/", "1"),
        ("b", ""),
        (["ab", "a"], "123"),
    ):
        found = ids(searcher, "lid", filters={"folder": folder})
        assert "".join(sorted(texts[one][-1] for one in found)) == numbers


@pytest.mark.parametrize(
    ("base_url", "link"),
    [
        ("https://docs.example/v2", "https://docs.example/v2/care%20%231/a.html#s3"),
        ("https://docs.example/{stem}/", "https://docs.example/care%20%231/a/#s3"),
    ],
)
def test_a_citation_is_a_link_and_shows_no_path(tmp_path, base_url, link):
    folder = write(tmp_path / "docs", b_md="Other.")
    labels = ["--metadata", "product=kettle", "--metadata", "tag=a", "--metadata", "tag=b=c"]
    CliRunner().invoke(main, ["index", str(folder), "--base-url", base_url, *labels])
    searcher = Searcher(reranker=Reranker("none"))
    searcher.add(write(folder / "care #1", a_html=PAGE))

    assert metadata(searcher, "source")["Step3 here. More."] == link
    ranking = searcher.ask("step3", filters={"product": "kettle", "tag": "b=c"})
    assert len(ranking) == 1
    assert str(tmp_path) not in repr([ranking[0].hit, searcher.describe(), *searcher.export()])


@pytest.mark.parametrize(
    "wrong", [{"base_url": "javascript:alert(1)"}, {"base_url": "docs.example"}, {"metadata": "a"}]
)
def test_a_wrong_label_is_refused(tmp_path, wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        Searcher().add(write(tmp_path, a_md="One."), **wrong)


def test_the_same_text_with_other_metadata_is_another_record():
    for product in ("kettle", "toaster"):
        Searcher().add(["Yes."], metadata={"product": product})
    assert Searcher().info()["records"] == 2


def test_an_index_describes_itself(searcher, tmp_path):
    searcher.add([EXAMPLES / "faq.jsonl", write(tmp_path / "docs", care__a_md="# Care\nRinse.")])
    about = searcher.describe()
    assert (about["records"], about["sources"]) == (21, ["faq.jsonl", "docs"])
    assert about["filters"].keys() == {"product", "document", "folder"}
    assert {"kettle", "toaster"} <= set(about["filters"]["product"])
    assert len(about["titles"]) == 8 and all(title.endswith("?") for title in about["titles"])


def test_words_are_counted_in_the_whole_index(searcher):
    searcher.add(["Rinse the kettles.", "A kettle, t3.micro.", "保修期是两年"])
    counts = searcher.first_stage.index.frequencies(["kettle", "GRE", "the", "t3.micro", "保修"])
    assert counts == {"kettle": 2, "GRE": 0, "t3.micro": 1, "保修": 1, "": 3}


def test_a_large_index_is_described_from_all_over():
    Searcher().add({"text": f"Row {n}", "half": "ab"[n // 1500]} for n in range(3000))
    about = Searcher().describe()
    assert (sorted(about["filters"]["half"]), about["titles"][0]) == (["a", "b"], "Row 0")
