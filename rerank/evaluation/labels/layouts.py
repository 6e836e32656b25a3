"""What a file of labelled data holds, as its columns tell."""

from pathlib import Path
from typing import Literal

from rerank.evaluation.labels import columns
from rerank.evaluation.labels.columns import LabelledRow, read_labelled_rows
from rerank.evaluation.labels.queries import is_lines, query_rows

# "queries" have nothing that was found for them, "ids" name documents whose texts an index has,
# "pairs" are to be classified, and "texts" are labelled candidates.
Layout = Literal["beir", "queries", "clicks", "ids", "pairs", "texts"]

_JUDGEMENTS = ("candidates", "qas", *columns.POSITIVE, *columns.RELEVANT_IDS, *columns.GRADE[:-1])


def layout_of(path: Path) -> Layout:
    if path.is_dir():
        return "beir"
    if is_lines(path):
        return "queries"
    row = next(read_labelled_rows(path))
    only_asks = not row.has(columns.TEXT) if row.has(columns.QUERY) else row.has(["text"])
    if only_asks and not row.has(_JUDGEMENTS):
        return "queries"
    # Labels in the same file come before clicks. A log's `score` is the engine's.
    was_shown = row.names(columns.CLICKED) or row.has(columns.POSITION)
    if was_shown and row.has(columns.TEXT_ID) and not row.has(columns.SURE_GRADE):
        return "clicks"
    if row.has(columns.RELEVANT_IDS) and not row.has((*columns.TEXT, "candidates")):
        return "ids"
    return "pairs" if row.has((*columns.TEXT_A, *columns.TEXT_B)) else "texts"


def unread_label_notices(path: Path) -> list[str]:
    """Name the columns that look like labels, beside the one that is read."""
    if (layout := layout_of(path)) == "beir":
        return []
    rows = query_rows(path) if layout == "queries" else read_labelled_rows(path)
    row = next(rows, LabelledRow({}, ""))
    wanted = {"queries": (), "clicks": columns.CLICKED}.get(layout, columns.GRADE + columns.CLASS)
    used = [name for name in wanted if row.names([name])][:1]
    used += ["grades"] if row.has(["candidates"]) else []
    unread = row.unread_labels([*used, *columns.RELEVANT_IDS])
    return [f"{path}: the column {name!r} looks like a label, and is not used." for name in unread]
