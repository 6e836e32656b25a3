"""Follow a page of the manual as its reader would, a block of code at a time.

A block with a `title` is a file to save. A `text` block is the output of the commands before it,
where `…` stands for anything and figures may differ. In Python, a comment after `print` is what it
prints. `<!-- not run -->` above a block skips it, and `<!-- needs: COMMAND -->` runs that first.
"""

import contextlib
import io
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.service.harness import wait_until

ROOT = Path(__file__).parents[1]
_BLOCK = re.compile(
    r'^(?:<!-- ([^\n]*) -->\n)?```(\w+)(?: title="([^"]+)")?\n(.*?)^```', re.S | re.M
)
_FIGURE = re.compile(r"\d+\.\d+")


def blocks(page, language):
    found = _BLOCK.findall(page.read_text("utf-8"))
    return [code for _, own, _, code in found if own == language]


def examples(page):
    for remark, language, title, code in _BLOCK.findall(page.read_text("utf-8")):
        if remark.startswith("needs: "):
            yield "sh", "", remark.removeprefix("needs: ")
        if not remark.startswith("not run") and (title or language in ("sh", "python", "text")):
            yield language, title, code


def _in_bash(line):
    return ["bash", "-c", f'rerank() {{ exec "{sys.executable}" -m rerank "$@"; }}; {line}']


class Reader:
    """Works in the current folder. With a cluster, `index` takes the place of the index `shop`."""

    def __init__(self, monkeypatch, es_url=None, index=None):
        Path("examples").symlink_to(ROOT / "examples")
        monkeypatch.delenv("RERANK_CONFIG")
        monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
        self._monkeypatch, self._names, self._service = monkeypatch, {}, None
        self._replacements = {r"(?:http://)?localhost:9200": es_url, r"(?<!s/)\bshop\b": index}
        self.output = ""

    def follow(self, language, title, code):
        for pattern, value in self._replacements.items():
            code = re.sub(pattern, value, code) if value else code
        if title:
            Path(title).write_text(code, "utf-8")
        else:
            getattr(self, f"_{language}")(code)

    def close(self):
        if self._service:
            self._service.terminate()
            self._service.wait()

    def _sh(self, code):
        self.output = ""
        for line in code.replace("\\\n", "").splitlines():
            if line.startswith("export "):
                self._monkeypatch.setenv(*line.removeprefix("export ").split("="))
            elif line.startswith("rerank serve"):
                self.serve(line)
            elif not line.startswith("pip install"):  # .ci/installs tries each extra
                if line.startswith("rerank changes"):  # shadow mode writes after it has replied
                    wait_until(Path(line.split()[2]).read_text)
                done = subprocess.run(_in_bash(line), capture_output=True, text=True)
                assert done.returncode == 0, f"{line}\n{done.stderr}"
                self.output += done.stdout + "\n"
                if line.startswith("kill -HUP"):
                    wait_until(lambda: "Reloaded" in Path("service.log").read_text())

    def serve(self, line):
        line = line.partition(" #")[0]
        self.close()
        command = _in_bash(f"{line} --port 0 --timeout 25")  # the machine may be busy
        with (log := Path("service.log")).open("wb") as output:
            self._service = service = subprocess.Popen(command, stderr=output)
        said = "running on", "startup complete"
        wait_until(lambda: service.poll() is not None or all(map(log.read_text().count, said)))
        assert service.poll() is None, log.read_text()
        url = re.search(r"running on (\S+)", log.read_text())[1]
        self._replacements |= {r"(?:http://)?localhost:8000": url, "PID": str(service.pid)}
        return url

    def _python(self, code):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(code, self._names)
        promised = re.findall(r"^print\(.*\)  # (.*)", code, re.M)
        assert printed.getvalue().splitlines() == promised, printed.getvalue()

    def _text(self, shown):
        shown, output = (" ".join(_FIGURE.sub("0", own).split()) for own in (shown, self.output))
        pattern = ".*".join(re.escape(part.strip()) for part in shown.split("…"))
        assert re.fullmatch(pattern, output), self.output
