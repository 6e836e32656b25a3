from typing import Any

import click

from rerank.cli import options
from rerank.errors import require


@click.command()
@options.index
@options.field
@options.retrieval
@options.model
def mcp(**flags: Any) -> None:
    """Give an agent tools to ask an index and re-rank texts.

    The agent's program starts this command, and speaks the Model Context Protocol to it.

    \b
    rerank mcp --index handbook
    """
    require("mcp", extra="mcp", purpose="rerank mcp")
    from rerank.integrations.mcp_server import mcp_server

    searcher = options.searcher_of(**flags)
    searcher.reranker  # noqa: B018 (a model that cannot load fails now, not in the first call)
    mcp_server(searcher).run("stdio")
