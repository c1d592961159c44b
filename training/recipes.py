"""The recipes behind `leo train`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from random import Random

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from leo_ros.errors import InputError
from leo_ros.models import packs
from leo_ros.models.leo import inputs, nano_weights
from leo_ros.models.leo.nano import Nano, NanoConfig
from leo_ros.models.leo.nano_inputs import SHAPES, ObjectInputs
from leo_ros.models.speaker import cpu_dtype
from leo_ros.perception.colors import COLORS
from leo_ros.perception.graph import SceneGraph
from leo_ros.sim import layouts

from . import drives, episodes, loop, packing
from .parts import recipe as parts
from .samples import Sample, Sampler

STEPS = 3600
"""Of instruction tuning. The other stages scale with it."""
ROW = 192
"""Tokens in one packed row."""


def train(name: str, out: Path, steps: int | None = None) -> None:
    """Writes a folder that a profile can name as `acting` or `parts`. Run again, it resumes."""
    recipes: dict[str, tuple[Callable[[Path, Path, int], None], int]] = {
        "nano": (_nano, STEPS),
        "parts": (parts.train, parts.STEPS),
        "parts-unmatched": (partial(parts.train, matching=False), parts.STEPS),
    }
    if name not in recipes:
        raise InputError(f"Unknown recipe '{name}'. Choose from: {', '.join(recipes)}, nano-tune.")
    recipe, usual = recipes[name]
    steps = usual if steps is None else steps
    if steps < 1:
        raise InputError("The number of steps must be at least 1.")
    checkpoints = out / f"checkpoints-{steps}"
    checkpoints.mkdir(parents=True, exist_ok=True)
    recipe(out, checkpoints, steps)


def _nano(out: Path, checkpoints: Path, steps: int) -> None:
    model, sampler = untrained()
    state, tune = model.own_tensors(), partial(instruct, model, sampler)

    def align(rng: Random) -> Iterator[dict[str, Tensor]]:
        yield {"answer": _row(model, sampler, rng, "caption")["answer"]}

    def act(rng: Random) -> Iterator[dict[str, Tensor]]:
        decisions = episodes.decisions(sampler, np.random.default_rng(rng.getrandbits(63)))
        yield {"tokens": packing.action_loss(model, sampler.recogniser, decisions, ROW) / 2}
        yield from tune(rng)  # The adapters are shared, so language is rehearsed.

    def drive(rng: Random) -> Iterator[dict[str, Tensor]]:
        turns = drives.turns(sampler, np.random.default_rng(rng.getrandbits(63)))
        yield {"move": packing.move_loss(model, sampler.recogniser, turns, 2 * ROW)}

    shape_parts = [*model.pointnet.parameters(), *model.shape_head.parameters()]
    model.train()
    shapes = loop.Stage(
        "shapes", max(steps // 3, 1), 4e-3, shape_parts, lambda rng: _classify(model, rng)
    )
    loop.run(shapes, state, checkpoints, lambda: None)
    model.pointnet.eval().requires_grad_(False)
    model.shape_head.requires_grad_(False)
    rest = [parameter for parameter in model.parameters() if parameter.requires_grad]
    for stage in (
        loop.Stage("align", max(steps // 30, 1), 1e-3, rest, align),
        loop.Stage("tune", steps, 1e-3, rest, tune),
        loop.Stage("act", max(steps // 4, 1), 7e-4, rest, act),
    ):
        loop.run(stage, state, checkpoints, lambda: nano_weights.save(model, out))
    model.requires_grad_(False)
    head = list(model.move_head.requires_grad_().parameters())
    stage = loop.Stage("drive", max(steps // 4, 1), 1.5e-3, head, drive)
    loop.run(stage, state, checkpoints, lambda: None)
    nano_weights.save(model, out)


def untrained() -> tuple[Nano, Sampler]:
    torch.manual_seed(0)
    config = NanoConfig()
    model = Nano(config, *packs.base_model(config, cpu_dtype(), "eager"))
    return model, Sampler.of(model.tokenizer)


def instruct(model: Nano, sampler: Sampler, rng: Random) -> Iterator[dict[str, Tensor]]:
    """One step of instruction tuning."""
    yield from (_row(model, sampler, rng, None) for _ in range(2))
    if rng.random() < 0.6:
        yield _row(model, sampler, rng, "sentence")


def _row(model: Nano, sampler: Sampler, rng: Random, rule: str | None) -> dict[str, Tensor]:
    graph = SceneGraph(sampler.scene(rng))
    objects = ObjectInputs.of(graph, sampler.recogniser, model.config.pointnet.points)
    # Only answers teach the scene encoder, so other rows skip the way back to it.
    with torch.set_grad_enabled(rule is not None):
        scene = packing.encode_scene(model, objects)

    def draw() -> Sample:
        return sampler.speaking(rule, graph, scene.shapes, rng) if rule else sampler.pointing(rng)

    return packing.losses(model, scene, iter(draw, None), ROW)


def _classify(model: Nano, rng: Random) -> Iterator[dict[str, Tensor]]:
    """PointNet++ learns shapes on its own and is then frozen, as in the paper."""
    config, numbers = model.config.pointnet, np.random.default_rng(rng.getrandbits(63))
    shapes = numbers.integers(len(SHAPES), size=32)
    clouds = []
    for shape in shapes:
        turn = Rotation.from_euler("z", rng.uniform(0, 2 * np.pi))
        points = turn.apply(layouts.surface(SHAPES[shape], numbers, config.points))
        colors = layouts.paint(rng.choice(COLORS), len(points), numbers)
        clouds.append(inputs.object_cloud(points, colors, np.arange(len(points))))
    features = model.pointnet(*map(torch.from_numpy, inputs.group(np.stack(clouds), config)))
    yield {
        "shape": torch.nn.functional.cross_entropy(
            model.shape_head(features), torch.from_numpy(shapes)
        )
    }
