"""Test loss against the amount of data, with and without alignment, as in LEO's figure 4."""

from __future__ import annotations

from copy import copy, deepcopy
from dataclasses import replace
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from leo_ros.models.leo.nano import Nano
from leo_ros.perception.vocabulary import vocabulary
from leo_ros.sim.layouts import held_out

from .. import loop, nano
from ..samples import Sampler
from ..stage import Batch, Stage

_ARMS = {"aligned": "with alignment", "unaligned": "without alignment"}
_TEST_SCENES, _FIRST = 24, 8
Curve = dict[int, float]


def evaluate(episodes: int = 512, seed: int = 0, plot: Path | None = None) -> dict[str, float]:
    """`ARM_loss_N`: the answers' loss after instruction tuning on N scenes, each seen once.

    Both arms start from the same weights and get the same scenes. The shorter stages before
    follow `episodes`, and have the recipe's lengths from 512 on.
    """
    model, sampler = nano.untrained(seed)
    share = min(episodes / 512, 1) * nano.STEPS
    tested = min(episodes, _TEST_SCENES)
    curves: dict[str, Curve] = {}
    with TemporaryDirectory(prefix="leo-") as folder:

        def run(stage: Stage, arm: str = "") -> None:
            settings = replace(stage.settings, seed=seed, save_every=stage.settings.steps)
            loop.run(replace(stage, settings=settings), Path(folder, arm))

        run(nano.shapes(model, max(int(share / 3), 1)))
        start = deepcopy(model.own_tensors())
        for arm in _ARMS:
            model.load_state_dict(start, strict=False)
            if arm == "aligned":
                run(nano.alignment(model, sampler, max(int(share / 30), 1)))
            curves[arm] = {}
            run(_tuning(model, sampler, episodes, tested, curves[arm]), arm)
            curves[arm][episodes] = _test_loss(model, sampler, tested)
    if plot:
        _draw(curves).savefig(plot, dpi=110)
    return {f"{arm}_loss_{n}": loss for arm, curve in curves.items() for n, loss in curve.items()}


def _tuning(model: Nano, sampler: Sampler, scenes: int, tested: int, curve: Curve) -> Stage:
    """It fills `curve` at each power of two. The rate stays level, so that the points compare."""

    def losses(batch: Batch) -> dict[str, Tensor]:
        if batch.step >= _FIRST and batch.step.bit_count() == 1:
            curve[batch.step] = _test_loss(model, sampler, tested)
        return nano.row(model, sampler, batch.rng(), "sentence")

    stage = nano.speaking("tune", model, losses, scenes, 5e-4, 1)
    return replace(stage, settings=replace(stage.settings, warm_up=min(4 / scenes, 1), floor=1))


@torch.no_grad()
def _test_loss(model: Nano, sampler: Sampler, scenes: int) -> float:
    """On the same scenes each time, whose labels are in no training scene."""
    unseen = copy(sampler)
    unseen.labels = [label for label in vocabulary().sizes if held_out(label)]
    rows = (nano.row(model, unseen, Random(f"test {n}"), "sentence") for n in range(scenes))
    return float(np.mean([float(losses["answer"]) for losses in rows]))


def _draw(curves: dict[str, Curve]) -> Figure:
    figure = Figure((5.6, 3.4), layout="constrained")
    axes = figure.subplots()
    for arm, curve in curves.items():
        axes.loglog(list(curve), list(curve.values()), "o-", label=_ARMS[arm])
    axes.set_xticks(list(curve), map(str, curve))
    axes.tick_params("x", which="minor", bottom=False, labelbottom=False)
    axes.set(xlabel="scenes of instruction tuning", ylabel="test loss of the answers")
    axes.grid(which="both", axis="y", alpha=0.3)
    axes.legend()
    return figure
