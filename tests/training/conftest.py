"""A small BEIR folder, an encoder and a teacher, all made on the spot."""

import json
from random import Random

import pytest
import torch
import transformers

THINGS = [
    "bridge",
    "tower",
    "canal",
    "museum",
    "harbour",
    "library",
    "castle",
    "theatre",
    "market",
    "garden",
]
PEOPLE = ["alice", "bruno", "carla", "david", "erika"]
WORDS = [
    "the",
    "of",
    "was",
    "built",
    "in",
    "by",
    "when",
    "who",
    "it",
    "has",
    "rooms",
    "town",
    "and",
    "is",
    "open",
]


def write_lines(path, rows):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))


@pytest.fixture(scope="session")
def towns(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("data") / "towns", Random(0)
    (folder / "qrels").mkdir(parents=True)
    corpus, queries, qrels = [], [], ["query-id\tcorpus-id\tscore"]
    for number in range(90):
        name = f"{random.choice(THINGS)} of town{number}"
        year, person = str(1700 + number), random.choice(PEOPLE).title()
        text = f"The {name} was built in {year}. It was built by {person}. It has {number} rooms."
        corpus.append({"_id": f"d{number}", "title": name, "text": text})
        for word, answer in (("When", year), ("Who", person), ("In what year", year)):
            row = {"text": f"{word} was the {name} built?", "answer_starts": [text.index(answer)]}
            queries.append({"_id": f"q{len(queries)}", **row})
            qrels.append(f"{queries[-1]['_id']}\td{number}\t1")
    corpus.append({"_id": "unjudged", "title": "secret", "text": "The secret bridge was built."})
    queries.append({"_id": "unjudged", "text": ""})
    write_lines(folder / "corpus.jsonl", corpus)
    write_lines(folder / "queries.jsonl", queries)
    (folder / "qrels" / "train.tsv").write_text("\n".join(qrels))
    return folder


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoder")
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *THINGS, *PEOPLE, *WORDS, "水", "壶"]
    tokens += [f"{prefix}{digit}" for digit in range(10) for prefix in ("", "##")]
    transformers.BertTokenizer({token: n for n, token in enumerate(tokens)}).save_pretrained(folder)
    torch.manual_seed(0)
    shape = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.BertConfig(vocab_size=len(tokens), intermediate_size=32, **shape)
    transformers.BertModel(config).save_pretrained(folder)
    return folder
