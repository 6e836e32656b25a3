"""What each extra is installed for, with nothing else installed: main_job.py EXTRA EXAMPLES."""

import asyncio
import importlib.util
import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
import zipfile
from pathlib import Path
from typing import Any

RERANK = str(Path(sys.executable).with_name("rerank"))
QUESTION = "how do I get the limescale out?"

_WORD = """<w:document xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main">
<w:body><w:p><w:r><w:t>The lid is steel.</w:t></w:r></w:p></w:body></w:document>"""
_PARTS = """<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">
<Relationship Id="1" Target="word/document.xml"
Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/officeDocument"/>
</Relationships>"""
_PDF = """%PDF-1.4
1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj
2 0 obj <</Type/Pages/Kids[3 0 R]/Count 1>> endobj
3 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Contents 4 0 R
/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>> endobj
4 0 obj <</Length 51>> stream
BT /F 12 Tf 70 400 Td (The spout is narrow.) Tj ET
endstream endobj
trailer <</Root 1 0 R>>"""


def rerank(*arguments: object) -> str:
    done = subprocess.run([RERANK, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def best(question: str, *flags: object) -> Any:
    reply = json.loads(rerank("ask", question, "--json", "--explain", *flags))
    assert reply["notices"] == [], reply["notices"]
    return reply["results"][0]


def labelled() -> Path:
    rows = [json.loads(line) for line in (EXAMPLES / "faq.jsonl").read_bytes().splitlines()]
    pairs = [json.dumps({"query": row["question"], "positive": row["answer"]}) for row in rows]
    (path := Path("labelled.jsonl")).write_text("\n".join(pairs))
    return path


def plain() -> None:
    """Every reader, both languages, the C kernel, and the Elasticsearch client's error."""
    import openpyxl

    from rerank import BackendError, Searcher

    assert not any(map(importlib.util.find_spec, ["torch", "indexer", "cli"]))
    assert "C kernel" in json.loads(rerank("info", "--json"))["engine"]
    assert best(QUESTION)["id"] == "descale"

    (folder := Path("files")).mkdir()
    (folder / "a.md").write_text("# Cord\n\nThe cord is black.")
    (folder / "a.rst").write_text("Plug\n====\n\nThe plug is white.")
    (folder / "a.html").write_text("<h1>Base</h1><p>The base is round.</p>")
    (folder / "a.pdf").write_text(_PDF)
    (folder / "a.csv").write_text("text\nLe café est très chaud, et déjà prêt.", "cp1252")
    (folder / "a.json").write_text('[{"text": "The switch is red."}]')
    with zipfile.ZipFile(folder / "a.docx", "w") as word:
        word.writestr("_rels/.rels", _PARTS)
        word.writestr("word/document.xml", _WORD)
    book = openpyxl.Workbook()
    for row in (["text"], ["The handle is cool."]):
        book.active.append(row)
    book.save(folder / "a.xlsx")
    rerank("index", *folder.iterdir(), EXAMPLES / "faq-zh.jsonl", "--index", "files")
    searcher = Searcher("files")
    for word in ("cord", "plug", "base", "spout", "café", "switch", "lid", "handle", "水垢"):
        assert word in searcher.ask(word)[0].text.lower(), word
    try:
        Searcher("faq", es=f"http://127.0.0.1:{_free_port()}").ask(QUESTION)
    except BackendError:
        return
    raise AssertionError("A server that is not there gave an answer.")


def vectors() -> None:
    rerank("index", EXAMPLES / "faq.jsonl", "--vectors", "--index", "vectors")
    assert best("I want my money back", "--index", "vectors")["id"] == "returns"
    assert "vector" in best(QUESTION, "--encoder")["explanation"]["parts"]


def serve() -> None:
    url = f"http://127.0.0.1:{(port := _free_port())}"
    with subprocess.Popen([RERANK, "serve", f"--port={port}", "--timeout=25"]) as server:
        try:
            while server.poll() is None and not _listens(port):
                time.sleep(0.1)
            assert "<html" in _fetch(url) and "rerank_" in _fetch(f"{url}/metrics")
            asked = json.loads(_fetch(f"{url}/ask", query=QUESTION))
            assert asked["results"][0]["id"] == "descale"
            scored = json.loads(_fetch(f"{url}/rerank", query="kettle", texts=["cord", "kettle"]))
            assert scored[0]["index"] == 1
        finally:
            server.terminate()


def mcp() -> None:
    from mcp import Client, StdioServerParameters

    async def ask() -> Any:
        command = StdioServerParameters(command=RERANK, args=["mcp"], env=dict(os.environ))
        async with Client(command, read_timeout_seconds=120) as client:
            return await client.call_tool("ask", {"question": QUESTION})

    assert asyncio.run(ask()).structured_content["results"][0]["id"] == "descale"


def plot() -> None:
    rerank("evaluate", labelled(), "--plot", "quality.png")
    assert Path("quality.png").read_bytes().startswith(b"\x89PNG")


def torch() -> None:
    from rerank import Reranker, train

    train(labelled(), "mine")
    reranker = Reranker("mine", refine="cross-encoder/ms-marco-TinyBERT-L2-v2")
    ranking = reranker.rank("how long is the warranty?", ["We ship daily.", "A two-year warranty."])
    assert (ranking[0].index, "refine" in ranking[0].parts) == (1, True), ranking.notices


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _fetch(url: str, **body: object) -> str:
    data, headers = (
        json.dumps(body).encode() if body else None,
        {"Content-Type": "application/json"},
    )
    with urllib.request.urlopen(urllib.request.Request(url, data, headers), timeout=120) as reply:
        return reply.read().decode()


if __name__ == "__main__":
    EXAMPLES = Path(sys.argv[2])
    rerank("index", EXAMPLES / "faq.jsonl")
    {job.__name__: job for job in (plain, vectors, serve, mcp, plot, torch)}[sys.argv[1]]()
