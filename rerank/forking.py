"""A forked child has only the thread that forked, so no other may hold a lock at that moment.

Libraries have locks that we cannot reach: ONNX Runtime's arena, SQLite's, tantivy's and the import
system's. So a fork waits for the sections that use them. Our own locks are also renewed in the
child, in case that wait ran out.
"""

import contextlib
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, Generic, TypeVar

T = TypeVar("T")

_LONGEST_WAIT = 10  # seconds, since a section may be waiting for the thread that forks
_inside = ContextVar("inside", default=False)  # `in_threads` passes it on to its workers
_entrance, _left = threading.RLock(), threading.Condition()
_sections: set[object] = set()
_locks: "weakref.WeakSet[Lock]" = weakref.WeakSet()


@contextlib.contextmanager
def delaying_forks() -> Iterator[None]:
    if _inside.get():
        yield
        return
    with _entrance:
        _sections.add(section := object())
    token = _inside.set(True)
    try:
        yield
    finally:
        _inside.reset(token)
        with _left:
            _sections.discard(section)
            _left.notify()


class Lock:
    def __init__(self) -> None:
        self.held = threading.Lock()
        _locks.add(self)

    def __enter__(self) -> None:
        self.held.acquire()

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(RuntimeError):  # in a child that its holder forked
            self.held.release()


class cached_property(Generic[T]):
    """Python 3.11's takes one lock for all instances. With this, two threads may both compute."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute

    def __get__(self, instance: Any, _: type) -> T:
        return vars(instance).setdefault(self._compute.__name__, self._compute(instance))


def _before_fork() -> None:
    _entrance.acquire()
    with _left:
        _left.wait_for(lambda: len(_sections) <= _inside.get(), _LONGEST_WAIT)


def _in_child() -> None:
    global _entrance, _left
    _entrance, _left = threading.RLock(), threading.Condition()
    _sections.clear()
    for lock in _locks:
        lock.held = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=lambda: _entrance.release(), after_in_child=_in_child
    )
