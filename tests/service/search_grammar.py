"""An index, and a grammar of searches on it. Each text in the index says where it stands."""

from contextlib import contextmanager
from dataclasses import dataclass, field
from random import Random
from uuid import uuid4

from elasticsearch.helpers import bulk

DOCUMENTS = 40
WORDS = ["kettle", "steel", "lid", "filter", "boils", "quiet"]
# Each name that a query may search, with the marks of the texts that it can match.
FIELDS = {
    "title": {"intitle"}, "title.en": {"intitle"}, "tit*": {"intitle"}, "about.body": {"inbody"},
    "blurb": {"inbody"}, "about.*": {"inbody"}, "note": {"innote"},
}  # fmt: skip
MARKS = {"intitle", "inbody", "innote", "insecret", "inreview", "inretired", "inreply", "inburied"}
FILTER_PATHS = [
    "hits.hits._id", "hits.total", "hits.hits._source.p*", "**.price", "aggregations", "_shards.t*",
    r"hits.hits.highlight.title\.en", r"hits.hits.fields.about\.body", "hits.hits.fields.*",
    "hits.hits.inner_hits.*.hits.hits._nested", "hits.hits._source.tags", "hits.max_score", "**",
    "-hits.hits._source", "-**.about", "-_shards", r"-hits.hits.highlight.about\.body", "nothing",
    "hits.*.highlight.*", "aggregations.**._id", "-**.reviews.says", "hits.hits.sort",
]  # fmt: skip
PIPELINES = [
    {"response_processors": [{"truncate_hits": {"target_size": 3}}]},
    {
        "response_processors": [
            {"rename_field": {"field": "colour", "target_field": "hue", "ignore_missing": True}}
        ]
    },
    {"request_processors": [{"oversample": {"sample_factor": 2}}]},
    {"request_processors": [{"filter_query": {"query": {"range": {"price": {"lt": 30}}}}}]},
]


def _document(random, number):
    def text(mark):
        return " ".join([*random.choices(WORDS, k=random.randint(1, 6)), mark, f"doc{number}"])

    def review(is_live):
        replies = [{"says": text("inreply" if is_live else "inburied")}] * random.randint(0, 1)
        says = text("inreview" if is_live else "inretired")
        return {"says": says, "live": is_live, "stars": random.randint(1, 5), "replies": replies}

    return {
        "title": text("intitle"),
        "about": {"body": [text("inbody") for _ in range(random.randint(1, 2))]},
        "note": text("innote"),
        "content": text("insecret"),
        "reviews": [review(random.random() < 0.6) for _ in range(random.randint(0, 3))],
        "colour": random.choice(["red", "blue", "green"]),
        "family": f"f{number % 25}",
        "price": number,
        "tags": [],
        "v": [random.random(), random.random()],
    }


@contextmanager
def marked_index(client, has_vectors):
    name, random, text = f"test-marked-{uuid4().hex[:12]}", Random(0), {"type": "text"}
    replies = {"type": "nested", "properties": {"says": text}}
    review = {"says": text, "live": {"type": "boolean"}, "stars": {"type": "integer"}}
    properties = {
        "title": text | {"fields": {"en": text | {"analyzer": "english"}}},
        "about": {"properties": {"body": text}},
        "blurb": {"type": "alias", "path": "about.body"},
        "note": text | {"store": True},
        "content": text,
        "reviews": {"type": "nested", "properties": review | {"replies": replies}},
        "colour": {"type": "keyword"},
        "family": {"type": "keyword"},
        "price": {"type": "integer"},
    }
    if has_vectors:
        options = {"dims": 2, "similarity": "l2_norm", "index_options": {"type": "flat"}}
        properties["v"] = {"type": "dense_vector", **options}
    mappings = {"dynamic": "false", "properties": properties}
    client.indices.create(index=name, mappings=mappings, settings={"number_of_shards": 2})
    try:
        documents = ({"_id": n, "_source": _document(random, n)} for n in range(DOCUMENTS))
        bulk(client, documents, index=name, refresh=True)
        yield name
    finally:
        client.indices.delete(index=name)


@dataclass
class Case:
    question: str
    body: dict = field(default_factory=dict)
    parameters: dict = field(default_factory=dict)
    ours: dict = field(default_factory=dict)  # the proxy's own parameters
    readable: set = field(default_factory=set)  # the marks of the texts that the query can match
    k_follows_size: bool = False  # in a knn query
    way: str = "_search"  # or another endpoint, or "search_after"


class Grammar:
    def __init__(self, seed, has_vectors, has_templates):
        self.random, self.has_vectors = Random(seed), has_vectors
        self.ways = ["_search"] * 4 + ["_msearch"] * 2 + ["search_after"]
        self.ways += ["_search/template", "_msearch/template"] * has_templates

    def case(self):
        random = self.random
        case = self.made = Case(" ".join(random.sample(WORDS, 2)), way=random.choice(self.ways))
        case.ours = {"rerank_depth": random.randint(4, 12)} | self.maybe(0.5, rerank_weight=0)
        case.body = (
            self.scoring() | {"size": random.randint(3, 14)} | self.fetched() | self.extras()
        )
        if case.way == "search_after":
            case.body["sort"] = ["_score", {"price": "asc"}]
        elif random.random() < 0.3:
            paths = random.sample(FILTER_PATHS, random.randint(1, 3))
            if "_msearch" in case.way:
                paths = [("-" * (p[0] == "-")) + "responses." + p.lstrip("-") for p in paths]
                paths.append("responses.timed_out")  # so that no response vanishes
            case.parameters["filter_path"] = ",".join(paths)
        case.parameters |= self.maybe(0.15, typed_keys="true")
        case.parameters |= self.maybe(0.05, search_type="dfs_query_then_fetch")
        if "track_total_hits" not in case.body:
            case.parameters |= self.maybe(0.05, rest_total_hits_as_int="true")
        if not self.has_vectors and random.random() < 0.1:  # on OpenSearch
            case.body["search_pipeline"] = random.choice(PIPELINES)
        if case.way == "_search":
            case.parameters |= self.maybe(0.07, _source_excludes="title,about")
            case.parameters |= self.maybe(0.04, docvalue_fields="colour")
        return case

    def maybe(self, chance, **options):
        return options if self.random.random() < chance else {}

    def one_of(self, *choices):
        return self.random.choice(choices)

    def scoring(self):
        query = self.query(2)
        if self.has_vectors and (draw := self.random.random()) < 0.2:
            retriever = {"standard": {"query": query, **self.maybe(0.5, filter=self.filter())}}
            return {"query": query, "knn": self.knn()} if draw < 0.1 else {"retriever": retriever}
        return {"query": query}

    def query(self, depth):
        leaves = (self.words, self.words, self.nested)
        if not depth or self.random.random() < 0.3:
            return self.one_of(*leaves)()
        inner, kind = self.query(depth - 1), self.random.randrange(7 + 2 * self.has_vectors)
        if kind == 0:
            return {"bool": {"must": inner, "filter": [self.filter()]}}
        if kind == 1:
            return {"bool": {"should": [inner, self.query(depth - 1)]}}
        if kind == 2:
            secret = {"match": {"content": self.one_of(*WORDS)}}
            return {"bool": {"must": [inner], self.one_of("must_not", "filter"): secret}}
        if kind == 3:
            return {"bool": {"must": inner, "should": self.filter()}}
        if kind == 4:
            return {"dis_max": {"queries": [inner, self.query(depth - 1)], "tie_breaker": 0.3}}
        if kind == 5:
            boosts = [{"filter": self.filter(), "weight": self.one_of(0.5, 3)}]
            mode = self.one_of("multiply", "sum")
            return {"function_score": {"query": inner, "functions": boosts, "boost_mode": mode}}
        if kind == 6:
            demoted = {"negative": self.filter(), "negative_boost": 0.2}
            return {"boosting": {"positive": inner, **demoted}}
        role, knn = self.one_of("should", "filter"), self.knn()
        self.made.k_follows_size |= "k" not in knn
        return {"bool": {"must": inner, role: {"knn": knn}}}

    def words(self):
        names, text = self.random.sample(list(FIELDS), self.one_of(1, 2)), self.made.question
        kind = self.one_of("match", "multi_match", "query_string", "simple_query_string")
        if kind == "match":
            names = [self.one_of(*(name for name in FIELDS if "*" not in name))]
        self.made.readable.update(*(FIELDS[name] for name in names))
        if kind == "match":
            return {kind: {names[0]: self.one_of(text, {"query": text, "_name": "named"})}}
        return {kind: {"query": text, "fields": [name + self.one_of("", "^2") for name in names]}}

    def nested(self):
        text, marks = self.made.question, ["inreview", "inretired"]
        says = {"match": {"reviews.says": text}}
        query = self.one_of(says, says, {"multi_match": {"query": text, "fields": ["reviews.s*s"]}})
        if query is not says:
            query["multi_match"]["lenient"] = True  # the pattern has `stars` too
        if self.random.random() < 0.3:
            deeper = {"path": "reviews.replies", "query": {"match": {"reviews.replies.says": text}}}
            if self.random.random() < 0.5:
                query, marks = {"nested": deeper}, ["inreply", "inburied"]
            else:
                query = {"bool": {"should": [says, {"nested": deeper}]}}
                marks = ["inreview", "inreply", "inretired", "inburied"]
        if self.random.random() < 0.7:
            query = {"bool": {"must": query, "filter": {"term": {"reviews.live": True}}}}
            marks = marks[: len(marks) // 2]
        self.made.readable.update(marks)
        theirs = {"name": f"theirs{self.random.randrange(10**9)}", "size": 2}
        options = self.maybe(0.3, inner_hits=theirs) | self.maybe(0.3, score_mode="max")
        return {"nested": {"path": "reviews", "query": query, **options}}

    def knn(self):
        near = {"field": "v", "query_vector": [self.random.random(), 0.5]}
        both = {"k": self.one_of(3, 15), "num_candidates": 30}
        return near | self.one_of({}, {}, {"num_candidates": 20}, both)

    def filter(self):
        starred = {"path": "reviews", "query": {"range": {"reviews.stars": {"gte": 2}}}}
        cheap = {"range": {"price": {"lt": self.random.randint(15, 40)}}}
        return self.one_of({"terms": {"colour": ["red", "blue"]}}, cheap, {"nested": starred})

    def fetched(self):
        source = self.one_of(
            False, False, ["price"], ["title", "about"], {"excludes": ["v", "tit*"]}, "reviews.*"
        )
        names = ["title", "title.en", "about.*", "price", "*", "reviews.says", "reviews.stars"]
        fields = [self.one_of(name, {"field": name}) for name in self.random.sample(names, 2)]
        marked = {name: {} for name in self.random.sample(["title", "title.en", "about.body"], 2)}
        return (
            self.maybe(0.5, _source=source)
            | self.maybe(0.3, fields=fields)
            | self.maybe(0.1, docvalue_fields=[self.one_of("price", "col*")])
            | self.maybe(0.1, stored_fields=[self.one_of("note", "title", "*")])
            | self.maybe(0.3, highlight={"fields": marked})
            | self.maybe(0.05, version=True, seq_no_primary_term=True)
            | self.maybe(0.03, explain=True)
        )

    def extras(self):
        best = {"top_hits": {"size": 2, **self.maybe(0.5, _source=self.one_of(False, ["price"]))}}
        colours = {"terms": {"field": "colour"}}
        aggregation = self.one_of(
            colours, best, colours | {"aggs": {"best": best}}, {"stats": {"field": "price"}}
        )
        kin = {"name": "kin", "size": 2, "sort": ["price"]}
        collapse = {"field": "family", **self.maybe(0.4, inner_hits=kin)}
        return (
            self.maybe(0.4, aggs={"summary": aggregation})
            | self.maybe(0.2 * (self.made.way != "search_after"), collapse=collapse)
            | self.maybe(0.1, post_filter=self.filter())
            | self.maybe(0.1, track_total_hits=self.one_of(True, False, 5))
            | self.maybe(0.05, min_score=0.2)
            | self.maybe(
                0.1, sort=self.one_of(["_score", "price"], [{"_score": "desc"}], ["price"])
            )
        )
