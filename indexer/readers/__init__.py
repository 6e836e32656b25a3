"""Files as people save them, read into rows."""

from rerank.indexer.readers.files import read_rows
from rerank.indexer.readers.rows import Row

__all__ = ["Row", "read_rows"]
