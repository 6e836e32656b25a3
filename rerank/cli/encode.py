import itertools
from typing import Any

import click

from rerank.cli import options
from rerank.cli.terminal import say
from rerank.errors import BackendError, ConfigError

_RECORDS_PER_STEP = 1_000


@click.command()
@options.index
@options.field
@options.encoder
@options.device
def encode(**flags: Any) -> None:
    """Fill the encoder's cache with an index's texts.

    No search then has to wait for them. The index is only read. Run it again to resume.

    \b
    rerank encode --es http://localhost:9200 --index articles --field title --field body
    """
    from rerank.indexer.records import candidates
    from rerank.indexer.vectors import text_of
    from rerank.progress import progress_bar
    from rerank.vectors.cached_encoder import load_encoder

    searcher = options.searcher_of(**flags)
    index, settings = searcher.first_stage.index, searcher.settings
    total, encoder = index.info()["candidates"], load_encoder(settings.encoder or True, settings)
    if (needed := encoder.cache.bytes_for(total, encoder.dimension)) > encoder.cache.most_bytes:
        raise ConfigError(
            f"{total:,} texts need a cache of about {needed // 2**20 + 1:,} MB, and it may take "
            f"{settings.encoder_cache_mb:,}. Raise RERANK_ENCODER_CACHE_MB, here and where you "
            "rank, or keep vectors in the index and use --vector-field."
        )
    texts = (text_of(own) for one in index.records() for _, own in candidates(one, split=False))
    counts, notices = [0, 0], list[str]()
    with progress_bar("Encoding", total) as advance:

        def done(cached: int, encoded: int) -> None:
            counts[:] = counts[0] + cached, counts[1] + encoded
            advance(cached + encoded)

        while step := list(itertools.islice(texts, _RECORDS_PER_STEP)):
            encoder.vectors(step, notices, done=done)
            if notices and "be written" in notices[-1]:
                raise BackendError(notices[-1])
    say(*dict.fromkeys(notices))
    say(f"Encoded {counts[1]:,} new text(s), and found {counts[0]:,} in {encoder.cache.path}.")
