"""The recipes behind `leo train`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path

from leo_ros.errors import InputError

from . import nano
from .parts import recipe as parts


def train(name: str, out: Path, steps: int | None = None) -> None:
    """Writes a folder that a profile can name as `acting` or `parts`. Run again, it resumes."""
    recipes: dict[str, tuple[Callable[[Path, Path, int], None], int]] = {
        "nano": (nano.train, nano.STEPS),
        "parts": (parts.train, parts.STEPS),
        "parts-unmatched": (partial(parts.train, matching=False), parts.STEPS),
    }
    if name not in recipes:
        raise InputError(f"Unknown recipe '{name}'. Choose from: {', '.join(recipes)}, nano-tune.")
    recipe, usual = recipes[name]
    steps = usual if steps is None else steps
    if steps < 1:
        raise InputError("The number of steps must be at least 1.")
    checkpoints = out / f"checkpoints-{steps}"
    checkpoints.mkdir(parents=True, exist_ok=True)
    recipe(out, checkpoints, steps)
