"""`rerank mcp` as an agent's program meets it: started as a command, by the SDK's own client."""

import asyncio
import json
import os
import sys

from mcp import Client, StdioServerParameters

from rerank import Searcher
from tests.indexer.support import EXAMPLES

CORD = "The cord is 75 cm long."


def talk(calls, *flags, **options):
    """Return the tools, and the reply to each call."""
    command = StdioServerParameters(
        command=sys.executable, args=["-m", "rerank", "mcp", *flags], env=dict(os.environ)
    )

    async def session():
        async with Client(command, read_timeout_seconds=120, **options) as client:
            tools = (await client.list_tools()).tools
            return tools, [await client.call_tool(*call) for call in calls]

    return asyncio.run(session())


def test_an_agent_asks_filters_reranks_and_is_told_what_is_wrong():
    searcher, filler = Searcher("shop"), "Nothing to see here. " * 500
    searcher.add(EXAMPLES / "faq.jsonl")
    searcher.add(EXAMPLES / "faq-zh.jsonl")
    searcher.add([{"id": 7, "text": f"{filler}{CORD} {filler}", "url": "https://shop.example/7"}])
    texts = ["We ship on Mondays.", "Keep it dry. The warranty lasts two years."]
    tools, (cord, chinese, toaster, off_topic, ranked, empty, many) = talk(
        [
            ("ask", {"question": "how long is the cord?"}),
            ("ask", {"question": "保修期是多久？", "top_n": 1}),
            ("ask", {"question": "how do I clean it?", "filters": {"product": ["toaster"]}}),
            ("ask", {"question": "how far is the Andromeda galaxy?"}),
            ("rerank", {"question": "how long is the warranty?", "texts": texts}),
            ("ask", {"question": " "}),
            ("ask", {"question": "kettle", "top_n": 51}),
        ],
        *("--index", "shop"),
    )
    assert {tool.name: tool.annotations.read_only_hint for tool in tools} == {
        "ask": True,
        "read": True,
        "rerank": True,
    }
    assert all(tool.description and tool.output_schema for tool in tools)

    reply = cord.structured_content
    answer, best = reply["answer"], reply["results"][0]
    assert (answer["text"], answer["id"], answer["source"]) == (CORD, "7", "https://shop.example/7")
    assert reply["answered"] and 0.5 < answer["confidence"] <= 1
    assert CORD in best["text"] and len(best["text"]) < 4_100
    assert [hit["id"] for hit in chinese.structured_content["results"]] == ["zh-warranty"]
    products = {hit["metadata"]["product"] for hit in toaster.structured_content["results"]}
    assert products == {"toaster"}
    assert off_topic.structured_content["answered"] is False

    reply = ranked.structured_content
    assert [hit["index"] for hit in reply["results"]] == [1, 0]
    assert (reply["answer"]["index"], reply["answer"]["text"]) == (1, texts[1][13:])
    for refusal, cause in ((empty, "empty"), (many, "top_n")):
        assert refusal.is_error and cause in refusal.content[0].text


def test_an_agent_learns_what_is_indexed_filters_by_folder_and_reads_on(tmp_path):
    for name in ("kettle", "toaster"):
        (folder := tmp_path / "manuals" / name).mkdir(parents=True)
        (folder / "care.md").write_text(
            f"# Care\n\n## Unplugging\n\nPull the plug.\n\n## Cleaning<a name='wipe'></a>\n\n"
            f"Let it cool.\n\nWipe the {name} with a damp cloth.\n\n## Storing\n\nKeep it dry.\n"
        )
    searcher = Searcher("manuals")
    searcher.add(tmp_path / "manuals", base_url="https://docs.example/", metadata={"year": 2031})
    question, filters = "what do I wipe it with?", {"folder": "toaster"}
    identifier = searcher.ask(question, filters=filters)[0].id
    tools, (asked, around, alone, misspelt, gone) = talk(
        [
            ("ask", {"question": question, "filters": filters}),
            ("read", {"id": identifier}),
            ("read", {"id": identifier, "before": 0, "after": 0}),
            ("ask", {"question": question, "filter": filters}),
            ("read", {"id": "gone"}),
        ],
        *("--index", "manuals"),
    )
    ask = next(tool for tool in tools if tool.name == "ask")
    assert '"records": 6' in ask.description and "Care > Cleaning" in ask.description
    listed = json.loads(ask.input_schema["properties"]["filters"]["description"].split(": ", 1)[1])
    assert (sorted(listed["folder"]), listed["year"]) == (["kettle", "toaster"], ["2031"])
    assert all(tool.input_schema["additionalProperties"] is False for tool in tools)

    link = "https://docs.example/toaster/care.md#wipe"
    assert asked.structured_content["answer"]["source"] == link
    passages = around.structured_content["passages"]
    titles = [passage["title"].removeprefix("Care > ") for passage in passages]
    assert titles == ["Unplugging", "Cleaning", "Storing"] and passages[1]["source"] == link
    assert alone.structured_content["passages"] == passages[1:2]
    assert "lines" not in passages[1]["metadata"]
    assert str(tmp_path) not in repr([tools, asked, around])
    assert misspelt.is_error and "'filter'. Use question, filters" in misspelt.content[0].text
    assert gone.is_error and "'gone'" in gone.content[0].text


def test_an_older_client_reranks_where_there_is_no_index():
    calls = [("ask", {"question": "kettle"}), ("rerank", {"question": "kettle", "texts": []})]
    _, (missing, nothing) = talk(calls, "--index", "absent", mode="legacy")
    assert missing.is_error and "absent" in missing.content[0].text
    assert (nothing.structured_content["answer"], nothing.structured_content["results"]) == (
        None,
        [],
    )


def test_without_the_sdk_the_extra_is_named(rerank, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    assert "[mcp]" in rerank("mcp", status=1).stderr
