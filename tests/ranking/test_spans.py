"""What can be an answer in a passage, and how it reads."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rerank.answers.spans import LONGEST, Passage


def pieces(text):
    return [span.text for span in Passage(text, (0, len(text))).spans]


ROWS = ["option: --port\nmeaning: where to listen", "option: --timeout\nmeaning: seconds | ms"]
STEPS = "To descale it:\n1. Add vinegar.\n2. Boil it. Wait.\n3. Rinse."
CASES = {
    "a table": (
        "| option | default | meaning |\n| --- | --- | --- |\n| `--port` | | where to listen |\n"
        "| `--timeout` | | seconds \\| ms |",
        ROWS,
    ),
    "a table with no outer pipes": (
        "option | meaning\r\n--- | ---\r\n--port | where to listen\r\n",
        ROWS[:1],
    ),
    "an HTML table": (
        "<table>\n<tr>\n<th>option</th>\n<th>meaning</th></tr>\n"
        "<tr><td><p>--port</p></td>\n<td>where to <b>listen</b></td></tr></table>",
        ROWS[:1],
    ),
    "a table with no header": ("| tea | 80 |\n| coffee | 95 |", ["tea | 80", "coffee | 95"]),
    "steps": (STEPS.replace(":", ":\n"), [STEPS]),
    "HTML steps": (
        "<p>To descale it:</p><ol><li>Add <i>vinegar</i>.</li>\n"
        "<li><p>Boil it. Wait.</p></li><li>Rinse.</li></ol>",
        [STEPS],
    ),
    "bullets": (
        "* Red\n* Blue, which is\n  wrapped. It fades.",
        ["- Red", "- Blue, which is wrapped. It fades."],
    ),
    "code": (
        "Keep it dry. Run this:\n\n```sh\n  ls *a* # [x](y)\n\n    pwd\n```\n\nDone here.",
        ["Keep it dry.", "Run this:\nls *a* # [x](y)\n\n  pwd", "Done here."],
    ),
    "HTML code": (
        "<p>Run this:</p><pre><code>a &lt; b\nc</code></pre>",
        ["Run this:\na < b\nc"],
    ),
    "headings": ("# Care\n\nKeep it dry.\n\nSafety\n======\n\n## The end", ["Keep it dry."]),
    "an HTML heading": ("<h2>Care</h2>Keep it dry.", ["Keep it dry."]),
    "a signature": (
        "time.sleep(secs)\n\nSuspend the thread. Signals wake it.",
        ["time.sleep(secs)\nSuspend the thread.", "Signals wake it."],
    ),
    "Markdown": (
        "> See **the [manual](https://a.example/b_(c))** and\n> `a_b` or _this_ ![x](y.png)\n"
        "> [page][1].\n\n[1]: https://a.example",
        ["See the manual and a_b or this x page."],
    ),
    "what only looks like Markdown": (
        "Call __init__ with *args and **kwargs, a[i](x), m[i][j], snake_case_name or 2*3*4.",
        None,
    ),
    "a pronoun": (
        "Dr. Lee made it in the U.S. in 1990. It sold well.",
        [
            "Dr. Lee made it in the U.S. in 1990.",
            "Dr. Lee made it in the U.S. in 1990. It sold well.",
        ],
    ),
    "a bare no": ("No. Water would get in.", None),
    "a question in the text": ("Is it safe? Mostly so.", ["Is it safe? Mostly so.", "Mostly so."]),
    "Chinese": (
        "除垢步骤：\n1、加入白醋。\n2、烧开。\n\n保修**两年**，\n摔坏除外。请保留发票。",
        ["除垢步骤：\n1、加入白醋。\n2、烧开。", "保修两年，摔坏除外。", "请保留发票。"],
    ),
    "a name alone": ("Red kettle 1.7 l", None),
    "nothing": (" \n---\n...", []),
}


@pytest.mark.parametrize("name", CASES)
def test_the_pieces_of(name):
    text, wanted = CASES[name]
    assert pieces(text) == ([text] if wanted is None else wanted)


def test_a_long_listing_is_cut_at_a_line_and_says_so():
    [piece] = pieces("Run this:\n\n```\n" + "print('a line')\n" * 200 + "```")
    assert piece.startswith("Run this:\nprint(") and piece.endswith("line')\n…")


def test_a_row_far_down_a_table_has_its_header():
    text = "| part | price |\n| --- | --- |\n" + "".join(f"| p{n} | {n} |\n" for n in range(999))
    last = Passage(text, (len(text) - 100, len(text))).spans[-1]
    assert (last.text, text[last.start : last.end]) == ("part: p998\nprice: 998", "| p998 | 998 |")


PARTS = (
    "word ", "Word. ", "水壶。", "\n", "\n\n", "\r\n", "- ", "1. ", "|", "| --- |", "```",
    "# ", ":", "<p>", "</p>", "<li>", "<ol>", "</th>", "<tr>", "<pre>", "&amp;",
    "**", "[a](b)", "> ", "x" * 300,
)  # fmt: skip


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PARTS), max_size=40).map("".join))
def test_any_text_gives_pieces_that_lie_in_it_and_are_short(text):
    passage = Passage(text, (0, len(text)))
    for piece in filter(None, [*passage.spans, passage.opening()]):
        assert 0 <= piece.start < piece.end <= len(text)
        assert (
            piece.end - piece.start <= LONGEST or "|" in text or "<tr>" in text
        )  # rows stay whole
        assert piece.text.strip() and "\x1f" not in piece.text
    assert bool(passage.spans) <= bool(passage.opening())
