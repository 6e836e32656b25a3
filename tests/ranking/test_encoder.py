"""`Reranker(encoder=…)`, a caller's own similarities, and refiners that add."""

import asyncio
import pickle
import time

import numpy as np
import pytest

from rerank import InputError, ModelError, Reranker
from rerank.ranking import profile
from rerank.scorers.base import CustomScorer
from rerank.vectors.encoder_files import MULTILINGUAL
from rerank.vectors.sentence_encoder import SentenceEncoder
from tests.encoders import Indifferent, save_encoder
from tests.ranking.support import Numbers, as_hits, order, run_python
from tests.ranking.test_first_stage import VIETNAMESE

TEXTS = ["A kettle.", "A parcel.", "The warranty.", "Descale it.", "A guarantee."]


@pytest.fixture
def encoder(tmp_path):
    return save_encoder(tmp_path / "encoder")


def test_only_the_best_are_encoded_and_they_stay_above_the_rest(encoder):
    ranking = Reranker(Indifferent(), encoder=encoder, encoder_top=3).rank("guarantee", TEXTS)
    assert order(ranking)[0] == 2 and order(ranking)[3:] == [3, 4]
    assert ["vector" in hit.parts for hit in ranking] == [True] * 3 + [False] * 2
    scores = [hit.score for hit in ranking]
    assert scores == sorted(scores, reverse=True) and 1 > scores[2] > scores[3] > 0


def test_relevance_has_the_vectors_part_only_where_every_hit_is_encoded(encoder):
    def relevance(texts, **options):
        reranker = Reranker(Indifferent(), encoder=encoder, **options)
        ranking = sorted(reranker.rank("guarantee", texts), key=lambda hit: hit.index)
        assert [hit.relevance for hit in ranking] == reranker.relevance("guarantee", texts)
        return [hit.relevance for hit in ranking]

    assert relevance(TEXTS, encoder_top=3) == relevance(TEXTS) == [0.5] * 5
    every = relevance(TEXTS, encoder_top=None)
    assert every[2] > 0.5 > every[0] and relevance(TEXTS[2:3], encoder_top=None) == [every[2]]


def test_cliffs_and_codes_outrank_the_vectors(encoder):
    reranker = Reranker(Indifferent(), encoder=encoder)
    assert order(reranker.rank("guarantee", as_hits(TEXTS[:3], [70, 7, 6.9]))) == [0, 2, 1]
    texts = ["guarantee 1.2", "parcel 1.3"]
    assert order(reranker.rank("guarantee guarantee 1.3", texts)) == [1, 0]


def test_the_default_encoder_needs_no_torch_is_quiet_and_ranks_the_same_cold_or_warm():
    done = run_python("""
        import json, os, sys, tempfile
        sys.modules["torch"] = None
        from rerank import Reranker

        texts = [json.loads(line)["answer"] for line in open("examples/faq.jsonl")]
        question, reranker = "I want my money back", Reranker(encoder=True)
        reranker.rank("another", texts[::3])  # so that the cache is partly warm
        mixed, warm = (reranker.rank(question, texts) for _ in range(2))
        os.environ["RERANK_ENCODER_CACHE_MB"] = "0"
        assert mixed == warm == Reranker(encoder=True).rank(question, texts)
        assert "send anything back" in warm[0].text and not warm.notices

        chinese = ["水壶保修两年。", "快递三天送达。"]
        ranking = reranker.rank("水壶保修多久", chinese)
        assert list(ranking) == list(Reranker().rank("水壶保修多久", chinese))
        assert "The encoder was left out" in ranking.notices[0]
        assert reranker.rank("πώς καθαρίζω τον βραστήρα", texts).skipped == "unreadable-query"
    """)
    assert done.stderr == ""


def test_a_multilingual_encoder_ranks_a_language_that_the_model_lacks():
    reranker = Reranker(encoder=MULTILINGUAL)
    greek = ["Η εγγύηση ισχύει για δύο χρόνια.", "Τα άλατα αφαιρούνται με ξύδι και ζεστό νερό."]
    for question, texts, best in (
        ("πώς καθαρίζω τα άλατα", greek, 1),
        ("sản phẩm được bảo hành bao lâu", VIETNAMESE, 1),
    ):
        ranking = reranker.rank(question, as_hits(texts))
        assert (ranking[0].index, ranking.skipped, ranking[0].parts["model"]) == (best, None, 0)
        assert ranking.notices[0].endswith("the encoder and the first stage ranked.")


def test_a_late_encoder_leaves_the_models_order_and_keeps_what_it_has_done(encoder, monkeypatch):
    reranker, real = Reranker(Indifferent(), encoder=encoder, threads=1), SentenceEncoder.encode
    clock, encoded = [time.perf_counter()], []

    def slow(self, texts, questions=False, **options):
        clock[0] += 10 * (not questions)
        encoded.extend([] if questions else texts)
        return real(self, texts, questions=questions, **options)

    monkeypatch.setattr(SentenceEncoder, "encode", slow)
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    late = reranker.rank("guarantee", TEXTS, timeout=25)
    assert (order(late), late.skipped) == ([0, 1, 2, 3, 4], None) and "timeout" in late.notices[0]
    assert order(reranker.rank("guarantee", TEXTS, timeout=25))[:2] == [2, 4]
    assert sorted(encoded) == sorted(TEXTS)


def test_it_pickles_and_works_without_a_model(encoder):
    reranker = pickle.loads(pickle.dumps(Reranker("none", encoder=encoder)))
    assert order(reranker.rank("chalky", TEXTS))[0] == 3
    with pytest.raises(InputError, match="encoder must be True"):
        Reranker(encoder=384)
    with pytest.raises(ModelError, match="no encoder in"):
        Reranker(encoder="./nowhere")


def test_a_callers_similarities_count_for_every_hit_and_nothing_is_encoded(encoder, home):
    reranker, cosines = Reranker(Indifferent(), encoder=encoder), np.float32([0.1, 0.9, 0.5])
    ranking = reranker.rank("kettle", TEXTS[:3], similarities=cosines)
    assert order(ranking) == [1, 2, 0] and ranking[0].relevance > 0.5 and not home.exists()
    assert asyncio.run(reranker.arank("kettle", TEXTS[:3], similarities=cosines)) == ranking
    assert reranker.rank_many([("kettle", TEXTS[:3])], similarities=[cosines]) == [ranking]
    assert reranker.rank("kettle", TEXTS[:2], similarities=[None, 0.9])[1].relevance == 0.5
    assert order(Reranker().rank("чайник", TEXTS[:3], similarities=cosines)) == [1, 2, 0]


@pytest.mark.parametrize(
    ("given", "message"),
    [([0.1], "1 were given"), ([0.1, 7], "unit length"), (["a", 1], "convert"), (0.5, "iterable")],
)
def test_wrong_similarities_are_refused(given, message):
    with pytest.raises(InputError, match=f"each of the 2 hits.*{message}"):
        Reranker().rank("kettle", TEXTS[:2], similarities=given)


def test_a_refiner_with_a_weight_adds_and_any_other_orders_alone():
    refiner, texts = CustomScorer(Numbers(-1)), ["3", "1", "2"]
    assert order(Reranker(Numbers(), refine=refiner).rank("q", texts)) == [1, 2, 0]
    refiner.name = "cross-encoder/ms-marco-MiniLM-L6-v2"
    alone, beside_vectors = profile.CROSS_ENCODERS["ms-marco-MiniLM-L6-v2"]
    best = Reranker(Numbers(), refine=refiner).rank("q", texts)[0]
    assert best.parts == {"model": 3, "first_stage": 0, "refine": pytest.approx(-3 * alone)}
    best = Reranker(Numbers(), refine=refiner).rank("q", texts, similarities=[1, 0, 0])[0]
    assert best.parts["refine"] == pytest.approx(-3 * beside_vectors)
    assert order(Reranker("none", refine=refiner).rank("q", texts)) == [1, 2, 0]


def test_a_refiner_never_mixes_hits_that_were_encoded_with_others(encoder):
    reranker = Reranker(Numbers(), encoder=encoder, encoder_top=2, refine=Numbers(-1))
    assert order(reranker.rank("kettle", ["3", "2", "1"])) == [1, 0, 2]
