"""Which nodes run, and with which parameters. The launch files, the demo and the tests read it."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import Field, asdict, dataclass, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml

from leo_ros.errors import InputError
from leo_ros.nodes import settings
from leo_ros.schema import read_settings
from leo_ros.sensors.files import read

SETTINGS: dict[str, Any] = {
    "perception": settings.PerceptionSettings,
    "agent": settings.AgentSettings,
    "drive": settings.DriveSettings,
    "house": settings.HouseSettings,
    "simulator": settings.SimulatorSettings,
    "player": settings.PlayerSettings,
    "moveit_arm": settings.MoveItSettings,
    "panda": settings.TabletopSettings,
}
ARGUMENTS: dict[str, Field[Any]] = {
    item.name: item
    for name, kind in SETTINGS.items()
    if name != "moveit_arm"
    for item in fields(kind)
}
"""Of agent.launch.py."""
ARM_ARGUMENTS: dict[str, Field[Any]] = {item.name: item for item in fields(settings.MoveItSettings)}
"""Of moveit.launch.py."""
PANDA_ARGUMENTS: dict[str, Field[Any]] = {
    name: (ARGUMENTS | ARM_ARGUMENTS)[name]
    for name in (
        "execute", "task", "split", "seed", "meshes", "sensor", "rate", "profile", "max_scene_age",
        "scene_timeout", "watchdog", "velocity_scale", "slide_speed", "workspace", "force_timeout",
    )
}  # fmt: skip
"""Of panda_sim.launch.py."""
SIMULATORS = {"simulator", "house"}
"""The nodes that are the others' clock."""
ROBOTS = Path(__file__).parents[1] / "config" / "robots"
PLANNING_SECONDS = 2.0


@dataclass(frozen=True)
class NodeDescription:
    executable: str
    """Also the name of its module in leo_ros.nodes."""
    parameters: dict[str, Any]


def describe(arguments: Mapping[str, Any], use_sim_time: bool = False) -> list[NodeDescription]:
    """The nodes for these launch arguments. Raises InputError on a wrong one."""
    require_known(arguments, ARGUMENTS)
    values = dict(arguments)
    executables, agent = ["perception", "agent"], settings.parse(settings.AgentSettings, values)
    arm, base = agent.arm, agent.base
    if arm != "sim" and base == "none" and settings.parse(settings.ArmSettings, values).execute:
        raise InputError(
            "here execute needs arm:=sim or a base; a real arm takes it from moveit.launch.py"
        )
    if base != "none":
        executables.append("drive")
        _require_drivable(values, arm, base)
    if base == "sim":
        executables.append("house")
        values["camera"], use_sim_time = "sim", True
    elif values.get("play"):
        if arm == "sim":
            raise InputError("the simulated arm cannot work on a recording; leave out play")
        executables.append("player")
        first = next(read(values["play"]))
        values["camera"] = "cloud" if first.depth is None else "sim"
        if first.depth is not None and first.rgb is None:
            values["color_topic"] = "none"
        values["world_frame"] = "none" if first.camera_to_world is None else first.frame_id
    elif values.get("camera") == "sim" or arm == "sim":
        if arm == "moveit":
            raise InputError("MoveIt cannot join this simulator; use panda_sim.launch.py")
        executables.append("simulator")
        values.update(camera="sim", world_frame=values.get("world_frame") or "world")
        use_sim_time = True
    sensor = settings.parse(settings.SensorSettings, values).sensor_model
    if sensor and not SIMULATORS & {*executables}:
        raise InputError("sensor is for a simulated camera: use camera:=sim, arm:=sim or base:=sim")
    return [_node(name, values, use_sim_time and name not in SIMULATORS) for name in executables]


def describe_arm(
    robot: str, arguments: Mapping[str, Any], use_sim_time: bool = False
) -> tuple[NodeDescription, dict[str, Any]]:
    """The MoveIt arm node for a robot's name or file, and where its MoveIt configuration is."""
    known = {path.stem: path for path in sorted(ROBOTS.glob("*.yaml"))}
    try:
        content = read_settings(known.get(robot, Path(robot).expanduser()))
        values, moveit = dict(content["parameters"]), dict(content["moveit"])
    except (OSError, yaml.YAMLError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"robot must be {', '.join(known)} or a file like theirs; {robot!r} gives "
            f"{type(error).__name__}: {error}"
        ) from error
    for key in ("robot_name", "package", "srdf", "controllers"):
        if not moveit.get(key):
            raise InputError(f"set {key} in the section moveit of {robot!r}")
    if "execute" in values:
        raise InputError("execute is given at each launch, never in a robot's file")
    values |= arguments
    require_known(values, ARM_ARGUMENTS)
    node = _node("moveit_arm", values, use_sim_time)
    scale = node.parameters["velocity_scale"]
    own = {
        "planning_pipelines.pipeline_names": ["ompl"],
        "planning_scene_monitor_options.wait_for_initial_state_timeout": 30.0,
        "plan_request_params.planning_pipeline": "ompl",
        "plan_request_params.planner_id": "",
        "plan_request_params.planning_attempts": 4,
        "plan_request_params.planning_time": PLANNING_SECONDS,
        "plan_request_params.max_velocity_scaling_factor": scale,
        "plan_request_params.max_acceleration_scaling_factor": scale,
    }
    if use_sim_time:  # Unless these are set already, MoveItPy's node fails to declare them.
        qos = {"depth": 1, "durability": "volatile", "history": "keep_last"}
        qos["reliability"] = "best_effort"
        own |= {f"qos_overrides./clock.subscription.{name}": value for name, value in qos.items()}
    return NodeDescription(node.executable, node.parameters | own), moveit


def describe_panda(
    arguments: Mapping[str, Any], use_sim_time: bool = False
) -> tuple[list[NodeDescription], tuple[NodeDescription, dict[str, Any]]]:
    """The simulated Panda, perception and the agent; and what `describe_arm` gives for it."""
    require_known(arguments, PANDA_ARGUMENTS)
    values = {**arguments, "camera": "sim", "world_frame": "world", "arm": "moveit"}
    nodes = [_node(name, values, use_sim_time) for name in ("perception", "agent", "panda")]
    own = {name: value for name, value in arguments.items() if name in ARM_ARGUMENTS}
    return nodes, describe_arm("panda", own | {"force_topic": "wrench"}, use_sim_time)


def _require_drivable(values: Mapping[str, Any], arm: str, base: str) -> None:
    if values.get("play"):
        raise InputError("a base cannot drive by a recording; leave out play")
    if base == "sim" and arm != "none":
        raise InputError("the simulated house has no arm; leave out arm")
    if base != "sim" and "sim" in (arm, values.get("camera")):
        raise InputError("a real base cannot drive by a simulated camera; use base:=sim")
    if values.get("world_frame") == "none":
        raise InputError("a base needs a world_frame that stays behind when it moves")


def _node(executable: str, values: Mapping[str, Any], use_sim_time: bool) -> NodeDescription:
    parameters = asdict(settings.parse(SETTINGS[executable], values))
    return NodeDescription(executable, parameters | {"use_sim_time": use_sim_time})


def require_known(given: Mapping[str, Any], known: Collection[str]) -> None:
    for name in given.keys() - known:
        nearest = get_close_matches(str(name), known, 1, 0)[0]
        raise InputError(f"unknown argument {name!r}; did you mean {nearest!r}?")
