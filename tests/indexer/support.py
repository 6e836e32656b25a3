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
