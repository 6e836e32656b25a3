"""How-to questions, groups with no right text, buried answers, and queries as their own rivals."""

from pathlib import Path
from random import Random

import pytest

from rerank.evaluation.labels.groups import Group
from rerank.training.burying import buried_copies
from rerank.training.config import read_config
from rerank.training.mining.collection import (
    MAX_CHARACTERS,
    Collection,
    Document,
    Query,
    load_collection,
)
from rerank.training.mining.howto import howto_question
from rerank.training.mining.kinds import mine
from rerank.training.plan import GroupSource
from rerank.training.targets import lower_unanswered

CONFIGS = Path(__file__).parents[2] / "configs"


@pytest.mark.parametrize("kind", ["questions", "paraphrases"])
def test_a_query_is_never_among_its_own_texts(kind):
    questions = [Query(f"is lamp {n} blue", 0, n // 2) for n in range(6)]
    collection = Collection([Document("", "Yes.")], questions)
    groups = [group for seed in range(30) for group in mine(collection, kind, size=4, seed=seed)]
    assert len(groups) > 150
    assert not [g for g in groups if any(text.startswith(g.query) for text in g.texts)]


@pytest.mark.parametrize(
    ("sentence", "goal", "means"),
    [
        ("To mute the alarm, hold the red key.", "mute the alarm", "key"),
        ("You can also rename your lamp by tapping it.", "rename my lamp", "tapping"),
        ("Hold the red key to reset the timer.", "reset the timer", "key"),
        ("Displays the battery level (in percent).", "display the battery level", "percent"),
        ("如果要关闭闹钟铃声，请按住红色按键。", "关闭闹钟铃声", "按键"),
    ],
)
def test_a_howto_question_names_the_goal_and_not_the_means(sentence, goal, means):
    question = howto_question(sentence, Random(0))
    assert goal in question
    assert means not in question


@pytest.mark.parametrize(
    "sentence",
    [
        "The lamp is blue.",
        "To the left is a key.",
        "You can not undo this.",
        "不适用于潮湿的房间。",
        "",
    ],
)
def test_a_sentence_with_no_goal_gives_no_question(sentence):
    assert howto_question(sentence, Random(0)) is None


def test_howto_groups_hold_sentences_or_rows_and_a_repeated_answer_is_right_twice():
    text = "To mute alarm {}, hold the key. The key is red."
    documents = [Document(f"Alarm {n}", text.format(n // 2)) for n in range(40)]
    groups = list(mine(Collection(documents, []), "howto", size=5))
    assert len(groups) == 40
    assert {all(": Alarm " in text for text in group.texts) for group in groups} == {True, False}
    assert any(sum(group.labels) == 2 for group in groups)
    for group in groups:
        number = "".join(filter(str.isdigit, group.query))
        assert group.labels == [int(f"mute alarm {number}," in text) for text in group.texts]


def test_an_unanswered_group_lacks_only_the_answer(towns):
    collection = load_collection(towns, "train")
    answers = {
        q.text: collection.sentences[collection.answer_sentence(q)].text
        for q in collection.questions
    }
    groups = list(mine(collection, "unanswered", size=4))
    assert len(groups) > 200
    for group in groups:
        assert group.labels == [0] * len(group.texts)
        assert not any(answers[group.query] in text for text in group.texts)

    group = Group("q", ["a", "b"], [0, 0], teacher_scores=[2.0, -1.0])
    lower_unanswered([group])
    assert group.teacher_scores == [-1, -4]


@pytest.mark.parametrize(("filler", "most"), [("word " * 40, MAX_CHARACTERS), ("字" * 80, 500)])
def test_a_buried_text_is_whole_and_keeps_its_target_and_has_no_rival_beside_it(filler, most):
    groups = [
        Group(f"q{n}", [f"<{n} right>{filler}", f"<{n} wrong>{filler}"], [1, 0], None, [n, -n])
        for n in range(40)
    ]
    copies = buried_copies(groups, 0.5, Random(0))
    assert len(copies) == 20
    for copy in copies:
        group = groups[int(copy.query[1:])]
        assert (copy.labels, copy.teacher_scores) == (group.labels, group.teacher_scores)
        assert [[own in text for own in group.texts] for text in copy.texts] == [[1, 0], [0, 1]]
    assert most * 0.8 < max(len(text) for copy in copies for text in copy.texts) <= most
    assert any(not copy.texts[0].startswith(f"<{copy.query[1:]} ") for copy in copies)


def test_the_groups_for_answers_use_only_the_shipped_data_and_teachers():
    plan = read_config(CONFIGS / "shipped-data.toml")["distil"]
    for sources in read_config(CONFIGS / "answer-groups.toml").values():
        for source in map(GroupSource.model_validate, sources):
            assert source.data in plan["data"]
            assert source.teacher in plan["models"]
