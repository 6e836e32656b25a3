"""Limits on files, records and first-stage queries. docs/reference/limits.md lists them."""

MAX_RECORD_CHARACTERS = 16_000_000
MAX_SPLIT_CHARACTERS = 100_000_000
MAX_NESTING = 64
MAX_ID_BYTES = 512  # Elasticsearch's own limit
MAX_COLUMNS = 20_000
MAX_WORKBOOK_BYTES = MAX_DOCUMENT_BYTES = 250_000_000  # decompressed
# What the parser of one file may use. A PDF also gets three times its own size in memory.
PARSER_MEMORY, PDF_MEMORY = 2_000_000_000, 500_000_000
PARSER_SECONDS, PARSER_SECONDS_PER_MB, MOST_PARSER_SECONDS = 10, 30, 900
MAX_SAVED_HITS_CHARACTERS = 200_000_000
MAX_QUERY_WORDS = 500  # a server refuses a query of more than 1,024 clauses
MAX_FILTER_VALUES = 400

TOO_LONG = f"it is longer than the limit of {MAX_RECORD_CHARACTERS:,} characters; split it"
TOO_DEEP = f"it is nested deeper than the limit of {MAX_NESTING} levels"
SMALL_INDEX = 200  # candidates. Where BM25 finds too few among so many, the model reads them all
