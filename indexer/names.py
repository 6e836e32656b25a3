"""The column names that mean id, title and text, most certain first."""

import functools
import re

from rerank.text.unicode import normalised

ID_NAMES = ("_id", "id", "doc_id", "docid", "docno", "document_id", "编号", "編號")
QUESTION_NAMES = ("question", "questions", "问题", "問題")
TITLE_NAMES = (*QUESTION_NAMES, "title", "标题", "標題", "subject")
TEXT_NAMES = (
    "text", "answer", "answers", "content", "contents", "body", "passage", "page_content",
    "答案", "回答", "内容", "內容", "正文",
)  # fmt: skip

_GAPS = re.compile(r"[\s-]+")


@functools.lru_cache(maxsize=4096)
def folded(name: str) -> str:
    """Make `Doc ID`, `doc-id` and `doc_id` the same name."""
    return _GAPS.sub("_", normalised("NFKC", name).strip().casefold())
