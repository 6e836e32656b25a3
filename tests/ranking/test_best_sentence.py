"""Each result of `ask` has the sentence that answers best."""

import dataclasses
import pickle

import pytest

from rerank import Reranker, Searcher
from rerank.search.as_json import results_json
from tests.service.harness import Stars

BEST = "Descale the kettle with vinegar."


def asked(record, question="how do I descale the kettle?", model="decatt"):
    searcher = Searcher("faq", reranker=Reranker(model))
    searcher.add([record])
    return searcher.ask(question)


@pytest.mark.parametrize("model", ["decatt", "none"])
@pytest.mark.parametrize("filler", [1, 1000])
def test_its_offsets_are_into_the_text_beside_it(model, filler):
    text = f"{'🙂 Nothing to see here. ' * filler}{BEST} The end."
    ranking = asked({"title": "Care", "text": text}, model=model)
    answer, [result] = ranking[0].answer, results_json(ranking)["results"]
    assert ranking[0].text[answer.start : answer.end] == answer.text == BEST
    assert result["text"][result["answer"]["start"] : result["answer"]["end"]] == BEST


def test_chinese_and_markup_and_a_title_alone():
    [hit] = asked({"text": "我们周一发货。收到商品七天内可以退货。"}, "怎么退货")
    assert hit.answer.text == "收到商品七天内可以退货。"
    Searcher("faq").delete()
    [hit] = asked({"text": "<p>Keep it dry. Descale the <b>kettle</b>&nbsp;with vinegar.</p>"})
    assert hit.answer.text == BEST
    Searcher("faq").delete()
    assert asked({"title": "Descale the kettle", "text": ""})[0].answer is None


def test_a_callers_own_scorer_is_not_called_again_and_a_hit_still_pickles():
    scorer = Stars()
    scorer.unpicklable = lambda: None
    [hit] = asked({"text": f"Keep it dry. {BEST}"}, model=scorer)
    assert pickle.loads(pickle.dumps(hit)).answer.text == BEST
    assert len(scorer.calls) == 1
    assert "_find" not in dataclasses.asdict(hit)
