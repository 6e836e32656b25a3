"""Each adapter in a real pipeline of its framework."""

import copy
import os
import pickle
import subprocess
import sys

import pytest

from rerank import Reranker
from tests.encoders import save_encoder

os.environ["HAYSTACK_TELEMETRY_ENABLED"] = "false"

QUESTION = "how long is the warranty on the kettle?"
BEST = "The kettle has a warranty of two years."
TEXTS = ["How long is the cord on the kettle? Is the kettle long?", "We ship on Mondays.", BEST]


def test_langchain():
    from langchain_core.embeddings import Embeddings
    from langchain_core.runnables import RunnableLambda, RunnablePassthrough
    from langchain_core.vectorstores import InMemoryVectorStore

    from rerank.integrations.langchain import RerankCompressor

    class Kettles(Embeddings):
        def embed_query(self, text):
            return [1, text.count("kettle") + text.count("long")]

        def embed_documents(self, texts):
            return list(map(self.embed_query, texts))

    retriever = InMemoryVectorStore.from_texts(TEXTS, Kettles()).as_retriever()
    compressor = RerankCompressor(first_stage="vector", top_n=2, first_stage_weight=0.1)
    chain = {"documents": retriever, "query": RunnablePassthrough()} | RunnableLambda(
        lambda found: (found["documents"], compressor.compress_documents(**found))
    )
    found, best = chain.invoke(QUESTION)
    assert (found[0].page_content, best[0].page_content, len(best)) == (TEXTS[0], BEST, 2)
    assert best[0].metadata["relevance_score"] > best[1].metadata["relevance_score"]
    assert not any(document.metadata for document in found)
    assert pickle.loads(pickle.dumps(compressor)).compress_documents(found, QUESTION) == best
    with pytest.raises(ValueError, match="first_stage"):
        RerankCompressor()


@pytest.mark.parametrize("stars", [(2, 5, 4.5), (0.5, 0.5, 0.5), (3.1, 4.9, 4.2)])
def test_a_rating_under_score_is_not_taken_for_the_retrievers(stars):
    from langchain_core.documents import Document

    from rerank.integrations.langchain import RerankCompressor

    def scores(given, **options):
        pairs = zip([TEXTS[1], TEXTS[0], BEST], given, strict=True)
        found = [Document(text, metadata={"score": score}) for text, score in pairs]
        best = RerankCompressor(first_stage="vector", **options).compress_documents(found, QUESTION)
        return [one.page_content for one in best]

    assert scores(stars) == scores([None] * 3) != scores(stars, score_key="score")
    falling = (0.9, 0.89, 0.2)
    assert scores(falling) == scores(falling, score_key="score") != scores(stars)


def test_llama_index():
    from llama_index.core import MockEmbedding, VectorStoreIndex
    from llama_index.core.llms import MockLLM
    from llama_index.core.schema import NodeWithScore, TextNode

    from rerank.integrations.llama_index import RerankPostprocessor

    nodes = [TextNode(text=text) for text in TEXTS]
    postprocessor = RerankPostprocessor(first_stage="vector", top_n=1)
    engine = VectorStoreIndex(nodes, embed_model=MockEmbedding(2)).as_query_engine(
        MockLLM(), similarity_top_k=3, node_postprocessors=[postprocessor]
    )
    assert [node.text for node in engine.query(QUESTION).source_nodes] == [BEST]

    scored = [NodeWithScore(node=n, score=s) for n, s in zip(nodes, (0.9, 0.2, 0.19), strict=True)]
    before = copy.deepcopy(scored)
    twin = RerankPostprocessor.from_dict(postprocessor.to_dict())
    assert twin.postprocess_nodes(scored, query_str=QUESTION)[0].text == TEXTS[0]
    assert scored == before


def test_haystack():
    from haystack import Document, Pipeline
    from haystack.components.retrievers import InMemoryBM25Retriever
    from haystack.document_stores.in_memory import InMemoryDocumentStore

    from rerank.integrations.haystack import RerankRanker

    store, pipeline = InMemoryDocumentStore(), Pipeline()
    store.write_documents([Document(content=text) for text in TEXTS])
    pipeline.add_component("bm25", InMemoryBM25Retriever(store))
    pipeline.add_component("ranker", RerankRanker(first_stage="bm25", top_k=2))
    pipeline.connect("bm25", "ranker")
    output = pipeline.run({"query": QUESTION}, include_outputs_from={"bm25"})
    found, best = (output[name]["documents"] for name in ("bm25", "ranker"))
    assert (found[0].content, best[0].content, len(best)) == (TEXTS[0], BEST, 2)
    assert found[0].score > 1 > best[0].score
    assert pipeline.to_dict()["components"]["ranker"]["init_parameters"]["top_k"] == 2
    assert RerankRanker(first_stage="bm25").run("q", [Document()])["documents"][0].content is None


@pytest.mark.parametrize("scores", [(0.9, 0.8, 0.1), (0.1, 0.2, 0.9), (None, None, None)])
def test_scores_or_distances_or_the_order_alone_keep_their_say(scores):
    from llama_index.core.schema import NodeWithScore, TextNode

    from rerank.integrations.llama_index import RerankPostprocessor

    pairs = zip(TEXTS, scores, strict=True)
    nodes = [NodeWithScore(node=TextNode(text=text), score=score) for text, score in pairs]
    best = RerankPostprocessor(first_stage="vector").postprocess_nodes(nodes, query_str=QUESTION)
    assert best[0].text == TEXTS[0]
    relevances = sorted(Reranker().relevance(QUESTION, TEXTS), reverse=True)
    assert [node.score for node in best] == pytest.approx(relevances)


def test_no_framework_is_imported_until_it_is_used():
    code = "import sys, rerank.integrations.documents; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"langchain_core", "llama_index", "haystack"} & set(loaded)


def test_each_adapter_takes_an_encoder(tmp_path):
    from haystack import Document as HaystackDocument
    from langchain_core.documents import Document
    from llama_index.core.schema import NodeWithScore, TextNode

    from rerank.integrations.haystack import RerankRanker
    from rerank.integrations.langchain import RerankCompressor
    from rerank.integrations.llama_index import RerankPostprocessor

    def firsts(**options):
        question, texts = "chalky", ["Chalk is a parcel.", "Descale it."]
        options |= {"first_stage": "bm25", "first_stage_weight": 0}
        documents = [HaystackDocument(content=text) for text in texts]
        nodes = [NodeWithScore(node=TextNode(text=text)) for text in texts]
        compressed = RerankCompressor(**options).compress_documents(map(Document, texts), question)
        return {
            compressed[0].page_content,
            RerankPostprocessor(**options).postprocess_nodes(nodes, query_str=question)[0].text,
            RerankRanker(**options).run(question, documents)["documents"][0].content,
        }

    encoder = str(save_encoder(tmp_path))
    assert firsts(encoder=encoder) == {"Descale it."} != firsts(encoder=encoder, encoder_top=1)
