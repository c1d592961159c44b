"""Finds the camera among a bag's topics."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from pathlib import PurePosixPath
from typing import Any

from leo_ros.errors import InputError
from leo_ros.sensors import messages
from leo_ros.sensors.cameras import Topics, info_topic, without_transport

IMAGES = ("sensor_msgs/Image", "sensor_msgs/CompressedImage")
INFO, CLOUD = "sensor_msgs/CameraInfo", "sensor_msgs/PointCloud2"
SDK_STREAM = re.compile(r"/device_\d+/sensor_\d+/\w+")
"""The RealSense SDK's recordings give every stream the same frame id, and no /tf."""
_NO_PICTURE = r"(?i)(\b|_)(ir|infra\w*|confidence\w*|disparity\w*|thermal\w*)(\b|_)"


@dataclass(frozen=True)
class Choice:
    """What the user says of a bag's camera. The rest is found."""

    depth_topic: str = ""
    color_topic: str = ""
    """Or "none"."""
    cloud_topic: str = ""
    depth_info_topic: str = ""
    color_info_topic: str = ""
    world_frame: str = ""
    """Or "none", for the sensor's frame."""


class Finder:
    """`kinds` has the type of each topic, and `first` gives a topic's first message, if any."""

    def __init__(self, kinds: Mapping[str, str], first: Callable[[str], Any]) -> None:
        self._kinds, self._first = kinds, cache(first)

    def find(self, choice: Choice) -> Topics:
        """The one depth camera with a CameraInfo, or else the one cloud."""
        if choice.cloud_topic:
            if choice.depth_topic or choice.color_topic not in ("", "none"):
                raise InputError("choose either a cloud topic, or depth and colour topics")
            return Topics(cloud=self._named(choice.cloud_topic, CLOUD))
        depths = (
            [self._named(choice.depth_topic, *IMAGES)] if choice.depth_topic else self._depths()
        )
        depth_info = self._named(choice.depth_info_topic, INFO)
        if calibrated := [topic for topic in depths if depth_info or self._info(topic)]:
            depth = self._only(calibrated)
            color = self._color(choice, depth)
            color_info = self._named(choice.color_info_topic, INFO) or self._info(color)
            if color and not color_info:
                raise InputError(f"there is no CameraInfo for the colour on {color}")
            gazebo = depth.endswith("/depth_image") and color in ("", f"{depth[:-11]}image")
            depth_info = depth_info or self._info(depth)
            return Topics(depth, depth_info, color, color and color_info, body_axes=gazebo)
        if (clouds := self._of_type(CLOUD)) and not choice.depth_topic:
            if len(clouds) > 1:
                raise _several("cloud", clouds)
            return Topics(cloud=clouds[0])
        if depths:
            raise InputError(f"there is no CameraInfo for the depth on {', '.join(depths)}")
        listing = ", ".join(f"{topic} ({kind})" for topic, kind in list(self._kinds.items())[:20])
        raw = any(re.search("(?<!Laser)Scan$|Packet|CustomMsg", k) for k in self._kinds.values())
        hint = "; raw lidar packets must first go through their driver" * raw
        raise InputError(f"there is no depth image or PointCloud2 among: {listing or 'none'}{hint}")

    def _depths(self) -> list[str]:
        """A plain "png" says nothing of its pixels, so there the topic's name decides."""
        return [
            topic
            for topic in self._images()
            if (encoding := messages.encoding(self._first(topic))) in messages.UNITS_PER_METRE
            or (encoding == "png" and "depth" in topic.lower())
        ]

    def _only(self, depths: list[str]) -> str:
        """One camera may offer its depth raw, rectified, aligned and compressed."""
        splits = {t: re.split("(?i)[^/]*(?:depth|stereo)", without_transport(t)) for t in depths}
        named = [topic for topic in depths if len(splits[topic]) > 1] or depths
        if len({splits[topic][0] for topic in named}) > 1:
            raise _several("depth", named)
        best = min(map(self._rank, named))
        equals = [topic for topic in named if self._rank(topic) == best]
        if len({self._frame(topic) for topic in equals}) > 1:
            raise _several("depth", equals)
        return equals[0]

    def _rank(self, depth: str) -> tuple[bool, ...]:
        aligned = re.search("aligned_depth_to_(color|rgb)|registered|_to_rgb", depth)
        return not aligned, "_to_infra" in depth, hasattr(self._first(depth), "format")

    def _color(self, choice: Choice, depth: str) -> str:
        if choice.color_topic:
            return "" if choice.color_topic == "none" else self._named(choice.color_topic, *IMAGES)
        colors = [
            topic
            for topic in self._images()
            if messages.is_color(self._first(topic))
            and not re.search(r"(?i)/right(_raw)?/[^/]+$|/depth/[^/]+$", without_transport(topic))
            and (choice.color_info_topic or self._info(topic))
        ]

        def kinship(topic: str) -> tuple[int, bool, bool, bool]:
            shared = set(PurePosixPath(topic).parents) & set(PurePosixPath(depth).parents)
            raw = not hasattr(self._first(topic), "format")
            own_info = self._kinds.get(info_topic(topic)) == INFO
            return len(shared), own_info, self._frame(topic) == self._frame(depth), raw

        return max(colors, key=kinship, default="")

    def _info(self, image: str) -> str:
        """The one beside the image; else one of its frame, as aligned images often share one."""
        if not image:
            return ""
        stream, infos = SDK_STREAM.match(image), self._of_type(INFO)
        if (beside := f"{stream[0]}/info/camera_info" if stream else info_topic(image)) in infos:
            return beside
        owners = [other for other in self._images() if self._frame(other) == self._frame(image)]
        same = [
            info
            for info in infos
            if self._frame(info) == self._frame(image) or info in map(info_topic, owners)
        ]
        lenses = {bytes(messages.calibration(self._first(info))[0]) for info in same}
        return same[0] if len(lenses) == 1 else ""

    def _images(self) -> list[str]:
        return [topic for topic in self._of_type(*IMAGES) if not re.search(_NO_PICTURE, topic)]

    def _of_type(self, *kinds: str) -> list[str]:
        return sorted(t for t, kind in self._kinds.items() if kind in kinds and self._first(t))

    def _frame(self, topic: str) -> str:
        return messages.frame_name(self._first(topic))

    def _named(self, name: str, *kinds: str) -> str:
        known = {topic.strip("/"): topic for topic in self._of_type(*kinds)}
        if not name or name.strip("/") in known:
            return name and known[name.strip("/")]
        nearest = get_close_matches(name, known.values(), 1)
        hint = f" Did you mean {nearest[0]}?" if nearest else ""
        listing = ", ".join(known.values()) or "none"
        raise InputError(f"there is no {kinds[0]} on {name}.{hint} The bag has: {listing}")


def _several(role: str, topics: list[str]) -> InputError:
    return InputError(
        f"there are several {role} topics: {', '.join(topics)}; choose one with --{role}-topic"
    )
