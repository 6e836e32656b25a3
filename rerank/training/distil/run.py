"""One distillation: mine, let the teachers score, train, calibrate and save."""

import dataclasses
import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rerank.evaluation.calibration import platt_scaling
from rerank.evaluation.metrics import mean_metrics
from rerank.models.registry import build_network, checked_options
from rerank.ranking.blend import sigmoid
from rerank.scorers.devices import resolve_device
from rerank.scorers.light.folder import ModelInfo
from rerank.scorers.light.table import WordTable
from rerank.training.batches import encode
from rerank.training.config import validated
from rerank.training.distil.card import model_card, provenance
from rerank.training.distil.material import Material
from rerank.training.distil.objective import Objective, optimizer_for
from rerank.training.distil.recipe import Recipe
from rerank.training.distil.teacher import default_cache
from rerank.training.loop import Schedule, fit
from rerank.training.saving import check_destination, save_model


def distil(
    config: Mapping[str, Any], data: Path, out: Path, *, device: str, cache: Path | None
) -> ModelInfo:
    recipe = validated(Recipe, config)
    checked_options(recipe.architecture, recipe.network)
    check_destination(out)
    resolve_device(device)
    cache = cache or default_cache()
    return distil_from(Material(recipe.distil, data, cache, device), recipe, out, cache, device)


def distil_from(
    material: Material, recipe: Recipe, out: Path, cache: Path, device: str = "cpu"
) -> ModelInfo:
    groups = material.training_groups(recipe.share, use_teachers=recipe.use_teachers)
    info = ModelInfo(
        recipe.architecture,
        recipe.network,
        scripts=["LATIN", "CJK"] if recipe.distil.han_encoder else ["LATIN"],
        first_stage_weight=recipe.first_stage_weight,
        short_text_share=recipe.short_text_share,
    )
    table = WordTable(material.lexicon)
    held_out = encode(material.held_out_groups, table, info)
    run = hashlib.sha256((recipe.model_dump_json() + material.fingerprint).encode()).hexdigest()
    checkpoint = cache / f"distil-{run[:16]}.checkpoint"
    with torch.random.fork_rng(devices=[]):  # the caller's random state is left alone
        torch.manual_seed(recipe.seed)
        network = build_network(recipe.architecture, material.lexicon.dimension, recipe.network)
        place = resolve_device(device)
        objective = Objective(network.to(place), table, place)
        outcome = fit(
            network,
            optimizer_for(network, recipe.learning_rate),
            encode(groups, table, info),
            objective,
            lambda: mean_metrics(material.held_out_groups, objective.logits(held_out))["mrr"],
            Schedule(recipe.epochs, recipe.batch_size, recipe.seed, one_cycle=True),
            checkpoint,
        )
    facts = provenance(recipe, groups) | {"held_out_mrr": round(max(outcome.scores), 4)}
    info = _calibrated(dataclasses.replace(info, training=facts), objective, material)
    save_model(out, network, material.lexicon, info, model_card(out.resolve().name, info))
    checkpoint.unlink()
    return info


def _calibrated(info: ModelInfo, objective: Objective, material: Material) -> ModelInfo:
    """Fit `relevance` to held-out labels, and put the "no answer" threshold where it turns away
    as many held-out questions as it lets off-topic ones through."""
    own = objective.logits(encode(material.held_out_groups, objective.table, info))
    labels = [label for group in material.held_out_groups for label in group.labels or []]
    scale, shift = platt_scaling(np.concatenate(own), labels)
    info = dataclasses.replace(info, logit_scale=round(scale, 4), logit_shift=round(shift, 4))
    off_topic = objective.logits(encode(material.off_topic_groups, objective.table, info))
    if not off_topic:
        return info
    own_best, off_topic_best = (
        sigmoid(scale * np.array([logits.max() for logits in each]) + shift)
        for each in (own, off_topic)
    )
    thresholds = np.arange(1, 200)[:, None] / 200
    kept, turned_away = (own_best >= thresholds).mean(1), (off_topic_best < thresholds).mean(1)
    best = np.minimum(kept, turned_away).argmax()
    rates = {"held_out_kept": kept[best], "off_topic_turned_away": turned_away[best]}
    training = info.training | {name: round(float(rate), 3) for name, rate in rates.items()}
    return dataclasses.replace(info, answer_threshold=thresholds[best].item(), training=training)
