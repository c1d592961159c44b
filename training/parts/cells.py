"""Trains the dense head: what each cell of a facade should say, and the loss."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from random import Random
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from leo_ros.models.shapellm.nano import cells
from leo_ros.models.shapellm.nano.dense import DenseHead
from leo_ros.models.shapellm.nano.facades import FACING, NOTHING, Facade, Subject, mirrored
from leo_ros.models.speaker import cpu_dtype
from leo_ros.perception.parts import CATEGORIES, Part

from ..stage import Batch, Optimiser, Stage
from . import clouds

BATCH = 12
_SHARD, _SHARDS, _STEPS_PER_SHARD = 96, 24, 28
"""Facades in a shard, shards to draw from, and how often the oldest makes way for a new one."""
_UNSURE = -100
_EDGE_ON = 0.72


class Example(NamedTuple):
    image: np.ndarray
    facts: np.ndarray
    classes: np.ndarray
    """For each cell; `_UNSURE` where it is empty, or on a part that is neither face nor edge on."""
    targets: np.ndarray
    """A row for each cell of a part, in reading order: low (3), high (3), pivot (2), opened,
    behind, motion, and the number of cells of that part."""


def label(facade: Facade, parts: Sequence[Part]) -> Example:
    filled = np.flatnonzero(facade.depth > NOTHING / 2)
    anchors = facade.anchors.reshape(-1, 3)[filled]
    classes, owner = np.zeros(len(filled), np.int64), np.full(len(filled), -1)
    targets = np.zeros((len(filled), 12), np.float32)
    for index in np.argsort([-part.size[:2].prod() for part in parts]):
        part, box = parts[index], parts[index].box
        facing = box.axes[:, 2] @ facade.axes[:, 2]
        two_sided = part.label in ("door", "lid") or part.category == "hinge_handle"
        if (abs(facing) if two_sided else facing) < _EDGE_ON:
            continue
        axes = facade.square_to(box.axes[:, 2])
        half = box.size[np.abs(box.axes.T @ axes).argmax(0)] * facade.scale / 2
        middle = (box.center - anchors) @ axes * facade.scale
        on = (np.abs(middle) < half + np.append(np.clip(1.05 - half[:2], 0, 1), 0.014)).all(1)
        if part.label == "drawer":  # Not the walls of an open one's box.
            on &= middle[:, 2] + half[2] < 0.07
        sure = abs(facing) > FACING
        classes[on] = 1 + CATEGORIES.index(part.category) if sure else _UNSURE
        owner[on] = index if sure else -1
        joint, along = part.joint, int(np.abs(part.joint.axis @ axes).argmax())
        motion = {"fixed": 0, "slide": 1 + along, "hinge": 4 + along}[joint.motion]
        pivot = ((joint.pivot - box.center) @ axes * facade.scale / half)[:2].clip(-1, 1)
        length = 2 * half[along] / facade.scale[along] if joint.motion == "slide" else 1
        if part.category.endswith("fixed_handle"):
            motion = 0
        targets[on, :6] = np.hstack([middle[on] - half, middle[on] + half])
        targets[on, 6:11] = *pivot, joint.opened / length, facing < 0, motion
    targets[:, 11] = np.bincount(owner + 1)[owner + 1]
    grid = np.full(facade.depth.shape, _UNSURE, np.int8)
    grid.flat[filled] = classes
    return Example(facade.image, facade.facts, grid, targets[classes > 0])


def examples(rng: np.random.Generator) -> Iterator[Example]:
    """One object's facades: most of those that hold a part, and a few that hold none."""
    scan = clouds.draw(rng)
    if len(scan.points) < 200:
        return
    subject, parts = Subject(scan.points, scan.colors, scan.eye), scan.thing.parts
    sides = subject.seen
    normals = np.array([part.box.axes[:, 2] for part in parts]).reshape(-1, 3)
    cosines = sides[:, :, 2] @ normals.T
    square = np.abs(sides[:, :, 2] @ subject.sides[0]).max(1) > 0.99
    odds = np.where(square, 0.1, 0.015) * (1 if scan.eye is None else 1.6)
    odds[(cosines < -FACING).any(1)] += 0.15 if scan.eye is None else 0.65
    odds[sides[:, 2, 2] > 0.99] = 0.35  # A top is easily taken for a lid.
    odds *= 1 if parts else 2
    odds[(cosines > FACING).any(1)] = 0.95
    for axes in sides[rng.random(len(sides)) < odds]:
        wobble = Rotation.from_rotvec(rng.normal(0, 0.015, 3) * (rng.random() < 0.4)).as_matrix()
        zoom = float(rng.choice([1, 1, rng.uniform(0.7, 1.1)]))
        yield label(subject.facade(wobble @ axes, zoom), parts)


@lru_cache(_SHARDS + 1)
def _shard(number: int) -> list[Example]:
    rng = np.random.default_rng([number, 2**32])
    found: list[Example] = []
    while len(found) < _SHARD:
        found += examples(rng)
    return found


def batch(step: int, rng: Random) -> list[Example]:
    """Making a facade costs about as much as learning from it, so each is used a few times."""
    newest = step // _STEPS_PER_SHARD + 1
    shards = [_shard(number) for number in range(max(newest - _SHARDS, 0), newest + 1)]
    return [_varied(rng.choice(rng.choice(shards)), rng) for _ in range(BATCH)]


def _varied(example: Example, rng: Random) -> Example:
    """In other colours, and mirrored half the time."""
    image, facts, classes, targets = example
    image = np.concatenate([image[..., :-3], image[..., rng.sample([-3, -2, -1], 3)]], axis=-1)
    if rng.random() < 0.5:
        return Example(image, facts, classes, targets)
    order = (np.cumsum(classes > 0).reshape(classes.shape) - 1)[:, ::-1][classes[:, ::-1] > 0]
    targets = targets[order]
    targets[:, [0, 3, 6]] = -targets[:, [3, 0, 6]]
    return Example(mirrored(image), facts, classes[:, ::-1], targets)


def losses(head: DenseHead, chosen: Sequence[Example]) -> dict[str, Tensor]:
    images, facts, grids, rows = zip(*chosen, strict=True)
    image, fact, classes = (torch.from_numpy(np.stack(x)) for x in (images, facts, grids))
    halved = torch.autocast("cpu", torch.bfloat16, cpu_dtype() == torch.bfloat16)
    with halved, sdpa_kernel(SDPBackend.MATH):  # On a CPU, the fused kernel's gradient is slower.
        output = head(image.to(cpu_dtype()), fact)
    known = (classes.flatten() >= 0).nonzero()[:, 0]
    output, classes = output.flatten(0, 2).index_select(0, known).float(), classes.flatten()[known]
    on, truth = (classes > 0).nonzero()[:, 0], torch.from_numpy(np.concatenate(rows))
    said, count, motion = output.index_select(0, on), truth[:, 11], truth[:, 10].long()
    # Small parts count for more than their area, and for less than a large part.
    share = count**-0.75 / (25 * len(chosen))
    low, high = cells.faces(said[:, cells.BOX], torch)
    least, most = truth[:, :3], truth[:, 3:6]
    size = most - least
    error = ((low - least).abs() + (high - most).abs()) / (size + size.new_tensor([1, 1, 0.004]))
    # On its own, that error hardly pulls at a box that is far too small.
    reach = [
        torch.hstack([cells.MARGIN - a[:, :2], cells.MARGIN + b[:, :2], (b - a)[:, 2:]])
        for a, b in ((low, high), (least, most))
    ]
    ratio = (reach[0].clamp(1e-4) / reach[1].clamp(1e-3)).log().abs()
    with torch.no_grad():
        shared = (torch.minimum(high, most) - torch.maximum(low, least)).clamp(0).prod(1)
        overlap = shared / ((high - low).clamp(0).prod(1) + size.prod(1) - shared)
        quality = torch.zeros(len(output)).index_copy(0, on, overlap)
        weight = torch.ones(len(output)).index_copy(0, on, (300 / count).sqrt().clamp(0.7, 8))
        weight /= 1500 * len(chosen)
    logit = F.binary_cross_entropy_with_logits
    lying = torch.stack([motion == 5, motion == 4], 1) | (motion == 6)[:, None]
    joint = (
        F.cross_entropy(said[:, cells.MOTION], motion, reduction="none")
        + (lying * (said[:, cells.PIVOT] - truth[:, 6:8]).abs()).sum(1)
        + (motion > 0) * (said[:, cells.OPENED] - truth[:, 8]).abs()
        + logit(said[:, cells.BEHIND], truth[:, 9], reduction="none")
    )
    return {
        "class": weight @ F.cross_entropy(output[:, cells.CLASS], classes.long(), reduction="none"),
        "box": share @ (1.5 * (2 * error).log1p().sum(1) + 0.8 * ratio.sum(1)),
        "joint": share @ joint / 2,
        "quality": weight @ logit(output[:, cells.QUALITY], quality, reduction="none") / 2,
    }


def stage(head: DenseHead, steps: int) -> Stage:
    def step(drawn: Batch) -> dict[str, Tensor]:
        return losses(head, batch(drawn.step, drawn.rng()))

    return Stage("dense", head, step, Optimiser(steps, 3e-3, muon=True), on_cpu=True)
