"""`rerank serve`."""

import dataclasses
import os
from typing import Any

import click

from rerank.cli import options
from rerank.cli.terminal import say
from rerank.errors import require
from rerank.service.config import ServiceConfig
from rerank.settings import Settings, load_settings

_MODULES = ("fastapi", "uvicorn", "httptools", "prometheus_client", "aiohttp", "opentelemetry")


@click.command()
@options.index_options
@options.field_option
@options.vector_field_option
@options.depth_option
@options.model_options
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True)
@click.option(
    "--no-auth", is_flag=True, help="Answer other machines although RERANK_API_KEY is not set."
)
@click.option("--tls-cert", metavar="FILE", help="Serve HTTPS, with this certificate chain in PEM.")
@click.option("--tls-key", metavar="FILE", help="Its private key, if that is in a file of its own.")
@options.count("--workers", default=1, show_default=True, help="Processes, each with its model.")
@options.count(
    "--queue",
    default=ServiceConfig.queue,
    show_default=True,
    help="Requests of each kind that a worker holds at once. Any more get 429.",
)
@click.option(
    "--timeout",
    type=float,
    default=ServiceConfig.timeout,
    show_default=True,
    metavar="SECONDS",
    help="How long a search waits for the model before it answers in BM25's order.",
)
@click.option(
    "--forward",
    type=click.Choice(["reads", "all"]),
    default=ServiceConfig.forward,
    show_default=True,
    help="Which other requests go on to the cluster. All includes writes.",
)
@click.option(
    "--cors", multiple=True, metavar="ORIGIN", help="Let pages from this origin call the service."
)
@click.option(
    "--shadow", is_flag=True, default=None, help="Answer in the cluster's order, and only measure."
)
@click.option(
    "--share", type=float, metavar="FRACTION", help="Re-rank for this share of callers, as in 0.1."
)
@click.option(
    "--share-header",
    default=ServiceConfig.share_header,
    show_default=True,
    metavar="NAME",
    help="The header that tells callers apart, for --share and a challenger.",
)
@click.option("--challenger-model", metavar="MODEL", help="Another model, for some callers.")
@click.option("--challenger-profile", metavar="FILE", help="Another profile, for some callers.")
@options.fraction(
    "--challenger-share",
    metavar="FRACTION",
    help=f"The challenger's share of callers.  [default: {Settings.challenger_share}]",
)
@click.option(
    "--request-log",
    metavar="FILE",
    help="Append each search's question and the ids shown, as JSON Lines. - is standard output.",
)
def serve(host: str, port: int, workers: int, tls_cert: str, tls_key: str, **flags: Any) -> None:
    """Serve a re-ranking proxy for Elasticsearch, rerank routes, and a page at /.

    With RERANK_API_KEY set, callers must send that key. SIGHUP reloads the settings.

    \b
    Examples:
      rerank serve --index faq
      rerank serve --es http://localhost:9200 --workers 4
    """
    for module in _MODULES:
        require(module, extra="serve", purpose="rerank serve")
    from rerank.service.server import run

    names = {field.name for field in dataclasses.fields(ServiceConfig)}
    own = {name: flags.pop(name) for name in names & flags.keys()}
    settings = load_settings(every_index=True, **flags)
    api_key = os.environ.get("RERANK_API_KEY", "").strip() or None
    config = ServiceConfig(settings, api_key, flags=flags, **own)
    if settings.es_api_key or settings.es_username or "@" in (settings.es or ""):
        say("The credentials set for Elasticsearch are not used: each caller sends its own.")
    run(config, host, port, workers, tls_cert, tls_key)
