"""LEO's alignment and instruction tuning. They differ only in their settings."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from leo_ros.errors import InputError
from leo_ros.models import checkpoints, llm
from leo_ros.models.clip_text import ClipText
from leo_ros.models.leo import loading
from leo_ros.models.leo.model import Leo
from leo_ros.models.tokenizer import Tokenizer
from leo_ros_training import loop
from leo_ros_training.papers import language, mixing, runs
from leo_ros_training.papers.leo_inputs import SIZES, Example, Reader
from leo_ros_training.papers.settings import ACTIONS, CAPTIONS, LeoSettings

FILE, POINTNET = "leo.safetensors", "pointnet.safetensors"


def train(run: runs.Run, settings: LeoSettings) -> None:
    """What is cheap to check comes before the LLM is fetched or read."""
    if settings.from_scratch and settings.previous:
        raise InputError("This run starts from scratch, so it takes no --from.")
    previous = None if settings.from_scratch else run.previous(FILE)
    sets = mixing.read(settings, run.data)
    config = llm.read_config(settings.llm, "llama")
    loading.check_base(config, settings.llm)
    start = checkpoints.read(previous) if previous else {}
    pointnet = loading.pointnet(checkpoints.read(settings.pointnet), settings.pointnet)
    eyes = settings.image_encoder if settings.acts else None
    seen = checkpoints.read(eyes) if eyes else {}
    image_encoder = loading.image_encoder(seen, eyes) if eyes else None
    clip = ClipText(settings.clip) if settings.clip else None
    reader = Reader(settings, Tokenizer(settings.llm), pointnet, image_encoder, clip)

    torch.manual_seed(settings.optimiser.seed)
    width = image_encoder.width if image_encoder else SIZES.image_features
    base = language.load(settings.llm, config, settings)
    leo = build(base, width, clip.features if clip else None)
    if previous:
        _start_from(leo, start, previous)
    feed = mixing.Feed(sets, settings, reader.prepare)
    per_row = settings.speed.per_row
    trained, schedule = run.fit(
        leo, lambda batch: {"answer": losses(leo, reader, feed(batch), per_row).sum()}, feed
    )
    if loop.is_main():
        runs.save(run.out / FILE, trained)
        runs.save(run.out / POINTNET, pointnet.cpu().state_dict())
        talks = settings.folders or settings.mix.keys() - {*CAPTIONS, *ACTIONS}
        tasks = ["caption", *["answer"] * bool(talks)]
        tasks += [task for name, task in ACTIONS.items() if name in settings.mix]
        model = {"checkpoint": FILE, "pointnet": POINTNET, "llm": settings.llm, "tasks": tasks}
        frozen = {"image_encoder": eyes, "clip": settings.clip}
        run.describe(feed, schedule, {"scene_model": {**model, **frozen}})


def build(model: Any, image_features: int | None, clip_features: int | None = None) -> Leo:
    """Without the frozen encoders, which are neither sharded nor saved."""
    leo = Leo(replace(SIZES, image_features=image_features, clip_features=clip_features), model)
    del leo.pointnet
    if clip_features:
        # Fusion starts by changing nothing, so that it does not undo the alignment.
        nn.init.zeros_(leo.clip_proj.weight)
        nn.init.ones_(leo.clip_proj.bias)
    return leo.train()


def _start_from(leo: Leo, weights: checkpoints.Weights, source: str) -> None:
    """The projections of images and of CLIP stay new if the previous stage has none that fit."""
    own = {name: x.detach() for name, x in leo.named_parameters() if x.requires_grad}
    new = checkpoints.split(own, "clip_proj.")[0]
    if checkpoints.size_of(weights, "img_proj.weight", source) != leo.img_proj.weight.shape:
        weights = weights | checkpoints.split(own, "img_proj.")[0]
    checkpoints.overwrite(own, new | weights, source)


def visual_tokens(
    leo: Leo, reader: Reader, examples: Sequence[Example], slots: int | None = None
) -> tuple[Tensor, Tensor]:
    """(B, 2 + slots, width): the image, the agent and the objects; and which of them are real."""
    reader.device = device = leo.pcd_proj.weight.device
    counts = np.array([len(x.objects) for x in examples])
    # Padding lies at the origin and counts towards the largest distance. One slot of it is enough.
    slots = slots or min(counts.max() + 1, SIZES.scene.max_objects)
    real = np.arange(slots) < counts[:, None]
    objects = np.zeros((*real.shape, SIZES.scene.features), np.float32)
    found = reader.objects([item for x in examples for item in x.objects])
    objects[real] = np.reshape(found, (-1, SIZES.scene.features))
    locations = np.zeros((*real.shape, 6), np.float32)
    locations[real] = np.concatenate([x.locations for x in examples])
    sees = np.array([x.image is not None for x in examples])
    images = np.zeros((len(examples), leo.img_proj.in_features), np.float32)
    if reader.images and sees.any():
        images[sees] = reader.images([x.image for x in examples if x.image])

    def placed(array: Any) -> Tensor:
        return torch.as_tensor(np.asarray(array), device=device)

    # As in the paper's code, only the LLM runs in half precision.
    with torch.autocast(device.type, enabled=False):
        clip = placed([x.clip for x in examples]) if leo.config.clip_features else None
        scene = leo.pcd_encoder(
            *map(placed, (objects, locations, real, [x.pose for x in examples]))
        )
        tokens = torch.cat(
            [leo.image_token(placed(images), clip), leo.scene_tokens(scene, clip)], 1
        )
    return tokens, placed(np.column_stack([sees, np.ones_like(sees), real]))


def losses(leo: Leo, reader: Reader, examples: Sequence[Example], per_row: int) -> Tensor:
    tokens, real = visual_tokens(leo, reader, examples)
    return language.losses(leo.llm_model, [*map(reader.text, examples)], tokens[real], per_row)
