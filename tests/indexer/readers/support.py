import csv
import io

import openpyxl

from rerank.indexer.loading import Files, Loader


class Loaded:
    """A file as `rerank index` would read it."""

    def __init__(self, path, load=None, /, **reading):
        load = load or Loader()
        rows = load.read(Files([path]), **reading)
        self.notes = load.report.notices
        self.records = [record.to_dict() for batch, _ in load.batches(rows) for record in batch]
        self.texts = [record["text"] for record in self.records]
        self.errors, self.empty = load.report.errors, load.report.empty


def table(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def workbook(edit=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    if edit:
        edit(book)
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()
