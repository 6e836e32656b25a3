"""`Searcher`: an index and a reranker, together."""

import copy
import functools
import io
import itertools
import os
import re
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, ParamSpec

from rerank.errors import InputError
from rerank.forking import Lock, delaying_forks
from rerank.indexer.first_stage import FirstStage
from rerank.indexer.values import plain
from rerank.limits import check_count, check_range
from rerank.ranking.candidates import read_candidates
from rerank.ranking.reranker import Reranker, configured_reranker
from rerank.ranking.results import Ranking
from rerank.scorers.base import BaseScorer
from rerank.search.answering import model_of
from rerank.search.asking import Question, answer_question
from rerank.search.relaxation import Found, find_candidates
from rerank.settings import Settings, load_settings
from rerank.vectors.sources import VectorSources

if TYPE_CHECKING:
    from elasticsearch import Elasticsearch

    from rerank.indexer.loading import Files
    from rerank.indexer.notices import LoadReport

P = ParamSpec("P")


def _on_a_thread(ask: Callable[P, Ranking]) -> Callable[P, Coroutine[Any, Any, Ranking]]:
    @functools.wraps(ask, assigned=())
    async def aask(*arguments: Any, **options: Any) -> Ranking:
        """`ask` on a worker thread, so that the event loop goes on."""
        import asyncio

        return await asyncio.to_thread(arguments[0].ask, *arguments[1:], **options)

    return aask


class Searcher:
    """BM25 over an index, then re-ranking. Safe to share between threads.

    What is left out comes from the RERANK_* variables, then from rerank.toml.

    :param index: the index's name.
    :param es: Elasticsearch's URL, or a client. With none configured the index is embedded.
    :param field: the dotted paths to search in an index that rerank did not create.
    :param reranker: by default, the model that the settings name, loaded on first use.
    :param home: the folder of embedded indexes. Without `es`, it overrides a configured server.
    """

    def __init__(
        self,
        index: str | Settings | None = None,
        *,
        es: "str | Elasticsearch | None" = None,
        field: str | Sequence[str] | None = None,
        reranker: Reranker | None = None,
        home: str | os.PathLike[str] | None = None,
    ) -> None:
        url, client = (es, None) if isinstance(es, str) else (None, es)
        _check_parts(index, client, reranker)
        if isinstance(index, Settings):  # as the commands and the service have already loaded
            self.settings = index
        else:
            self.settings = load_settings(
                index=index,
                es="" if es is None and home is not None else url,
                field=field,
                home=None if home is None else os.fspath(home),
            )
        self.first_stage = FirstStage(self.settings, client)
        self._vectors = VectorSources(self.settings)
        self._load_reranker: Callable[[], Reranker] = functools.cache(
            lambda: reranker or configured_reranker(self.settings)
        )
        self._loading = Lock()

    @property
    def reranker(self) -> Reranker:
        with self._loading:
            return self._load_reranker()

    def ask(
        self,
        question: str,
        *,
        top_n: int | None = 5,
        offset: int = 0,
        depth: int | None = None,
        filters: Mapping[str, Any] | None = None,
        collapse: bool = False,
        min_relevance: float | None = None,
        timeout: float | None = None,
        first_stage_weight: float | None = None,
    ) -> Ranking:
        """Re-rank BM25's best `depth` hits, and return `top_n` of them from `offset` on.

        An index's nearest vectors join them, and so do looser matches if BM25 finds too few.
        The ranking's `answer` is the best of the best hits, whichever page is asked for.

        :param filters: metadata keys that must all match, each with a value or a list of values.
        :param collapse: keep only the best sentence or passage of each document.
        :param timeout: seconds for the re-ranking, as in `Reranker.rank`.
        :param first_stage_weight: BM25's share in the order, in place of the reranker's own.
        """
        check_count("offset", offset, least=0)
        check_count("top_n", top_n, least=0, optional=True)
        check_range("timeout", timeout)
        check_range("first_stage_weight", first_stage_weight, most=1)
        search = candidates_of(self, question, model_of(self.reranker), depth, filters)
        search.candidates.weight = first_stage_weight
        asked = Question(
            question,
            page=slice(offset, None if top_n is None else offset + top_n),
            depth=depth or self.settings.depth,
            has_filters=bool(filters),
            collapse=collapse,
            min_relevance=min_relevance,
            min_confidence=self.settings.min_confidence,
            timeout=timeout,
        )
        return answer_question(asked, search, self.reranker)

    aask = _on_a_thread(ask)

    def add(
        self,
        records: "str | os.PathLike[str] | Iterable[Mapping[str, Any] | str | Path] | Files",
        *,
        field: str | Sequence[str] | None = None,
        title_field: str | None = None,
        id_field: str | None = None,
        split: Literal["sentences"] | None = None,
        vectors: "bool | str | os.PathLike[str] | None" = None,
        base_url: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        replace: bool = False,
        prune: bool = False,
        force: bool = False,
        overwrite: bool = False,
        forget: bool = False,
        allow_errors: bool = False,
        dry_run: bool = False,
        format: str | None = None,
        encoding: str | None = None,
        delimiter: str | None = None,
        columns: str | Sequence[str] | None = None,
        sheet: str | None = None,
        quotes: bool = True,
        keep_drafts: bool = False,
    ) -> "LoadReport":
        """Add or update records by id: mappings, texts, or the path of a file or a folder.

        Several files are given as `Path` objects, since a string in a list is a text.
        Bad records raise InputError after the good ones are stored, unless `allow_errors`.

        :param vectors: True, or an encoder's hub id or folder, to keep a vector per candidate.
            False removes them, and None leaves the index as it is. A change applies to the
            records that the index has already, too.
        :param base_url: where a folder is published. A passage's `source` is then a link.
        :param metadata: keys for every record that lacks them.
        :param replace: build a new index aside, and swap it in if no record was bad.
        :param prune: remove the records of deleted files, and the rows whose ids have left a file.
        :param force: go on with a removal that looks like an accident.
        :param overwrite: let a file's rows replace another file's rows that have the same ids.
        :param forget: drop the options that the index remembers for these paths.
        :param dry_run: check every record and store none. The report has the first as `preview`.
        :param format: with the arguments after it, how to read a file, as for `rerank index`.
        """
        from rerank.indexer.loading import Files, Loader
        from rerank.indexer.sync import Policy

        if columns and isinstance(columns, str):
            columns = columns.split(",")
        if split not in (None, "sentences"):
            raise InputError(f'split must be "sentences" or None, not {split!r}.')
        if not isinstance(vectors, bool | str | os.PathLike | None) or vectors == "":
            raise InputError(f"vectors must be True, False or an encoder's name, not {vectors!r}.")
        wanted = os.fspath(vectors) if isinstance(vectors, os.PathLike) else vectors
        fields = [field] if isinstance(field, str) else field or ()
        policy = Policy(replace, prune, force, overwrite, forget, allow_errors, dry_run)
        labels = {"base_url": _checked_url(base_url), "metadata": _checked_metadata(metadata)}
        loader = Loader(list(fields), title_field, id_field, policy, split=split, **labels)
        reading = {"format": format, "encoding": encoding, "delimiter": delimiter, "sheet": sheet}
        if isinstance(rows := _files_or_rows(records), Files):
            switches = {"quotes": quotes and None, "keep_drafts": keep_drafts or None}
            loader.read(rows, **reading, **switches, columns=list(columns or ()))
        elif any(reading.values()) or columns or base_url or not quotes:
            raise InputError(
                "format, encoding, delimiter, columns, sheet, quotes and base_url need the path "
                "of a file."
            )
        encoder_for = functools.partial(self._vectors.index.for_load, wanted)
        return loader.run(self.first_stage.index, rows, encoder_for, upgrade=wanted is not None)

    def read(self, id: str | int, *, before: int = 1, after: int = 1) -> list[dict[str, Any]]:
        """Return a passage with its neighbours, in the document's order, as `export` gives them."""
        from rerank.indexer.contents import with_neighbours

        check_count("before", before, least=0)
        check_count("after", after, least=0)
        records = with_neighbours(self.first_stage.index, str(plain(id)), before, after)
        return [record.to_dict() for record in records]

    def describe(self) -> dict[str, Any]:
        """Say what the index holds, for those who search it: no path of the server's is shown."""
        from rerank.indexer.contents import description

        return description(self.first_stage.index)

    def remove(self, ids: str | int | Iterable[str | int]) -> list[str]:
        """Remove records by id, with their sentences. Return the ids that were there."""
        from rerank.indexer.columns import id_text

        listed = ids if isinstance(ids, Iterable) and not isinstance(ids, str | bytes) else [ids]
        try:
            wanted = dict.fromkeys(id_text(plain(identifier)) for identifier in listed)
        except InputError:
            raise InputError("Pass an id, or a list of ids: strings or whole numbers.") from None
        found = self.first_stage.index.remove(wanted)
        return [identifier for identifier in wanted if identifier in found]

    def info(self) -> dict[str, Any]:
        return self.first_stage.index.info()

    def export(self) -> Iterator[dict[str, Any]]:
        """Yield every record, whole even if it was split, in a form that `add` takes back."""
        return (record.to_dict() for record in self.first_stage.index.records())

    def delete(self) -> None:
        """Delete the whole index."""
        self.first_stage.index.delete()


@delaying_forks()
def candidates_of(
    searcher: Searcher,
    question: str,
    scorer: BaseScorer | None,
    depth: int | None,
    filters: Mapping[str, Any] | None = None,
) -> Found:
    """Return what the scorer is given to rank. With none, that is plain BM25."""
    first_stage, depth = searcher.first_stage, searcher.settings.depth if depth is None else depth
    if scorer:
        search = find_candidates(
            first_stage,
            searcher._vectors,
            question,
            scorer,
            searcher.settings.language,
            depth=depth,
            filters=filters,
        )
    else:
        found = first_stage.retrieve(question, depth=depth, filters=filters)
        candidates = read_candidates(found.hits, found.fields)
        search = Found(question, found, found.matched, found.hits, candidates)
    search.candidates.searched = searcher.settings.index
    return search


def server_of(searcher: Searcher) -> "tuple[Elasticsearch, Settings] | None":
    client = getattr(searcher.first_stage.index, "client", None)
    return None if client is None else (client, searcher.settings)


def with_client(searcher: Searcher, client: "Elasticsearch") -> Searcher:
    """A copy that uses a caller's credentials. It shares the model and the known mapping."""
    twin = copy.copy(searcher)
    twin.first_stage = searcher.first_stage.through(client)
    return twin


def _check_parts(index: object, client: object, reranker: object) -> None:
    if not isinstance(index, str | Settings | None):
        raise InputError(f"index must be a name, not {index!r}. A folder is given as home.")
    if type(client).__name__ == "AsyncElasticsearch":
        raise InputError("Pass a URL or the synchronous client as es, and call aask().")
    if client is not None and not hasattr(client, "options"):
        raise InputError(
            "es must be an elasticsearch.Elasticsearch, or a string of URLs between commas, "
            f"not of type {type(client).__name__}."
        )
    if reranker is not None and not hasattr(reranker, "rank"):
        raise InputError('reranker must be a Reranker, such as Reranker("abcnn3").')


def _checked_url(url: Any) -> Any:
    if url is not None and not (
        isinstance(url, str) and re.fullmatch(r"https?://[^\s/#][^\s#]*", url)
    ):
        raise InputError(f"base_url must look like https://docs.example/guide/, not {url!r}.")
    return url


def _checked_metadata(metadata: Any) -> Any:
    if not isinstance(metadata, Mapping | None):
        raise InputError('metadata must be a mapping, such as {"product": "kettle"}.')
    return plain(metadata)


def _files_or_rows(records: Any) -> "Files | Iterator[tuple[Any, str]]":
    """Number the caller's own records. Refuse what would iterate, but not by record."""
    from rerank.indexer.loading import Files

    if isinstance(records, Files | str | os.PathLike):
        return records if isinstance(records, Files) else Files([records])
    if isinstance(records, io.IOBase):
        raise InputError("Pass the file's path, not an open file.")
    wrong = isinstance(records, Mapping | bytes) or hasattr(records, "columns")
    if wrong or not isinstance(records, Iterable):
        raise InputError(
            'Pass a list of records: [record] for one, or frame.to_dict("records") for a table.'
        )
    first = list(itertools.islice(rest := iter(records), 1))
    records = itertools.chain(first, rest)
    if not (first and isinstance(first[0], os.PathLike)):
        return ((row, f"record {number}") for number, row in enumerate(records, 1))
    paths = list(records)
    if not all(isinstance(path, os.PathLike) for path in paths):
        raise InputError("Pass only Path objects, or only records. A string in a list is a text.")
    return Files(paths)
