"""A run's folder: its settings, its checkpoint and curves, and its model card."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from leo_ros.errors import InputError
from leo_ros.models.checkpoints import Weights
from leo_ros.models.specs import HUB
from leo_ros_training import card, loop
from leo_ros_training.papers import overrides
from leo_ros_training.papers.catalog import RECIPES
from leo_ros_training.papers.mixing import Feed
from leo_ros_training.papers.settings import Settings
from leo_ros_training.stage import Losses, Optimiser, Stage

CHECKPOINTS = "checkpoints"


def optimiser(settings: Settings, steps: int, **more: Any) -> Optimiser:
    given = overrides.plain(settings.optimiser)
    del given["epochs"]
    if limit := given.pop("warm_up_steps"):
        given["warm_up"] = min(given["warm_up"], limit / steps)
    given |= {"steps": steps, "betas": settings.optimiser.betas}
    speed = settings.speed
    return Optimiser(**given, micro_batch=speed.micro_batch, save_every=speed.save_every, **more)


def recompute(parts: Iterable[Any]) -> None:
    """Gradient checkpointing: those modules keep only their inputs, and run again going back."""
    for part in parts:
        part.forward = partial(checkpoint, part.forward, use_reentrant=False)


def save(path: Path, weights: Weights) -> None:
    draft = path.with_name(f".{path.name}.draft")
    tensors = {name: x.contiguous() for name, x in weights.items()}
    safetensors.torch.save_file(tensors, draft, {"format": "pt"})
    draft.replace(path)


@dataclass(frozen=True)
class Run:
    name: str
    settings: Settings
    data: Path | None
    out: Path

    def __post_init__(self) -> None:
        """Refuses a folder in which it would overwrite, or resume, something else."""
        names = {x.name for x in self.out.glob("[!.]*")}
        ours = {CHECKPOINTS, overrides.FILE}
        # Until its first checkpoint, a run may start again with other settings.
        fresh = CHECKPOINTS in names and names <= ours and not any(self.out.glob("*/*.pt"))
        if self.out.is_file() or (names and not fresh and not names >= ours):
            raise InputError(f"{self.out} is in use for other files. Give an empty or new --out.")
        if fresh or not names:
            return
        old, new = map(overrides.plain, (overrides.stored(self.out, self.name), self.settings))
        if changed := [key for key in new if key != "speed" and old[key] != new[key]]:
            raise InputError(
                f"{self.out} holds a run with another '{changed[0]}'. Give a new --out, or "
                f"resume that run with --config {self.out / overrides.FILE}."
            )

    def previous(self, file: str) -> str:
        """That file of the previous stage's folder, or the file that was named in its place."""
        follows, source = RECIPES[self.name].follows, self.settings.previous
        if source is None:
            raise InputError(f"{self.name} needs --from, with the folder that {follows} wrote.")
        if not os.path.isdir(source):
            return source
        if not Path(source, file).is_file():
            raise InputError(f"{source} has no {file}: is it a finished run of {follows}?")
        return str(Path(source, file))

    def fit(
        self, module: nn.Module, losses: Losses, feed: Feed[Any], stage: str = "", **more: Any
    ) -> tuple[Weights, Optimiser]:
        """Trains, or resumes. Gives the trained parameters and the buffers, whole."""
        (self.out / CHECKPOINTS).mkdir(parents=True, exist_ok=True)
        draft = self.out / f".{os.uname().nodename}-{os.getpid()}.draft"
        draft.write_text(overrides.written(self.name, self.settings), "utf-8")
        draft.replace(self.out / overrides.FILE)
        schedule = optimiser(self.settings, feed.steps, **more)
        with closing(feed):
            work = Stage(stage or self.name, module, losses, schedule)
            return loop.run(work, self.out / CHECKPOINTS), schedule

    def describe(
        self, feed: Feed[Any], schedule: Optimiser, profile: Mapping[str, Any] | None
    ) -> None:
        """Writes the model card and the profile. They come last, and mark the run as finished."""
        data = ", ".join(f"`{name}` ({count} samples)" for name, count in feed.counts.items())
        about = f"{RECIPES[self.name].about}, from {data}. `{overrides.FILE}` has all settings."
        if self.settings.folders:
            about += " The samples from folders of `leo generate` are model-labelled."
        about += " The terms of the data and of the models that it started from apply."
        llm = getattr(self.settings, "llm", "")
        base = llm.removeprefix(HUB).partition("@")[0] if llm.startswith(HUB) else None
        profile = profile and {"version": 1, **profile}
        card.write(self.out, self.name, about, base, {self.name: schedule}, profile)
