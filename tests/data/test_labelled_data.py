import gzip
import json

import pytest

from rerank import InputError, Reranker, Searcher
from rerank.evaluation.labels import bm25
from rerank.evaluation.labels.datasets import Pair, read_groups, read_pairs, with_bm25
from rerank.evaluation.labels.groups import Group
from rerank.evaluation.labels.judgements import read_questions
from rerank.evaluation.labels.layouts import layout_of, unread_label_notices
from rerank.training.config import Config
from rerank.training.splits import classification_splits, ranking_splits
from tests.labelled import pair_rows, question_rows, write_beir, write_csv, write_lines


def file(tmp_path, name, content):
    (tmp_path / name).write_text(content, "utf-8")
    return tmp_path / name


def test_frozen_candidates_keep_their_scores_ids_and_grades(tmp_path):
    candidates = [
        {"id": "a", "text": "one", "label": 2, "bm25": 3.5},
        {"id": 7, "text": "two", "label": -1, "bm25": 0},
    ]
    row = {"id": "q", "query": "which?", "grades": [2, 1], "candidates": candidates}
    path = tmp_path / "set.jsonl.gz"
    path.write_bytes(gzip.compress(json.dumps(row).encode()))
    assert read_groups(path) == [
        Group("which?", ["one", "two"], [2, 0], [3.5, 0], (), "q", ["a", "7"], [2, 1])
    ]
    assert unread_label_notices(path) == []


def test_rows_of_one_question_are_grouped_wherever_they_lie(tmp_path):
    path = file(tmp_path, "a.csv", "Question,Answer,Relevant\nq1,x,TRUE\nq2,y,no\nq1,z,0.0\n")
    found = [(group.query, group.texts, group.labels) for group in read_groups(path)]
    assert found == [("q1", ["x", "z"], [1, 0]), ("q2", ["y"], [0])]
    assert layout_of(path) == "texts"


def test_wikiqa_as_published_has_quotes_that_close_nothing(tmp_path):
    lines = [
        "QuestionID\tQuestion\tDocumentID\tDocumentTitle\tSentenceID\tSentence\tLabel",
        'Q1\twho sang?\tD1\tSong\tD1-0\t"Rain is a song .\t0',
        'Q1\twho sang?\tD1\tSong\tD1-1\tAnn sang it " .\t1',
    ]
    [group] = read_groups(file(tmp_path, "WikiQA-dev.tsv", "\n".join(lines)))
    assert (group.id, group.text_ids, group.labels) == ("Q1", ["D1-0", "D1-1"], [0, 1])
    assert group.texts == ['"Rain is a song .', 'Ann sang it " .']


@pytest.mark.parametrize(
    ("name", "content", "label"),
    [
        ("msr_paraphrase_train.txt", "\ufeffQuality\t#1 ID\t#2 ID\t#1 String\t#2 String\n"
         "1\t5\t6\tA cat.\tA pet.\n", "1"),
        ("SICK_train.txt", "pair_ID\tsentence_A\tsentence_B\trelatedness_score\t"
         "entailment_judgment\n4\tA cat.\tA pet.\t3.6\tENTAILMENT\n", "entailment"),
        ("snli_1.0_dev.jsonl", '{"gold_label": "-", "sentence1": "a", "sentence2": "b"}\n'
         '{"gold_label": "neutral", "sentence1": "A cat.", "sentence2": "A pet."}\n', "neutral"),
        ("own.jsonl", '{"text_a": "A cat.", "text_b": "A pet.", "label": true}\n', "true"),
    ],
)  # fmt: skip
def test_pairs_are_read_as_published(tmp_path, name, content, label):
    path = file(tmp_path, name, content)
    assert layout_of(path) == "pairs"
    assert read_pairs(path) == [Pair("A cat.", "A pet.", label)]


def test_squad_labels_the_sentence_where_the_answer_starts(tmp_path):
    context = "Tea is a drink.  It came from China. Many like it."
    questions = [
        {"id": "a", "question": "From where?", "answers": [{"answer_start": context.index("It")}]},
        {"id": "b", "question": "Coffee?", "answers": [], "is_impossible": True},
    ]
    squad = {"data": [{"title": "Tea", "paragraphs": [{"context": context, "qas": questions}]}]}
    first, second = read_groups(file(tmp_path, "squad.json", json.dumps(squad, indent=1)))
    assert first.texts[1] == "It came from China."
    assert (first.labels, second.labels) == ([0, 1, 0], [0, 0, 0])


def test_squad_paragraphs_may_be_json_lines_and_hold_half_an_emoji(tmp_path):
    questions = [{"question": "Who ran?", "answers": [{"answer_start": 13}]}]
    paragraph = {"context": "A cat \ud83d sat. A dog ran.", "qas": questions}
    [group] = with_bm25(read_groups(file(tmp_path, "a.jsonl", json.dumps(paragraph))))
    assert (group.texts, group.labels) == (["A cat \ufffd sat.", "A dog ran."], [0, 1])


def test_positives_alone_get_negatives_from_bm25(tmp_path):
    rows = [
        {"query": "descale kettle", "positive": ["Use vinegar.", "Use lemon."]},
        {"query": "given", "positive": "A kettle boils.", "negative": "Toast."},
    ]
    mined, given = read_groups(write_lines(tmp_path / "a.jsonl", rows))
    labels = dict(zip(mined.texts, mined.labels, strict=True))
    assert labels == {"Use vinegar.": 1, "Use lemon.": 1, "A kettle boils.": 0}
    assert (given.texts, given.labels) == (["A kettle boils.", "Toast."], [1, 0])


def test_a_beir_folder_never_gains_the_positives_that_bm25_missed(tmp_path):
    found, nothing = read_groups(write_beir(tmp_path))
    assert dict(zip(found.text_ids, found.labels, strict=True)) == {"d1": 2, "d2": 0}
    assert sorted(found.grades) == [1, 2]
    assert (nothing.texts, nothing.grades) == ([], [1])
    with pytest.raises(InputError, match=r"train\.tsv is missing.*there: test"):
        read_groups(tmp_path, split="train")


def test_bm25_scores_candidates_that_came_with_none():
    groups = [Group("red kettle", ["a toaster", "red kettle", "kettle"]), Group("x", ["kettle"])]
    first, second = (group.first_stage_scores for group in with_bm25(groups))
    assert first[1] > first[2] > first[0] == second[0] == 0


@pytest.mark.parametrize("language", ["auto", "de"])
def test_bm25_stems_the_texts_language(language):
    texts = ["Die Zeitung ist heute nicht gekommen.", "Das Haus ist schon sehr alt."]
    [group] = with_bm25([Group("Zeitungen", texts)], language)
    assert group.first_stage_scores[0] > 0 == group.first_stage_scores[1]
    assert with_bm25([Group("Zeitungen", texts)], "en")[0].first_stage_scores == [0, 0]


def test_bm25_names_the_right_text_in_a_corpus_larger_than_its_heap(monkeypatch):
    monkeypatch.setattr(bm25, "_HEAP_BYTES", 15_000_000)
    search = bm25.TextSearch([" ".join(f"w{n}x{m}" for m in range(200)) for n in range(2000)])
    assert search._searcher.num_segments > 1
    for position in (3, 1999):
        [(found, score)] = search.top(f"w{position}x7", 5)
        assert found == position
        assert search.scores(f"w{position}x7", [0, position]) == [0, pytest.approx(score)]


@pytest.mark.parametrize(
    ("queries", "qrels"),
    [
        (("q.tsv", "7\twhy, then\n8\tunjudged\n"), ("qrels.txt", "7 0 d1 2\n7 0 d2 0\n")),
        (("q.tsv", "id\ttext\n7\twhy, then\n"), ("qrels.tsv", "7\td1\t2\n7\td2\t0\n")),
        (("q.jsonl", '{"_id": 7, "text": "why, then"}\n'),
         ("qrels.csv", "query_id,doc_id,label\n7,d1,2\n7,d2,0\n")),
        (("q.csv", 'qid,query,doc_id,label\n7,"why, then",d1,2\n7,"why, then",d2,0\n'), None),
        (("q.csv", 'qid,query,doc_id,label\n7,"why, then",d1,2\n7,"why,\xa0then",d2,0\n'), None),
    ],
)  # fmt: skip
def test_queries_and_judgements_in_their_usual_layouts(tmp_path, queries, qrels):
    [found] = read_questions(file(tmp_path, *queries), qrels and file(tmp_path, *qrels), "test")
    assert (found.id, found.text, found.grades) == ("7", "why, then", {"d1": 2, "d2": 0})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("query,text\nq,t\n", "line 2 has no 'label'. It has: query, text"),
        ("query,reply,label\nq,t,1\n", "no 'text'. It has: query, reply, label"),
        ("query,text,label\nq,t,1\nq,u,good\n", "line 3 has the label 'good'"),
        ("query,text,score\nq,t,1\nq,u,7.5\n", "line 3 has the score '7.5', which may be"),
        ("query,text,label,bm25\nq,t,1,1.2.3\n", "line 2 has '1.2.3' as bm25"),
        ("query,text,label\nq,t,\n", "line 2 has the label ''"),
        ("query,text,label\n,t,1\n", "line 2 has an empty query"),
        ("query,doc_id\nq,7\n", "name the index"),
        ("", "has no rows"),
        ('{"query": "q", "candidates": ["bare"]}', "candidate 1 is not an object"),
        ('{"query": "q", "candidates": [{"text": "t"}]}', "candidate 1 has no 'label'"),
        ('{"query": "q", "candidates": [], "grades": 1}', "grades must list"),
        ('{"query": "q", "candidates": "t"}', "candidates must be a list"),
        ('{"qas": []}', "has no 'context'"),
        ('{"context": "t", "qas": 1}', "qas must be a list"),
        ('{"context": "t", "qas": [{"answers": 1}]}\n' * 2, "question 1: answers must be a list"),
    ],
)
def test_a_bad_row_is_named_with_its_place(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_groups(file(tmp_path, "a.csv", content))


def test_held_out_questions_are_unseen_and_the_same_for_any_seed_or_order(tmp_path):
    rows = question_rows(20)
    one = ranking_splits(write_csv(tmp_path / "a.csv", rows), None, Config())
    two = ranking_splits(write_csv(tmp_path / "b.csv", rows[::-1]), None, Config(seed=5))
    held = {group.query for group in one.dev}
    assert held == {group.query for group in two.dev}
    assert (len(held), len(one.train)) == (4, 16)
    assert held.isdisjoint(group.query for group in one.train)


def test_held_out_pairs_cover_each_class(tmp_path):
    splits = classification_splits(write_csv(tmp_path / "a.csv", pair_rows(9)), None, Config())
    assert sorted(group.labels[0] for group in splits.dev) == [0, 1, 2]


def test_bm25_in_memory_scores_as_the_embedded_index_does():
    texts = ["The café opens.", "A cafe and a naïve kettle", "保修期", "Kettles"]
    searcher = Searcher("faq", reranker=Reranker("none"))
    searcher.add({"id": position, "text": text} for position, text in enumerate(texts))
    for query in ("CAFÉ kettle", "naive", "保修"):
        indexed = {int(hit.id): hit.first_stage_score for hit in searcher.ask(query)}
        assert dict(bm25.TextSearch(texts).top(query, 5)) == pytest.approx(indexed) != {}
