"""The recipes behind `leo train`. Each is imported when it runs, so that listing them is quick."""

from __future__ import annotations

from importlib import import_module
from pathlib import Path
from typing import Any

from leo_ros.drafts import replacing
from leo_ros.errors import InputError
from leo_ros.schema import unknown
from leo_ros_training.papers.catalog import RECIPES
from leo_ros_training.papers.settings import Settings

_SMALL: dict[str, tuple[str, dict[str, Any]]] = {
    "nano": ("nano", {}),
    "parts": ("parts.recipe", {}),
    "parts-unmatched": ("parts.recipe", {"matching": False}),
}
"""The recipes of the shipped weights: a module with `train` and `STEPS`, and its options."""
ABOUT = {
    "nano": "The shipped scene model, from generated scenes",
    "nano-tune": "nano learns from the samples of your recordings",
    "parts": "The shipped part model, from generated furniture",
    "parts-unmatched": "The same, without the matching of views",
    **{name: recipe.about for name, recipe in RECIPES.items()},
}


def known(name: str) -> str:
    if name not in ABOUT:
        raise InputError(unknown("recipe", name, ABOUT))
    return name


def train(name: str, out: Path, steps: int | None = None) -> None:
    """Writes a folder that a profile can name as `acting` or `parts`. Run again, it resumes."""
    if name not in _SMALL:
        raise InputError(unknown("recipe", name, _SMALL))
    module, options = _SMALL[name]
    recipe = import_module(f"leo_ros_training.{module}")
    steps = recipe.STEPS if steps is None else steps
    if steps < 1:
        raise InputError("The number of steps must be at least 1.")
    checkpoints = out / f"checkpoints-{steps}"
    checkpoints.mkdir(parents=True, exist_ok=True)
    # Recipes have stages of the same name, and one would take the other's for its own.
    if not (mark := checkpoints / "recipe").exists():
        with replacing(mark, shared=True) as draft:
            draft.write_text(name)
    if (begun := mark.read_text()) != name:
        raise InputError(f"{out} holds a run of the recipe {begun}. Give a new --out.")
    recipe.train(out, checkpoints, steps, **options)


def reproduce(name: str, settings: Settings, data: Path | None, out: Path) -> dict[str, float]:
    """Runs or resumes one of the papers' stages. Returns its scores, if it takes any."""
    from leo_ros_training.papers.runs import Run

    run = Run(name, settings, data, out)
    module, _, function = RECIPES[name].trainer.partition(":")
    trainer = getattr(import_module(f"leo_ros_training.papers.{module}"), function)
    return trainer(run, settings) or {}
