"""Profiles: YAML files that say which models run, and on what."""

from __future__ import annotations

import dataclasses
import difflib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

import yaml

from leo_ros.errors import InputError
from leo_ros.models.specs import HUB, Profile, Source

__all__ = ["Profile", "load_profile", "read_settings", "shipped"]

FOLDER = Path(__file__).parent / "config" / "profiles"
VERSION = 1
MAX_BYTES = 100_000


def shipped() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.yaml"))


def load_profile(profile: str | os.PathLike[str] | Profile = "nano") -> Profile:
    """A shipped profile by name, or a YAML file. Paths in a file are relative to that file."""
    if isinstance(profile, Profile):
        return profile
    path = FOLDER / f"{profile}.yaml" if profile in shipped() else Path(profile).expanduser()
    if not os.path.isfile(path):
        raise InputError(f"{_unknown('profile', str(profile), shipped())} No such file exists.")
    try:
        values = _read(path)
        return _build(Profile, values, "", path.absolute().parent, name=path.stem)
    except (InputError, OSError, yaml.YAMLError) as error:
        raise InputError(f"Profile {path}: {error}") from error


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        names = [key.value for key, _ in node.value]
        for i, (key, _) in enumerate(node.value):
            if key.value in names[:i]:
                raise InputError(f"line {key.start_mark.line + 1} repeats '{key.value}'.")
        return super().construct_mapping(node, deep)


def read_settings(path: Path) -> dict[str, Any]:
    """Any YAML file that a user types. Raises InputError, OSError or YAMLError."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"it is larger than {MAX_BYTES // 1000} kB, the limit.")
    with path.open("rb") as file:
        values = yaml.load(file, _Loader)
    if not isinstance(values, dict):
        raise InputError("expected lines of the form 'key: value'.")
    return values


def _read(path: Path) -> dict[str, Any]:
    values = read_settings(path)
    _convert(Literal[1], values.pop("version", VERSION), "version", FOLDER)
    if (base := values.pop("base", None)) is None:
        return values
    if base not in shipped():
        raise InputError(_unknown("base", base, shipped()))
    merged = _read(FOLDER / f"{base}.yaml")
    for key, value in values.items():
        both = isinstance(value, dict) and key in merged
        merged[key] = merged[key] | value if both else value
    return merged


def _build(kind: Any, values: Any, prefix: str, folder: Path, **fixed: Any) -> Any:
    if not isinstance(values, dict):
        raise InputError(f"'{prefix[:-1]}' needs indented 'key: value' lines below it.")
    hints = {key: hint for key, hint in get_type_hints(kind).items() if key not in fixed}
    for key in values:
        if key not in hints:
            valid = [prefix + name for name in hints] if prefix else [*hints, "base", "version"]
            raise InputError(_unknown("key", f"{prefix}{key}", valid))
    given = {key: _convert(hints[key], values[key], prefix + key, folder) for key in values} | fixed
    for field in dataclasses.fields(kind):
        if field.name not in given and field.default is dataclasses.MISSING:
            raise InputError(f"'{prefix}{field.name}' is missing.")
    return kind(**given)


def _convert(hint: Any, value: Any, key: str, folder: Path) -> Any:
    options = get_args(hint)
    if type(None) in options:
        return None if value is None else _convert(options[0], value, key, folder)
    if dataclasses.is_dataclass(hint):
        return _build(hint, value, f"{key}.", folder)
    if get_origin(hint) is tuple:
        items = value if isinstance(value, list) else [value]
        return tuple(_convert(options[0], item, key, folder) for item in items)
    if isinstance(value, list | dict):
        raise InputError(f"'{key}' takes a single value.")
    text = "" if value is None else str(value).strip()
    if hint in (Path, Source):
        if not text:
            raise InputError(f"'{key}' is empty.")
        if hint is Source and text.startswith(HUB):
            return text
        path = folder / os.path.expanduser(text)
        return path if hint is Path else str(path)
    if hint is int:
        if not (text.isdecimal() and 0 < int(text) <= 2048):
            raise InputError(f"'{key}' must be a whole number from 1 to 2048, not '{text}'.")
        return int(text)
    choices = {str(option).lower(): option for option in options or (True, False)}
    if text.lower() not in choices:
        raise InputError(_unknown(key, text, choices))
    return choices[text.lower()]


def _unknown(what: str, name: object, valid: Iterable[str]) -> str:
    choices = list(valid)
    nearest = difflib.get_close_matches(str(name).lower(), choices, 1)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    return f"Unknown {what} '{name}'.{hint} Choose from: {', '.join(choices)}."
