"""Sensor models as YAML files."""

from __future__ import annotations

import os
from collections.abc import Collection
from pathlib import Path

from leo_ros import schema
from leo_ros.sim.sensor import RANGES, SensorModel

FOLDER = Path(__file__).parents[1] / "config" / "sensors"


def load_sensor(name: str | os.PathLike[str]) -> SensorModel:
    """A shipped model by name, or a file. A fault that the file leaves out is absent."""
    return schema.load(SensorModel, schema.locate(name, FOLDER, "sensor"), "Sensor")


def as_yaml(model: SensorModel, assumed: Collection[str] = ()) -> str:
    """`assumed` are the terms to mark as not measured."""
    lines = [
        "# A sensor model for leo_ros. Metres, radians, seconds, pixels and shares.",
        "version: 1",
    ]
    for name in RANGES:
        # YAML 1.1 would take 1e-05 for text.
        value = f"{getattr(model, name):.12f}".rstrip("0").rstrip(".")
        lines.append(f"{name}: {value}" + "  # assumed, not measured" * (name in assumed))
    return "\n".join([*lines, f"unit: {model.unit}", ""])
