"""What one stage of training is: a module, its losses, and how they are minimised."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from leo_ros.errors import InputError

from .muon import Muon

_MUON_DECAY = 0.05


@dataclass(frozen=True)
class Optimiser:
    steps: int
    rate: float
    batch: int = 1
    """Samples in one step, over all processes."""
    micro_batch: int = 1
    """Samples in one forward pass. Gradients accumulate over the passes of a step."""
    betas: tuple[float, float] = (0.9, 0.98)
    weight_decay: float = 0.01
    """Of matrices. Biases and norms have none."""
    warm_up: float = 0.03
    """The share of the steps in which the rate rises. A cosine then takes it to `floor`."""
    floor: float = 0.01
    """The last rate, as a share of `rate`."""
    clip: float = 1.0
    """The longest gradient. 0 leaves it as it is."""
    precision: Literal["fp32", "bf16"] = "fp32"
    muon: bool = False
    """Muon takes the hidden matrices. It suits layers that start from nothing."""
    scaled: tuple[tuple[str, float], ...] = ()
    """Starts of parameters' names, each with a factor on their rate."""
    seed: int = 0
    save_every: int = 50

    def __post_init__(self) -> None:
        for name in ("steps", "batch", "micro_batch", "save_every"):
            if getattr(self, name) < 1:
                raise InputError(f"{name} must be at least 1.")

    def rate_at(self, step: int) -> float:
        rising = math.ceil(self.warm_up * self.steps)
        if step < rising:
            return self.rate * (step + 1) / (rising + 1)
        falling = (1 + math.cos(math.pi * (step - rising) / (self.steps - rising))) / 2
        return self.rate * (self.floor + (1 - self.floor) * falling)

    def is_hidden(self, name: str, x: Tensor) -> bool:
        """Whether Muon takes that parameter."""
        return self.muon and x.ndim == 2 and name.endswith("weight") and min(x.shape) > 16

    def build(self, module: nn.Module) -> list[torch.optim.Optimizer]:
        """Each group of parameters has a "factor" on the rate."""
        plain: dict[tuple[float, float], list[nn.Parameter]] = {}
        hidden: dict[tuple[float, float], list[nn.Parameter]] = {}
        for name, x in module.named_parameters():
            factor = next((by for start, by in self.scaled if name.startswith(start)), 1.0)
            if x.requires_grad and self.is_hidden(name, x):
                hidden.setdefault((factor, _MUON_DECAY), []).append(x)
            elif x.requires_grad:
                plain.setdefault((factor, self.weight_decay * (x.ndim > 1)), []).append(x)
        adam, muon = (
            [{"params": x, "factor": f, "weight_decay": decay} for (f, decay), x in each.items()]
            for each in (plain, hidden)
        )
        found: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(adam, self.rate, self.betas, fused=True)
        ]
        if muon:
            found.append(Muon(muon, ns_steps=4, adjust_lr_fn="match_rms_adamw"))
        return found


@dataclass(frozen=True)
class Batch:
    """The samples of one forward pass, as positions in their step."""

    key: str
    step: int
    slots: range

    def rng(self, slot: int | None = None) -> Random:
        """All the randomness of one sample, by default the first. It is the same in any process."""
        return Random(f"{self.key} {self.step} {self.slots[0] if slot is None else slot}")


Losses = Callable[[Batch], dict[str, Tensor]]


@dataclass(frozen=True)
class Stage:
    name: str
    module: nn.Module
    """Its parameters that require a gradient are trained."""
    losses: Losses
    """Named losses, each summed over the samples of the batch."""
    settings: Optimiser
    on_cpu: bool = False
    """For losses that make their tensors there."""

    def batches(self, step: int) -> list[Batch]:
        slots, size = range(self.settings.batch), self.settings.micro_batch
        key = f"{self.name} {self.settings.seed}"
        return [Batch(key, step, slots[start : start + size]) for start in slots[::size]]


def only(model: nn.Module, *trained: nn.Module) -> nn.Module:
    """Freezes all of a model but those parts of it."""
    model.requires_grad_(False)
    for part in trained:
        part.requires_grad_()
    return model


def recompute(parts: Iterable[Any]) -> None:
    """Gradient checkpointing: those modules keep only their inputs, and run again going back."""
    for part in parts:
        part.forward = partial(checkpoint, part.forward, use_reentrant=False)
