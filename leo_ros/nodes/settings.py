"""The parameters of each node, which are also the launch file's arguments. Needs no ROS."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

from leo_ros.errors import InputError
from leo_ros.sensors.cameras import PRESETS, Topics, topics

S = TypeVar("S")
ROLES = ("color", "color_info", "depth", "depth_info", "cloud", "masks", "self_mask")


def _setting(default: Any, about: str, *choices: str) -> Any:
    return field(default=default, metadata={"about": about, "choices": choices})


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


@dataclass(frozen=True)
class AgentSettings(ProfileSettings):
    max_scene_age: float = _setting(2.0, "Seconds after which a scene is too stale to act on.")
    scene_timeout: float = _setting(60.0, "Seconds that a request waits for a labelled scene.")


@dataclass(frozen=True)
class SimCameraSettings:
    seed: int = _setting(-1, "Of a random tabletop; negative for the demo's.")
    rate: float = _setting(5.0, "Frames a second of the simulated camera or the player.")


@dataclass(frozen=True)
class PlayerSettings:
    play: str = _setting("", "Frames, cloud files or a bag to play in place of a camera.")
    rate: float = _setting(5.0, "Frames a second of the simulated camera or the player.")
    ending: str = _setting("hold", "What follows the last played frame.", "hold", "loop", "stop")


def parse(kind: type[S], values: Mapping[str, Any]) -> S:
    """Settings from those of `values` that it has, which may be text."""
    parsed = {}
    for item in fields(kind):  # type: ignore[arg-type]
        if item.name not in values:
            continue
        given = values[item.name]
        expected: Any = type(item.default)
        try:
            value = parsed[item.name] = expected(given)
        except (TypeError, ValueError, OverflowError):
            raise InputError(f"{item.name} must be {expected.__name__}, not {given!r}") from None
        if (choices := item.metadata["choices"]) and value not in choices:
            raise InputError(f"{item.name} must be one of {', '.join(choices)}, not {given!r}")
        if expected is not str and item.name != "seed" and not 0 < value <= 1e6:
            raise InputError(f"{item.name} must be above 0 and at most a million, not {given!r}")
    return kind(**parsed)
