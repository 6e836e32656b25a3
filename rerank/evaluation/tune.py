"""`tune`: judgements in, a profile out."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from rerank.errors import InputError
from rerank.evaluation.sources import Place, Source
from rerank.evaluation.tuning import Tuner, Tuning
from rerank.ranking.profile_file import check_destination, write_profile
from rerank.ranking.reranker import Reranker
from rerank.scorers.loading import Model
from rerank.search.searcher import Searcher


def tune(
    data: Place,
    out: Place,
    model: Model | Reranker = "decatt",
    *,
    signals: str | Sequence[str] = (),
    memory: bool = True,
    searcher: Searcher | None = None,
    qrels: Place | None = None,
    log: Place | None = None,
    split: str = "test",
    depth: int | None = None,
    limit: int | None = None,
    metric: str = "ndcg@10",
    search: Place | None = None,
    judge: Model | None = None,
    minutes: float = 2,
    position_bias: float = 1,
    device: str = "cpu",
    threads: int | None = None,
    language: str = "auto",
) -> Tuning:
    """Fit the ranking's weights to judgements, and write them to `out` if that helps.

    The arguments from `searcher` on, and `data`, are those of `evaluate`.

    :param model: a model, or the whole `Reranker` that the profile is for.
    :param signals: numeric or date fields of the hits to weigh too, such as "popularity".
    :param memory: keep the judged questions in the profile, to answer those like them.
    """
    given = locals()
    source = Source(**{field.name: given[field.name] for field in dataclasses.fields(Source)})
    check_destination(path := Path(out).expanduser())
    if not isinstance(model, Reranker):
        model = Reranker(model, device=device, threads=threads, language=language)
    if not model.cascade.model:
        raise InputError("A profile weighs a model's scores. Name one, such as decatt.")
    fields = [signals] if isinstance(signals, str) else list(dict.fromkeys(signals))
    contest = source.contest([model], fields)
    profile, result = Tuner(contest, model, fields=fields, remember=memory).tuned(metric)
    result.notices, result.judged_by = contest.notices, contest.judged_by
    if contest.judge:
        result.notices.append(contest.judge.caution())
    if profile and profile.memory and not contest.indexes:
        result.notices.append(
            "No index was searched, so in an index the profile knows an answer only by its exact "
            "text. If your judgements have the index's ids, tune with --index."
        )
    if profile:
        about = {key: result.to_dict()[key] for key in ("questions", "judged_by", "metric", "gain")}
        write_profile(path, profile, about)
    return result
