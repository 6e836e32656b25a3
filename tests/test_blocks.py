"""What the readers write is what the answers read."""

from hypothesis import given, settings
from hypothesis import strategies as st

from rerank.text.blocks import Block, as_markdown, parse_blocks

words = st.lists(st.sampled_from(["Boil", "水壶", "2kW,", "a\\|b"]), min_size=1).map(" ".join)
rows = st.lists(words, min_size=2, max_size=2).map(lambda cells: f"| {' | '.join(cells)} |")
code = st.lists(st.sampled_from(["# x", "```", "\n  | y", "- z"]), min_size=1).map("\n".join)
blocks = st.one_of(
    words.map(lambda text: Block("text", text)),
    words.map(lambda text: Block("item", f"3. {text}")),
    code.map(lambda text: Block("code", text)),
    st.builds(lambda text, header: Block("row", text, header=header), rows, rows),
)


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.lists(blocks, max_size=5))
def test_blocks_come_back_as_they_were_written(written):
    text = "\n\n".join(map(as_markdown, written))
    found = parse_blocks(text)
    assert [block._replace(start=0, end=0) for block in found] == written
    assert all(block.text in text[block.start : block.end] for block in found)


def test_a_callers_own_markdown_is_cut_up_too():
    text = "Care\n----\nRinse it\ntwice.\n* Dry\n  it.\n\nSize | Cups\n--|--\nS | 4\nThat is all."
    assert [(block.kind, block.text, block.header) for block in parse_blocks(text)] == [
        ("heading", "Care", ""),
        ("text", "Rinse it\ntwice.", ""),
        ("item", "* Dry\n  it.", ""),
        ("row", "S | 4", "Size | Cups"),
        ("text", "That is all.", ""),
    ]
    [row] = parse_blocks("| Size |\n| S |", headed_tables=True)
    assert (row.header, row.text) == ("| Size |", "| S |")
