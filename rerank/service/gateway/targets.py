"""What a search is run on: which settings hold there, and what its cluster would do with it."""

from typing import Any
from urllib.parse import quote

from rerank.fields import leaves
from rerank.proxy.planning import Target
from rerank.proxy.windows import Version, needs_its_size
from rerank.proxy.wire import dump
from rerank.service.gateway.batch import Asked
from rerank.service.gateway.cluster import Caller
from rerank.settings import Settings

_MOST_INDEXES = 10_000
# The steps of a search pipeline that do the same whatever a search's size and fields are.
_HARMLESS_STEPS = (
    "description", "version", "phase_results_processors.", "request_processors.filter_query.",
    "request_processors.neural_query_enricher.",
)  # fmt: skip


async def target_of(caller: Caller, asked: Asked, general: Settings) -> tuple[Settings, Target]:
    name, body, fields = asked.index, asked.body or {}, {}
    if name in general.indexes or not general.indexes:
        settings = general.of_tables([name])
    elif tables := await _tables_by_index(caller, name, body.get("pit"), general):
        settings = general.of_tables(distinct := set(tables.values()))
        if len(distinct) > 1:
            own = {table: general.of_tables([table]).field for table in distinct}
            fields = {index: own[table] for index, table in tables.items() if own[table]}
        elif name == "_all":  # as with a point in time
            name = distinct.pop() or name
    else:
        settings = general.of_index(name)
    version: Version | None = Target.version  # it matters only for a `knn` query without `k`
    if needs_its_size(body, None) and not needs_its_size(body, version):
        number = (await caller.recall("/")).get("version", {}).get("number")
        version = tuple(map(int, number.split(".")[:2])) if number else None
    return settings, Target(name, fields, version, await _has_pipeline(caller, asked))


async def _tables_by_index(
    caller: Caller, name: str, pit: Any, general: Settings
) -> dict[str, str | None]:
    """Ask by a search, which needs no other privilege, and knows aliases and points in time."""
    covered = {"filters": {table: {"wildcard": {"_index": table}} for table in general.indexes}}
    each = {"terms": {"field": "_index", "size": _MOST_INDEXES}}
    search = {
        "size": 0,
        "terminate_after": 1,
        "aggs": {"indexes": each | {"aggs": {"tables": {"filters": covered}}}},
    } | ({"pit": pit} if pit else {})
    header = {} if pit else {"index": name, "ignore_unavailable": True}
    reply = await caller.recall("/_msearch", b"%s\n%s\n" % (dump(header), dump(search)))
    try:
        return {
            index["key"]: general.table_for(
                table for table, own in index["tables"]["buckets"].items() if own["doc_count"]
            )
            for index in reply["responses"][0]["aggregations"]["indexes"]["buckets"]
        }
    except (LookupError, TypeError):  # the search itself will get the cluster's error
        return {}


async def _has_pipeline(caller: Caller, asked: Asked) -> bool:
    """Whether OpenSearch would change the hits, by a pipeline. One that cannot be read may."""
    given = (asked.body or {}).get("search_pipeline") or asked.parameters.get("search_pipeline")
    pipelines = [given] if given else []
    if not given and caller.cluster.is_opensearch:
        index = quote(asked.index, safe=",*:")
        defaults = await caller.recall(f"/{index}/_settings/index.search.default_pipeline")
        pipelines = list({name for _, name in leaves(defaults)})
    for pipeline in pipelines:
        if isinstance(pipeline, str) and pipeline != "_none":
            stored = await caller.recall(f"/_search/pipeline/{quote(pipeline, safe='')}")
            pipeline = stored.get(pipeline)
        if pipeline != "_none" and not _is_harmless(pipeline):
            return True
    return False


def _is_harmless(pipeline: Any) -> bool:
    steps = (path for path, _ in leaves(pipeline))
    return isinstance(pipeline, dict) and all(step.startswith(_HARMLESS_STEPS) for step in steps)
