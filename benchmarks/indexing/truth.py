"""How truly the document readers read real files.

It compares each file with pdftotext or pandoc, and converts some with LibreOffice first.
The files are those of the Debian packages below, installed or unpacked under --root with dpkg -x:

    debian-faq debian-faq-zh-cn debian-history debian-policy debian-reference-en
    debian-reference-zh-cn debian-reference-zh-tw developers-reference git-doc maint-guide
    maint-guide-zh-cn mkdocs-doc postgresql-doc-15 python3.11-doc r-doc-pdf texlive-publishers-doc
"""

import gzip
import itertools
import re
import subprocess
import tempfile
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import lxml.html

from benchmarks.command import parser_for, print_header, print_row
from rerank.indexer.readers import read_rows

TEX = "doc/texlive-doc/latex"
FILES = {
    "PDF": [
        "R/doc/manual/R-intro.pdf", "R/doc/manual/R-data.pdf", "R/doc/manual/R-FAQ.pdf",
        "debian-reference/debian-reference.en.pdf", "developers-reference/developers-reference.pdf",
        "doc/debian-policy/policy.pdf.gz", "doc/debian-policy/fhs/fhs-3.0.pdf.gz",
        "doc/debian/FAQ/debian-faq.en.pdf.gz", "doc/maint-guide/maint-guide.en.pdf",
        "doc/debian-history/docs/project-history.en.pdf",
    ],
    "PDF, Chinese": [
        "debian-reference/debian-reference.zh-cn.pdf",
        "debian-reference/debian-reference.zh-tw.pdf",
        "doc/maint-guide-zh-cn/maint-guide.zh-cn.pdf",
    ],
    "PDF, two columns": [
        f"{TEX}/acmart/samples/sample-sigconf.pdf", f"{TEX}/acmart/samples/sample-acmtog.pdf",
        f"{TEX}/jacow/JACoW_LaTeX_A4.pdf", f"{TEX}/revtex4-1/sample/aps/apssamp.pdf",
        f"{TEX}/revtex4-1/aps/apsguide4-1.pdf",
    ],
    "HTML": [
        "debian-reference/ch01.en.html", "debian-reference/ch02.zh-cn.html",
        "debian-reference/ch09.zh-tw.html", "doc/git-doc/git-log.html",
        "doc/python3.11/html/library/stdtypes.html", "doc/python3.11/html/library/datetime.html",
        "doc/postgresql-doc-15/html/datatype-numeric.html",
        "doc/postgresql-doc-15/html/functions-math.html",
        "doc/debian-policy/policy.html/ch-controlfields.html",
        "doc/mkdocs/html/user-guide/configuration.html",
    ],
    "reStructuredText": [
        "doc/python3.11/html/_sources/tutorial/floatingpoint.rst.txt",
        "doc/python3.11/html/_sources/faq/design.rst.txt",
    ],
    "Markdown": [f"{TEX}/asmeconf/README.md*", f"{TEX}/tuda-ci/README.md*"],
}  # fmt: skip
CONVERTED = [FILES["HTML"][at] for at in (0, 1, 6, 7)]
# What each generator puts around a page's body.
AROUND = "//*[@class='navheader' or @class='navfooter' or @class='toc' or @id='footer']"
WORD = re.compile(r"[\u3400-\u9fff]|[^\W\d_\u3400-\u9fff]+")
NUMBER = re.compile(r"\d+(?:[.,]\d+)*")

PARTED = re.compile(r"[\d.,]+(?:[\^_[]\(?\d[\d.,]*)+")


def run(*command: str | Path, given: bytes | None = None) -> str:
    return subprocess.run(command, input=given, capture_output=True, check=True).stdout.decode()


def copied(root: Path, pattern: str, scratch: Path) -> Path:
    source = min((root / "usr/share").glob(pattern))
    content = source.read_bytes()
    copy = scratch / f"{source.parent.name}-{source.name.removesuffix('.gz')}"
    copy.write_bytes(gzip.decompress(content) if source.suffix == ".gz" else content)
    return copy


def converted(path: Path, to: str) -> Path:
    profile = f"-env:UserInstallation={(path.parent / 'profile').as_uri()}"
    run("soffice", profile, "--headless", "--convert-to", to, "--outdir", path.parent, path)
    return path.with_suffix(f".{to.partition(':')[0]}")


def files(root: Path, scratch: Path) -> Iterator[tuple[str, Path]]:
    for kind, patterns in FILES.items():
        yield from ((kind, copied(root, pattern, scratch)) for pattern in patterns)
    for pattern in CONVERTED:
        page = copied(root, pattern, scratch)
        if not (word := page.with_suffix(".docx")).exists():
            converted(converted(page, "docx:MS Word 2007 XML"), "pdf")
        yield "Word, by LibreOffice", word
        yield "PDF, by LibreOffice", word.with_suffix(".pdf")


def reference(path: Path) -> tuple[str, str]:
    """Return a file's body and all of its text, as another program reads them."""
    if path.suffix == ".pdf":
        whole = run("pdftotext", "-layout", path, "-")
        raw = run("pdftotext", "-raw", path, "-")
        return pdf_body(raw), whole + raw + run("pdftotext", path, "-")
    content = path.read_bytes()
    form = {".txt": "rst", ".md": "gfm"}.get(path.suffix, path.suffix[1:])
    around = ""
    if form == "html":
        page = lxml.html.fromstring(content, parser=lxml.html.HTMLParser(encoding="utf-8"))
        for element in page.xpath(AROUND):
            around += f" {element.text_content()}"
            element.drop_tree()
        content = lxml.html.tostring([*page.xpath("//*[@role='main']"), page][0])
    # Through HTML, since pandoc's plain text wraps inside a table's cells and drops numbering.
    html = run("pandoc", "-f", form, "-t", "html", "--wrap=none", given=content)
    page = lxml.html.fromstring(
        re.sub(r"<(?=/?(?:sup|br|td|th|li|p)\b)", " <", f"<div>{html}</div>")
    )
    counts = (int(one.get("start", 1)) + len(one) for one in page.iter("ol"))
    numbers = " ".join(map(str, range(max(counts, default=0))))
    return page.text_content(), f"{page.text_content()} {numbers} {around}"


def pdf_body(text: str) -> str:
    """Without the contents and the index, or a first or last line that three pages share."""
    pages = [page.strip().split("\n") for page in text.split("\f")]
    shapes = [[re.sub(r"\d+|\b[ivx]+\b|\s", "", line) for line in page] for page in pages]
    edges = Counter(shape for page in shapes for shape in {*page[:2], *page[-2:]})
    lines = (
        line
        for page, own in zip(pages, shapes, strict=True)
        for at, (line, shape) in enumerate(zip(page, own, strict=True))
        if not (edges[shape] > 2 and not 2 <= at < len(page) - 2)
        and not re.search(r"(\. ?){5}", line)
    )
    return "\n".join(lines)


def words(text: str) -> list[str]:
    """A hyphen at a line's end may or may not be the word's own, so none counts."""
    text = unicodedata.normalize("NFKC", text).lower()
    return WORD.findall(re.sub(r"[-‐\xad]\n?(?=[^\W\d])", "", text))


def ours(path: Path) -> str:
    parts, last = [], list[str]()
    for row in read_rows(path):
        headings = row.data["title"].split(" > ")
        parts += [*(one for one in headings if one not in last), row.data["text"]]
        last = headings
    return "\n".join(parts)


def truth(found: Iterator[tuple[str, Path]]) -> None:
    print_header(["kind", "file", "words", "kept", "in their order", "numbers", "not in the file"])
    totals: dict[str, list[tuple[int, float, int]]] = {}
    for kind, path in found:
        (body, whole), text = reference(path), ours(path)
        theirs, own = words(body), words(text)
        kept = (Counter(theirs) & Counter(own)).total() / len(theirs)
        pairs = [Counter(itertools.pairwise(one)) for one in (theirs, own)]
        numbers = set(NUMBER.findall(text))
        known = set(NUMBER.findall(f"{whole} {unicodedata.normalize('NFKC', whole)}"))
        # The other program runs 10 and a raised 4 together, so a part of its number is known too.
        parted = set(NUMBER.findall(" ".join(PARTED.findall(text))))
        invented = sorted(numbers - known - {n for n in parted if any(n in one for one in known)})
        ordered = (pairs[0] & pairs[1]).total() / len(theirs)
        cells = (f"{len(theirs):,}", f"{kept:.1%}", f"{ordered:.1%}", str(len(numbers)))
        print_row(kind, path.name, *cells, " ".join(invented[:8]) or "0")
        for name in (kind, "all"):
            totals.setdefault(name, []).append((len(theirs), kept, len(invented)))
    print_header(["kind", "files", "words", "kept", "in the worst file", "numbers not in the file"])
    for kind, rows in totals.items():
        sizes, shares, counts = zip(*rows, strict=True)
        kept = sum(size * share for size, share, _ in rows) / sum(sizes)
        cells = (f"{sum(sizes):,}", f"{kept:.1%}", f"{min(shares):.1%}", str(sum(counts)))
        print_row(kind, str(len(rows)), *cells)


def main() -> None:
    parser = parser_for(__doc__, "limit")
    parser.add_argument("--root", type=Path, default=Path("/"))
    parser.add_argument("--scratch", type=Path, help="keeps the converted files for another run")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = (given.scratch or Path(temporary)).resolve()
        scratch.mkdir(exist_ok=True)
        truth(itertools.islice(files(given.root, scratch), given.limit))
