"""A parser for the worker to import. It is apart from the tests, whose imports are slow."""

import os
import signal


def misbehave(content, file):
    print("noise")
    file.note("begun")
    if content == "crash":
        os.kill(os.getpid(), signal.SIGSEGV)
    return [1 / content]
