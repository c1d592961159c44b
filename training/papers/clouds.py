"""An object's cloud as ReCon++ trains on it: drawn, augmented and cut into patches."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor, nn

from leo_ros.models.shapellm import inputs
from leo_ros.models.shapellm.config import ReconConfig
from leo_ros_training.datasets.samples import ObjectSample

SPARE = 1200 / 1024
"""A classifier's points are drawn from this many times as many, which are spread evenly."""
ALWAYS_SHOWN = 10
"""The first patches of a chain."""


def drawn(
    sample: ObjectSample, config: ReconConfig, rng: np.random.Generator | None, even: bool = False
) -> np.ndarray:
    """(N, 6). `even`: any first points are spread evenly. Without `rng`, the first are taken."""
    available = len(sample.points)
    if even:
        available = min(available, round(config.points * SPARE))
    chosen = (rng.permutation(available) if rng else np.arange(available))[: config.points]
    colors = None if sample.colors is None else sample.colors[chosen]
    return inputs.prepare(sample.points[chosen], colors, config).rows


def augmented(rows: np.ndarray, kind: str, rng: np.random.Generator) -> np.ndarray:
    """The datasets have y up."""
    xyz, turn = rows[:, :3], Rotation.from_euler("y", rng.uniform(0, 2 * np.pi))
    if kind == "scale":
        xyz = xyz * rng.uniform(2 / 3, 3 / 2, 3) + rng.uniform(-0.2, 0.2, 3)
    elif kind == "turn":
        xyz = turn.apply(xyz)
    elif kind == "all":
        tilt = Rotation.from_euler("xyz", rng.normal(0, 0.06, 3).clip(-0.18, 0.18))
        xyz = (turn * tilt).apply(xyz * rng.uniform(0.8, 1.25) + rng.uniform(-0.1, 0.1, 3))
        xyz = xyz[:, [1, 0, 2]] * (-1, 1, 1)  # The authors end with this quarter turn about z.
    return np.hstack([xyz, rows[:, 3:]], dtype=np.float32)


def grouped(rows: np.ndarray, config: ReconConfig) -> tuple[np.ndarray, np.ndarray]:
    """One cloud's patches and centres."""
    patches, centres = inputs.group(rows[None], config)
    return patches[0], centres[0]


def hidden(config: ReconConfig, share: float, rng: np.random.Generator) -> np.ndarray:
    """(groups,): true for the patches that pretraining hides."""
    kept = ALWAYS_SHOWN if config.causal else 0
    rest = rng.permutation(config.groups - kept) < int(share * (config.groups - kept))
    return np.pad(rest, (kept, 0))


def stacked(samples: Sequence[Sequence[np.ndarray]], module: nn.Module) -> list[Tensor]:
    """Each field of the samples as one tensor, on the module's device."""
    device = next(module.parameters()).device
    return [torch.from_numpy(np.stack(x)).to(device) for x in zip(*samples, strict=True)]
