import itertools

import pytest
from click.testing import CliRunner

from rerank import InputError, ModelError, Reranker, Searcher, adapt
from rerank.cli import main
from rerank.evaluation.labels.queries import read_query_log
from rerank.scorers.light.folder import ModelFolder
from rerank.training import adaptation, loop
from rerank.training.mining.collection import Document
from rerank.training.mining.corpus_queries import corpus_groups, faq_drills
from tests.format_1 import FIXTURES

TINYBERT = "cross-encoder/ms-marco-TinyBERT-L2-v2"


@pytest.fixture
def index(towns, monkeypatch):
    monkeypatch.setattr(
        adaptation, "_MOST_GROUPS", 150
    )  # ends the run early, whatever the clock says
    Searcher("towns").add(towns)
    return "towns"


def test_a_better_model_is_written_with_its_verdict(index, tmp_path):
    out = tmp_path / "adapted"
    (tmp_path / "log.txt").write_text("who built the canal\n\nrooms in the tower\n", "utf-16")
    flags = ["--teacher", TINYBERT, "--cache", tmp_path, "--queries", tmp_path / "log.txt"]
    done = CliRunner().invoke(
        main, list(map(str, ["adapt", "--index", index, "--out", out, *flags]))
    )
    assert done.exit_code == 0, done.output
    assert "agreement with the teacher, not accuracy" in done.stderr
    verdict = ModelFolder(out).info.training["adapted"]
    assert verdict["after"] > verdict["before"] > 0.5
    assert "town7 " in Searcher(index, reranker=Reranker(out)).ask("rooms of town7")[0].text
    rarity = [ModelFolder(model).lexicon.describe(["rooms"])[2][0] for model in ("decatt", out)]
    assert rarity[1] < 0.7 * rarity[0]


@pytest.mark.parametrize("name", ["model-v1", "model-v2"])
def test_an_adapted_model_keeps_its_format(index, tmp_path, name, monkeypatch):
    # Whether a random network gets better is chance, and is not the point here.
    rising = itertools.count()
    monkeypatch.setattr(adaptation, "_agreement", lambda *_: next(rising))
    assert adapt(
        index, tmp_path / "new", model=FIXTURES / name, teacher=TINYBERT, cache=tmp_path
    ).kept
    assert ModelFolder(tmp_path / "new").info.format_version == int(name[-1])
    assert (
        "town7 "
        in Searcher(index, reranker=Reranker(tmp_path / "new")).ask("rooms of town7")[0].text
    )


def test_a_worse_model_is_not_written(index, tmp_path, monkeypatch):
    def backwards(network, config):
        import torch

        return [torch.optim.AdamW(network.parameters(), 0.05, maximize=True)]

    monkeypatch.setattr(loop, "_optimizers", backwards)
    result = adapt(index, tmp_path / "adapted", teacher=TINYBERT, cache=tmp_path)
    assert result.after < result.before
    assert not result.kept
    assert not (tmp_path / "adapted").exists()


def test_what_cannot_work_is_refused(index, tmp_path):
    out = tmp_path / "adapted"
    Searcher("small").add(["one", "two"])
    with pytest.raises(InputError, match="2 records, too few"):
        adapt("small", out)
    with pytest.raises(InputError, match="Allow more minutes"):
        adapt(index, out, minutes=1e-9, cache=tmp_path)
    with pytest.raises(InputError, match="holds no queries"):
        adapt(index, out, queries=[" "])
    (tmp_path / "log.txt").touch()
    with pytest.raises(InputError, match=r"log\.txt holds no queries"):
        adapt(index, out, queries=tmp_path / "log.txt")
    (tmp_path / "thesis.txt").touch()
    with pytest.raises(ModelError, match="not a model folder"):
        adapt(index, tmp_path)


def test_logged_queries_and_titles_both_make_groups(tmp_path):
    (tmp_path / "log.csv").write_text("when;Query\n1;descale it\n2;descale it\n")
    documents = [Document(f"How to descale part{n % 6}?", f"Answer {n}.") for n in range(18)]
    logged, titled, *_ = corpus_groups(documents, read_query_log(tmp_path / "log.csv"), 0)
    assert (logged.query, logged.labels) == ("descale it", [])
    assert titled.labels == [int(text.startswith(titled.id)) for text in titled.texts]
    assert titled.labels.count(0) >= 3


def test_only_a_faq_is_drilled_on_its_titles():
    def documents(mark):
        return [Document(f"How to descale part{n}{mark}", f"Answer {n}.") for n in range(12)]

    assert faq_drills(documents(""), 0) == []
    drills = faq_drills(documents("?"), 0)
    assert len({group.query for group in drills}) > 100
    assert all(group.texts[group.labels.index(1)].startswith(group.id) for group in drills)
