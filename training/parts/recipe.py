"""`leo train parts`: the small ShapeLLM, in the paper's four stages, and then its part head."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from random import Random

import torch

from leo_ros.models import packs
from leo_ros.models.shapellm.nano.config import DenseConfig, LanguageConfig
from leo_ros.models.shapellm.nano.dense import DenseHead
from leo_ros.models.shapellm.nano.model import ShapeNano
from leo_ros.models.speaker import cpu_dtype

from .. import card, loop
from ..samples import Sampler
from ..stage import Optimiser, Stage, only
from . import cells, shapes, talk

STEPS = 17_000
"""Of the dense head. The other stages scale with it."""
_ABOUT = (
    "ShapeLLM in a small configuration with a dense part head, trained on generated furniture and "
    "appliances and on sentences from a model-written grammar. It has met no recording."
)


def train(out: Path, checkpoints: Path, steps: int, matching: bool = True) -> None:
    done = language(out, checkpoints, steps, matching)
    torch.manual_seed(0)
    head = DenseHead(DenseConfig())
    stage = cells.stage(head, steps)
    loop.run(stage, checkpoints)
    if loop.is_main():
        head.save(out)
        recipe, done["dense"] = "parts" if matching else "parts-unmatched", stage.settings
        card.write(out, recipe, _ABOUT, LanguageConfig.base, done, {"base": "nano", "parts": "."})


def language(out: Path, checkpoints: Path, steps: int, matching: bool) -> dict[str, Optimiser]:
    def share(usual: int) -> int:
        return max(usual * steps // STEPS, 1)

    torch.manual_seed(0)
    config = LanguageConfig()
    model = ShapeNano(config, *packs.base_model(config, cpu_dtype(), "eager"))
    sampler, recon = Sampler.of(model.tokenizer), model.recon
    objects, taught = share(1750), share(437)
    adapters = [part for name, part in model.named_modules() if name.endswith(("_A", "_B"))]
    done: dict[str, Optimiser] = {}

    def run(
        name: str,
        trained: list[torch.nn.Module],
        losses: Callable[[Random], dict[str, torch.Tensor]],
        settings: Optimiser,
    ) -> None:
        stage = Stage(name, only(model, *trained), lambda x: losses(x.rng()), settings, on_cpu=True)
        loop.run(stage, checkpoints)
        done[name] = settings

    def fresh(usual: int) -> Optimiser:
        return Optimiser(share(usual), 2e-3, muon=True)

    run("read", [model.reader], partial(talk.read, model, sampler), fresh(1400))
    run("reconstruct", [recon], partial(shapes.reconstruct, recon, objects), fresh(350))
    run("distil", [recon], partial(shapes.distil, recon, taught, matching), fresh(875))
    recon.eval()
    aligning = Optimiser(share(80), 2e-3, batch=2, clip=0.5)
    run("align", [model.projector], partial(talk.align, model, objects), aligning)
    tuning = partial(talk.tune, model, sampler, objects)
    run("tune", [model.projector, *adapters], tuning, Optimiser(share(360), 1e-3))
    if loop.is_main():
        model.save(out)
    return done
