"""Profiles: YAML files that say which models run, and on what."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from leo_ros import schema
from leo_ros.errors import InputError
from leo_ros.models.specs import Profile

FOLDER = Path(__file__).parent / "config" / "profiles"


def shipped() -> list[str]:
    return schema.shipped(FOLDER)


def load_profile(profile: str | os.PathLike[str] | Profile = "nano") -> Profile:
    """A shipped profile by name, or a YAML file. Paths in a file are relative to that file."""
    if isinstance(profile, Profile):
        return profile
    path = schema.locate(profile, FOLDER, "profile")
    with schema.naming(f"Profile {path}"):
        folder = path.absolute().parent
        return schema.build(Profile, _read(path), "", folder, ["base", "version"], name=path.stem)


def _read(path: Path) -> dict[str, Any]:
    values = schema.read_versioned(path)
    if (base := schema.convert(str | None, values.pop("base", None), "base")) is None:
        return values
    if base not in shipped():
        raise InputError(schema.unknown("base", base, shipped()))
    merged = _read(FOLDER / f"{base}.yaml")
    for key, value in values.items():
        both = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merged[key] | value if both else value
    return merged
