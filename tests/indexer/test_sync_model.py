"""Whatever happened before, a sync with `prune` leaves the records that a fresh load gives."""

import itertools
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from rerank import InputError, Searcher
from rerank.indexer import loading
from rerank.indexer.elastic import bulk
from rerank.indexer.embedded.folder import IndexFolder
from tests.indexer.support import write

FOLDERS = "", "sub/", "sub/deep/", "other/"
HEADERS = {".md": "", ".csv": "id,text\n", ".tsv": "text\n"}


class Killed(BaseException):
    pass


class World:
    """A folder of documents and of rows, with and without ids, and an index that has more."""

    def __init__(self, seed, place, base):
        self.random, self.numbers, self.place = random.Random(seed), itertools.count(), place
        self.root, self.log = base / "docs", []
        self.options = {"split": "sentences"} if seed % 2 else {"metadata": {"shop": "oslo"}}
        for _ in range(6):
            self.create()
        self.bystander = write(base / "bystander", a_md="Another source.")
        Searcher(**place).add([{"id": "mine", "text": "A program's record."}])
        Searcher(**place).add(self.bystander)
        Searcher(**place).add(self.root, **self.options)

    def files(self):
        return sorted(path for path in self.root.rglob("*") if path.is_file())

    def line(self, suffix):
        words = (f"w{next(self.numbers)}" for _ in range(self.random.randint(1, 3)))
        text = " ".join(f"Say {word} now." for word in words)
        number = next(self.numbers)
        return {".md": f"## H{number}\t{text}", ".csv": f"{number},{text}", ".tsv": text}[suffix]

    def lines(self, path):
        body = path.read_text().removeprefix(HEADERS[path.suffix])
        return body.replace("\n\n", "\t").splitlines()

    def save(self, path, lines):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(HEADERS[path.suffix] + "\n".join(lines).replace("\t", "\n\n"))

    def new_path(self, suffix):
        # Few names, so that a path comes back after its file has gone.
        names = (self.root / f"{at}{name}{suffix}" for at in FOLDERS for name in "abc")
        return self.random.choice([path for path in names if not path.exists()])

    def create(self):
        suffix = self.random.choice([".md", *HEADERS])
        self.save(self.new_path(suffix), [self.line(suffix) for _ in range(3)])

    def edit(self):
        lines = self.lines(path := self.random.choice(self.files()))
        at = self.random.randrange(len(lines))
        changed = lines[at].partition(" now.")[0] + f" now. Or w{next(self.numbers)}."
        new = self.random.choice([[], [changed], [lines[at], self.line(path.suffix)]])
        self.save(path, [*lines[:at], *new, *lines[at + 1 :]] or lines)

    def move_a_line(self):
        lines = self.lines(path := self.random.choice(self.files()))
        other = self.random.choice([one for one in self.files() if one.suffix == path.suffix])
        if other != path and lines[1:]:
            self.save(other, [*self.lines(other), lines.pop()])
            self.save(path, lines)

    def rename(self):
        path = self.random.choice(self.files())
        self.save(self.new_path(path.suffix), self.lines(path))
        path.unlink()

    def delete(self):
        if len(files := self.files()) > 4:
            self.random.choice(files).unlink()

    def move(self):
        """Only content tells a move, so the index must have had some of it."""
        self.load()
        self.root = self.root.rename(self.root.with_name(f"docs{next(self.numbers)}"))
        self.edit()
        self.random.choice([self.load, self.load_a_part])()

    def remove_a_record(self):
        searcher = Searcher(**self.place)
        ids = sorted(one["id"] for one in searcher.export() if one["text"].startswith("Say"))
        searcher.remove(self.random.sample(ids, 1))

    def load(self, path=None):
        with suppress(loading.IncompleteLoadError):  # a row may have left a file that is not loaded
            Searcher(**self.place).add(path or self.root)

    def load_a_part(self):
        file = self.random.choice(self.files())
        self.load(self.random.choice([file, file.parent]))

    def overlap(self):
        self.edit()
        with ThreadPoolExecutor() as pool:
            other = pool.submit(self.load)
            self.load_a_part()
            other.result()

    def kill(self):
        """Some of a server's last request arrives, and an embedded index swaps nothing in."""
        self.edit()
        left, send = itertools.count(self.random.randrange(5), -1), bulk.send
        chance = random.Random(next(self.numbers))

        def dying(client, alias, actions):
            if not actions or next(left) > 0:
                return send(client, alias, actions)
            send(client, alias, [action for action in actions if chance.random() < 0.5])
            raise Killed

        def unpublished(*_):
            raise Killed

        with pytest.MonkeyPatch.context() as patch, suppress(Killed, InputError):
            patch.setattr(bulk, "send", dying)
            patch.setattr(IndexFolder, "publish", unpublished)
            Searcher(**self.place).add(self.root, prune=True, force=True)

    def check(self):
        synced, fresh = Searcher(**self.place), Searcher("fresh")
        synced.add(self.root, prune=True, force=True)
        fresh.add(self.root, replace=True, **self.options)
        fresh.add([{"id": "mine", "text": "A program's record."}])
        fresh.add(self.bystander)
        records = [sorted(one.export(), key=lambda record: record["id"]) for one in (synced, fresh)]
        assert records[0] == records[1], self.log
        assert synced.info()["candidates"] == fresh.info()["candidates"], self.log


def run(seed, place, base, steps):
    world = World(seed, place, base)
    changes = [world.create, world.edit, world.move_a_line, world.rename, world.delete]
    loads = [world.load, world.load_a_part, world.overlap, world.kill, world.kill]
    for _ in range(steps):
        step = world.random.choice([*changes * 2, *loads, world.move, world.remove_a_record])
        world.log.append(step.__name__)
        step()
        if world.random.random() < 0.08:
            world.log.append("check")
            world.check()
    world.check()


@pytest.mark.usefixtures("parsed_here")
@pytest.mark.parametrize("seed", range(2))
def test_any_history_ends_as_a_fresh_load(seed, place, tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "_RECORDS_PER_BATCH", 5)
    run(seed, place, tmp_path, steps=20 if "es" in place else 60)
