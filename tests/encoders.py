"""A sentence encoder in ONNX whose words are alike if, and only if, they share a topic."""

import warnings

import numpy as np
import onnx
import tokenizers
from onnx import TensorProto, helper, numpy_helper

TOPICS = [
    ["limescale", "descale", "chalky"],
    ["warranty", "guarantee"],
    ["parcel", "delivery", "shipping"],
    ["kettle"],
    ["filler"],
]


def save_encoder(folder, dimension=12, more=(), dense=False):
    rows = {word: topic for topic, words in enumerate(TOPICS) for word in words}
    rows |= more
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *rows, *"0123456789"]
    table = np.zeros((len(words), dimension), np.float32)
    table[2, -1] = 0.1  # so that no vector is zero
    table[4 + np.arange(len(rows)), list(rows.values())] = 1
    # Hundreds of equal vectors would cut a server's graph of neighbours in two.
    table[-10:, len(TOPICS) :] = np.random.default_rng(0).normal(
        0, 0.3, (10, dimension - len(TOPICS))
    )
    if dense:  # the same cosines, in values that a server can quantise
        table @= np.linalg.qr(np.random.default_rng(0).normal(size=(dimension, dimension)))[0]
    ids = {word: number for number, word in enumerate(words)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(ids, "[UNK]"))
    tokenizer.normalizer = tokenizers.normalizers.Lowercase()
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Split(
        tokenizers.Regex(r"[a-z]+|[0-9]|\p{Han}"), "removed", invert=True
    )
    tokenizer.post_processor = tokenizers.processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], ["states"])],
        "topics",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["texts", "tokens"])],
        [helper.make_tensor_value_info("states", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(table, "table")],
    )
    (folder / "onnx").mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, folder / "onnx/model.onnx")
    return folder


class Indifferent:
    """A scorer that leaves the order to the vectors and the first stage."""

    def score(self, query, texts):
        return [0.0] * len(texts)


def save_cross_encoder(folder, graph=None):
    """A tiny BERT with random weights, and with `graph` an ONNX file of that name too."""
    import torch
    import transformers

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "a", "."]
    words += [word for topic in TOPICS for word in topic]
    transformers.BertTokenizer({word: n for n, word in enumerate(words)}).save_pretrained(folder)
    sizes = {"hidden_size": 16, "num_attention_heads": 1, "intermediate_size": 16, "num_labels": 1}
    config = transformers.BertConfig(
        vocab_size=len(words), num_hidden_layers=1, initializer_range=0.5, **sizes
    )
    torch.manual_seed(0)
    (model := transformers.BertForSequenceClassification(config).eval()).save_pretrained(folder)
    if graph:
        (folder / graph).parent.mkdir(exist_ok=True)
        names, mask = ["input_ids", "attention_mask", "token_type_ids"], torch.tensor([[1, 1, 0]])
        axes = {name: {0: "texts", 1: "tokens"} for name in names}
        options = {"input_names": names, "dynamic_axes": axes, "dynamo": False}
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(model, (2 * mask, mask, 0 * mask), folder / graph, **options)
    return folder
