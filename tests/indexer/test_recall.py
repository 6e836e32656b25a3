"""Codes, kana, and widening a search that finds too little, on both backends."""

import pytest

from rerank import InputError, Reranker, Searcher
from tests.indexer.support import EXAMPLES, ids, numbered, stored
from tests.servers.proxy import Reply

FILLER = numbered(300)  # so that a search is not widened to every record


@pytest.fixture
def ranking_searcher(place):
    return Searcher(**place)


@pytest.mark.parametrize(
    "codes",
    [
        ["C", "C#", "C++"],
        ["NET", ".NET"],
        ["1.2", "2.1", "1.2.1", "12"],
        ["KX-1382-A", "KX-1382-B", "KX-1382", "XK-1382-A", "1382-KX-A"],
    ],
)
def test_bm25_puts_a_whole_code_first(searcher, codes):
    searcher.add([{"id": code, "text": f"Install the ({code}) kit."} for code in codes] + FILLER)
    for code in codes:
        first, second, *_ = searcher.ask(f"install {code}, please")
        assert first.id == code and first.score > second.score


def test_a_codes_parts_and_its_other_spellings_match(searcher):
    searcher.add([{"id": "part", "text": "Filter KX-1382-A for C++."}])
    for question in ("1382", "kx1382a", "KX_1382_A", "c", "ＫＸ－１３８２－Ａ"):
        assert ids(searcher, question) == ["part"]


FOUND_BY = {
    "Wi-Fi router": ["wifi", "wi fi"],
    "Email us": ["e-mail"],
    "Bamboo toothbrush": ["tooth brush", "tooth-brush"],
    "İZMİR şubesi": ["izmir", "İzmir", "İZMİR".lower()],
    "クレジットカードでお支払い": ["カード", "ｶｰﾄﾞ"],
    "パスワードを忘れました": ["パスワード"],
    "환불은 영업일 기준": ["환불", "환불을"],
    "돈을 돌려받기": ["돈"],
    "หากลืมรหัสผ่านให้กดลิงก์": ["รหัสผ่าน"],
    "Bottle 750ml": ["750 ml"],
    "Bottle 500ml": ["500 ML"],
    "Bottle 1.5l": ["1.5 l"],
    "Phone 128 GB": ["128gb"],
    "Phone 64 GB": ["64GB"],
}


def test_a_word_is_found_however_it_is_spaced(searcher):
    searcher.add([{"id": text, "text": text} for text in [*FOUND_BY, "IAM roles"]] + FILLER)
    for text, questions in FOUND_BY.items():
        assert [ids(searcher, question)[:1] for question in questions] == [[text]] * len(questions)
    assert ids(searcher, "I am") == []


@pytest.mark.parametrize("others", [[], FILLER])
def test_relaxed_hits_come_best_first(searcher, others):
    records = {"a": "Mug", "b": "Kettle", "c": "Kettle and tooth brush"}
    searcher.add([{"id": key, "text": text} for key, text in records.items()] + others)
    hits = searcher.first_stage.retrieve("ketlte toothbrush", wider=True).hits
    assert [(hit["_id"], hit["_score"]) for hit in hits[:2]] == [("c", 0), ("b", 0)]


def test_an_index_stems_the_language_of_its_texts(searcher):
    searcher.add(["The kettle boils."])
    texts = ["Die Häuser stehen an der Straße.", "Wir liefern nicht am Sonntag."]
    searcher.add({"id": number, "text": text} for number, text in enumerate(texts))
    assert (ids(searcher, "Haus"), searcher.info().get("stems")) == ([], None)

    assert searcher.add([], vectors=False).rebuilt == 3
    searcher.add([{"id": 2, "text": "Mit Kindern"}])
    assert [ids(searcher, word) for word in ("Haus", "Kind")] == [["0"], ["2"]]
    assert (len(ids(searcher, "kettles")), searcher.info()["stems"]) == (1, "en, de")
    assert searcher.first_stage.index.frequencies(["Haus"])["Haus"] == 1


def test_credentials_that_may_only_read_search_the_same_terms(es_proxy, es_index):
    searcher = Searcher(es_index, es=es_proxy.url, reranker=Reranker("none"))
    searcher.add([{"id": "a", "text": "Die Häuser stehen an der Straße."}])
    forbidden = Reply.error(403, "security_exception", "unauthorized")
    es_proxy.handle = lambda sent: forbidden if "_mapping" in sent.path else es_proxy.forward(sent)
    assert ids(searcher, "Haus") == [record["id"] for record in searcher.read("a")] == ["a"]
    assert searcher.describe()["records"] == 1


@pytest.mark.parametrize("others", [[], FILLER])
def test_a_misspelt_word_is_corrected_with_a_notice(ranking_searcher, others):
    records = [{"id": "d", "text": "A defaultdict supplies missing values."}, "A horse is fast."]
    ranking_searcher.add(records + others)
    ranking = ranking_searcher.ask("Defualtdict")
    assert (ranking[0].id, ranking.answered, ranking.query) == ("d", True, "Defualtdict")
    assert ranking.notices == ["Searched for 'defaultdict' in place of 'defualtdict'."]
    for question in ("house", "defaultdicts"):  # a real word, and one that BM25 finds
        assert not ranking_searcher.ask(question).notices


@pytest.mark.parametrize("others", [[], FILLER])
def test_colloquial_chinese_finds_its_entry_and_off_topic_does_not(ranking_searcher, others):
    ranking_searcher.add(EXAMPLES / "faq-zh.jsonl")
    ranking_searcher.add(others)
    assert "退" in ranking_searcher.ask("咋退")[0].text
    assert "保修" in ranking_searcher.ask("质保多久")[0].text
    assert not ranking_searcher.ask("珠穆朗玛峰有多高？").answered


def test_the_model_reads_all_of_a_small_index_within_the_filters(ranking_searcher):
    records = [{"id": shop, "text": "Our physician sees patients.", "shop": shop} for shop in "ab"]
    ranking_searcher.add(records + FILLER)
    assert ids(ranking_searcher, "doctor", filters={"shop": "b"}) == ["b"]
    assert ids(ranking_searcher, "doctor") == []
    assert not ranking_searcher.ask("tallest volcano", filters={"shop": "b"}).answered


def test_a_question_with_enough_hits_costs_one_search(es_proxy, es_index):
    searcher, sent = Searcher(es_index, es=es_proxy.url), []
    searcher.add(FILLER)
    searcher.ask("filler")
    es_proxy.handle = lambda request: sent.append(request) or es_proxy.forward(request)
    searcher.ask("filler defualtdict")
    # The second counts the words that the answer lacks, for its confidence.
    assert [request.path.partition("?")[0].rpartition("/")[2] for request in sent] == [
        "_search",
        "_msearch",
    ]


def test_a_field_of_another_index_takes_a_boost_and_close_spellings(es_client, es_index):
    es_client.index(index=es_index, id="name", document={"name": "kettle with a lid", "about": "x"})
    es_client.index(
        index=es_index, id="about", document={"name": "x", "about": "kettle"}, refresh=True
    )
    for fields, best in ((["name^9", "about"], "name"), (["name", "about^9.5"], "about")):
        searcher = Searcher(es_index, es=es_client, field=fields, reranker=Reranker("none"))
        assert ids(searcher, "kettle")[0] == best
    assert "'kettle'" in Searcher(es_index, es=es_client, field="name^2").ask("ketlte").notices[0]


@pytest.mark.parametrize("first", [0, 1])
def test_a_record_never_overwrites_anothers_sentence(searcher, first):
    loads = [
        lambda: searcher.add(
            [{"id": "a", "text": "One is first. Two is next."}], split="sentences"
        ),
        lambda: searcher.add([{"id": "a#s1", "text": "Three."}]),
    ]
    texts = [{"a": "One is first. Two is next."}, {"a#s1": "Three."}]
    loads[first]()
    try:
        loads[1 - first]()
    except InputError as error:
        assert "is taken by the record" in str(error) and stored(searcher) == texts[first]
    else:
        assert stored(searcher) == texts[0] | texts[1]
        assert len(searcher.ask("one two three")) == 3


def test_deleting_most_records_gives_the_disk_back():
    searcher = Searcher("faq", reranker=Reranker("none"))
    searcher.add(numbered(4000))
    searcher.add([{"id": "split", "text": "One is first. Two is next."}], split="sentences")
    before, kept = searcher.info()["bytes"], list(searcher.export())[3800:]
    searcher.remove(range(3800))
    assert searcher.info()["bytes"] < before / 5
    assert (list(searcher.export()), ids(searcher, "two")) == (kept, ["split#s2"])
