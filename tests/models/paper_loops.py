"""The paper networks again, one pair and one word at a time, from their equations.

Each takes a torch module for its weights alone, and sentences as (length, dimension) arrays.
"""

import numpy as np


def array(parameter):
    return parameter.detach().double().numpy()


def linear(layer, x):
    return array(layer.weight) @ x + (0 if layer.bias is None else array(layer.bias))


def softmax(values):
    odds = np.exp(np.array(values) - max(values))
    return odds / odds.sum()


def blended(scores, rows):
    return sum(weight * row for weight, row in zip(softmax(scores), rows, strict=True))


def closeness(u, v):
    return 1 / (1 + max(np.linalg.norm(u - v), 0.01))


def cosine(u, v):
    return u @ v / max(np.linalg.norm(u) * np.linalg.norm(v), 1e-6)


def match_matrix(xs, ys):
    return np.array([[closeness(x, y) for y in ys] for x in xs])


def wide_convolution(filters, rows, span):
    zeros = [np.zeros(len(rows[0]))] * (span - 1)
    padded = [*zeros, *rows, *zeros]
    windows = [np.concatenate(padded[i : i + span]) for i in range(len(rows) + span - 1)]
    return np.array([np.tanh(linear(filters, window)) for window in windows])


def abcnn_levels(network, variant, xs, ys):
    """Return the two sentence vectors at each level."""
    levels = [(xs.mean(0), ys.mean(0))]
    for block in network.blocks:
        span, sentences = block.convolution.span, [xs, ys]
        inputs = sentences
        if variant in (1, 3):
            size = network.max_length
            square = np.zeros((size, size))
            square[: len(xs), : len(ys)] = match_matrix(xs, ys)
            maps = [matrix @ array(block.channels.weight) for matrix in (square, square.T)]
            inputs = [np.hstack([s, m[: len(s)]]) for s, m in zip(sentences, maps, strict=True)]
        convolved = [wide_convolution(block.convolution.filters, rows, span) for rows in inputs]
        weights = [np.full(len(rows), 1 / span) for rows in convolved]
        if variant in (2, 3):
            matches = match_matrix(*convolved)
            weights = [matches.sum(1), matches.sum(0)]
        pooled, vectors = [], []
        for before, c, a in zip(sentences, convolved, weights, strict=True):
            rows = [sum(a[k] * c[k] for k in range(j, j + span)) for j in range(len(before))]
            vector = sum(a[k] * c[k] for k in range(len(c))) / a.sum()
            if block.norm:
                rows = [_residual(block, *pair) for pair in zip(before, rows, strict=True)]
                vector = np.mean(rows, 0)
            pooled.append(np.array(rows))
            vectors.append(vector)
        xs, ys = pooled
        levels.append(tuple(vectors))
    return levels


def _residual(block, before, row):
    total = row + (before if len(before) == len(row) else linear(block.skip, before))
    standard = (total - total.mean()) / np.sqrt(total.var() + 1e-5)
    return standard * array(block.norm.weight) + array(block.norm.bias)


def abcnn(network, variant, xs, ys):
    levels = abcnn_levels(network, variant, xs, ys)
    if network.second_pass:
        own = [
            [u for u in us if not any((u == v).all() for v in vs)]
            for us, vs in ((xs, ys), (ys, xs))
        ]
        levels += abcnn_levels(network, variant, *map(np.array, own))
    measures = {"cosine": [cosine], "euclidean": [closeness], "both": [cosine, closeness]}
    similarities = [measure(*level) for level in levels for measure in measures[network.similarity]]
    logits = 10 * linear(network.output, np.array(similarities))
    if network.head:
        pooled = np.concatenate([part for x, y in levels for part in (x, y, x * y, abs(x - y))])
        logits += linear(network.head[2], np.maximum(0, linear(network.head[0], pooled)))
    return logits


def _feed_forward(layers, *parts):
    hidden = np.maximum(0, linear(layers[1], np.concatenate(parts)))
    return np.maximum(0, linear(layers[4], hidden))


def _with_intra_attention(intra, words):
    keys, biases = [_feed_forward(intra.attend, word) for word in words], array(intra.distance_bias)
    result = []
    for i, word in enumerate(words):
        scores = [
            keys[i] @ keys[j] + (biases[i - j + 10] if abs(i - j) <= 10 else biases[-1])
            for j in range(len(words))
        ]
        result.append(np.concatenate([word, blended(scores, words)]))
    return result


def decatt(network, xs, ys):
    null = np.zeros(network.projection.out_features)
    a, b = (
        [null, *(linear(network.projection, x / np.linalg.norm(x)) for x in sentence)]
        for sentence in (xs, ys)
    )
    if network.intra:
        a, b = _with_intra_attention(network.intra, a), _with_intra_attention(network.intra, b)
    e = np.array(
        [
            [_feed_forward(network.attend, x) @ _feed_forward(network.attend, y) for y in b]
            for x in a
        ]
    )
    v1 = sum(_feed_forward(network.compare, a[i], blended(e[i], b)) for i in range(len(a)))
    v2 = sum(_feed_forward(network.compare, b[j], blended(e[:, j], a)) for j in range(len(b)))
    return linear(network.output, _feed_forward(network.aggregate, v1, v2))


def _lstm(layer, rows):
    hidden = cell = np.zeros(layer.hidden_size)
    for row in rows:
        gates = array(layer.weight_ih_l0) @ row + array(layer.weight_hh_l0) @ hidden
        i, f, g, o = np.split(gates + array(layer.bias_ih_l0) + array(layer.bias_hh_l0), 4)
        cell = cell / (1 + np.exp(-f)) + np.tanh(g) / (1 + np.exp(-i))
        hidden = np.tanh(cell) / (1 + np.exp(-o))
        yield hidden


def _both_ways(layer, rows):
    backwards = list(_lstm(layer.backwards, rows[::-1]))[::-1]
    return np.hstack([list(_lstm(layer.forwards, rows)), backwards])


def esim(network, xs, ys):
    a, b = _both_ways(network.encode, xs), _both_ways(network.encode, ys)
    pooled = []
    for own, other in ((a, b), (b, a)):
        rows = []
        for word in own:
            aligned = blended([word @ row for row in other], other)
            enhanced = np.concatenate([word, aligned, word - aligned, word * aligned])
            rows.append(np.maximum(0, linear(network.projection, enhanced)))
        composed = _both_ways(network.compose, rows)
        pooled += [composed.mean(0), composed.max(0)]
    return linear(network.output, np.tanh(linear(network.hidden, np.concatenate(pooled))))
