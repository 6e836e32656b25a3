"""`ranking.answer`: one answer from the best hits, and whether it is sure."""

import json
import pickle
import shutil
from pathlib import Path

import pytest

from rerank import Reranker, Searcher
from rerank.scorers.light.folder import SHIPPED_ROOT
from rerank.search.as_json import results_json
from tests.encoders import save_encoder
from tests.indexer.support import EXAMPLES
from tests.service.harness import Broken, Stars

BEST = "The cord of the kettle is 75 cm long."
CORD = "how long is the cord of the kettle?"
RECORDS = [
    {"id": "title", "title": "How long is the cord of the kettle?", "text": ""},
    {
        "id": "near",
        "title": "Storing",
        "text": "Wind the cord under the kettle. A long rest is fine.",
    },
    {"id": "facts", "title": "Facts", "text": f"We ship on Mondays. {BEST} Lids come in red."},
]


def searcher_of(records, *model, vectors=None, **options):
    searcher = Searcher("faq", reranker=Reranker(*model, **options))
    searcher.add(records, vectors=vectors)
    return searcher


def test_it_is_no_bare_title_and_does_not_depend_on_the_page():
    searcher = searcher_of(RECORDS)
    ranking = searcher.ask(CORD)
    answer = ranking.answer
    assert (ranking[0].id, answer.id, ranking.answered) == ("title", "facts", True)
    assert answer.hit.text[answer.start : answer.end] == answer.text == BEST
    for page in ({"top_n": 0}, {"top_n": 1}, {"offset": 9}):
        assert searcher.ask(CORD, **page).answer == answer
    assert ranking[1:].answer == pickle.loads(pickle.dumps(ranking)).answer == answer
    assert json.loads(json.dumps(ranking.to_dict()))["answer"]["id"] == "facts"
    shown = results_json(ranking)["answer"]
    assert RECORDS[2]["text"][shown["start"] : shown["end"]] == BEST
    assert (shown["title"], shown["confidence"]) == ("Facts", answer.confidence)


def test_titles_alone_are_no_answer_and_rank_seeks_none():
    ranking = searcher_of(RECORDS[:1]).ask(CORD)
    assert (len(ranking), ranking.answer, ranking.answered) == (1, None, False)
    ranking = Reranker().rank(CORD, [BEST])
    assert (ranking.answer, ranking.answered) == (None, True)


@pytest.mark.parametrize(
    ("question", "entry", "text"),
    [
        ("how many days until my order arrives?", "delivery", "two to four working days"),
        ("how do I get the limescale out?", "descale", "white vinegar"),
        ("is the kettle dishwasher safe?", "kettle-clean", "No. Water would get"),
        ("why is it leaking?", "kettle-leak", "above the MAX line"),
        ("如何申請退貨", "zh-returns", "收货后三十天内"),
        ("保修期是多久", "zh-warranty", "保修两年"),
        ("what colours does the kettle come in?", None, None),
        ("do you ship to Canada?", None, None),
        ("可以开发票吗", None, None),
    ],
)
def test_the_example_faqs(question, entry, text):
    ranking = searcher_of(EXAMPLES / f"faq{'' if question.isascii() else '-zh'}.jsonl").ask(
        question
    )
    assert ranking.answered == bool(entry)
    assert not entry or (ranking.answer.id == entry and text in ranking.answer.text)


def test_our_own_manual_answers_with_a_row_under_its_header():
    searcher = searcher_of(Path(__file__).parents[2] / "docs/reference/commands.md")
    ranking = searcher.ask("what does the --timeout option do?")
    option, default, meaning = ranking.answer.text.splitlines()
    assert (option, default, ranking.answered) == ("option: --timeout SECONDS", "default: 1", True)
    assert meaning.startswith("meaning: How long a search waits")


def test_a_signature_is_not_the_answer_and_a_lone_shared_word_is_unsure():
    text = (
        "pickle.DEFAULT_PROTOCOL\n\nAn integer, the default protocol version used for pickling. "
        "May be less than HIGHEST_PROTOCOL. Currently the default protocol is 4."
    )
    slow = {
        "title": "Programming FAQ > Performance > My program is too slow. How do I speed it up?",
        "text": "See also\n\nThe wiki page devoted to performance tips.",
    }
    searcher = searcher_of([{"title": "pickle > pickle.DEFAULT_PROTOCOL", "text": text}, slow])
    assert "protocol is 4" in searcher.ask("What is the default pickle protocol?").answer.text
    assert not searcher.ask("How do I make my program wait for 5 seconds?").answered


def test_another_code_is_never_a_confident_answer():
    ranking = searcher_of(["The KX-1383-A has a warranty of two years."]).ask("KX-1382-A warranty")
    assert (ranking.answered, ranking.answer.confidence) == (False, 0)


def test_the_refiner_judges_the_best_few():
    class Likes(Stars):
        def score(self, query, texts):
            super().score(query, texts)
            return [9 if "90" in text else -9 for text in texts]

    records = [{"text": f"{BEST} {'Lids come in red. ' * 9}Our new cord is 90 cm long."}]
    assert searcher_of(records).ask(CORD).answer.text == BEST
    for model in ("decatt", "none"):
        searcher = searcher_of(records, model, refine=(refiner := Likes()))
        assert searcher.ask(CORD).answer.text == "Our new cord is 90 cm long."
        assert BEST in refiner.calls[-1][1] and len(refiner.calls[-1][1]) <= 8


def test_a_refiner_that_fails_leaves_the_light_models_answer():
    ranking = searcher_of(RECORDS, refine=Broken()).ask(CORD)
    assert ranking.answer.text == BEST
    assert ranking.answer.confidence == searcher_of(RECORDS).ask(CORD).answer.confidence
    assert "without the cross-encoder" in ranking.notices[-1]


@pytest.mark.parametrize(("model", "timeout"), [("none", None), ("decatt", 0)])
def test_without_a_model_it_goes_by_shared_words_and_claims_nothing(model, timeout):
    ranking = searcher_of(RECORDS[2:], model).ask(CORD, timeout=timeout)
    assert (ranking.answer.text, ranking.answer.confidence, ranking.answered) == (BEST, None, None)


def test_a_users_own_model_keeps_its_order_and_its_relevance():
    records = [RECORDS[2], {"id": "starred", "text": f"A cord. {'*' * 40}"}]
    ranking = searcher_of(records, Stars(), first_stage_weight=0).ask(CORD)
    assert (ranking.answer.id, ranking.answer.confidence) == ("starred", ranking[0].relevance)
    assert ranking.answered


def test_a_threshold_written_into_a_model_folder_still_holds(tmp_path):
    manifest = shutil.copytree(SHIPPED_ROOT / "decatt", tmp_path / "strict") / "model.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"answer_threshold": 0.999}))
    ranking = searcher_of(RECORDS, manifest.parent).ask(CORD)
    assert (ranking.answer.text, ranking.answered) == (BEST, False)


@pytest.mark.parametrize("kind", ["vectors", "encoder"])
def test_with_an_encoder(kind, tmp_path):
    searcher = searcher_of(
        [*RECORDS, "Red lids. The kettle has a guarantee."], **{kind: save_encoder(tmp_path)}
    )
    ranking = searcher.ask("kettle warranty")
    assert "vector" in ranking.answer.hit.parts
    assert (ranking.answer.text, ranking.answered) == ("The kettle has a guarantee.", True)
    assert not searcher.ask("who won the cup of 1998?").answered


def test_in_somebody_elses_index_a_title_is_known_by_its_field(es_client, es_url, es_index):
    entries = [{"question": "How long is the cord?", "answer": "75 cm."}, {"answer": "A long lid."}]
    for entry in entries:
        es_client.index(index=es_index, document=entry, refresh=True)
    searcher = Searcher(es_index, es=es_url, field=["question", "answer"])
    ranking = searcher.ask("how long is the cord?")
    assert [hit.answer.text for hit in ranking] == ["75 cm.", "A long lid."]
    assert (ranking.answer.text, ranking.answered) == ("75 cm.", True)


def test_a_long_entry_whose_question_matches_answers_from_its_start():
    text = f"75 cm. {'Nothing to see here. ' * 400}The end of the kettle."
    answer = searcher_of([{"question": CORD, "answer": text}]).ask(CORD).answer
    assert answer.text.startswith("75 cm. Nothing") and len(answer.text) <= 600
