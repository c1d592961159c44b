"""ReCon++'s two stages: masked reconstruction, then distillation from SigLIP's views."""

from __future__ import annotations

from functools import cache, lru_cache
from random import Random
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from leo_ros.models import siglip
from leo_ros.models.shapellm import inputs, losses
from leo_ros.models.shapellm.config import ReconConfig
from leo_ros.models.shapellm.recon import Recon
from leo_ros.perception.colors import name_color
from leo_ros.sim import articulated
from leo_ros.sim.articulated import scans
from leo_ros.sim.articulated.model import Articulated
from leo_ros.sim.camera import Camera, Stage

from . import clouds

BATCH, VIEWS, HIDDEN = 16, 3, 0.7


class Shape(NamedTuple):
    thing: Articulated
    points: np.ndarray
    colors: np.ndarray
    name: str
    """Its colour and kind."""


@lru_cache(4096)
def shape(number: int) -> Shape:
    rng = np.random.default_rng([number, 2**32 + 1])
    thing = (
        clouds.plain(rng) if rng.random() < 0.45 else articulated.ajar(articulated.make(rng), rng)
    )
    points, colors, _ = scans.surface(thing, rng, 2500)
    return Shape(thing, points, colors, f"{name_color(colors[:64])} {thing.category}")


def seen(shape: Shape, config: ReconConfig, rng: Random, turn: float = np.pi) -> inputs.Cloud:
    """Turned and stretched; sometimes only the half that faces the front, as in the paper."""
    numbers = np.random.default_rng(rng.getrandbits(63))
    points = Rotation.from_euler("z", rng.uniform(-turn, turn)).apply(shape.points)
    side = points @ (-1, 0, rng.random())
    rows = numbers.permutation(np.flatnonzero(side >= np.quantile(side, rng.choice([0, 0, 0.5]))))
    rows = rows[: config.points]
    colors = (shape.colors[rows] * rng.uniform(0.75, 1.05)).clip(0, 255).astype(np.uint8)
    return inputs.prepare(points[rows] * numbers.uniform(0.93, 1.07, 3), colors, config)


def grouped(chosen: list[inputs.Cloud], config: ReconConfig) -> list[Tensor]:
    return [torch.from_numpy(x) for x in inputs.group(np.stack([c.rows for c in chosen]), config)]


def reconstruct(recon: Recon, count: int, rng: Random) -> dict[str, Tensor]:
    config = recon.config
    chosen = [seen(shape(rng.randrange(count)), config, rng) for _ in range(BATCH)]
    patches, centres = grouped(chosen, config)
    hidden = torch.rand(BATCH, config.groups).argsort(1) < int(HIDDEN * config.groups)
    return {
        "rebuilt": losses.reconstruction(recon.masked(patches, centres, hidden)[0], patches[hidden])
    }


def distil(recon: Recon, count: int, matching: bool, rng: Random) -> dict[str, Tensor]:
    """Without `matching`, every image query learns the mean of the views."""
    numbers = [rng.randrange(count) for _ in range(BATCH)]
    chosen = [seen(shape(number), recon.config, rng) for number in numbers]
    *_, image, text = recon(*grouped(chosen, recon.config))
    views, texts = (torch.from_numpy(np.stack(x)) for x in zip(*map(_taught, numbers), strict=True))
    if not matching:
        views = views.mean(1, keepdim=True).expand_as(image)
    # The paper's loss is a mean over the embedding's width, which leaves its gradient tiny.
    scale = siglip.WIDTH / (5 * BATCH)
    return {
        "image": scale * losses.distillation(image, views),
        "text": scale * losses.distillation(text, texts),
    }


@cache
def _teacher() -> siglip.Siglip:
    return siglip.Siglip()


@cache
def _text(name: str) -> np.ndarray:
    return _teacher().texts([f"a photo of a {name}"])[0]


@lru_cache(4096)
def _taught(number: int) -> tuple[np.ndarray, np.ndarray]:
    """SigLIP's embeddings of views from all round, and of the name with and without its colour."""
    thing, *_, name = shape(number)
    rng, stage, pictures = np.random.default_rng(number), Stage(scans.models(thing)), []
    for yaw in np.arange(VIEWS) * 2 * np.pi / VIEWS:
        pose = scans.facing(thing, rng, yaw).pose
        frame, _ = Camera(pose, siglip.SIZE, siglip.SIZE, 0.75).capture(stage)
        assert frame.rgb is not None
        pictures.append(np.where(frame.valid[..., None], frame.rgb, np.uint8(200)))
    return _teacher().images(np.stack(pictures)), np.stack([_text(name), _text(thing.category)])
