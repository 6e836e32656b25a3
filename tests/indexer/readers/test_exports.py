"""Files as shops, help centres, wikis and site generators write them load with no flags."""

import json

import pytest

from rerank.fields import link_of
from rerank.indexer.loading import Loader
from rerank.indexer.places import line_at, source_at
from rerank.indexer.readers import read_rows
from tests.indexer.readers.support import Loaded, workbook
from tests.indexer.readers.test_documents import titled

SHOPIFY = """\
Handle,Title,Body (HTML),Option1 Value,Variant SKU,Variant Barcode,Image Src,Status
hat,Wool Hat,Warm.,Small,WH-1,501,a.jpg,active
hat,,,Large,WH-2,,,
hat,,,,,,b.jpg,
cap,Cap,Not yet.,Small,CA-1,,,draft
cap,,,Large,CA-2,,,
coat,Coat,Dry.,Default Title,RC-1,,,active
"""


def test_a_variant_keeps_its_product_and_a_draft_takes_its_variants_along(load):
    loaded = load("products.csv", SHOPIFY)
    assert titled(loaded) == [
        ("Wool Hat", "Warm.\n\nSmall, WH-1"),
        ("Wool Hat", "Warm.\n\nLarge, WH-2"),
        ("Coat", "Dry.\n\nRC-1"),
    ]
    assert [record["metadata"]["variant barcode"] for record in loaded.records] == ["501", "", ""]
    assert (loaded.empty, loaded.notes[-1].endswith("left out 2 drafts")) == (1, True)


@pytest.mark.parametrize(
    ("name", "content", "text"),
    [
        ("woo.csv", "ID,Name,Description,Short description\n1,Hat,B.\\nC.,A.", "A.\n\nB.\nC."),
        ("feed.txt", "id\ttitle\tdescription\tbrand\n1\tHat\tWarm.\tAcme", "Warm.\n\nAcme"),
        ("amazon.txt", "item-name\titem-description\tprice\nHat\tWarm.\t9", "Warm."),
        ("shop.json", '{"products": [{"title": "Hat", "body_html": "Warm."}]}', "Warm."),
        ("shop.jsonl", '{"productName": "Hat", "descriptionHtml": "Warm."}', "Warm."),
        ("a.json", '[{"title": {"rendered": "Hat"}, "content": {"rendered": "Warm."}}]', "Warm."),
        ("help.json", '[{"title": "Hat", "description": "Brief.", "body": "Warm."}]', "Warm."),
    ],
)  # fmt: skip
def test_an_exports_own_columns_are_known(load, name, content, text):
    assert titled(load(name, content)) == [("Hat", text)]


def test_a_products_name_is_searched_whichever_column_has_its_text(load):
    [record] = load("a.csv", "Name,Blurb\nHat,Warm.", Loader(["blurb"])).records
    assert (record["title"], record["metadata"]) == ("Hat", {"name": "Hat"})
    assert titled(load("a.jsonl", '{"name": {"first": "Ann"}, "text": "Hi."}')) == [("", "Hi.")]


def test_the_link_is_the_page_that_a_person_opens():
    assert link_of({"url": "/api/1.json", "html_url": "/hc/1"}) == "/hc/1"
    assert link_of({"html_url": "", "link": 7, "product url": "/hat"}) == "/hat"


@pytest.mark.parametrize(
    "mark", [{"draft": True}, {"Published": "-1"}, {"state": "draft"}, {"post_status": "trash"}]
)
def test_a_row_that_is_a_draft_is_left_out_and_counted(tmp_path, mark):
    rows = [{"text": "Not yet.", **mark}, {"text": "Out.", "draft": False, "published": "2024"}]
    (path := tmp_path / "a.json").write_text(json.dumps(rows))
    skipped = []
    kept = read_rows(path, on_skip=lambda where, kind: skipped.append((where[-6:], kind)))
    assert ([row.data for row in kept], skipped) == (rows[1:], [("item 1", "draft")])
    assert [row.data for row in read_rows(path, keep_drafts=True)] == rows


@pytest.mark.parametrize(
    "matter",
    ["---\ndraft: true # later\n---", "+++\ndraft = true\n+++", "---\n\npublished: False\n---"],
)
def test_a_page_that_is_a_draft_is_counted_and_is_no_error(load, matter):
    loaded = load("a.md", f"{matter}\nNot yet.")
    assert (loaded.records, loaded.errors) == ([], [])
    assert [note.partition(": ")[2] for note in loaded.notes] == ["left out 1 draft"]


def test_a_folder_of_markdown_has_nothing_to_be_said_of_it(tmp_path):
    (tmp_path / "a.md").write_text("---\ndraft: false\n---\nOù est le café?")
    loaded = Loaded(tmp_path)
    assert (loaded.texts, loaded.notes) == (["Où est le café?"], [])


def test_hidden_rows_and_columns_are_left_out_but_for_ids(load):
    def hide(book):
        book.active.row_dimensions[3].hidden = True
        book.active.column_dimensions.group("C", "D", hidden=True)
        book.active.column_dimensions["A"].hidden = True

    rows = [["id", "text", "cost", "note", "size"], [1, "Shown.", 4, "x", "S"], [2, "Hidden."]]
    loaded = load("a.xlsx", workbook(hide, S=rows))
    assert loaded.records == [{"id": "1", "title": "", "text": "Shown.", "metadata": {"size": "S"}}]
    assert [note.partition(": ")[2] for note in loaded.notes[-2:]] == [
        "left out 2 hidden columns",
        "left out 1 hidden row",
    ]


@pytest.mark.parametrize(
    ("last", "is_total"),
    [
        ("Total;2 answers;12", True),
        ("Grand total:;;1.200,50", True),
        ("合计;;", True),
        (";Total;12", True),
        ("Total;The sum of all.;3", False),
        ("Total;15 euros;", False),
        ("Totally;;3", False),
    ],
)
def test_a_total_row_is_left_out_and_a_row_about_totals_is_not(tmp_path, last, is_total):
    (path := tmp_path / "a.csv").write_text(f"question;answer;views\nLeak?;Return it.;5\n{last}")
    assert len(list(read_rows(path))) == 2 - is_total


def test_a_judgement_of_the_query_total_is_no_total(tmp_path):
    for ids in (("7", "8"), ("a7", "a8")):
        (path := tmp_path / "a.csv").write_text("query,id,label\nsum,{},1\ntotal,{},2".format(*ids))
        assert len(list(read_rows(path))) == 2


def test_an_id_that_a_spreadsheet_has_rounded_is_a_bad_row(load):
    loaded = load("a.csv", "id;text\n1.23457E+12;a\n1,23457E+12;b\n1E3;c")
    assert (loaded.texts, len(loaded.errors)) == (["c"], 2)
    assert "rounded its id" in loaded.errors[0]


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ('{{< toc >}}\n\n{{% term id="b" name="Burr" %}} A ring. {{% /term %}}', "Burr: A ring."),
        ('A {{< tip text="pod" id="p" >}} [runs]({{< ref "run.md" >}}).', "A pod runs."),
        ('[TOC]\n\n{% hint style="info" %}\nBoil it.\n{% endhint %}', "Boil it."),
        (":::tip\nBoil it.\n:::", "Boil it."),
        ("{% highlight sh %}\n# list\nls\n{% endhighlight %}", "```\n# list\nls\n```"),
        ("Type `{{< toc >}}`.\n\n    {% raw %}", "Type {{< toc >}}.\n\n```\n{% raw %}\n```"),
    ],
)
def test_a_site_generators_tags_are_not_text(load, source, text):
    assert load("a.md", source).texts == [text]


@pytest.mark.parametrize(
    ("html", "text"),
    [
        (
            "<div id=breadcrumb-section><a href=a>People</a></div>"
            "<div class=page-metadata>Created by Sam</div><p>Sixteen weeks.",
            "Sixteen weeks.",
        ),
        ("<div id=breadcrumbs><h2>Trails</h2><p>Turn them on.</div>", "Turn them on."),
        ("<button>To Iran?</button><div>No.</div>", "To Iran?\n\nNo."),
        ("<button>Returns</button><div><p>Free.</div><button>Copy</button>", "Returns\n\nFree."),
        (
            "<table>" + "<tr><td><a href=/a>A steel kettle for two</a><td>$9" * 3,
            "|  |  |\n| --- | --- |" + "\n| A steel kettle for two | $9 |" * 3,
        ),
        (
            "".join(f"<ul>{f'<li>{before}<a href=/a>A steel kettle for two</a>{after}' * 3}</ul>"
                    for before, after in (("1. ", ""), ("", " $9"))),
            "\n".join(["- A steel kettle for two $9"] * 3),
        ),
    ],
    ids=lambda value: value[:20],
)  # fmt: skip
def test_a_page_keeps_its_questions_and_prices_and_loses_its_bylines(load, html, text):
    assert load("a.html", html).texts == [text]


def test_a_heading_has_the_anchor_that_its_page_gives_it(load):
    content = (
        '# Limits<a name="quotas"></a>\n## Time\nA.\n\n<a id="mem"></a>\n\n## Memory\nB.\n'
        '## <a name="io"></a> Disk\nC.\n# Other<a name="rest"></a>\nD.'
    )
    records = load("a.md", content).records
    assert [record["metadata"]["anchor"] for record in records] == ["time", "mem", "io", "rest"]


def test_each_block_of_a_passage_knows_its_line(load):
    content = "# Care\n\nRinse\nit.\n\n\n- Dry.\n- Store.\n\n| A | B |\n|-|-|\n| 1 | 2 |\n| 3 | 4 |"
    [record] = load("a.md", content).records
    offsets = [record["text"].index(part) for part in ("it.", "Dry", "Store", "| 3")]
    assert [line_at(record["metadata"], offset) for offset in offsets] == [3, 7, 8, 13]
    assert source_at(record["metadata"], offsets[2]).endswith("a.md:8")
    assert source_at({"source": "https://a.example:8080", "line": 3}, 0) == "https://a.example:8080"


def test_decomposed_accents_do_not_shift_the_lines(load):
    [record] = load("a.md", "Cafe\u0301 cre\u0300me.\n\nTea.").records
    assert line_at(record["metadata"], record["text"].index("Tea")) == 3


def test_a_linked_folder_is_named_and_not_read(tmp_path):
    for name in ("docs/real", "other"):
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "a.md").write_text(name)
    for link, target in (("alias", "real"), ("more", "../other"), ("up", ".."), ("real/x", "..")):
        (tmp_path / "docs" / link).symlink_to(target)
    loaded = Loaded(tmp_path / "docs")
    assert [one["metadata"]["document"] for one in loaded.records] == ["real/a.md"]
    assert all(name in " ".join(loaded.notes) for name in ("alias", "more", "up"))
