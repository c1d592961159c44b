"""A training loop that resumes where it was stopped."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

import torch
from torch import Tensor, nn
from tqdm import tqdm

SAVE_EVERY = 50


class Step(Random):
    """All the randomness of one step."""

    number: int


@dataclass(frozen=True)
class Stage:
    name: str
    steps: int
    rate: float
    parameters: list[nn.Parameter]
    losses: Callable[[Step], Iterator[dict[str, Tensor]]]
    """The named losses of each part of one step. All randomness comes from the argument."""
    matrices: Sequence[nn.Parameter] = ()
    """Further parameters, for Muon. It suits hidden layers that start from nothing."""


def from_nothing(
    name: str,
    steps: int,
    rate: float,
    module: nn.Module,
    losses: Callable[[Step], Iterator[dict[str, Tensor]]],
) -> Stage:
    """A stage for a module that has no pretrained weights: Muon takes its hidden matrices."""
    matrices: list[nn.Parameter] = []
    rest: list[nn.Parameter] = []
    for key, parameter in module.named_parameters():
        hidden = parameter.ndim == 2 and key.endswith("weight") and min(parameter.shape) > 16
        (matrices if hidden else rest).append(parameter)
    return Stage(name, steps, rate, rest, losses, matrices)


def run(stage: Stage, state: dict[str, Tensor], folder: Path, on_save: Callable[[], None]) -> None:
    """Trains one stage. `state` holds the live tensors that a checkpoint keeps and restores."""
    optimizers: dict[str, torch.optim.Optimizer] = {
        "optimizer": torch.optim.AdamW(
            stage.parameters, stage.rate, (0.9, 0.98), weight_decay=0.01, fused=True
        )
    }
    if stage.matrices:
        optimizers["muon"] = torch.optim.Muon(
            stage.matrices, stage.rate, 0.05, ns_steps=4, adjust_lr_fn="match_rms_adamw"
        )
    checkpoint, start = folder / f"{stage.name}.pt", 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, weights_only=True)
        for name, optimizer in optimizers.items():
            optimizer.load_state_dict(saved[name])
        for name, tensor in state.items():
            tensor.copy_(saved["model"][name])
        start = saved["step"]

    recent: defaultdict[str, list[float]] = defaultdict(list)
    steps = range(start, stage.steps)
    progress = tqdm(steps, stage.name, stage.steps, initial=start, mininterval=5)
    for step in progress:
        warm_up = min((step + 1) / (0.03 * stage.steps + 1), 1)
        decay = 0.01 + 0.99 * (1 + math.cos(math.pi * step / stage.steps)) / 2
        rng = Step(f"{stage.name} {step}")
        rng.number = step
        torch.manual_seed(rng.getrandbits(63))
        for losses in stage.losses(rng):
            torch.stack(list(losses.values())).sum().backward()
            for name, loss in losses.items():
                recent[name].append(loss.item())
        nn.utils.clip_grad_norm_([*stage.parameters, *stage.matrices], 1.0, error_if_nonfinite=True)
        for optimizer in optimizers.values():
            optimizer.param_groups[0]["lr"] = stage.rate * warm_up * decay
            optimizer.step()
            optimizer.zero_grad()
        if (step + 1) % SAVE_EVERY == 0 or step + 1 == stage.steps:
            progress.set_postfix(
                {name: sum(values) / len(values) for name, values in recent.items()}
            )
            recent.clear()
            draft = checkpoint.with_suffix(".draft")
            moments = {name: optimizer.state_dict() for name, optimizer in optimizers.items()}
            torch.save({"model": state, "step": step + 1, **moments}, draft)
            draft.replace(checkpoint)
            on_save()
