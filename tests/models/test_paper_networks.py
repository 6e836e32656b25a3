import math

import numpy as np
import pytest
import torch

from rerank import ConfigError, Reranker
from rerank.models.blocks import Batch
from rerank.models.features import pair_features
from rerank.models.registry import build_network
from rerank.scorers.light.folder import ModelInfo
from rerank.scorers.light.lexicon import Lexicon
from rerank.scorers.light.table import WordTable, padded
from rerank.scorers.light.tokeniser import Tokeniser
from rerank.training.saving import save_model
from tests.models import paper_loops

DIMENSION = 6
WORDS = [f"w{number}" for number in range(30)] + ["the", "not", "nobody", "t", "不"]
LEXICON = Lexicon.from_vectors(
    WORDS,
    np.random.default_rng(0).normal(0, 0.5, (len(WORDS), DIMENSION)).astype(np.float32),
    np.array([0.1 if word == "the" else 0.8 for word in WORDS], np.float32),
)
TABLE = WordTable(Tokeniser(LEXICON))
ALL_FEATURES = ["lengths", "counts", "overlap", "negation"]
NETWORKS = {
    "bcnn": ("bcnn", {"blocks": 2}),
    "abcnn1": ("abcnn1", {"blocks": 2, "similarity": "euclidean"}),
    "abcnn2": ("abcnn2", {"span": 3}),
    "abcnn3": ("abcnn3", {"blocks": 2, "similarity": "both", "second_pass": True}),
    "residual": ("abcnn3", {"blocks": 2, "residual": True, "span": 2}),
    "decatt": ("decatt", {}),
    "intra": ("decatt", {"intra": True}),
    "esim": ("esim", {}),
}
every_network = pytest.mark.parametrize("name", NETWORKS)


def random_network(name, **more):
    """Return it with its options. Some layers start at zero, which would hide their faults."""
    architecture, options = NETWORKS[name]
    options = {"width": 5, "features": ALL_FEATURES} | options | more
    torch.manual_seed(0)
    network = build_network(architecture, DIMENSION, options).eval()
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.4)
    return network, options


def batch_of(queries, texts):
    """Each query gets the same texts."""
    rows = padded([TABLE.rows(text) for text in texts])
    arrays = TABLE.arrays(padded([TABLE.rows(q) for q in queries]), np.stack([rows] * len(queries)))
    return Batch(*map(torch.from_numpy, arrays))


def sentence(random, length):
    return [WORDS[n] for n in random.integers(len(WORDS), size=length)]


@every_network
def test_it_computes_the_papers_equations(name):
    network, _ = random_network(name, classes=3, features=[])
    architecture = NETWORKS[name][0]
    random = np.random.default_rng(1)
    for m, n in [(1, 1), (3, 14), (13, 2)]:  # 14 words reach the shared distance bias
        a, b = sentence(random, m), sentence(random, n)
        a[0], b[0] = "own", "other"
        if m > 1:
            a[1] = b[1]
        xs, ys = (LEXICON.describe(words)[0].astype(np.float64) for words in (a, b))
        if architecture in ("decatt", "esim"):
            expected = getattr(paper_loops, architecture)(network, xs, ys)
        else:
            variant = 0 if architecture == "bcnn" else int(architecture[-1])
            expected = paper_loops.abcnn(network, variant, xs, ys)
        found = network(batch_of([a], [b]))[0, 0].detach()
        np.testing.assert_allclose(found, expected, atol=1e-4)


@every_network
def test_a_logit_ignores_padding_and_the_rest_of_the_batch(name):
    network, _ = random_network(name)
    random = np.random.default_rng(2)
    for _ in range(3):
        queries = [sentence(random, length) for length in (random.integers(1, 6), 12)]
        texts = [sentence(random, length) for length in (0, *random.integers(1, 9, size=2), 30)]
        with torch.no_grad():
            together = network(batch_of(queries, texts))
            alone = [[network(batch_of([q], [text])).item() for text in texts] for q in queries]
        np.testing.assert_allclose(together[..., 0], alone, atol=1e-4)


@every_network
def test_gradients_are_finite_on_identical_and_empty_sentences(name):
    network, _ = random_network(name)
    words = ["w1", "w2", "w2", "w3"]
    network.train()(batch_of([words, []], [words, [], ["w2"]])).sum().backward()
    for parameter_name, parameter in network.named_parameters():
        assert parameter.grad.isfinite().all(), parameter_name
        assert parameter.grad.any(), parameter_name


@every_network
def test_the_exported_graph_ranks_as_the_module_does(name, tmp_path):
    network, options = random_network(name, **({"blocks": 1} if "cnn" in name else {}))
    info = ModelInfo(NETWORKS[name][0], options, max_query_words=40, window=40)
    save_model(tmp_path, network, LEXICON, info, "")
    reranker, random = Reranker(tmp_path, first_stage_weight=0), np.random.default_rng(3)
    for m, lengths in [(1, [1]), (7, [2, 40, 13, 1, 5])]:
        query, texts = sentence(random, m), [sentence(random, length) for length in lengths]
        ranking = reranker.rank(" ".join(query), [" ".join(text) for text in texts])
        found = [hit.parts["model"] for hit in sorted(ranking, key=lambda hit: hit.index)]
        expected = network(batch_of([query], texts))[0, :, 0].detach()
        np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize(("intra", "expected"), [(False, 381_803), (True, 582_203)])
def test_decatt_has_the_papers_parameter_count(intra, expected):
    network = build_network("decatt", 300, {"classes": 3, "intra": intra})
    sizes = [p.numel() for name, p in network.named_parameters() if "distance_bias" not in name]
    assert sum(sizes) == expected


def test_abcnn1s_first_convolution_has_full_width_filters():
    convolution = build_network("abcnn1", 300, {}).blocks[0].convolution
    assert sum(parameter.numel() for parameter in convolution.parameters()) == 120_050


def test_only_intra_attention_lets_decatt_see_word_order():
    batch = batch_of([["w1", "w2"]], [["w3", "w4", "w5"], ["w5", "w3", "w4"]])
    plain, intra = (
        random_network(name, features=[])[0](batch)[0, :, 0] for name in ("decatt", "intra")
    )
    assert abs(plain[0] - plain[1]) < 1e-5 < abs(intra[0] - intra[1])


def test_abcnn_reads_no_further_than_its_maximum_length():
    network, _ = random_network("abcnn3", max_length=4)
    a, b = WORDS[:9], WORDS[2:12]
    assert torch.equal(network(batch_of([a], [b])), network(batch_of([a[:4]], [b[:4]])))


def features_of(name, a, b):
    batch = batch_of([a.split()], [b.split(), WORDS])
    query, text = batch.words(batch.query[:, None]), batch.words(batch.text)
    return pair_features([name], query, text)[0, 0].tolist()


def test_features_count_what_they_say():
    a, b = "the w1 w2 w3", "w9 the w1 w2 w1"
    assert features_of("counts", a, b) == pytest.approx([2, 1.6])  # "the" is a stop word
    assert features_of("lengths", a, b) == pytest.approx([math.log(5 / 16), math.log(6 / 16)])
    *shares, length_gap = features_of("overlap", a, b)
    expected = [1.7 / 2.5, 2.5 / 3.3, 3 / 4, 4 / 5, 2 / 3, 2 / 4, 1 / 2, 1 / 3, 0, 0]
    assert [(share + 1) / 2 for share in shares] == pytest.approx(expected, abs=1e-6)
    assert length_gap == pytest.approx(math.log(6 / 5))


@pytest.mark.parametrize("word", ["no", "not", "t", "never", "none", "Nobody", "nothing", "不"])
def test_the_negation_flag_marks_one_negated_side(word):
    assert features_of("negation", "w1", f"w1 {word}") == [1]
    assert features_of("negation", "not w1", f"w1 {word}") == [0]


@pytest.mark.parametrize(
    ("architecture", "options", "message"),
    [
        ("abcnn4", {}, "Choose from: bcnn"),
        ("abcnn3", {"blokcs": 2}, "no option 'blokcs'"),
        ("abcnn3", {"blocks": 0}, "blocks cannot be 0"),
        ("abcnn3", {"similarity": "dot"}, "'cosine'"),
        ("abcnn3", {"features": "counts"}, "features cannot be 'counts'"),
        ("esim", {"features": ["position"]}, "no feature 'position'"),
        ("decatt", {"dropout": 2}, "dropout"),
    ],
)
def test_a_wrong_option_is_named(architecture, options, message):
    with pytest.raises(ConfigError, match=message):
        build_network(architecture, DIMENSION, options)
