"""What a load counts and says."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

# How a file was read, where that is no guess.
_ROUTINE = ("read as ", "encoding utf-", "sheet ", "cells divided by ", "records from ")
_FILES_NAMED = 10
_NOTES_OF_ONE_FILE = 30
_ERRORS_KEPT = 100


@dataclass
class LoadReport:
    """What `Searcher.add` returns, so these names are public."""

    stored: int = 0  # records added or updated
    empty: int = 0  # rows skipped for having no text
    repeated: int = 0  # rows that replaced an earlier row with the same id
    failed: int = 0
    errors: list[str] = field(default_factory=list)  # the first hundred, each with its place
    notices: list[str] = field(default_factory=list)  # what was detected, skipped or repeated
    preview: list[dict[str, Any]] = field(default_factory=list)  # a dry run's first records
    created: bool = False  # there was no index before
    encoder: str | None = None  # of the index's vectors
    encoded: int = 0  # texts that had no vector yet
    rebuilt: int = 0  # records that were copied, to change the index's vectors or format
    unchanged: int = 0  # of those stored, those that the index had just so
    removed: int = 0  # old records of edited files, and with `prune` of deleted ones
    left_out: int = 0  # hidden rows, drafts and totals


class Account:
    def __init__(self) -> None:
        self.report = LoadReport()
        self.on_message: Callable[[str], None] | None = None  # gets each error and notice at once
        self._repeats: dict[str, list[str]] = {}  # by what a note says, the other places
        self._place, self._count = "", 0

    def notice(self, message: str) -> None:
        self._keep(message, self.report.notices)

    def fail(self, message: str) -> None:
        self.report.failed += 1
        if self.report.failed <= _ERRORS_KEPT:
            self._keep(message, self.report.errors)

    def _keep(self, message: str, kept: list[str]) -> None:
        kept.append(message)
        if self.on_message:
            self.on_message(message)

    def note(self, message: str) -> None:
        """Say each thing about a file once. `sum_up_notes` says of how many more files it holds."""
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
        self.notice(message)

    def sum_up_notes(self) -> None:
        for fact, places in self._repeats.items():
            if named := list(dict.fromkeys(places)):
                listed = ", ".join(named[:_FILES_NAMED]) + ", …" * (len(named) > _FILES_NAMED)
                self.notice(f"{len(named):,} more file(s): {fact}. They are {listed}")
