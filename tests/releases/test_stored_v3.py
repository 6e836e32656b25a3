"""What release 3 itself wrote opens whole. Never regenerate these fixtures."""

import json
import shutil

import pytest

from rerank import Reranker, Searcher
from rerank.vectors.sentence_encoder import SentenceEncoder
from tests.format_1 import FIXTURES
from tests.indexer.test_compatibility import restore
from tests.releases.stored_v3 import FILES, TEXTS, contents, profiled

STORED = FIXTURES / "release-3"
EXPECTED = json.loads((STORED / "expected.json").read_bytes())


on_both_backends = pytest.mark.parametrize("backend", ["embedded", "server"])


@pytest.fixture
def place(backend, home, request):
    if backend == "embedded":
        shutil.copytree(STORED / "home", home)
        return {"index": "release-3-faq"}
    _, client, name = map(request.getfixturevalue, ("knn_url", "es_client", "es_index"))
    restore(STORED / "server-index.json", client, name)
    return {"index": name, "es": client}


@on_both_backends
def test_an_index_has_its_documents_sentences_filters_and_vectors(backend, place):
    assert contents(**place) == EXPECTED[backend]
    report = Searcher(**place).add([{"id": "007", "text": "Keep it."}])
    assert (report.encoded, Searcher(**place).info()["candidates"]) == (1, 5)


@on_both_backends
def test_an_index_syncs_with_its_folder_with_no_duplicate_and_no_loss(backend, place, tmp_path):
    """The folder is no longer where release 3 read it, and one of its files was edited."""
    (tmp_path / "handbook/parts").mkdir(parents=True)
    for name, content in FILES.items():
        (tmp_path / "handbook" / name).write_text(content.replace("twice", "once"))
    expected = [one["text"].replace("twice", "once") for one in EXPECTED[backend]["records"]]
    searcher = Searcher(**place)
    for removed in (1, 0):
        assert searcher.add(tmp_path / "handbook", prune=True).removed == removed
        assert sorted(one["text"] for one in searcher.export()) == sorted(expected)


def test_a_profile_weighs_as_it_did():
    assert profiled(STORED / "profile.json") == pytest.approx(EXPECTED["profile"], abs=1e-3)


def test_the_cache_spares_the_encoder(home, monkeypatch):
    shutil.copytree(STORED / "home", home)
    reranker, encode, encoded = Reranker(encoder=True), SentenceEncoder.encode, []

    def noted(self, texts, **options):
        encoded.extend(texts)
        return encode(self, texts, **options)

    monkeypatch.setattr(SentenceEncoder, "encode", noted)
    ranking = reranker.rank("money back", TEXTS)
    assert (ranking[0].index, ranking.notices, encoded) == (1, [], ["money back"])
