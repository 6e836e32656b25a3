"""What release 3 itself wrote opens whole. Never regenerate these fixtures."""

import json
import shutil

import pytest

from rerank import Reranker, Searcher
from rerank.vectors.sentence_encoder import SentenceEncoder
from tests.format_1 import FIXTURES
from tests.indexer.test_compatibility import restore
from tests.releases.stored_v3 import TEXTS, contents, profiled

STORED = FIXTURES / "release-3"
EXPECTED = json.loads((STORED / "expected.json").read_bytes())


@pytest.mark.parametrize("backend", ["embedded", "server"])
def test_an_index_has_its_documents_sentences_filters_and_vectors(backend, home, request):
    place = {"index": "release-3-faq"}
    if backend == "embedded":
        shutil.copytree(STORED / "home", home)
    else:
        _, client, name = map(request.getfixturevalue, ("knn_url", "es_client", "es_index"))
        restore(STORED / "server-index.json", client, name)
        place = {"index": name, "es": client}
    assert contents(**place) == EXPECTED[backend]
    report = Searcher(**place).add([{"id": "007", "text": "Keep it."}])
    assert (report.encoded, Searcher(**place).info()["candidates"]) == (1, 5)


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
