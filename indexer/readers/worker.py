"""A process for the parsers that a file could crash, hang or swell, with caps on both.

It is a new interpreter and not a fork, so the caller may have threads, and needs no
`__main__` guard.
"""

import faulthandler
import functools
import itertools
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from rerank.errors import InputError
from rerank.indexer.readers.rows import HOOKS, InputFile, Row

Parse = Callable[[Any, InputFile], Iterable[Row]]
# "rows" and some, a hook's name and its arguments, or "end" and any error.
Message = tuple[Any, ...]

_READY = b"ready"
_ROWS_PER_MESSAGE = 1_000
_REPLY_BYTES_IN_MEMORY = 32_000_000


class Caps(NamedTuple):
    seconds: float  # of processor time; on Windows, by the clock
    memory: int  # bytes of address space. Only Linux enforces it


class Worker:
    """Starts with the first file, and again after one that ended it. For one thread."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._is_stopped = False
        self._can_start = bool(sys.executable) and not getattr(sys, "frozen", False)

    def rows(self, parse: Parse, content: Any, file: InputFile, caps: Caps) -> Iterator[Row]:
        process = self._started()
        if self._is_stopped:
            self.close()
            raise InputError(f"{file.name} was not read, as the load has ended.")
        if not process:
            file.note("read with no limit on time or memory, as no process could be started")
            yield from parse(content, file)
            return
        options = {key: value for key, value in vars(file).items() if key not in HOOKS}
        # All is taken before any is used, so that a slow index does not count as a slow parser.
        with tempfile.SpooledTemporaryFile(_REPLY_BYTES_IN_MEMORY) as reply:
            self._exchange(process, (parse, content, options, caps), reply, file, caps)
            reply.seek(0)
            yield from replayed(map(pickle.load, itertools.repeat(reply)), file)

    def stop(self) -> None:
        """Another thread may call this. The file that is being read fails, as do later ones."""
        self._is_stopped = True
        self.close()

    def close(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            with suppress(OSError), process:  # which closes its pipes, and waits for it
                pass

    def _exchange(
        self, process: Any, job: Any, reply: IO[bytes], file: InputFile, caps: Caps
    ) -> None:
        try:
            with suppress(BrokenPipeError):
                pickle.dump(job, process.stdin)
                process.stdin.flush()
            message: Message = ("", "")
            while message[0] != "end":
                pickle.dump(message := pickle.load(process.stdout), reply)
        except (EOFError, pickle.UnpicklingError):
            status = process.wait()
            self.close()
            raise InputError(f"{file.name} {_cause(status, caps)}.") from None
        except BaseException:
            self.close()
            raise
        if message[1]:  # a library may be left in any state
            self.close()

    def _started(self) -> subprocess.Popen[bytes] | None:
        if self._process and self._process.poll() is not None:
            self.close()
        if self._can_start and not self._process:
            with suppress(OSError):
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    env=os.environ
                    | {
                        "PYTHONPATH": os.pathsep.join(map(str, sys.path)),
                        "OPENBLAS_NUM_THREADS": "1",  # or NumPy reserves memory for every core
                    },
                )
            output = self._process and self._process.stdout
            if not (output and any(line.rstrip().endswith(_READY) for line in output)):
                self._can_start = False
                self.close()
        return self._process


def replayed(messages: Iterator[Message], file: InputFile) -> Iterator[Row]:
    while (message := next(messages))[0] != "end":
        if message[0] == "rows":
            yield from message[1]
        else:
            getattr(file, message[0])(*message[1:])
    if message[1]:
        raise InputError(message[1])


def _cause(status: int, caps: Caps) -> str:
    if status == (-signal.SIGPROF if hasattr(signal, "SIGPROF") else 1):
        return f"takes more than its limit of {caps.seconds:.0f} seconds to read. Split it"
    return f"{_too_large(caps)}, or is damaged: its parser crashed. Split it, or export it again"


def _too_large(caps: Caps) -> str:
    return f"needs more than its limit of {caps.memory // 1_000_000:,} MB of memory"


def serve() -> None:
    output = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not get among the messages
    output.write(_READY + b"\n")
    output.flush()

    def send(*message: Any) -> None:
        output.write(pickle.dumps(message))
        output.flush()

    while True:  # until the end of the input raises
        parse, content, options, caps = pickle.load(sys.stdin.buffer)
        hooks: dict[str, Any] = {name: functools.partial(send, name) for name in HOOKS}
        file, failure = InputFile(**options, **hooks), ""
        try:
            with _capped(caps):
                rows = iter(parse(content, file))
                while some := list(itertools.islice(rows, _ROWS_PER_MESSAGE)):
                    send("rows", some)
        except InputError as error:
            failure = str(error)
        except MemoryError:
            failure = f"{file.name} {_too_large(caps)}. Split it."
        except Exception as error:
            failure = f"{file.name} could not be parsed ({error!r:.200}). Export it again."
        send("end", failure)


@contextmanager
def _capped(caps: Caps) -> Iterator[None]:
    """Either timer ends the process, even in the middle of a call into C."""
    if sys.platform == "win32":
        faulthandler.dump_traceback_later(caps.seconds, exit=True)
        try:
            yield
        finally:
            faulthandler.cancel_dump_traceback_later()
        return
    import resource

    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError, OSError):  # it is not Linux, or the user's own limit is lower
        # On top of what the libraries and the earlier files have mapped.
        mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (mapped + caps.memory, before[1]))
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_PROF, caps.seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_AS, before)
