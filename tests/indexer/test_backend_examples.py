import runpy
import sys

import pytest

from rerank import Searcher
from tests.indexer.support import EXAMPLES


@pytest.mark.parametrize("script", ["backend_sync.py", "backend_async.py"])
def test_the_example_answers(script, es_url, es_index, monkeypatch, capsys):
    Searcher(es_index, es=es_url).add(EXAMPLES / "faq.jsonl")
    monkeypatch.setattr(sys, "argv", [script, es_url, es_index, "how do I descale the kettle?"])
    runpy.run_path(str(EXAMPLES / script), run_name="__main__")

    lines = capsys.readouterr().out.splitlines()
    assert (len(lines), lines[0].split()[0]) == (5, "descale")
