"""Encoders and cross-encoders that sentence-transformers saved, held to its own results."""

import json

import numpy as np
import onnx
import pytest
import torch
import transformers
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.base.modules import Dense, Normalize, Transformer
from sentence_transformers.sentence_transformer.modules import Pooling

from rerank import ModelError, Reranker
from rerank.scorers import torch_networks
from rerank.vectors.encoder_files import find_encoder
from rerank.vectors.sentence_encoder import SentenceEncoder
from tests.encoders import save_cross_encoder, save_encoder
from tests.ranking.support import run_python

WORDS = ["the", "kettle", "boils", "water", "query", "passage", ":", "fast"]
TEXTS = ["the kettle boils water", "water", "the kettle boils fast " * 9]


def saved_bert(folder, kind=transformers.BertModel, **options):
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    transformers.BertTokenizer({t: n for n, t in enumerate(tokens)}).save_pretrained(folder)
    torch.manual_seed(0)
    shape = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, **options}
    config = transformers.BertConfig(
        vocab_size=len(tokens), intermediate_size=16, initializer_range=0.5, **shape
    )
    kind(config).save_pretrained(folder)
    return str(folder)


@pytest.fixture(autouse=True)
def _full_precision(monkeypatch):
    monkeypatch.setattr(torch_networks, "_fastest_precision", lambda _: torch.float32)


@pytest.mark.parametrize(
    "pooling",
    [
        {"pooling_mode": "cls"},
        {"pooling_mode": "lasttoken"},
        {"pooling_mode": "weightedmean"},
        {"pooling_mode": ("max", "mean_sqrt_len_tokens")},
        {"pooling_mode": "mean", "include_prompt": False},
    ],
)
def test_pooling_prompts_length_and_head_follow_the_encoders_config(tmp_path, pooling):
    pool = Pooling(16, **pooling)
    base = Transformer(saved_bert(tmp_path / "bert"), max_seq_length=20)
    theirs = SentenceTransformer(
        modules=[base, pool, Dense(pool.pooling_output_dimension, 8), Normalize()],
        prompts={"query": "query: ", "document": "passage: "},
    )
    theirs.save(str(tmp_path / "saved"))
    ours = SentenceEncoder(find_encoder(str(tmp_path / "saved")))
    assert np.allclose(ours.encode(TEXTS), theirs.encode_document(TEXTS), atol=1e-5)
    assert np.allclose(ours.encode(TEXTS, questions=True), theirs.encode_query(TEXTS), atol=1e-5)


@pytest.mark.parametrize(
    ("mode", "switch"),
    [
        ("cls", "cls_token"),
        ("max", "max_tokens"),
        ("mean_sqrt_len_tokens", "mean_sqrt_len_tokens"),
        ("weightedmean", "weightedmean_tokens"),
        ("lasttoken", "lasttoken"),
    ],
)
def test_an_older_pooling_config_is_read(tmp_path, mode, switch):
    modules = [Transformer(saved_bert(tmp_path / "bert")), Pooling(16, mode), Normalize()]
    (theirs := SentenceTransformer(modules=modules)).save(str(tmp_path / "saved"))
    config = tmp_path / "saved/1_Pooling/config.json"
    config.write_text(json.dumps({f"pooling_mode_{switch}": 1, "pooling_mode_mean_tokens": 0}))
    ours = SentenceEncoder(find_encoder(str(tmp_path / "saved")))
    assert np.allclose(ours.encode(TEXTS), theirs.encode(TEXTS), atol=1e-5)
    config.write_text(json.dumps({"pooling_mode_median_tokens": True}))
    with pytest.raises(ModelError, match="pools its tokens in a way"):
        SentenceEncoder(find_encoder(str(tmp_path / "saved")))


def test_an_encoder_with_8_bit_weights_gives_nearly_the_same_vectors(tmp_path):
    files = find_encoder(saved_bert(tmp_path))
    exact, rounded = (SentenceEncoder(files, int8=int8).encode(TEXTS) for int8 in (False, True))
    assert (exact * rounded).sum(1).min() > 0.95 and not np.allclose(exact, rounded, atol=1e-5)


def test_a_graph_that_gives_only_pooled_vectors_is_refused(tmp_path):
    model = onnx.load(path := save_encoder(tmp_path) / "onnx/model.onnx")
    mean = onnx.helper.make_node("ReduceMean", ["states"], ["pooled"], axes=[1], keepdims=0)
    model.graph.node.append(mean)
    model.graph.output[0].name = "pooled"
    onnx.save(model, path)
    with pytest.raises(ModelError, match="output is pooled"):
        Reranker(encoder=tmp_path)


def with_a_separate_head(folder):
    head = Dense(16, 1, activation_function=torch.nn.Identity(), module_output_name="scores")
    torch.nn.init.normal_(head.linear.weight, std=3, generator=torch.Generator().manual_seed(0))
    return CrossEncoder(modules=[Transformer(saved_bert(folder)), Pooling(16, "cls"), head])


def with_a_prompt(folder):
    name = saved_bert(folder, transformers.BertForSequenceClassification, num_labels=1)
    return CrossEncoder(name, prompts={"ask": "query: "}, default_prompt_name="ask")


def with_a_template(folder):
    name = saved_bert(folder, transformers.BertForSequenceClassification, num_labels=1)
    (folder / "chat_template.jinja").write_text(
        "passage : {{ messages[-1].content }} query : {{ messages[-2].content }}"
    )
    return CrossEncoder(name)


@pytest.mark.parametrize("build", [with_a_separate_head, with_a_prompt, with_a_template])
def test_a_refiner_gives_the_librarys_scores(tmp_path, build):
    (theirs := build(tmp_path / "bert")).save(str(tmp_path / "saved"))
    (tmp_path / "saved/model.onnx").write_text("which would lack the head and the prompt")
    wanted = theirs.predict([("kettle", t) for t in TEXTS], activation_fn=torch.nn.Identity())
    ranking = Reranker(refine=tmp_path / "saved").rank("kettle", TEXTS)
    found = [hit.parts["refine"] for hit in sorted(ranking, key=lambda hit: hit.index)]
    assert found == pytest.approx(wanted, abs=1e-4) and np.ptp(wanted) > 0.001


def test_an_onnx_file_gives_the_librarys_scores_without_torch(tmp_path):
    texts = ["the warranty", "a parcel. " * 30, "descale the kettle"]
    theirs = CrossEncoder(str(save_cross_encoder(tmp_path, "onnx/model.onnx")))
    wanted = theirs.predict([("kettle", t) for t in texts], activation_fn=torch.nn.Identity())
    done = run_python(f"""
        import sys
        sys.modules["torch"] = sys.modules["transformers"] = None
        from rerank import Reranker

        ranking = Reranker(refine={str(tmp_path)!r}, device="auto").rank("kettle", {texts!r})
        print([hit.parts["refine"] for hit in sorted(ranking, key=lambda hit: hit.index)])
        print(Reranker({str(tmp_path)!r}).relevance("kettle", {texts!r}))
    """)
    refined, relevance = map(json.loads, done.stdout.splitlines())
    assert refined == pytest.approx(wanted, abs=1e-4) and np.ptp(wanted) > 0.01
    assert relevance == pytest.approx(1 / (1 + np.exp(-wanted)), abs=1e-4)


def test_only_a_second_stage_prefers_the_onnx_file_with_8_bit_weights(tmp_path):
    save_cross_encoder(tmp_path, "onnx/model.onnx")
    (tmp_path / "onnx/model_quantized.onnx").write_text("which shows when it is read")
    assert Reranker(tmp_path).relevance("kettle", ["kettle"])[0] > 0
    with pytest.raises(ModelError, match=r"model_quantized\.onnx"):
        Reranker(refine=tmp_path)


def test_an_encoders_onnx_file_is_no_cross_encoder(tmp_path):
    (save_encoder(tmp_path) / "config.json").write_text("{}")
    with pytest.raises(ModelError, match="no trained head"):
        Reranker(refine=tmp_path)


def test_a_model_that_cannot_be_run_rightly_is_refused(tmp_path):
    with_a_template(tmp_path)  # which leaves the template, and no word of how to use it
    with pytest.raises(ModelError, match="prompt template"):
        Reranker(tmp_path)
    with pytest.raises(ModelError, match="it is a cross-encoder"):
        SentenceEncoder(find_encoder(str(tmp_path)))


def saved_t5(folder):
    saved_bert(folder)
    shape = {"d_model": 16, "d_kv": 4, "d_ff": 16, "num_layers": 1, "num_heads": 2}
    transformers.T5EncoderModel(transformers.T5Config(vocab_size=16, **shape)).save_pretrained(
        folder
    )
    return str(folder)


@pytest.mark.parametrize(
    ("base", "head", "options"),
    [
        (saved_bert, {"out_features": 16, "use_residual": True}, {}),
        (saved_bert, {"out_features": 8, "use_residual": True}, {}),
        (saved_bert, {"out_features": 12}, {"truncate_dim": 5}),
        (saved_t5, {"out_features": 8}, {}),
    ],
)
def test_residuals_truncation_and_t5_give_the_librarys_vectors(tmp_path, base, head, options):
    modules = [Transformer(base(tmp_path / "base")), Pooling(16), Dense(16, **head), Normalize()]
    (theirs := SentenceTransformer(modules=modules, **options)).save(str(tmp_path / "saved"))
    ours = SentenceEncoder(find_encoder(str(tmp_path / "saved")))
    assert np.allclose(
        ours.encode(TEXTS), theirs.encode(TEXTS, normalize_embeddings=True), atol=1e-5
    )


def test_an_encoder_that_overflows_in_float16_runs_in_another_precision_or_is_refused(
    tmp_path, monkeypatch, capfd
):
    model = transformers.BertModel.from_pretrained(saved_bert(tmp_path))
    model.encoder.layer[0].output.dense.weight.data *= 1e5
    model.save_pretrained(tmp_path)
    capfd.readouterr()
    wanted = SentenceEncoder(find_encoder(str(tmp_path))).encode(TEXTS)
    monkeypatch.setattr(
        torch_networks, "_fastest_precision", lambda _: torch.float16
    )  # as on a GPU
    assert np.allclose(SentenceEncoder(find_encoder(str(tmp_path))).encode(TEXTS), wanted)
    monkeypatch.setattr(torch_networks, "encoder_precision", lambda _: torch.float16)
    with pytest.raises(ModelError, match="not numbers"):
        SentenceEncoder(find_encoder(str(tmp_path)))
    assert capfd.readouterr().err == ""


def test_a_cross_encoder_loads_with_no_progress_bar_and_leaves_them_on(tmp_path, capfd):
    saved_bert(tmp_path, transformers.BertForSequenceClassification, num_labels=1)
    capfd.readouterr()
    Reranker(tmp_path)
    assert capfd.readouterr().err == "" and transformers.logging.is_progress_bar_enabled()
