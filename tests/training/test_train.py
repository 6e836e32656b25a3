import gzip
import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import tokenizers
from click.testing import CliRunner

from rerank import (
    ConfigError,
    InputError,
    ModelError,
    PairClassifier,
    Reranker,
    evaluate,
    train,
)
from rerank.cli import main
from rerank.models.registry import checked_options
from rerank.scorers.light.folder import ModelFolder
from rerank.training import labels
from rerank.training.config import Config, read_config, validated
from rerank.training.word_vectors import build_lexicon
from tests.format_1 import FIXTURES
from tests.labelled import pair_rows, question_rows, write_csv, write_lines, write_vectors

RECIPE = """
architecture = "decatt"
train = "questions.csv"
vectors = "vectors.txt"
epochs = 3
learning_rate = 0.02
negatives = 1
first_stage_weight = 0
[network]
width = 12
dropout = 0.1
"""


def run(*arguments, **options):
    return CliRunner().invoke(main, list(map(str, arguments)), **options)


def content(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    write_vectors(folder / "vectors.txt")
    write_csv(folder / "questions.csv", question_rows(80))
    write_csv(folder / "unseen.csv", question_rows(30, seed=1))
    (folder / "recipe.toml").write_text(RECIPE)
    return folder / "recipe.toml"


@pytest.fixture(scope="module")
def ranker(recipe):
    train(recipe, recipe.parent / "ranker")
    return recipe.parent / "ranker"


@pytest.fixture(scope="module")
def classifier(recipe):
    folder = recipe.parent
    pairs = write_lines(folder / "pairs.jsonl", pair_rows(150))
    train(pairs, folder / "nli", vectors=folder / "vectors.txt", epochs=3, learning_rate=0.01)
    return folder / "nli"


def test_a_new_ranker_learns_what_bm25_cannot_and_is_calibrated(ranker):
    bm25, model = evaluate(ranker.parent / "unseen.csv", ranker).systems
    assert bm25.metrics["map"] < 0.5 < 0.95 < model.metrics["map"]
    assert model.answering.calibration["ece"] < 0.1
    assert model.answering.current.recall > 0.7
    assert str(ranker.parent) not in (ranker / "model.json").read_text()


def test_an_interrupted_run_resumes_to_the_same_model(recipe, ranker, tmp_path, monkeypatch):
    steps, loss = [], labels.label_loss

    def interrupted(student, examples, config):
        steps.append(1)
        if len(steps) == 12:  # in the second epoch of eight steps
            raise KeyboardInterrupt
        return loss(student, examples, config)

    monkeypatch.setattr(labels, "label_loss", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train(recipe, tmp_path / "ranker")
    assert not (tmp_path / "ranker").exists()
    train(recipe, tmp_path / "ranker")
    assert len(steps) == 12 + 16
    assert content(tmp_path / "ranker") == content(ranker)
    assert [path.name for path in tmp_path.iterdir()] == ["ranker"]


def test_flags_override_the_config(recipe, ranker, tmp_path):
    flags = ["--seed", 1, "--epochs", 1, "--set", "network.width=4", "--set", "optimizer=adagrad"]
    result = run("train", recipe, "--data", recipe.parent / "unseen.csv", "--out", tmp_path, *flags)
    assert result.exit_code == 0, result.output
    assert "Trained decatt on 24 questions" in result.stderr
    info = ModelFolder(tmp_path).info
    assert info.network == {"width": 4, "dropout": 0.1, "classes": 1}
    assert (info.training["config"]["seed"], len(info.training["dev_by_epoch"])) == (1, 1)


def test_a_file_alone_fine_tunes_the_shipped_model(recipe, tmp_path):
    info = train(recipe.parent / "questions.csv", tmp_path, epochs=2, learning_rate=0.01)
    assert info.training["started_from"]["model"] == "decatt"
    _, shipped, tuned = evaluate(recipe.parent / "unseen.csv", ["decatt", tmp_path]).systems
    assert tuned.metrics["map"] > shipped.metrics["map"] + 0.2


def test_a_model_is_trained_on_another_language_as_it_will_read_it(tmp_path):
    words = {"Auto": "Fahrzeug", "Computer": "Rechner", "Klavier": "Piano"}
    rows = [
        {
            "query": f"Wo ist mein {asked}?",
            "text": f"Hier ist das {text} zu finden.",
            "label": int(own == asked),
        }
        for asked in words
        for own, text in words.items()
    ]
    path, out = write_csv(tmp_path / "de.csv", rows), tmp_path / "model"
    facts = train(path, out, dev=path, epochs=1).training
    assert facts["dev_before"] == facts["dev"] == 1 and "de" in facts["languages"]
    assert Reranker(out, language="sw").rank("gari", ["nyumba", "gari"]).skipped


@pytest.mark.parametrize("name", ["model-v1", "model-v2"])
def test_a_fine_tuned_model_keeps_its_format(recipe, tmp_path, name):
    options = {"start_from": FIXTURES / name, "epochs": 2, "learning_rate": 0.01}
    facts = train(recipe.parent / "questions.csv", tmp_path, **options).training
    assert facts["dev"] > facts["dev_before"]
    assert ModelFolder(tmp_path).info.format_version == int(name[-1])
    assert Reranker(tmp_path).relevance("kab", ["kab"]) != Reranker(FIXTURES / name).relevance(
        "kab", ["kab"]
    )


def test_fine_tuning_that_only_harms_keeps_the_starting_weights(ranker, tmp_path):
    flipped = [row | {"label": 1 - row["label"]} for row in question_rows(40)]
    result = run(
        *("train", write_csv(tmp_path / "flipped.csv", flipped), "--out", tmp_path / "out"),
        *("--from", ranker, "--dev", ranker.parent / "unseen.csv", "--learning-rate", 0.05),
        *("--set", "patience=1"),
    )
    assert "weights are kept" in result.stderr, result.output
    kept = ModelFolder(tmp_path / "out")
    assert kept.read("network.safetensors") == ModelFolder(ranker).read("network.safetensors")
    assert len(kept.info.training["dev_by_epoch"]) < 10


def test_a_diverging_loss_leaves_the_existing_model_alone(recipe, ranker):
    before = content(ranker)
    with pytest.raises(ModelError, match=r"diverged.*Lower the learning rate"):
        train(recipe, ranker, learning_rate=1e30)
    assert content(ranker) == before


def test_a_folder_of_other_files_is_refused_before_training(recipe, monkeypatch):
    monkeypatch.setattr(labels, "fit", None)
    with pytest.raises(ModelError, match="not a model folder"):
        train(recipe, recipe.parent)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"lerning_rate": 1}, "no key 'lerning_rate': did you mean 'learning_rate'"),
        ({"epochs": 0}, "epochs cannot be 0"),
        ({"network": {"widht": 3}}, "no option 'widht'"),
        ({"network": {"classes": 3}}, "follows from the data"),
        ({"start_from": "decatt"}, "start_from already fixes architecture"),
        ({"dimension": 13}, "at most 12"),
    ],
)
def test_a_wrong_key_is_named(recipe, tmp_path, overrides, message):
    with pytest.raises(ConfigError, match=message):
        train(recipe, tmp_path, **overrides)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([row | {"label": 1} for row in question_rows(3)], "Every text .* is labelled relevant"),
        ([row | {"label": 0} for row in question_rows(3)], "No candidate .* is relevant"),
        (question_rows(1), "only one question"),
        ([row | {"label": "x"} for row in pair_rows(6)], "Every pair .* has the label 'x'"),
        ([row | {"label": n / 7} for n, row in enumerate(pair_rows(6))], "6 different labels"),
        ([{"text_a": "a", "text_b": "b"}], "no 'label'"),
    ],
)
def test_data_that_cannot_teach_is_refused(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        train(write_csv(tmp_path / "a.csv", rows), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_config_overrides_the_one_that_it_includes(tmp_path):
    (tmp_path / "a.toml").write_text("seed = 1\nnetwork = {width = 2, span = 3}")
    (tmp_path / "b.toml").write_text('include = "a.toml"\nnetwork.width = 4')
    assert read_config(tmp_path / "b.toml") == {"seed": 1, "network": {"width": 4, "span": 3}}
    (tmp_path / "a.toml").write_text('include = "b.toml"')
    with pytest.raises(ConfigError, match="includes itself"):
        read_config(tmp_path / "b.toml")


def test_the_papers_recipes_are_valid():
    paths = list((Path(__file__).parents[2] / "configs" / "papers").glob("*.toml"))
    assert "abcnn3-wikiqa" in [path.stem for path in paths]
    for path in paths:
        config = validated(read_config(path))
        checked_options(config.architecture, config.network)


def test_a_classifier_labels_unseen_pairs(classifier, tmp_path):
    baseline, model = evaluate(write_csv(tmp_path / "a.csv", pair_rows(30, 1)), classifier).systems
    assert baseline.metrics["accuracy"] == pytest.approx(1 / 3)
    assert model.metrics["macro_f1"] > 0.9
    assert model.gains["accuracy"].low > 0


def test_a_classifier_says_what_it_could_not_read(classifier):
    long, empty = PairClassifier(classifier).classify_many([("kab", "kab " * 200), ("", "kab")])
    assert "first 128 words of text_b" in long.notices[0]
    assert "text_a has no words" in empty.notices[0]
    assert sum(empty.probabilities.values()) == pytest.approx(1)
    with pytest.raises(InputError, match="Pair 0 is not two strings"):
        PairClassifier(classifier).classify_many(["ab"])
    with pytest.raises(InputError, match="threads must be"):
        PairClassifier(classifier, threads=0)


def test_a_model_of_the_other_kind_is_refused(classifier, ranker):
    with pytest.raises(ModelError, match="not a pair classifier"):
        PairClassifier(ranker)
    with pytest.raises(ModelError, match="PairClassifier"):
        Reranker(classifier)


def test_the_classify_command(classifier):
    command = ["classify", "--model", classifier]
    assert run(*command, "kab mod tuf zig", "not kab mod tuf zig").stdout.split()[1] == "denied"
    rows = pair_rows(3, seed=2)
    result = run(*command, "--file", "-", input="\n".join(map(json.dumps, rows)))
    labelled = list(map(json.loads, result.stdout.splitlines()))
    assert [row.pop("prediction")["label"] for row in labelled] == ["same", "denied", "unrelated"]
    assert labelled == rows
    assert run(*command, "one text").exit_code == 2


def test_word2vec_text_keeps_the_commonest_words_and_the_needed_ones(tmp_path):
    lines = "5 2\nThe 1 0 \nthe 9 9 \nNew_York 5 5 \nrare 2 2 \nkettle 0 3 \n"
    (tmp_path / "v.txt.gz").write_bytes(gzip.compress(lines.encode()))
    config = Config(vectors="v.txt.gz", max_vocabulary=1)
    lexicon = build_lexicon(config, tmp_path, ["the kettle", "the end", "the"], tmp_path)
    vectors, _, idf, _ = lexicon.describe(["the", "kettle"])
    assert lexicon.vocabulary == ["the", "kettle"]
    np.testing.assert_allclose(vectors, [[1, 0], [0, 3]])
    assert idf[0] < idf[1]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (b"a 1 2\nb 1\n", "'b'"),
        (b"a 1 nan\n", "'a'"),
        (b"1 2\n\xff\xfe", "binary"),
        (b"", "no word"),
    ],
)
def test_a_bad_file_of_vectors_is_named(tmp_path, given, message):
    (tmp_path / "v.txt").write_bytes(given)
    with pytest.raises(InputError, match=message):
        build_lexicon(Config(vectors="v.txt"), tmp_path, [], tmp_path)


@pytest.mark.parametrize("tokens", [["[UNK]", "play", "##ing"], ["<unk>", "▁play", "ing"]])
def test_a_models_static_table_spells_out_unknown_words(tmp_path, tokens):
    vocabulary = tokenizers.models.WordLevel(
        {token: n for n, token in enumerate(tokens)}, tokens[0]
    )
    tokenizers.Tokenizer(vocabulary).save(str(tmp_path / "tokenizer.json"))
    table = {"bert.embeddings.word_embeddings.weight": np.eye(3, dtype=np.float32)}
    safetensors.numpy.save_file(table, tmp_path / "model.safetensors")
    lexicon = build_lexicon(Config(vectors=str(tmp_path)), Path(), ["play"], tmp_path)
    np.testing.assert_allclose(lexicon.describe(["Playing"])[0], [[0, 0.8, 0.6]], atol=1e-6)
