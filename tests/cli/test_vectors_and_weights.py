import json

import pytest

from tests.encoders import save_encoder
from tests.indexer.support import EXAMPLES

FAQ = EXAMPLES / "faq.jsonl"


def test_vectors_are_mentioned_once(rerank):
    assert "--vectors" in rerank("index", FAQ).stderr
    assert "--vectors" not in rerank("index", FAQ).stderr


def test_an_index_gains_keeps_and_loses_vectors(rerank, faq, tmp_path):
    def parts():
        reply = json.loads(rerank("ask", "chalky kettle", "--explain", "--json").stdout)
        return list(reply["results"][0]["explanation"]["parts"])

    encoder, records = save_encoder(tmp_path / "encoder"), rerank("export").stdout
    count = len(records.splitlines())
    assert f"Encoded {count} new texts" in rerank("index", "--encoder", encoder).stderr
    assert "Encoded 0 new texts" in rerank("index", FAQ, "--replace").stderr
    assert "nothing was changed" in rerank("index", "--vectors").stderr
    assert json.loads(rerank("info", "--json").stdout)["encoder"] == str(encoder)
    assert parts() == ["model", "vector", "first_stage"]
    assert "vector" in rerank("ask", "chalky kettle", "--explain").stdout

    rerank("index", "--no-vectors")
    assert parts() == ["model", "first_stage"]
    assert sorted(rerank("export").stdout.splitlines()) == sorted(records.splitlines())


@pytest.mark.parametrize(
    "flags", [[], ["--vectors", "--replace"], [FAQ, "--no-vectors", "--encoder", "any"]]
)
def test_flags_that_do_not_fit_are_wrong_usage(rerank, faq, flags):
    assert "Error:" in rerank("index", *flags, status=2).stderr


def test_rank_takes_the_first_stages_kind_and_weight(rerank):
    def best(scores, *flags, **options):
        texts = ["Our toasters come in red.", "Descale a kettle with vinegar."]
        hits = json.dumps([{"text": t, "_score": s} for t, s in zip(texts, scores, strict=True)])
        reply = rerank("rank", "descale a kettle", "--json", *flags, input=hits, **options)
        return json.loads(reply.stdout)["results"][0]["index"]

    assert (best([0.83, 0.82]), best([0.83, 0.82], "--first-stage", "vector")) == (1, 0)
    assert (best([100, 1]), best([100, 1], "--first-stage-weight", 0)) == (0, 1)
    assert best([100, 1], env={"RERANK_FIRST_STAGE_WEIGHT": "0"}) == 1
    assert best([0.83, 0.82], env={"RERANK_FIRST_STAGE": "vector"}) == 0
