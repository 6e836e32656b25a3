"""The passages of deleted files are counted, and removed only when that is asked for."""

import pytest
from click.testing import CliRunner

from rerank import InputError
from rerank.cli import main
from tests.indexer.support import flags
from tests.indexer.test_sync import POLICY, parsed_here, texts, write  # noqa: F401


def test_prune_touches_only_what_came_from_that_folder(searcher, tmp_path):
    docs = write(tmp_path / "docs", sub__a_md=POLICY, b_html="<p>Stays.", c_md="Unreadable.")
    other = write(tmp_path / "docs2", sub__a_md="Other.")
    searcher.add([docs, other])
    searcher.add(["A record."])
    for path in (docs / "sub/a.md", other / "sub/a.md", docs / "c.md"):
        path.unlink()
    (docs / "c.md").symlink_to("nowhere")

    notice = searcher.add(docs, allow_errors=True).notices[-1]
    assert "2 passage(s) are from 1 deleted file(s)" in notice and "--prune" in notice
    assert searcher.add(docs, prune=True, dry_run=True, allow_errors=True).removed == 2
    assert len(texts(searcher)) == 6
    assert searcher.add(docs, prune=True, allow_errors=True).removed == 2
    assert texts(searcher) == ["A record.", "Other.", "Stays.", "Unreadable."]


def test_the_last_file_can_be_pruned(searcher, place, tmp_path):
    searcher.add(docs := write(tmp_path / "docs", a_md=POLICY))
    (docs / "a.md").unlink()
    result = CliRunner().invoke(main, ["index", str(docs), "--prune", *flags(place)])
    assert (result.exit_code, texts(searcher)) == (0, [])
    assert "Removed 2 old passages." in result.output


def test_only_a_folder_can_be_pruned(searcher):
    with pytest.raises(InputError, match="folder"):
        searcher.add(["text"], prune=True)
