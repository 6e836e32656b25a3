import json
from pathlib import Path
from random import Random

import numpy as np
import pytest

from rerank import ModelError, Reranker
from rerank.scorers.light.words import word_spans
from tests.ranking.support import ANSWER, QUESTION, Numbers, filler

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_words_are_aligned_with_offsets_into_the_originals(reranker):
    query, text = "Buy  KETTLES on Jupiter?", f"{filler(1000)} 🙂 You can purchase the kettle."
    explanation = reranker.explain(query, text)
    links = {(link["query"], link["text"]) for link in explanation["alignment"]}
    assert {("Buy", "purchase"), ("KETTLES", "kettle")} <= links
    assert "Jupiter" in [word["query"] for word in explanation["unmatched"]]
    start, end = explanation["window"]
    for link in explanation["alignment"]:
        assert query[slice(*link["query_span"])] == link["query"]
        assert text[slice(*link["text_span"])] == link["text"]
        assert 0 < start <= link["text_span"][0] < end
        assert 0 < link["weight"] <= 1
    assert explanation["relevance"] == pytest.approx(reranker.relevance(query, [text])[0], abs=1e-5)
    assert json.loads(json.dumps(explanation)) == explanation


def test_chinese_is_aligned_across_scripts(reranker):
    alignment = reranker.explain("如何退貨", "七天内可以退货。")["alignment"]
    assert {("退", "退"), ("貨", "货")} <= {(link["query"], link["text"]) for link in alignment}


@pytest.mark.parametrize(("query", "text"), [("???", ANSWER), (QUESTION, "🙂"), (QUESTION, "")])
def test_nothing_to_align_is_no_error(reranker, query, text):
    assert reranker.explain(query, text)["alignment"] == []


@pytest.mark.parametrize("file", ["faq.jsonl", "faq-zh.jsonl"])
def test_removing_the_attended_words_costs_more_than_removing_others(reranker, file):
    def logit_without(query, text, spans):
        for start, end in spans:
            text = text[:start] + " " * (end - start) + text[end:]
        return reranker.explain(query, text)["logit"]

    random, gaps = Random(0), []
    for record in map(json.loads, (EXAMPLES / file).read_text(encoding="utf-8").splitlines()):
        query, text = record["question"], record["answer"]
        links = sorted(reranker.explain(query, text)["alignment"], key=lambda link: -link["weight"])
        attended = sorted({tuple(link["text_span"]) for link in links[:3]})
        others = [span for span in word_spans(text) if span not in attended]
        for _ in range(3 if attended else 0):
            control = logit_without(query, text, random.sample(others, len(attended)))
            gaps.append(control - logit_without(query, text, attended))
    assert len(gaps) >= 24
    assert np.mean(np.array(gaps) > 0) > 0.75
    assert np.mean(gaps) > 0.2


@pytest.mark.parametrize("model", ["none", Numbers()])
def test_a_model_with_no_alignment_says_so(model):
    with pytest.raises(ModelError, match="no alignment"):
        Reranker(model).explain(QUESTION, ANSWER)
