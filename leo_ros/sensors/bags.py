"""Frames from MCAP, sqlite3 and ROS 1 bags, through the same code as live topics."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore
from scipy.spatial.transform import Rotation

from leo_ros.errors import InputError
from leo_ros.sensors import messages
from leo_ros.sensors.cameras import Topics, info_topic
from leo_ros.sensors.capture import Capture
from leo_ros.sensors.frame import Frame
from leo_ros.sensors.synchronizer import Synchronizer
from leo_ros.sensors.transforms import TransformBuffer, components, pose_matrix

IMAGES = ("Image", "CompressedImage")
TRANSFORMS = ("TFMessage", "tfMessage")
SDK_STREAM = re.compile(r"/device_\d+/sensor_\d+/\w+")
"""The RealSense SDK's recordings give every stream the same frame id, and no /tf."""


def read_bag(path: Path) -> Iterator[Frame]:
    """In the world frame if the bag's transforms reach one, else in the sensor's.

    A frame that cannot be decoded is skipped, as a node would skip it, unless all are so.
    """
    with AnyReader([path], default_typestore=get_typestore(Stores.LATEST)) as reader:
        bag = _Bag(reader)
        topics = bag.find_camera()
        # The streams of a slow recording cannot lie as close together as those of a fast one.
        intervals = max(reader.topics[topics.cloud or topics.depth].msgcount - 1, 1)
        slop = float(np.clip(reader.duration * 1e-9 / intervals, 0.05, 0.15))
        for world in dict.fromkeys([bag.find_world(topics), "none"]):
            synchronizer = Synchronizer(topics, world, slop)
            found, problem = False, ""
            for capture in bag.captures(synchronizer):
                try:
                    frame = capture.decode().frame
                except InputError as error:
                    problem = str(error)
                    continue
                found = True
                yield frame
            if found:
                return
        raise InputError(f"no frame can be made: {problem or synchronizer.problem}")


class _Bag:
    def __init__(self, reader: AnyReader) -> None:
        self._reader = reader
        self._types = {c.topic: c.msgtype for c in reader.connections if c.msgcount}

    def find_camera(self) -> Topics:
        """The one depth camera with a CameraInfo, or else the one cloud."""
        images = {topic: self._first(topic) for topic in self._of_type(*IMAGES)}
        depths = [topic for topic, image in images.items() if _is_depth(topic, image)]
        colors = [topic for topic in images if topic not in depths and self._info(topic)]
        colors = [topic for topic in colors if _is_color(topic, images[topic])]
        calibrated = [topic for topic in depths if self._info(topic)]
        if len(colors) == 1 and not calibrated:
            # Aligned depth is often recorded with only the colour's CameraInfo.
            frame = messages.frame_name(images[colors[0]])
            calibrated = [topic for topic in depths if messages.frame_name(images[topic]) == frame]
        if calibrated:
            aligned = [t for t in calibrated if re.search("aligned|registered|_to_rgb", t)]
            raw = [t for t in aligned or calibrated if not hasattr(images[t], "format")]
            depth = _only(raw or aligned or calibrated, "depth")
            color = max(colors, key=lambda topic: _kinship(topic, depth), default="")
            color_info = self._info(color)
            return Topics(depth, self._info(depth) or color_info, color, color_info)
        if clouds := self._of_type("PointCloud2"):
            return Topics(cloud=_only(clouds, "cloud"))
        if depths:
            raise InputError(f"there is no CameraInfo for the depth on {', '.join(depths)}")
        listing = ", ".join(f"{topic} ({kind})" for topic, kind in list(self._types.items())[:20])
        raw_packets = any(re.search("Scan$|Packet", kind) for kind in self._types.values())
        hint = "; raw lidar packets must first go through their driver" * raw_packets
        raise InputError(f"there is no depth image or PointCloud2 among: {listing or 'none'}{hint}")

    def find_world(self, topics: Topics) -> str:
        """Looks at the start of /tf, so that frames from before it do not count as unposed."""
        transforms = TransformBuffer()
        self._load_static(transforms)
        start = None
        for _, time, message in self._messages(self._moving_transforms()):
            transforms.add(message)
            start = time if start is None else start
            if time > start + 10e9:
                break
        first = self._first(topics.color or topics.depth or topics.cloud)
        return transforms.world_of(messages.frame_name(first)) or "none"

    def captures(self, synchronizer: Synchronizer) -> Iterator[Capture]:
        names = synchronizer.topics.names
        self._load_static(synchronizer.transforms)
        for topic, _, message in self._messages([*names.values(), *self._moving_transforms()]):
            roles = [role for role, name in names.items() if name == topic]
            for role in roles:
                synchronizer.add(role, message)
            if not roles:
                synchronizer.transforms.add(message)
            yield from synchronizer.captures()
        yield from synchronizer.captures(final=True)

    def _load_static(self, transforms: TransformBuffer) -> None:
        """All of them first, as a recorder may have received them after the first images."""
        static = [topic for topic in self._of_type(*TRANSFORMS) if topic.endswith("tf_static")]
        for _, _, message in self._messages(static):
            transforms.add(message, static=True)
        for topic, _, message in self._messages(self._of_type("Transform")):
            if stream := SDK_STREAM.match(topic):
                values = components(message)
                pose = np.linalg.inv(pose_matrix(values[:3], values[3:]))
                values = np.r_[pose[:3, 3], Rotation.from_matrix(pose[:3, :3]).as_quat()]
                transforms.set(f"reference_{topic.rpartition('/')[2]}", stream[0][1:], values)

    def _moving_transforms(self) -> list[str]:
        return [topic for topic in self._of_type(*TRANSFORMS) if topic.rpartition("/")[2] == "tf"]

    def _info(self, image: str) -> str:
        stream = SDK_STREAM.match(image)
        topic = f"{stream[0]}/info/camera_info" if stream else info_topic(image)
        return topic if topic in self._of_type("CameraInfo") else ""

    def _of_type(self, *kinds: str) -> list[str]:
        return sorted(t for t, kind in self._types.items() if kind.rpartition("/")[2] in kinds)

    def _first(self, topic: str) -> Any:
        return next(self._messages([topic]))[2]

    def _messages(self, topics: list[str]) -> Iterator[tuple[str, int, Any]]:
        connections = [c for c in self._reader.connections if c.topic in topics]
        for connection, time, raw in self._reader.messages(connections) if connections else ():
            message: Any = self._reader.deserialize(raw, connection.msgtype)
            if (stream := SDK_STREAM.match(connection.topic)) and hasattr(message, "header"):
                message.header = replace(message.header, frame_id=stream[0])
            yield connection.topic, time, message


def _is_depth(topic: str, image: Any) -> bool:
    infrared = re.search(r"(?i)(\b|_)(ir|infra\w*|confidence\w*|disparity\w*)(\b|_)", topic)
    return messages.encoding(image) in messages.UNITS_PER_METRE and not infrared


def _is_color(topic: str, image: Any) -> bool:
    grey = messages.LAYOUTS.get(messages.encoding(image), ("", 3))[1] == 1
    return not grey and "right" not in topic.split("/")


def _kinship(topic: str, other: str) -> int:
    """How many namespaces two topics share."""
    return len(set(PurePosixPath(topic).parents) & set(PurePosixPath(other).parents))


def _only(candidates: list[str], what: str) -> str:
    if len(candidates) > 1:
        raise InputError(
            f"there are several {what} topics: {', '.join(candidates)}; filter the bag to one"
        )
    return candidates[0]
