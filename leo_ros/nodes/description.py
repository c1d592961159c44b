"""Which nodes run, and with which parameters. The launch file, the demo and the tests read this."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import Field, asdict, dataclass, fields
from difflib import get_close_matches
from typing import Any

from leo_ros.errors import InputError
from leo_ros.nodes import settings
from leo_ros.sensors.files import read

SETTINGS: dict[str, Any] = {
    "perception": settings.PerceptionSettings,
    "agent": settings.AgentSettings,
    "sim_camera": settings.SimCameraSettings,
    "player": settings.PlayerSettings,
}
ARGUMENTS: dict[str, Field[Any]] = {
    item.name: item for kind in SETTINGS.values() for item in fields(kind)
}


@dataclass(frozen=True)
class NodeDescription:
    executable: str
    """Also the name of its module in leo_ros.nodes."""
    parameters: dict[str, Any]


def describe(arguments: Mapping[str, Any]) -> list[NodeDescription]:
    """The nodes for these launch arguments. Raises InputError on a wrong one."""
    for name in arguments.keys() - ARGUMENTS.keys():
        nearest = get_close_matches(name, ARGUMENTS, 1, 0)[0]
        raise InputError(f"unknown argument {name!r}; did you mean {nearest!r}?")
    values = dict(arguments)
    executables = ["perception", "agent"]
    if values.get("play"):
        executables.append("player")
        first = next(read(values["play"]))
        values["camera"] = "cloud" if first.depth is None else "sim"
        if first.depth is not None and first.rgb is None:
            values["color_topic"] = "none"
        values["world_frame"] = "none" if first.camera_to_world is None else first.frame_id
    elif values.get("camera") == "sim":
        executables.append("sim_camera")
        values["world_frame"] = values.get("world_frame") or "world"
    return [
        NodeDescription(name, asdict(settings.parse(SETTINGS[name], values)))
        for name in executables
    ]
