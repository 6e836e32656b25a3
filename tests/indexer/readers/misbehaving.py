"""A parser for the worker to import. It is apart from the tests, whose imports are slow."""

import mmap
import os
import signal

_kept = []


def misbehave(content, file):
    print("noise")
    file.note("begun")
    if content == "crash":
        os.kill(os.getpid(), signal.SIGSEGV)
    if content == "keep":
        _kept.append(mmap.mmap(-1, 600_000_000))
        return []
    bytes(50_000_000)
    return [1 / content]
