"""What a load says of its files: each thing once, and then of how many more it holds."""

from collections.abc import Callable

# How a file was read, where that is no guess.
_ROUTINE = ("read as ", "encoding utf-", "sheet ", "cells divided by ", "records from ")
_FILES_NAMED = 10
_NOTES_OF_ONE_FILE = 30


class Notes:
    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell = tell
        self._repeats: dict[str, list[str]] = {}  # by fact, the other places
        self._place, self._count = "", 0

    def add(self, message: str) -> None:
        place, _, fact = message.partition(": ")
        if (fact or message) in self._repeats:
            if fact and not fact.startswith(_ROUTINE):
                self._repeats[fact].append(place)
            return
        self._count = self._count + 1 if place == self._place else 1
        self._place = place
        if self._count > _NOTES_OF_ONE_FILE:
            self._repeats.setdefault("has more notices like those above", []).append(place)
            return
        self._repeats[fact or message] = []
        self._tell(message)

    def finish(self) -> None:
        for fact, places in self._repeats.items():
            if named := list(dict.fromkeys(places)):
                listed = ", ".join(named[:_FILES_NAMED]) + ", …" * (len(named) > _FILES_NAMED)
                self._tell(f"{len(named):,} more file(s): {fact}. They are {listed}")
        self._repeats.clear()
