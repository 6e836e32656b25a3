from typing import Any

import click

from rerank.cli import options
from rerank.errors import require
from rerank.settings import load_settings


@click.command()
@options.index_options
@options.field_option
@options.vector_field_option
@options.depth_option
@options.model_options
def mcp(**flags: Any) -> None:
    """Let an agent ask and read an index, and re-rank texts, by the Model Context Protocol.

    The agent's program starts this command, and talks to it on standard input and output.

    \b
    rerank mcp --index handbook
    """
    require("mcp", extra="mcp", purpose="rerank mcp")
    from rerank.integrations.mcp_server import mcp_server
    from rerank.search.searcher import Searcher

    searcher = Searcher(load_settings(**flags))
    searcher.reranker  # noqa: B018 (a model that cannot load fails now, not in the first call)
    mcp_server(searcher).run("stdio")
