"""Run a search server for the benchmarks, until Ctrl-C: `python -m tests.servers.start`."""

import signal
import sys
from contextlib import suppress

from tests.servers import choice, node

if __name__ == "__main__":
    node.JIT_LEVEL = 4  # Lucene's vector code is very slow at the tests' level
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    kind = choice.chosen_kind() or sys.exit("No server is installed. tests/run fetches one.")
    with suppress(KeyboardInterrupt), choice.started(kind, heap="1g") as server:
        print(f"--es {server.url}", "--opensearch" * (kind == "opensearch"), flush=True)
        signal.pause()
