"""A run's folder: its settings, its checkpoint and curves, and its model card."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import nn

from leo_ros.drafts import replacing
from leo_ros.errors import InputError
from leo_ros.models import checkpoints
from leo_ros.models.checkpoints import Weights
from leo_ros.models.specs import HUB
from leo_ros_training import card, loop
from leo_ros_training.papers import overrides
from leo_ros_training.papers.catalog import RECIPES
from leo_ros_training.papers.features import key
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


def save(path: Path, weights: Weights) -> None:
    tensors = {name: x.contiguous() for name, x in weights.items()}
    with replacing(path) as draft:
        safetensors.torch.save_file(tensors, draft, {"format": "pt"})


def write(path: Path, text: str) -> None:
    """Every process may write it."""
    with replacing(path, shared=True) as draft:
        draft.write_text(text, "utf-8")


class Run:
    def __init__(self, name: str, settings: Settings, data: Path | None, out: Path) -> None:
        """Refuses a folder in which it would overwrite, or resume, something else."""
        self.name, self.settings, self.data, self.out = name, settings, data, out
        self._origin, self._origin_file = "", out / CHECKPOINTS / "previous.sha256"
        names, ours = {x.name for x in out.glob("[!.]*")}, {CHECKPOINTS, overrides.FILE}
        # Until its first checkpoint, a run may start again with other settings.
        fresh = CHECKPOINTS in names and names <= ours and not any(out.glob("*/*.pt"))
        self._resumes = bool(names) and not fresh
        if out.is_file() or (self._resumes and not names >= ours):
            raise InputError(f"{out} is in use for other files. Give an empty or new --out.")
        if not self._resumes:
            return
        old, new = map(overrides.plain, (overrides.stored(out, name), settings))
        if changed := [x for x in new if x != "speed" and old[x] != new[x]]:
            raise InputError(
                f"{out} holds a run with another '{changed[0]}'. Give a new --out, or resume that "
                f"run with --config {out / overrides.FILE}."
            )

    def previous(self, file: str) -> str:
        """That file of the previous stage's folder, or the file that was named in its place."""
        follows, source = RECIPES[self.name].follows, self.settings.previous
        if source is None:
            raise InputError(f"{self.name} needs --from, with the folder that {follows} wrote.")
        if source.startswith(HUB):
            return source
        path = Path(source, file) if Path(source).is_dir() else Path(source)
        if not path.is_file():
            raise InputError(f"There is no {path}: is {source} a finished run of {follows}?")
        weights = checkpoints.read(str(path))
        self._origin = key(*(weights[x].float().numpy() for x in sorted(weights))).hex()
        if self._resumes and self._origin_file.read_text() != self._origin:
            raise InputError(f"{path} has changed since {self.out} began. Give a new --out.")
        return str(path)

    def fit(
        self, module: nn.Module, losses: Losses, feed: Feed[Any], stage: str = "", **more: Any
    ) -> tuple[Weights, Optimiser]:
        """Trains, or resumes. Gives the trained parameters and the buffers, whole."""
        (self.out / CHECKPOINTS).mkdir(parents=True, exist_ok=True)
        write(self._origin_file, self._origin)
        write(self.out / overrides.FILE, overrides.written(self.name, self.settings))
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
