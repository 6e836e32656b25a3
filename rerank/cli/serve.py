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
@options.es
@options.opensearch()
@options.field
@click.option(
    "--host", default="127.0.0.1", metavar="ADDRESS", help="Where to listen. [default: 127.0.0.1]"
)
@options.count(
    "--port",
    type=click.IntRange(0, 65535),
    default=8000,
    help="The port to listen on. [default: 8000]",
)
@options.count("--workers", default=1, help="Processes, at most one for each core. [default: 1]")
@click.option(
    "--forward",
    type=click.Choice(["reads", "all"]),
    default=ServiceConfig.forward,
    help="Which other requests go on to the cluster. Writes need all. [default: reads]",
)
@options.index_name
@click.option("--shadow", is_flag=True, default=None, help="Keep the cluster's order, and measure.")
@options.fraction("--share", help="Re-rank for this share of callers, such as 0.1.")
@click.option(
    "--share-header",
    default=ServiceConfig.share_header,
    metavar="NAME",
    help=f"The header that tells callers apart. [default: {ServiceConfig.share_header}]",
)
@click.option("--request-log", metavar="FILE", help="Log each search's question and ids here.")
@click.option("--tls-cert", metavar="FILE", help="Serve HTTPS, with this certificate chain in PEM.")
@click.option("--tls-key", metavar="FILE", help="Its private key, if that is in a file of its own.")
@click.option("--no-auth", is_flag=True, help="Answer other machines with no RERANK_API_KEY set.")
@click.option("--cors", multiple=True, metavar="ORIGIN", help="A site that may call. Repeatable.")
@click.option(
    "--timeout",
    default=ServiceConfig.timeout,
    metavar="SECONDS",
    help="How long a search waits for the model before it keeps the cluster's order. "
    f"[default: {ServiceConfig.timeout:g}]",
)
@options.count(
    "--queue",
    default=ServiceConfig.queue,
    help=f"Requests of each kind that a worker holds at once. [default: {ServiceConfig.queue}]",
)
@options.retrieval
@options.model
@click.option("--challenger-model", metavar="MODEL", help="Another model, for some callers.")
@click.option("--challenger-profile", metavar="FILE", help="Another profile, for some callers.")
@options.fraction(
    "--challenger-share", help=f"Its share of callers. [default: {Settings.challenger_share}]"
)
def serve(host: str, port: int, workers: int, tls_cert: str, tls_key: str, **flags: Any) -> None:
    """Run the search proxy, the rerank routes and the web page.

    With RERANK_API_KEY set, callers must send that key. SIGHUP reloads the settings.

    \b
    rerank serve --es http://localhost:9200
    rerank serve --index faq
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
