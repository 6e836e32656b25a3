"""What the first stage got right stays right."""

import dataclasses
import pickle
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rerank import InputError, Reranker
from rerank.ranking.candidates import read_candidates
from rerank.ranking.profile import Profile
from rerank.ranking.signals import SIGNALS
from rerank.text.markup import without_markup
from rerank.vectors.encoder_files import ENGLISH, MULTILINGUAL
from rerank.vectors.source import EncoderInfo, Similarities
from tests.ranking.support import ANSWER, KETTLE, QUESTION, Numbers, as_hits, order, run_python

VIETNAMESE = [
    "Đun sôi giấm với nước trong ấm rồi tráng lại bằng nước sạch.",
    "Thời hạn bảo hành là hai năm kể từ ngày mua hàng.",
    "Để tẩy cặn vôi, hãy vệ sinh ấm đun nước thường xuyên.",
]


def test_the_model_reorders_only_between_cliffs():
    hits = as_hits(["-9", "-1", "1", "5", "9"], [700, 7, 6, 0.07, 0.06])
    assert order(Reranker(Numbers()).rank("q", hits)) == [0, 2, 1, 4, 3]
    assert order(Reranker("none", refine=Numbers()).rank("q", hits)) == [0, 2, 1, 4, 3]
    assert order(Reranker(Numbers(), refine=Numbers(-1)).rank("q", hits)) == [0, 1, 2, 3, 4]


def test_a_weight_of_0_is_the_model_alone_for_a_reranker_or_for_one_call():
    hits = as_hits(["-9", "1", "9"], [700, 7, 0.07])
    alone = Reranker(Numbers(), first_stage_weight=0, refine=Numbers())
    assert order(alone.rank("q", hits)) == [2, 1, 0]
    assert order(alone.rank("q", hits, first_stage_weight=0.1)) == [0, 1, 2]
    assert order(Reranker(Numbers()).rank("q", hits, first_stage_weight=0)) == [2, 1, 0]


def test_a_score_of_0_is_no_cliff():
    assert order(Reranker(Numbers()).rank("q", as_hits(["-5", "5"], [3.0, 0.0]))) == [1, 0]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.floats(-9, 9), st.floats(1, 2), st.integers(0, 3)), min_size=1))
def test_scores_fall_with_the_order_and_their_parts_add_up(rows):
    scores = [score * 100.0**tier for _, score, tier in rows]
    ranking = Reranker(Numbers()).rank("q", as_hits([str(row[0]) for row in rows], scores))
    tiers, found = [rows[hit.index][2] for hit in ranking], [hit.score for hit in ranking]
    assert tiers == sorted(tiers, reverse=True) and found == sorted(found, reverse=True)
    assert found == pytest.approx([1 / (1 + np.exp(-sum(hit.parts.values()))) for hit in ranking])


def test_close_cosines_are_not_erased_as_close_bm25_scores_are():
    hits, reranker = as_hits(["0", "1", "2"], [0.83, 0.82, 0.81]), Reranker(Numbers())
    assert order(reranker.rank("q", hits)) == [2, 1, 0]
    assert order(reranker.rank("q", hits, first_stage="vector")) == [0, 1, 2]
    with pytest.raises(InputError, match='"bm25", "vector" or "hybrid"'):
        reranker.rank("q", hits, first_stage="knn")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [np.float16, np.float32, np.int8, np.uint8, Fraction, int])
def test_a_score_may_be_any_kind_of_number(kind):
    ranking = Reranker(Numbers()).rank("q", as_hits(["2", "1"], [kind(3), kind(2)]))
    assert [hit.first_stage_score for hit in ranking] == [3.0, 2.0]


def test_a_new_signal_needs_only_its_function_and_a_weight(monkeypatch):
    def brevity(hits):
        return [-len(hit.text) for hit in hits.read]

    monkeypatch.setitem(SIGNALS, "brevity", brevity)
    reranker, texts = Reranker(Numbers()), ["1.000", "0"]
    assert order(reranker.rank("q", texts)) == [0, 1]
    profile = Profile(Profile().weights | {"brevity": 0.5})
    reranker.cascade = dataclasses.replace(reranker.cascade, profile=profile)
    assert [hit.parts["brevity"] for hit in reranker.rank("q", texts)] == [-0.5, -2.5]


@pytest.mark.parametrize("question", ["kettle", "水壶"])
def test_a_vectors_weight_is_its_encoders_whatever_the_script(question):
    def part(encoder):
        hits = read_candidates(["0"])
        hits.similarities = Similarities([1.0], EncoderInfo(encoder, False))
        return Reranker(Numbers()).rank(question, hits)[0].parts["vector"]

    assert part(ENGLISH) == pytest.approx(4.4 * 0.45)
    assert part(MULTILINGUAL) == part(f"/copies/{MULTILINGUAL}") == pytest.approx(2.3 * 0.2)


def test_a_mapping_may_call_its_score_score():
    hits = [{"text": "-1", "score": 900}, {"text": "1", "score": 1.5}]
    assert [hit.first_stage_score for hit in Reranker(Numbers()).rank("q", hits)] == [900, 1.5]


@pytest.mark.parametrize(
    ("question", "texts"),
    [
        (
            "when does order 4412402 ship",
            ["Order 4412428 ships in 7 days.", "Order 4412402 ships in 2 days."],
        ),
        (
            "upgrade notes for version 1.2",
            ["Upgrade notes for version 2.1", "Upgrade notes for version 1.2"],
        ),
        ("install the C++ SDK", ["Install the C SDK", "Install the C# SDK", "Install the C++ SDK"]),
        ("β blockers", ["Kettles boil water.", "β blockers slow the heart."]),
        ("5 µg dose", ["Kettles boil water.", "The usual dose is 5 µg a day."]),
    ],
)
def test_the_last_text_is_put_first(reranker, question, texts):
    ranking = reranker.rank(question, texts)
    assert (ranking[0].text, ranking.notices) == (texts[-1], [])
    assert ranking[0].score > ranking[1].score


def test_notes_on_another_version_are_no_answer(reranker):
    texts = ["What's New In Python 3.11", "This article explains the new features in Python 3.11."]
    assert reranker.rank("what's new in Python 3.11", texts).answered
    assert not reranker.rank("what's new in Python 3.13", texts).answered


def test_a_near_miss_stays_below_the_exact_code_unless_a_cliff_or_a_weight_of_0_says_so():
    class Longest:
        def score(self, query, texts):
            return [len(text) / 10 for text in texts]

    texts = ["v 3.14.2", "Hose 3.4.12 ships today.", "Everything of ours ships within two days."]
    question, reranker = "when does 3.14.2 ship", Reranker(Longest())
    ranking = reranker.rank(question, as_hits(texts, [1, 1, 1]))
    assert order(ranking) == order(reranker.rank(question, texts)) == [2, 0, 1]
    assert ranking[2].parts["near_miss"] < 0 == ranking[1].parts["near_miss"]
    assert order(Reranker(Longest(), refine=Longest()).rank(question, texts)) == [2, 0, 1]
    assert order(reranker.rank(question, as_hits(texts, [1, 100, 1]))) == [1, 2, 0]
    assert order(reranker.rank(question, texts, first_stage_weight=0)) == [2, 1, 0]


@pytest.mark.parametrize(
    ("question", "texts", "answered"),
    [
        ("new in Python 3.13", ["New in Python", "New in Python 3.9"], False),
        ("new in Python 3.11", ["New in Python 3.9", "Fixed in 3.11.4"], True),
        ("new in Python 3.1", ["New in Python 3.11"], False),
        ("pack of KX-1382-A", ["Bolt KX-1382-B"], False),
        ("pack of KX-1382-A", ["Bolt KX-1382-B", "Bolt kx1382a"], True),
        ("when does order 4412402 ship", ["Order 4412428 ships today."], False),
        ("when does order 4412402 ship", ["Orders ship in 2 days."], True),
        ("can I return it after 45 days", ["Not after 30 days."], True),
        ("may I send 2.5 kg, or 10000 euros", ["Up to 1.5 kg, worth 25000 euros."], True),
        ("ＫＸ-１３８２-Ａ 水壶保修几年", ["KX-1383-A 水壶保修两年。"], False),
        ("KX-1382-A 水壶保修几年", ["型号ＫＸ－１３８３－Ａ保修两年。"], False),
        ("KX-1382-A 水壶保修几年", ["KX-1383-A", "ＫＸ-１３８２-Ａ 水壶保修两年。"], True),
        ("40mg/day of folic acid", ["Take 40 mg of folic acid.", "Or 100iu/day."], True),
        ("is 500mg or 2.5kg too much", ["Take 250mg, or 500 mg.", "The maximum is 1.5kg."], True),
        ("a 5000mAh battery", ["It has 4000 mAh and 2000W."], False),
        ("bottle 750 ml", ["Steel bottle 500ml", "Steel bottle 750ml"], True),
        ("bottle 900 ml", ["Steel bottle 500ml", "Steel bottle 750ml"], False),
        ("can I upload a 10 GB file", ["Files may be up to 5 GB."], True),
        ("a laptop under 2 kg", ["This laptop weighs 1.2 kg."], True),
        ("part 4412B", ["Part 4413B"], False),
    ],
)
def test_only_similar_identifiers_or_sizes_are_no_answer(question, texts, answered):
    class Sure:
        def score(self, query, texts):
            return [9.0] * len(texts)

    ranking = Reranker(Sure()).rank(question, texts)
    assert (ranking.answered, not ranking.notices) == (answered, answered)


@pytest.mark.parametrize(
    ("question", "texts", "language"), [("cách tẩy cặn vôi", VIETNAMESE, "vi")]
)
def test_another_language_keeps_the_first_stages_order(reranker, question, texts, language):
    for hits in (as_hits(texts), texts):
        ranking = reranker.rank(question, hits)
        assert order(ranking) == [0, 1, 2] and "does not read the language" in ranking.notices[0]
        assert (ranking.skipped, ranking.answered) == ("unreadable-query", None)
    assert ranking.language == language
    assert order(Reranker(language="en", first_stage_weight=0).rank(question, texts))[0] == 2
    assert not reranker.rank("descale my Grünwerk Zqx kettle", as_hits(KETTLE)).notices


def test_text_in_markup_ranks_as_the_plain_text_does(reranker):
    wrapped = [f'<p><span style="font-weight: 400; color: #333">{t}</span></p>' for t in KETTLE]
    for question in (QUESTION, "font color"):
        assert reranker.relevance(question, wrapped) == reranker.relevance(question, KETTLE)
    assert reranker.rank(QUESTION, wrapped)[0].text == wrapped[KETTLE.index(ANSWER)]
    links = reranker.explain("limescale", wrapped[2])["alignment"]
    assert wrapped[2][slice(*links[0]["text_span"])] == "limescale"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Use the <table> element, or List<b>.", "Use the <table> element, or List<b>."),
        ("<p>a List<String> if x < 3 &amp;&amp; y</p>", "a List<String> if x < 3 & & y"),
        ("<style>p {color: red}</style><!-- draft -->one<BR/>two", "one two"),
    ],
)
def test_only_markup_is_blanked(text, words):
    assert without_markup(text).split() == words.split()
    assert len(without_markup(text)) == len(text)


def test_a_reranker_pickles_with_its_options(tmp_path):
    reranker = Reranker("abcnn3", first_stage_weight=0.6, refine="none")
    wanted = reranker.rank(QUESTION, as_hits(KETTLE)).to_dict()
    (tmp_path / "saved").write_bytes(pickle.dumps((reranker, as_hits(KETTLE), wanted)))
    run_python(f"""
        import pathlib, pickle
        saved = pathlib.Path({str(tmp_path / "saved")!r}).read_bytes()
        reranker, hits, wanted = pickle.loads(saved)
        assert reranker.rank({QUESTION!r}, hits).to_dict() == wanted
    """)
