from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def ids(searcher, question, **options):
    return [ranked.id for ranked in searcher.ask(question, **{"top_n": None, **options})]


def stored(searcher):
    return {record["id"]: record["text"] for record in searcher.export()}


def numbered(count, text="filler"):
    return [{"id": str(number), "text": f"{text} {number}"} for number in range(count)]


def flags(place):
    return [word for name, value in place.items() for word in (f"--{name}", value)]


def write(folder, **files):
    """Write `sub__a_md` as sub/a.md."""
    for name, content in files.items():
        path = folder / name.replace("__", "/").replace("_", ".")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content, encoding="utf-8")
    return folder


def texts(searcher):
    return sorted(record["text"] for record in searcher.export())


def metadata(searcher, key):
    return {record["text"]: record["metadata"].get(key) for record in searcher.export()}
