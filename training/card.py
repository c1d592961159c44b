"""The model card beside trained weights."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

import yaml

from .stage import Optimiser


def write(
    out: Path,
    recipe: str,
    about: str,
    base_model: str | None,
    stages: Mapping[str, Optimiser],
    profile: Mapping[str, object] | None,
) -> None:
    """`about` says what the weights were trained on. `profile` holds the keys that load them."""
    header = {"library_name": "leo_ros", "tags": ["robotics", "3d"]}
    if base_model:
        header["base_model"] = base_model
    versions = ", ".join(f"{name} {version(name)}" for name in ("leo_ros", "torch", "transformers"))
    text = [f"---\n{yaml.safe_dump(header)}---", f"# {recipe}", about]
    text.append(
        f"Made by `leo train {recipe}` with {versions}. Score it with `leo eval` before use."
    )
    if profile:
        (out / "profile.yaml").write_text(yaml.safe_dump(dict(profile), sort_keys=False), "utf-8")
        text += ["## Use", "Name this folder's `profile.yaml` wherever a profile is asked for."]
    settings = yaml.safe_dump({k: asdict(x) for k, x in stages.items()}, sort_keys=False)
    text += ["## Stages", f"```yaml\n{settings}```"]
    (out / "MODEL_CARD.md").write_text("\n\n".join(text) + "\n", "utf-8")
