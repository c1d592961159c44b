"""The parameters of each node, which are also the launch file's arguments. Needs no ROS."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

import numpy as np

from leo_ros.errors import InputError
from leo_ros.sensors.cameras import PRESETS, Topics, topics
from leo_ros.sim.sensor import SensorModel
from leo_ros.sim.sensor_files import load_sensor
from leo_ros.skills.driving import Limits
from leo_ros.skills.pilot import WATCHDOG
from leo_ros.skills.tools import Gripper, Spatula, Suction, Tool
from leo_ros.skills.yielding import LIMIT

S = TypeVar("S")
ROLES = ("color", "color_info", "depth", "depth_info", "cloud", "masks", "self_mask")
TOOLS: dict[str, type[Tool]] = {"suction": Suction, "spatula": Spatula, "gripper": Gripper}
_TRUTH = {"true": True, "false": False}


def _setting(default: Any, about: str, *choices: str, signed: bool = False) -> Any:
    return field(default=default, metadata={"about": about, "choices": choices, "signed": signed})


def numbers(settings: Any, name: str, *counts: int) -> np.ndarray:
    """A parameter that holds several numbers as text, which a launch argument can carry."""
    text = getattr(settings, name)
    with suppress(ValueError):
        values = np.array(text.replace(",", " ").split(), float)
        fits = len(values) in counts if counts else len(values) > 0
        if fits and np.isfinite(values).all():
            return values
    wanted = " or ".join(map(str, counts)) or "some"
    raise InputError(f"{name} must be {wanted} numbers, not {text!r}")


@dataclass(frozen=True)
class CameraSettings:
    camera: str = _setting("realsense", "The driver's preset.", *PRESETS)
    camera_prefix: str = _setting("", "Replaces the preset's topic prefix.")
    color_topic: str = _setting("", "Replaces the preset's colour topic; 'none' for depth only.")
    color_info_topic: str = _setting("", "By default, camera_info beside the colour topic.")
    depth_topic: str = _setting("", "Replaces the preset's depth topic.")
    depth_info_topic: str = _setting("", "By default, camera_info beside the depth topic.")
    cloud_topic: str = _setting("", "A PointCloud2 topic, to use instead of images.")
    masks_topic: str = _setting("", "An image of instance ids that replaces the segmenter.")
    self_mask_topic: str = _setting("", "An image that is non-zero on the robot itself.")
    world_frame: str = _setting("", "The map's frame, z up. Empty finds one; 'none': the sensor's.")
    reliability: str = _setting("auto", "Of the subscriptions.", "auto", "reliable", "best_effort")
    slop: float = _setting(0.05, "Seconds that the stamps within one frame may differ by.")
    queue_size: int = _setting(30, "Messages kept per topic while the rest of a frame is awaited.")

    @property
    def topics(self) -> Topics:
        chosen = {role: getattr(self, f"{role}_topic") for role in ROLES}
        return topics(self.camera, self.camera_prefix, **chosen)


@dataclass(frozen=True)
class ProfileSettings:
    profile: str = _setting("nano", "A profile's name, or the path of a profile file.")


@dataclass(frozen=True)
class PerceptionSettings(CameraSettings, ProfileSettings):
    scene_rate: float = _setting(5.0, "The most scenes, marker arrays and overlays a second.")
    map_file: str = _setting("", "A file that the map is loaded from, and kept saved in.")
    save_period: float = _setting(30.0, "Seconds between two saves to map_file.")


@dataclass(frozen=True)
class BaseSettings:
    base: str = _setting("none", "What drives the robot.", "none", "twist", "nav2", "sim")


@dataclass(frozen=True)
class AgentSettings(BaseSettings, ProfileSettings):
    arm: str = _setting("none", "What carries out instructions.", "none", "sim", "moveit")
    max_scene_age: float = _setting(2.0, "Seconds after which a scene is too stale to act on.")
    scene_timeout: float = _setting(60.0, "Seconds that a request waits for a labelled scene.")
    navigation_timeout: float = _setting(900.0, "Seconds that a leo/navigate goal may take.")


@dataclass(frozen=True)
class MotionSettings:
    execute: bool = _setting(False, "Lets the arm or the base move. Until then it only plans.")


@dataclass(frozen=True)
class WheelSettings:
    cmd_vel_topic: str = _setting("cmd_vel", "Where the base's driver takes its velocity.")
    odom_topic: str = _setting("odom", "The nav_msgs/Odometry that /tf agrees with.")
    twist_type: str = _setting(
        "auto", "auto is Twist before Jazzy, then TwistStamped.", "auto", "Twist", "TwistStamped"
    )

    @property
    def stamped(self) -> bool:
        if self.twist_type == "auto":
            return os.environ.get("ROS_DISTRO") not in ("humble", "iron")
        return self.twist_type == "TwistStamped"


@dataclass(frozen=True)
class DriveSettings(WheelSettings, MotionSettings, BaseSettings, CameraSettings):
    base_radius: float = _setting(Limits.radius, "Of a circle round the whole robot.")
    base_speed: float = _setting(Limits.speed, "The most metres a second.")
    base_acceleration: float = _setting(Limits.acceleration, "The most, but for a sudden stop.")
    base_turn_speed: float = _setting(Limits.turn_speed, "The most radians a second.")
    base_turn_acceleration: float = _setting(Limits.turn_acceleration, "The most, likewise.")
    base_watchdog: float = _setting(WATCHDOG, "Seconds without depth, odometry or the agent.")
    blocked_timeout: float = _setting(15.0, "Seconds without progress that end a goal.")
    nav2_action: str = _setting("navigate_to_pose", "For base:=nav2.")

    @property
    def limits(self) -> Limits:
        return Limits(**{item.name: getattr(self, f"base_{item.name}") for item in fields(Limits)})


@dataclass(frozen=True)
class SeedSettings:
    seed: int = _setting(0, "Of the simulated task's scene, or of the house.", signed=True)

    def __post_init__(self) -> None:
        if self.seed < 0:
            raise InputError(f"seed must not be negative, but it is {self.seed}")


@dataclass(frozen=True)
class SensorSettings:
    sensor: str = _setting("", "A sensor model's name or file, for the simulated camera.")

    @property
    def sensor_model(self) -> SensorModel | None:
        return load_sensor(self.sensor) if self.sensor else None


@dataclass(frozen=True)
class HouseSettings(SensorSettings, SeedSettings, WheelSettings):
    house_rate: float = _setting(10.0, "Frames a second of the camera in the simulated house.")
    motor_timeout: float = _setting(1e6, "Seconds for which the simulated base keeps a twist.")


@dataclass(frozen=True)
class ArmSettings(MotionSettings):
    watchdog: float = _setting(0.5, "Seconds without the agent's heartbeat that halt the arm.")


@dataclass(frozen=True)
class EpisodeSettings(SeedSettings):
    task: str = _setting(
        "demo", "The simulated scene.", "demo", "bowls", "piles", "packing", "chest", "drawers",
        "doors",
    )  # fmt: skip
    split: str = _setting("seen", "Of the task's colours or meshes.", "seen", "unseen", "train")
    meshes: str = _setting("", "A folder of textured meshes, for packing.")
    gripper: bool = _setting(False, "A parallel gripper in place of the task's tool.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.task == "packing" and not self.meshes:
            raise InputError("the task packing needs meshes, a folder of textured meshes")


@dataclass(frozen=True)
class TabletopSettings(SensorSettings, EpisodeSettings):
    rate: float = _setting(5.0, "Frames a second of the simulated camera or the player.")


@dataclass(frozen=True)
class SimulatorSettings(TabletopSettings, ArmSettings):
    speed: float = _setting(1.0, "The most simulated seconds a second, while the arm moves.")


@dataclass(frozen=True)
class MoveItSettings(ArmSettings):
    """Those without a default come from a file in config/robots."""

    group: str = _setting("", "The planning group.")
    base_frame: str = _setting("", "A link of the robot with z up: the arm's frame.")
    flange: str = _setting("", "The group's last link.")
    tool: str = _setting("gripper", "What is on the flange.", "gripper", "suction", "spatula")
    tool_offset: str = _setting("", "x y z roll pitch yaw of the tool's tip, from the flange.")
    tool_size: str = _setting("", "The fields of its class in skills/tools.py; empty: as there.")
    tool_radius: float = _setting(0.05, "How far the tool reaches out from its axis.")
    tool_links: str = _setting("", "The tool's links. Without any, a box of that radius stands in.")
    link_radius: float = _setting(0.12, "Points this near the arm's links are left out of the map.")
    workspace: str = _setting("", "The least x y z, then the greatest, that the tip is sent to.")
    support: str = _setting("", "The least x y and the greatest x y of the table top, then its z.")
    park: str = _setting("", "The group's joint positions, out of the camera's way.")
    velocity_scale: float = _setting(0.1, "Share of the joints' speed and acceleration limits.")
    slide_speed: float = _setting(0.05, "Metres a second, at most, along a straight line.")
    gripper_type: str = _setting(
        "GripperCommand", "Its action or service.", "GripperCommand", "ParallelGripperCommand",
        "SetBool",
    )  # fmt: skip
    gripper_name: str = _setting("", "The name of that action or service.")
    gripper_open: float = _setting(0.04, "The joint's position when fully open.", signed=True)
    gripper_closed: float = _setting(0.0, "The joint's position when closed.", signed=True)
    gripper_effort: float = _setting(20.0, "The most effort, in the controller's unit.")
    grip_sensor: str = _setting("", "The gripper's joint, a Bool topic for SetBool, or 'none'.")
    force_topic: str = _setting("", "A WrenchStamped at the tool; 'none' for a compliant arm.")
    force_scale: float = _setting(
        1.0, "-1 if it gives the force that the tool exerts.", signed=True
    )
    force_timeout: float = _setting(0.2, "Seconds without a reading that halt the arm.")
    force_limit: float = _setting(LIMIT, "Newtons at which a door, drawer or lid has met a stop.")

    def __post_init__(self) -> None:
        tool = () if self.tool == "spatula" else ("gripper_name", "grip_sensor")
        for name in ("group", "base_frame", "flange", "tool_offset", *tool):
            if not getattr(self, name):
                raise InputError(f"set {name}; docs/moveit.md says how")
        if self.velocity_scale > 1 or self.gripper_open == self.gripper_closed:
            raise InputError("velocity_scale is at most 1, and gripper_open is not gripper_closed")
        if abs(self.force_scale) != 1:
            raise InputError(f"force_scale is 1 or -1, not {self.force_scale}")
        if self.tool == "suction" and self.gripper_type != "SetBool":
            raise InputError("a suction cup needs the gripper_type SetBool")
        numbers(self, "tool_offset", 6), numbers(self, "park")
        box, top = numbers(self, "workspace", 6), numbers(self, "support", 5)
        if (box[:3] >= box[3:]).any() or (top[:2] >= top[2:4]).any():
            raise InputError("workspace and support give their least corner first")
        if box[2] < top[4]:
            raise InputError("the workspace must not reach below the support")
        self.make_tool()

    def make_tool(self) -> Tool:
        kind = TOOLS[self.tool]
        counts = (1, 2) if kind is Suction else (len(fields(kind)),)  # Travel may be left out.
        size = numbers(self, "tool_size", *counts).tolist() if self.tool_size else []
        if min(size, default=1) <= 0:
            raise InputError(f"tool_size must be above 0, not {self.tool_size!r}")
        return kind(*size)


@dataclass(frozen=True)
class PlayerSettings:
    play: str = _setting("", "Frames, cloud files or a bag to play in place of a camera.")
    rate: float = _setting(5.0, "Frames a second of the simulated camera or the player.")
    ending: str = _setting("hold", "What follows the last played frame.", "hold", "loop", "stop")


def parse(kind: type[S], values: Mapping[str, Any]) -> S:
    """Settings from those of `values` that it has, which may be text."""
    parsed = {}
    for item in fields(kind):  # type: ignore[arg-type]
        if (given := values.get(item.name)) is None:  # As YAML reads a value that is left blank.
            continue
        expected: Any = type(item.default)
        try:
            value = parsed[item.name] = (
                _TRUTH[str(given).lower()] if expected is bool else expected(given)
            )
        except (TypeError, ValueError, OverflowError, KeyError):
            raise InputError(f"{item.name} must be {expected.__name__}, not {given!r}") from None
        if (choices := item.metadata["choices"]) and value not in choices:
            raise InputError(f"{item.name} must be one of {', '.join(choices)}, not {given!r}")
        least, most = (-(2**32), 2**32) if item.metadata["signed"] else (0, 10**6)
        if expected in (int, float) and not least < value <= most:
            raise InputError(f"{item.name} must be above {least} and at most {most}, not {given!r}")
    return kind(**parsed)
