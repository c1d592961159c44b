"""ReCon++'s two stages of pretraining: reconstruction, and then distillation."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from leo_ros.errors import InputError
from leo_ros.models import checkpoints, packs
from leo_ros.models.shapellm import inputs, losses
from leo_ros.models.shapellm.blocks import Block
from leo_ros.models.shapellm.config import ReconConfig
from leo_ros.models.shapellm.encoder import HEAD_WIDTH, read_recon
from leo_ros.models.shapellm.recon import Recon, chained
from leo_ros_training import loop
from leo_ros_training.datasets.samples import ObjectSample, Samples
from leo_ros_training.papers import clouds, mixing
from leo_ros_training.papers.runs import Run
from leo_ros_training.papers.settings import (
    Distillation,
    Pretraining,
    ReconSettings,
    Reconstruction,
)
from leo_ros_training.stage import only, recompute

FILE = "encoder.safetensors"
DISTILLATION_SCALE = 64
"""The authors sum over a GPU's 64 samples. A mean would bring gradients near AdamW's epsilon."""


def reconstruct(run: Run, settings: Reconstruction) -> None:
    sets = mixing.read(settings, run.data)
    sizes = ReconConfig(
        width=settings.width,
        depth=settings.depth,
        heads=settings.width // HEAD_WIDTH,
        decoder_depth=settings.decoder_depth,
        causal=settings.masking == "causal",
    )
    recon = build(sizes, settings)
    if settings.vit:
        _start_from_vit(recon, settings.vit)
    # The global branch is left as it began, and distillation starts from that.
    only(recon, *local_parts(recon), recon.model.encoder.ln_f1)
    train_decoder(recon)

    def loss(patches: Tensor, centres: Tensor, hidden: Tensor) -> dict[str, Tensor]:
        if not sizes.causal:
            rebuilt = recon.masked(patches, centres, hidden)[0]
            return {
                "rebuilt": len(patches) * losses.reconstruction(rebuilt.float(), patches[hidden])
            }
        allowed = chained(hidden)[:, None]
        local = recon.model(recon.model.embed(patches), centres, allowed)[1]
        return {"rebuilt": next_patch_loss(recon, local, patches, centres, allowed)}

    _fit(run, recon, sets, partial(_masked, recon.config, settings), loss)


def distil(run: Run, settings: Distillation) -> None:
    source, sets = run.previous(FILE), mixing.read(settings, run.data)
    changes: dict[str, Any] = {"stop_gradient": settings.stop_gradient}
    if not settings.multi_view:
        changes |= {"image_queries": 1, "text_queries": 1}
    recon = restored(source, settings, **changes)
    config = recon.config
    only(recon, recon.img_proj, recon.text_proj)
    train_queries(recon)
    for part in local_parts(recon):
        part.requires_grad_(not settings.stop_gradient)
    recon.model.embed.train(not settings.stop_gradient)

    def prepare(sample: ObjectSample, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        assert sample.image_features is not None
        texts = [choices[rng.integers(len(choices))] for choices in sample.text_features]
        views = _teacher([*sample.image_features], config.image_queries, config, rng)
        said = _teacher(texts, config.text_queries, config, rng)
        return *_masked(config, settings, sample, rng), views, said

    def loss(
        patches: Tensor, centres: Tensor, hidden: Tensor, *teachers: Tensor
    ) -> dict[str, Tensor]:
        if config.causal:
            found = recon(patches, centres, chained(hidden)[:, None])
        else:
            found = recon(*(x[~hidden].unflatten(0, (len(x), -1)) for x in (patches, centres)))
        pairs = zip(("views", "texts"), found[3:], teachers, strict=True)
        return {
            name: DISTILLATION_SCALE * losses.distillation(x.float(), y) for name, x, y in pairs
        }

    _fit(run, recon, sets, prepare, loss)


def build(sizes: ReconConfig, settings: ReconSettings) -> Recon:
    torch.manual_seed(settings.optimiser.seed)
    given = {name: getattr(settings, name) for name in ("points", "groups", "drop_path")}
    recon = Recon(replace(sizes, **given))
    recon._no_split_modules = [Block.__name__]  # type: ignore[assignment]  # FSDP's units.
    if settings.speed.checkpointing:
        recompute([recon.model.embed, *(x for x in recon.modules() if isinstance(x, Block))])
    return recon


def restored(source: str, settings: ReconSettings, **changes: Any) -> Recon:
    """An encoder's weights under new settings. Of fewer queries, the first of each kind stay."""
    old = read_recon(source)
    recon, weights = build(replace(old.config, **changes), settings), old.state_dict()
    images, texts = old.model.global_query.tensor_split([old.config.image_queries], 1)
    kept = images[:, : recon.config.image_queries], texts[:, : recon.config.text_queries]
    recon.load_state_dict(weights | {"model.global_query": torch.cat(kept, 1)})
    return recon


def save(config: ReconConfig, weights: checkpoints.Weights, out: Path) -> None:
    packs.write(out / FILE, weights, config, half=False)


def local_parts(recon: Recon) -> list[nn.Module]:
    return [recon.model.embed, recon.model.pos_embed, recon.model.encoder.blocks["local_blocks"]]


def train_queries(recon: Recon) -> None:
    encoder = recon.model.encoder
    for part in (recon.model.global_query, encoder.blocks["global_blocks"], encoder.ln_f2):
        part.requires_grad_()


def train_decoder(recon: Recon) -> None:
    recon.model.decoder_pos_embed.requires_grad_()
    recon.model.decoder.requires_grad_().mask_token.requires_grad_(not recon.config.causal)


def next_patch_loss(
    recon: Recon, local: Tensor, patches: Tensor, centres: Tensor, allowed: Tensor
) -> Tensor:
    """Each patch of a chain is rebuilt from those before it and the direction in which it lies."""
    position = recon.model.decoder_pos_embed(F.normalize(centres.diff(dim=1), dim=-1))
    count = position.shape[1]
    rebuilt = recon.model.decoder.patches(local[:, :-1], position, count, allowed[..., :-1, :-1])
    return len(patches) * losses.reconstruction(rebuilt.float(), patches[:, 1:].flatten(0, 1))


def _masked(
    config: ReconConfig, settings: Pretraining, sample: ObjectSample, rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    rows = clouds.augmented(clouds.drawn(sample, config, rng), settings.augment, rng)
    if rng.random() < settings.grey:
        rows[:, 3:] = inputs.GREY
    return *clouds.grouped(rows, config), clouds.hidden(config, settings.hidden, rng)


def _teacher(
    rows: list[np.ndarray], count: int, config: ReconConfig, rng: np.random.Generator
) -> np.ndarray:
    """A random `count` of the features that are there, padded with zeros."""
    if any(row.shape != (config.teacher_width,) for row in rows):
        raise InputError(f"A teacher's features are not {config.teacher_width} wide.")
    there = [x for x in rows if x.any()]
    padded = np.zeros((count, config.teacher_width), np.float32)
    for place, chosen in enumerate(rng.permutation(len(there))[:count]):
        padded[place] = there[chosen]
    return padded


def _start_from_vit(recon: Recon, source: str) -> None:
    """Both stacks take the blocks of a timm ViT. The global one splits its fused attention."""
    blocks, prefix, width = recon.model.encoder.blocks, "blocks.", recon.config.width
    stored = checkpoints.split(checkpoints.read(source), prefix)[0]
    checkpoints.check(checkpoints.shapes(blocks["local_blocks"], prefix), stored, source)
    local = {
        key.removeprefix(prefix): checkpoints.finite(x, key, source) for key, x in stored.items()
    }
    crossed = {key: x for key, x in local.items() if ".qkv." not in key}
    for key in local.keys() - crossed.keys():
        crossed[key.replace("qkv", "q")] = local[key][:width]
        crossed[key.replace("qkv", "kv")] = local[key][width:]
    blocks["local_blocks"].load_state_dict(local)
    blocks["global_blocks"].load_state_dict(crossed)


def _fit(
    run: Run,
    recon: Recon,
    sets: dict[str, Samples[Any]],
    prepare: Callable[[ObjectSample, np.random.Generator], tuple[np.ndarray, ...]],
    loss: Callable[..., dict[str, Tensor]],
) -> None:
    feed, start = mixing.Feed(sets, run.settings, prepare), recon.state_dict()
    trained, schedule = run.fit(recon, lambda x: loss(*clouds.stacked(feed(x), recon)), feed)
    if loop.is_main():
        save(recon.config, start | trained, run.out)
        run.describe(feed, schedule, {"point_encoder": FILE})
