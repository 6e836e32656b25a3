"""`tune`, its gate, and the profile that it writes."""

import json
import pickle
import shutil
from datetime import UTC, datetime, timedelta
from random import Random

import pytest
from click.testing import CliRunner

from rerank import ConfigError, InputError, Reranker, Searcher, evaluate, tune
from rerank.cli import main
from rerank.ranking import memory
from tests.encoders import Indifferent
from tests.format_1 import FIXTURES
from tests.labelled import write_csv
from tests.ranking.support import as_hits, order, run_python

PROFILE = FIXTURES / "profile-v1.json"
THINGS = ["kettle", "toaster", "piano", "bicycle", "mortgage", "passport", "violin", "tractor"]
WORDINGS = [
    "my {} is broken", "help with my broken {}", "the {} is broken again", "broken {} help",
    "I have a broken {}", "what to do with a broken {}",
]  # fmt: skip


class Numbers:
    def score(self, query, texts):
        return [0 if " " in text else float(text) for text in texts]


def labelled(path, candidate, questions=60, seed=0):
    """Each question has eight candidates, of which the one with the highest `truth` is right."""
    random, rows = Random(seed), []
    for number in range(questions):
        truths = [random.gauss(0, 1) for _ in range(8)]
        candidates = [
            {"id": f"{number}-{at}", "label": int(truth == max(truths)), "bm25": 10}
            | candidate(truth, random)
            for at, truth in enumerate(truths)
        ]
        rows.append(json.dumps({"query": f"q{1000 * seed + number}", "candidates": candidates}))
    path.write_text("\n".join(rows))
    return path


def noisy_model(truth, random):
    return {"text": str(truth + random.gauss(0, 2)), "bm25": 10 + 2 * truth}


def test_it_moves_weight_to_the_signal_that_is_right_and_gains_on_new_questions(tmp_path):
    seen, out = labelled(tmp_path / "a.jsonl", noisy_model), tmp_path / "new/shop.json"
    result = tune(seen, out, Numbers())
    assert result.written and result.gain.low > 0.05 and result.questions == 60
    assert result.weights["first_stage"] > 5 * result.weights["model"]
    models = {"before": Numbers(), "after": Reranker(Numbers(), profile=out)}
    unseen = labelled(tmp_path / "b.jsonl", noisy_model, seed=1)
    report = evaluate(unseen, models)
    assert report.gain("after", "before").low > 0.05 and report.notices == []
    assert report.to_dict()["comparisons"][0]["mean"] == -report.gain("before", "after").mean
    assert "remembers the answers to 60" in evaluate(seen, models).notices[0]


@pytest.mark.parametrize(
    ("candidate", "questions", "reason"),
    [
        (noisy_model, 19, "too few"),
        (lambda truth, _: {"text": str(truth)}, 60, "gained nothing"),
        (lambda _, random: {"text": str(random.random()), "bm25": random.random()}, 60, "random"),
    ],
)
def test_it_writes_nothing_and_says_why(tmp_path, candidate, questions, reason):
    out = shutil.copy(PROFILE, tmp_path / "profile.json")
    result = tune(labelled(tmp_path / "a.jsonl", candidate, questions), out, Numbers())
    assert (result.written, reason in result.reason) == (False, True)
    assert out.read_bytes() == PROFILE.read_bytes()


def test_repeats_of_a_question_share_a_fold_so_its_memory_earns_it_nothing(tmp_path):
    path = labelled(tmp_path / "a.jsonl", lambda truth, random: {"text": str(random.random())}, 30)
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    spellings = ("{}", "{}?", " {} !")
    repeats = [
        row | {"query": own.format(row["query"].upper())} for row in rows for own in spellings
    ]
    path.write_text("\n".join(map(json.dumps, repeats)))
    result = tune(path, tmp_path / "profile.json", Numbers())
    assert (result.written, result.questions) == (False, 30)


def test_numbers_and_dates_are_weighed_and_constraints_outrank_them(tmp_path):
    def candidate(truth, random):
        day = datetime.now(UTC) - timedelta(days=100 * 2 ** -(truth + random.gauss(0, 0.5)))
        views = int(1000 * 3 ** (truth + random.gauss(0, 0.5)))
        return {"text": str(random.random()), "stats": {"views": views}, "day": day.isoformat()}

    path, out = labelled(tmp_path / "a.jsonl", candidate), tmp_path / "profile.json"
    result = tune(path, out, Numbers(), signals=["stats.views", "day"], memory=False)
    assert (
        result.written
        and min(result.weights["field:stats.views"], result.weights["field:day"]) > 0.3
    )
    assert "q1" not in out.read_text()
    reranker, today = Reranker(Numbers(), profile=out), datetime.now(UTC).date()

    def ranked(fields, scores=(3, 3, 3), **options):
        hits = as_hits(["0"] * 3, list(scores))
        for hit, own in zip(hits, fields, strict=True):
            hit["_source"] |= own
        return order(reranker.rank("q", hits, **options))

    views = [{"stats": {"views": own}} for own in (1, "many", "1e6")]
    assert ranked(views) == ranked([{"day": "2001-01-01"}, {}, {"day": today}]) == [2, 1, 0]
    assert ranked(views, (300, 3, 3)) == [0, 2, 1]
    assert ranked(views, (3, 2.9, 2.8), first_stage_weight=1) == [0, 1, 2]
    for path_, message in (("colour", "No hit has it"), ("id", "It holds '0-")):
        with pytest.raises(InputError, match=message):
            tune(path, out, Numbers(), signals=path_)


@pytest.fixture
def help_desk(tmp_path):
    """Only the judgements say which article is for which thing."""
    searcher = Searcher("desk")
    searcher.add([{"id": n, "text": f"Broken: article {n}.", "shop": n % 2} for n in range(8)])
    rows = [
        {"query": wording.format(thing), "doc_id": n, "rating": "3.0"}
        for n, thing in enumerate(THINGS)
        for wording in WORDINGS
    ]
    return searcher, write_csv(tmp_path / "judged.csv", rows)


def test_the_memorys_sharpness_is_chosen_stored_and_used(help_desk, tmp_path):
    (searcher, judged), out = help_desk, tmp_path / "profile.json"
    tune(judged, out, searcher=searcher)
    content, likeness = json.loads(out.read_text()), {}
    assert content["sharpness"] in (2, 4, 8)
    for sharpness in (1, 3):
        out.write_text(json.dumps(content | {"sharpness": sharpness, "weights": {"memory": 1}}))
        [hit] = Reranker(profile=out).rank("a cracked piano lid", [{"id": 2, "text": "Broken."}])
        likeness[sharpness] = hit.parts["memory"]
    assert 0.2 < likeness[1] < 0.95 and likeness[3] == pytest.approx(likeness[1] ** 3)


def test_a_question_like_a_judged_one_gets_its_answer_unless_that_is_gone(help_desk, tmp_path):
    (searcher, judged), out = help_desk, tmp_path / "profile.json"
    done = CliRunner().invoke(main, ["tune", str(judged), "--index", "desk", "--out", str(out)])
    for words in ("On 48 questions", "95% interval", "similar judged question", "users' questions"):
        assert words in done.stdout, done.output

    def best(question, *flags):
        command = ["ask", question, "--index", "desk", "--profile", str(out), "--json", *flags]
        return [
            own["id"] for own in json.loads(CliRunner().invoke(main, command).stdout)["results"]
        ]

    assert best("our piano seems broken")[0] == "2" and best("MY VIOLIN is broken?")[0] == "6"
    assert "2" not in best("my piano is broken", "--filter", "shop=1")
    texts = [f"Broken: article {n}." for n in range(8)]  # which have no ids
    assert (
        pickle.loads(pickle.dumps(Reranker(profile=out))).rank("broken tractor", texts)[0].index
        == 7
    )
    searcher.remove("2")
    assert "2" not in best("my piano is broken")
    report = CliRunner().invoke(
        main, ["evaluate", str(judged), "--index", "desk", "--profile", str(out)]
    )
    assert "decatt + profile is better than decatt" in report.stdout


def test_the_memory_is_bounded_and_tuning_needs_no_torch(help_desk, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "MOST_QUESTIONS", 30)
    assert tune(help_desk[1], tmp_path / "a.json", searcher=help_desk[0]).remembered == 30
    run_python(f"""
        import sys
        sys.modules["torch"] = sys.modules["fastapi"] = None
        import rerank
        searcher = rerank.Searcher("desk")
        paths = {str(help_desk[1])!r}, {str(tmp_path / "b.json")!r}
        assert rerank.tune(*paths, searcher=searcher).written
    """)


def test_a_full_memory_keeps_the_most_clicked_questions(help_desk, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "MOST_QUESTIONS", len(THINGS) * (len(WORDINGS) - 1))
    rows = [
        {"query": wording.format(thing), "doc_id": article, "position": article + 1}
        | {"clicks": clicks * (article == n), "impressions": impressions}
        for n, thing in enumerate(THINGS)
        for wording in WORDINGS
        for clicks, impressions in [(3, 3) if wording == WORDINGS[0] else (90, 1000)]
        for article in range(8)
    ]
    out = tmp_path / "profile.json"
    assert tune(write_csv(tmp_path / "clicks.csv", rows), out, searcher=help_desk[0]).written
    kept = {one["question"] for one in json.loads(out.read_text())["memory"]}
    assert kept == {wording.format(thing) for wording in WORDINGS[1:] for thing in THINGS}


def test_a_judge_stands_in_for_labels(tmp_path):
    class Judge:
        def score(self, query, texts):
            return [float(len(text)) for text in texts]

    records = [{"text": f"topic{t}x {'long ' * n}", "size": n} for t in range(30) for n in range(5)]
    (searcher := Searcher("faq")).add(records)
    (queries := tmp_path / "q.txt").write_text("\n".join(f"topic{t}x" for t in range(30)))
    options = {"searcher": searcher, "judge": Judge(), "signals": "size"}
    result = tune(queries, tmp_path / "profile.json", Indifferent(), **options)
    assert (result.written, result.judged_by) == (True, "model"), result
    assert "model-judged" in result.notices[-1]


def test_a_profile_of_format_1_gives_what_it_gave():
    hits = [
        {"_id": "descale", "_score": 4.0, "text": "0", "views": 0},
        {"_id": "returns#s2", "_score": 6.0, "text": "2", "metadata": {"views": 999}},
    ]
    reranker = Reranker(Numbers(), profile=PROFILE)
    best, other = reranker.rank("How do I descale the kettle", hits)
    assert best.parts == pytest.approx(
        {"model": 0, "first_stage": -0.4, "memory": 3, "repeat": 6, "field:views": -0.5}, abs=1e-3
    )
    assert (other.parts["model"], other.parts["field:views"]) == pytest.approx(
        (0.8, 1.2269), abs=1e-3
    )
    assert reranker.rank("refund please", hits)[0].parts["repeat"] == 3
    assert best.relevance == 0.5


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("not json", "Cannot read the profile"),
        ('{"architecture": "decatt"}', "another kind of file"),
        ('{"rerank_profile": 3}', "format 3, so upgrade"),
        ('{"rerank_profile": 1, "weights": {"modle": 1}}', "weights.modle"),
        ('{"rerank_profile": 1, "weights": {"model": NaN}}', "weights.model"),
    ],
)
def test_a_file_that_is_no_profile_is_refused_and_not_overwritten(tmp_path, content, message):
    (path := tmp_path / "file.json").write_text(content, "utf-8-sig")
    with pytest.raises(ConfigError, match=message):
        Reranker(profile=path)
    if "rerank_profile" not in content:
        with pytest.raises(ConfigError, match="is not a profile"):
            tune(labelled(tmp_path / "a.jsonl", noisy_model), path)


def test_grades_with_decimals_and_unrated_rows_are_read(tmp_path):
    (searcher := Searcher("faq")).add("examples/faq.jsonl")
    (table := tmp_path / "export.csv").write_text(
        "query,docid,rating\nwhen will it arrive,delivery,3.0\nwhen will it arrive,returns,0.0\n"
        "get a refund,returns,2.0\nget a refund,delivery,\nnot rated yet,,\n"
    )
    (topics := tmp_path / "q.tsv").write_text("1\twhen will it arrive\n2\tget a refund\n")
    (qrels := tmp_path / "qrels.txt").write_text(
        "1 0 delivery 3.0\n1 0 returns 0.0\n2 0 returns 2.0"
    )
    exported, trec = (
        evaluate(table, searcher=searcher),
        evaluate(topics, qrels=qrels, searcher=searcher),
    )
    assert [own.grades for own in exported.systems[1].ranked] == [[3], [2]]
    assert exported.systems[1].metrics == trec.systems[1].metrics
    assert [own[own.index("line") :] for own in exported.notices[-2:]] == [
        f"line {n} was left out: it has no grade." for n in (5, 6)
    ]


def test_judgements_by_id_train_a_model_with_the_indexs_texts(help_desk, tmp_path):
    rows = [{"query": f"broken {thing}", "relevant_ids": [n]} for n, thing in enumerate(THINGS)]
    (path := tmp_path / "ids.jsonl").write_text("\n".join(map(json.dumps, rows)))
    flags = ["--index", "desk", "--out", tmp_path / "model", "--epochs", 1, "--cache", tmp_path]
    done = CliRunner().invoke(main, ["train", *map(str, [path, *flags])])
    assert done.exit_code == 0, done.output
    assert len(Reranker(tmp_path / "model").rank("kettle", ["a kettle"])) == 1
