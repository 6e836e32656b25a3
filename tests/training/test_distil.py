import itertools
import json
import re
from pathlib import Path

import pytest

from rerank import ConfigError, InputError, Reranker, train
from rerank.scorers.light.folder import SHIPPED, ModelFolder
from rerank.scorers.transformer import TransformerScorer
from rerank.training import loop
from rerank.training.config import TEACHER_DEFAULTS, read_config, validated
from rerank.training.distillation import provenance
from rerank.training.mining.collection import Collection, Document, Query, load_collection
from rerank.training.mining.kinds import KINDS, mine
from tests.training.conftest import write_lines

CONFIGS = Path(__file__).parents[2] / "configs"
TINYBERT = "cross-encoder/ms-marco-TinyBERT-L2-v2"
MIXED = 'teacher = "teacher", read = 8, cosine = 9'


@pytest.fixture
def config(tmp_path, encoder):
    (tmp_path / "data.toml").write_text(f"""
        [distil]
        encoder = "encoder"
        dimension = 16
        sources = [
            {{ data = "towns", kind = "sentences", groups = 40, size = 3, teacher = "teacher" }},
            {{ data = "towns", kind = "keywords", groups = 20, pool = 8, {MIXED} }},
            {{ data = "towns", kind = "neighbours", groups = 200, repeat = 2, synonyms = 0.1 }},
        ]
        data.towns = {{ qrels = "train", credit = "Made-up towns", licence = "CC0" }}
        models.encoder = {{ name = {json.dumps(str(encoder))}, terms = "none" }}
        models.teacher = {{ name = "{TINYBERT}", terms = "Apache-2.0" }}
    """)
    path = tmp_path / "model.toml"
    path.write_text('include = "data.toml"\narchitecture = "lexical-decatt-2"\nepochs = 2')
    return path


def test_an_interrupted_run_resumes_to_the_same_model(config, towns, tmp_path, monkeypatch):
    def run(name):
        return train(config, tmp_path / name, data=towns.parent, cache=tmp_path / "cache")

    info = run("unbroken")
    assert info.training["held_out_mrr"] > 0.8
    texts = ["It was built by Alice.", "It has 12 rooms.", "The canal of town7 is open."]
    assert (
        Reranker(tmp_path / "unbroken").rank("Who was the canal of town7 built?", texts)[0].index
        == 0
    )
    card = (tmp_path / "unbroken" / "README.md").read_text()
    assert "| Made-up towns | train | CC0 |" in card
    assert f"| {TINYBERT} | teacher | Apache-2.0 |" in card

    steps, descend = [], loop._differentiate

    def interrupted(*arguments):
        steps.append(arguments[-1])
        if len(steps) == 35:
            raise KeyboardInterrupt
        descend(*arguments)

    monkeypatch.setattr(TransformerScorer, "score_many", None)  # its scores are in the cache
    monkeypatch.setattr(loop, "_differentiate", interrupted)
    with pytest.raises(KeyboardInterrupt):
        run("resumed")
    assert not (tmp_path / "resumed").exists()
    run("resumed")
    assert steps.count(0) == 1
    weights = (tmp_path / name / "network.safetensors" for name in ("unbroken", "resumed"))
    assert len({path.read_bytes() for path in weights}) == 1
    assert not list((tmp_path / "cache").glob(".*.checkpoint"))


def test_a_config_of_release_1_still_makes_a_folder_of_format_1(config, towns, tmp_path):
    source = {"data": "towns", "kind": "neighbours", "groups": 60}
    options = {"architecture": "lexical-decatt", "epochs": 1, "distil": {"sources": [source]}}
    train(config, tmp_path / "old", data=towns.parent, cache=tmp_path / "cache", **options)
    assert ModelFolder(tmp_path / "old").info.format_version == 1
    assert Reranker(tmp_path / "old").rank("castle", ["A bridge.", "A castle."])[0].index == 1


def test_mistakes_are_named_before_any_work(config, towns, tmp_path):
    with pytest.raises(ConfigError, match="did you mean 'epochs'"):
        train(config, tmp_path / "out", data=towns.parent, epoch=1)
    with pytest.raises(ConfigError, match=r"'other' is not in \[distil.models\]"):
        train(config, tmp_path / "out", data=towns.parent, distil={"encoder": "other"})
    with pytest.raises(InputError, match="towns is missing"):
        train(config, tmp_path / "out", data=tmp_path, cache=tmp_path)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in ("cloze", "judged")])
def test_groups_hold_no_held_out_or_unjudged_text(towns, kind):
    collection = load_collection(towns, "train")
    held_out = {
        document.title for document in load_collection(towns, "train", held_out=True).documents
    }
    groups = list(itertools.islice(mine(collection, kind, size=4), 60))
    assert held_out
    assert len(groups) == 60
    assert groups[:9] == list(itertools.islice(mine(collection, kind, size=4), 9))
    for group in groups:
        assert 2 <= len(group.texts) <= 4
        assert sum(group.labels or []) <= 1
        for text in group.texts:
            assert not any(f"{title} " in text for title in [*held_out, "secret"])


def test_a_folder_may_hold_queries_alone_and_judged_texts_keep_their_grades(tmp_path):
    write_lines(tmp_path / "queries.jsonl", [{"_id": n, "text": f"blue lamp {n}"} for n in "abcd"])
    groups = list(mine(load_collection(tmp_path, None), "questions", size=4))
    assert {text for group in groups for text in group.texts} == {group.query for group in groups}
    assert sorted(group.query[-1] for group in groups) == ["a", "b", "d"]  # c is held out

    write_lines(tmp_path / "corpus.jsonl", [{"_id": n, "text": f"lamp {n}"} for n in "wxyz"])
    (tmp_path / "qrels").mkdir()
    (tmp_path / "qrels/train.tsv").write_text(
        "query-id\tcorpus-id\tscore\na\tx\t0\na\ty\t3\na\tz\t1"
    )
    (group,) = mine(load_collection(tmp_path, "train"), "judged", size=4)
    assert dict(zip(group.texts, group.labels, strict=True)) == {
        "lamp y": 1,
        "lamp x": 0,
        "lamp z": 0,
    }


@pytest.mark.parametrize("kind", ["questions", "paraphrases"])
def test_a_query_is_never_among_its_own_texts(kind):
    questions = [Query(f"is lamp {n} blue", 0, n // 2) for n in range(6)]
    collection = Collection([Document("", "Yes.")], questions)
    groups = [group for seed in range(30) for group in mine(collection, kind, size=4, seed=seed)]
    assert len(groups) > 150
    assert not [g for g in groups if any(text.startswith(g.query) for text in g.texts)]


def test_only_the_first_text_of_a_code_group_has_the_querys_code():
    documents = [Document("", "The lamp is blue. It ships on Monday.")] * 100
    for group in mine(Collection(documents, []), "codes", size=5):
        (code,) = set(group.texts[0].split()) - set(documents[0].text.split())
        assert code in group.query.split()
        assert group.labels == [int(code in text.split()) for text in group.texts]


def test_the_labelled_sentence_holds_the_answer(towns):
    for group in itertools.islice(mine(load_collection(towns, "train"), "sentences", size=4), 30):
        wanted = "built by" if group.query.startswith("Who") else "built in"
        assert wanted in group.texts[group.labels.index(1)]


def test_a_renamed_topic_is_in_the_question_and_in_a_wrong_text(towns):
    groups = list(itertools.islice(mine(load_collection(towns, "train"), "renamed", size=3), 40))
    asking_who = [group for group in groups if group.query.startswith("Who")]
    assert asking_who
    for group in asking_who:
        name = group.query.removeprefix("Who was the ").removesuffix(" built?")
        assert name.count(" of town") == 2
        assert group.labels[:2] == [1, 0]
        assert [name in text for text in group.texts[:2]] == [False, True]


@pytest.mark.parametrize(
    ("asking", "fact"), [("时候|时间|何时|哪一年", "1887"), ("多少公尺", "350")]
)
def test_a_cloze_question_hides_the_fact_that_it_asks_for(asking, fact):
    text = "這座大橋於1887年正式建成通車。主桥的桥面全长350公尺。"
    documents = [Document(f"长江{n}桥（武汉）", text) for n in "一二三四五"]
    groups = mine(Collection(documents, []), "cloze", size=2)
    asked = [group for group in groups if re.search(asking, group.query)]
    assert any(group.query.startswith("长江") for group in asked)
    for group in asked:
        assert fact in group.texts[group.labels.index(1)]
        assert not re.search(f"{fact}|武汉", group.query)


@pytest.mark.parametrize("name", SHIPPED)
def test_each_shipped_model_was_made_by_its_config(name):
    config = validated(TEACHER_DEFAULTS | read_config(CONFIGS / f"{name}.toml"))
    expected, recorded = provenance(config, []), ModelFolder(name).info.training
    assert all(recorded[key] == expected[key] for key in ("data", "models"))
    assert config == validated(TEACHER_DEFAULTS | recorded["config"] | {"distil": config.distil})
