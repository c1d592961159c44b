"""A recipe's settings as the user changed them, and as YAML."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import yaml

from leo_ros import schema
from leo_ros.errors import InputError
from leo_ros.models.specs import Source
from leo_ros_training.papers.catalog import RECIPES, Changes
from leo_ros_training.papers.settings import Settings

FILE = "recipe.yaml"
"""In a run's folder. It is also a valid --config."""
_SHARE = Annotated[float, schema.Between(0, 1000)]


def resolve(
    name: str,
    previous: str | None = None,
    named: Sequence[str] = (),
    config: Path | None = None,
    assignments: Sequence[str] = (),
) -> Settings:
    """Later ones win: the recipe, the previous stage, named overrides, the file, assignments."""
    recipe, here = RECIPES[name], Path.cwd()
    layers: list[tuple[str, Changes, Path]] = []
    for word in named:
        if word not in recipe.overrides:
            raise InputError(schema.unknown(f"override of {name}", word, recipe.overrides))
        layers.append((f"--with {word}", recipe.overrides[word], here))
    if config:
        layers.append((str(config), _read(config, name), config.absolute().parent))
    layers += [(f"--set {text[:80]}", _assigned(text), here) for text in assignments]
    if previous is not None:
        layers.append(("--from", {"previous": previous}, here))

    def applied(settings: Settings) -> Settings:
        for what, changes, folder in layers:
            with schema.naming(what):
                settings = _changed(settings, changes, folder)
        return settings

    settings = applied(recipe.settings)
    if settings.previous and (path := Path(settings.previous, FILE)).is_file():
        kept = {key: x for key, x in _read(path).items() if key in settings.INHERITED}
        layers.insert(0, (str(path), kept, path.parent))
        settings = applied(recipe.settings)
    settings.check()
    return settings


def stored(folder: Path, name: str) -> Settings:
    """Those of the run in a folder, which must be of that recipe."""
    return resolve(name, config=folder / FILE)


def plain(value: Any) -> Any:
    """In the types that YAML has."""
    if dataclasses.is_dataclass(value):
        return {x.name: plain(getattr(value, x.name)) for x in dataclasses.fields(value)}
    if isinstance(value, tuple):
        return [plain(item) for item in value]
    return str(value) if isinstance(value, Path) else value


def described(name: str, settings: Settings) -> dict[str, Any]:
    """Datasets that were taken out have a share of 0, so that this can be read back."""
    mix = dict.fromkeys(RECIPES[name].settings.mix, 0.0) | dict(settings.mix)
    return {"version": 1, "recipe": name, **plain(settings), "mix": mix}


def written(name: str, settings: Settings) -> str:
    return yaml.safe_dump(described(name, settings), sort_keys=False, allow_unicode=True)


def _read(path: Path, name: str | None = None) -> dict[str, Any]:
    with schema.naming(str(path)):
        values = schema.read_versioned(path)
        meant = schema.convert(str | None, values.pop("recipe", None), "recipe")
        if name and meant not in (None, name):
            raise InputError(f"it is for the recipe {meant}, not {name}.")
    return values


def _assigned(text: str) -> Changes:
    """`a.b=c` as {a: {b: c}}."""
    key, equals, said = (part.strip() for part in text.partition("="))
    if not (key and equals and said):
        raise InputError(f"--set takes KEY=VALUE, such as optimiser.rate=1e-4, not '{text[:80]}'.")
    value: Any = None if said == "null" else said
    if said.startswith("[") and said.endswith("]"):
        value = [item for item in said[1:-1].split(",") if item.strip()]
    for part in reversed(key.split(".")):
        value = {part: value}
    return value


def _changed(settings: Settings, changes: Changes, folder: Path) -> Settings:
    values = plain(settings)
    for key, value in changes.items():
        both = isinstance(value, Mapping) and isinstance(values.get(key), Mapping)
        values[key] = {**values[key], **value} if both else value
    mix = _mix(values.pop("mix"), settings.DATASETS)
    built = schema.build(type(settings), values, "", folder, ["mix"], mix=mix)
    paths = {key: _normal(x) for key, x in vars(built).items() if key in values}
    return dataclasses.replace(built, **paths)


def _normal(value: Any) -> Any:
    """One spelling for a path, so that a run is known again from another directory."""
    if isinstance(value, tuple):
        return tuple(map(_normal, value))
    if isinstance(value, str) and value.startswith("/"):
        return Source(str(_normal(Path(value))))
    return Path(os.path.normpath(value)) if isinstance(value, Path) else value


def _mix(shares: Any, valid: Sequence[str]) -> dict[str, float]:
    if not isinstance(shares, Mapping):
        raise InputError("'mix' needs indented 'dataset: share' lines below it.")
    for dataset in shares:
        if dataset not in valid:
            raise InputError(schema.unknown("dataset", dataset, valid, "mix."))
    mix = {x: schema.convert(_SHARE, shares[x], f"mix.{x}") for x in valid if x in shares}
    return {dataset: share for dataset, share in mix.items() if share}
