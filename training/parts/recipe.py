"""`leo train parts`: the small ShapeLLM, in the paper's four stages, and then its part head."""

from __future__ import annotations

from functools import partial
from pathlib import Path

import torch

from leo_ros.models import packs
from leo_ros.models.shapellm.nano.config import DenseConfig, LanguageConfig
from leo_ros.models.shapellm.nano.dense import DenseHead
from leo_ros.models.shapellm.nano.model import ShapeNano
from leo_ros.models.speaker import cpu_dtype

from .. import loop
from ..samples import Sampler
from . import cells, shapes, talk

STEPS = 17_000
"""Of the dense head. The other stages scale with it."""


def train(out: Path, checkpoints: Path, steps: int, matching: bool = True) -> None:
    language(out, checkpoints, steps, matching)
    torch.manual_seed(0)
    head = DenseHead(DenseConfig())
    loop.run(cells.stage(head, steps), head.state_dict(), checkpoints, lambda: None)
    head.save(out)


def language(out: Path, checkpoints: Path, steps: int, matching: bool) -> None:
    def share(usual: int) -> int:
        return max(usual * steps // STEPS, 1)

    torch.manual_seed(0)
    config = LanguageConfig()
    model = ShapeNano(config, *packs.base_model(config, cpu_dtype(), "eager"))
    sampler, recon, state = Sampler.of(model.tokenizer), model.recon, model.own_tensors()
    objects, taught = share(1750), share(437)

    def run(stage: loop.Stage) -> None:
        loop.run(stage, state, checkpoints, lambda: model.save(out))

    reading = partial(talk.read, model, sampler)
    run(loop.from_nothing("read", share(1400), 2e-3, model.reader, reading))
    rebuilding = partial(shapes.reconstruct, recon, objects)
    run(loop.from_nothing("reconstruct", share(350), 2e-3, recon, rebuilding))
    distilling = partial(shapes.distil, recon, taught, matching)
    run(loop.from_nothing("distil", share(875), 2e-3, recon, distilling))
    recon.eval()
    projector = list(model.projector.parameters())
    adapters = [p for p in model.llm_model.parameters() if p.requires_grad]
    model.llm_model.requires_grad_(False)
    run(loop.Stage("align", share(80), 2e-3, projector, partial(talk.align, model, objects)))
    for parameter in adapters:
        parameter.requires_grad_()
    tuning = partial(talk.tune, model, sampler, objects)
    run(loop.Stage("tune", share(360), 1e-3, projector + adapters, tuning))
    model.save(out)
