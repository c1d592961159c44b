"""`leo train nano`: shapes, alignment, instruction tuning, acting and driving."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from random import Random

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from leo_ros.models import packs
from leo_ros.models.leo import inputs, nano_weights
from leo_ros.models.leo.nano import Nano, NanoConfig
from leo_ros.models.leo.nano_inputs import SHAPES, ObjectInputs
from leo_ros.models.speaker import cpu_dtype
from leo_ros.perception.colors import COLORS
from leo_ros.perception.graph import SceneGraph
from leo_ros.sim import layouts

from . import card, drives, episodes, loop, packing
from .samples import Sample, Sampler
from .stage import Batch, Losses, Optimiser, Stage, only

STEPS = 3600
"""Of instruction tuning. The other stages scale with it."""
ROW = 192
"""Tokens in one packed row, which is one sample to the trainer."""
ROWS = 3
"""In one step of instruction tuning."""
PROFILE = {"base": "nano", "acting": "."}
_ABOUT = (
    "LEO in a small configuration, trained on made-up scenes and on sentences from a model-written "
    "grammar. It answers in a few fixed forms, and has met no recording."
)


def train(out: Path, checkpoints: Path, steps: int) -> None:
    model, sampler = untrained()
    done: dict[str, Optimiser] = {}

    def run(stage: Stage) -> None:
        loop.run(stage, checkpoints, lambda: nano_weights.save(model, out))
        done[stage.name] = stage.settings

    def act(batch: Batch) -> dict[str, Tensor]:
        if batch.slots[0] < ROWS:  # The adapters are shared, so language is rehearsed.
            return instruct(model, sampler, batch)
        decisions = episodes.decisions(sampler, _numbers(batch.rng()))
        return {"tokens": packing.action_loss(model, sampler.recogniser, decisions, ROW) / 2}

    def drive(batch: Batch) -> dict[str, Tensor]:
        turns = drives.turns(sampler, _numbers(batch.rng()))
        return {"move": packing.move_loss(model, sampler.recogniser, turns, 2 * ROW)}

    run(shapes(model, max(steps // 3, 1)))
    run(alignment(model, sampler, max(steps // 30, 1)))
    run(speaking("tune", model, partial(instruct, model, sampler), steps, 1e-3, ROWS))
    run(speaking("act", model, act, max(steps // 4, 1), 7e-4, ROWS + 1))
    driving = Optimiser(max(steps // 4, 1), 1.5e-3)
    run(Stage("drive", only(model, model.move_head), drive, driving, on_cpu=True))
    if loop.is_main():
        nano_weights.save(model, out)
        card.write(out, "nano", _ABOUT, model.nano.base, done, PROFILE)


def untrained(seed: int = 0) -> tuple[Nano, Sampler]:
    torch.manual_seed(seed)
    config = NanoConfig()
    model = Nano(config, *packs.base_model(config, cpu_dtype(), "eager"))
    return model, Sampler.of(model.tokenizer)


def shapes(model: Nano, steps: int) -> Stage:
    """PointNet++ learns shapes on its own and is then frozen, as in the paper."""
    only(model.train(), model.pointnet, model.shape_head)
    return Stage("shapes", model, partial(_classify, model), Optimiser(steps, 4e-3), on_cpu=True)


def alignment(model: Nano, sampler: Sampler, steps: int) -> Stage:
    def caption(batch: Batch) -> dict[str, Tensor]:
        return {"answer": row(model, sampler, batch.rng(), "caption")["answer"]}

    return speaking("align", model, caption, steps, 1e-3, 1)


def speaking(name: str, model: Nano, losses: Losses, steps: int, rate: float, rows: int) -> Stage:
    """A stage that trains all but PointNet++ and the base LLM."""
    model.train().pointnet.eval()
    frozen = ("pointnet.", "shape_head.", "llm_model.")
    for key, parameter in model.named_parameters():
        parameter.requires_grad_("lora_" in key or not key.startswith(frozen))
    return Stage(name, model, losses, Optimiser(steps, rate, rows, clip=1 / rows), on_cpu=True)


def instruct(model: Nano, sampler: Sampler, batch: Batch) -> dict[str, Tensor]:
    """One row of instruction tuning. Answers cost more than reading and are learnt sooner."""
    rng = batch.rng()
    answers = batch.slots[0] == ROWS - 1 and rng.random() < 0.65
    return row(model, sampler, rng, "sentence" if answers else None)


def row(model: Nano, sampler: Sampler, rng: Random, rule: str | None) -> dict[str, Tensor]:
    """A scene with answered sentences of that grammar rule or, without one, sentences to read."""
    graph = SceneGraph(sampler.scene(rng))
    objects = ObjectInputs.of(graph, sampler.recogniser, model.config.pointnet.points)
    # Only answers teach the scene encoder, so other rows skip the way back to it.
    with torch.set_grad_enabled(rule is not None and torch.is_grad_enabled()):
        scene = packing.encode_scene(model, objects)

    def draw() -> Sample:
        return sampler.speaking(rule, graph, scene.shapes, rng) if rule else sampler.pointing(rng)

    return packing.losses(model, scene, iter(draw, None), ROW)


def _numbers(rng: Random) -> np.random.Generator:
    return np.random.default_rng(rng.getrandbits(63))


def _classify(model: Nano, batch: Batch) -> dict[str, Tensor]:
    rng = batch.rng()
    config, numbers = model.config.pointnet, _numbers(rng)
    truth = numbers.integers(len(SHAPES), size=32)
    clouds = []
    for shape in truth:
        turn = Rotation.from_euler("z", rng.uniform(0, 2 * np.pi))
        points = turn.apply(layouts.surface(SHAPES[shape], numbers, config.points))
        colors = layouts.paint(rng.choice(COLORS), len(points), numbers)
        clouds.append(inputs.object_cloud(points, colors, np.arange(len(points))))
    features = model.pointnet(*map(torch.from_numpy, inputs.group(np.stack(clouds), config)))
    logits = model.shape_head(features)
    return {"shape": torch.nn.functional.cross_entropy(logits, torch.from_numpy(truth))}
