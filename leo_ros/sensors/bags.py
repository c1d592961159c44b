"""Frames from MCAP, sqlite3 and ROS 1 bags, through the same code as live topics."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore
from scipy.spatial.transform import Rotation

from leo_ros.errors import InputError
from leo_ros.sensors import messages
from leo_ros.sensors.cameras import Topics
from leo_ros.sensors.capture import Capture
from leo_ros.sensors.discovery import SDK_STREAM, Choice, Finder
from leo_ros.sensors.salvage import Channel
from leo_ros.sensors.storage import Storage
from leo_ros.sensors.synchronizer import Synchronizer
from leo_ros.sensors.transforms import HISTORY, TransformBuffer, components, is_pose, pose_matrix

TRANSFORMS = ("tf2_msgs/TFMessage", "tf/tfMessage")


class Record(NamedTuple):
    topic: str
    time: float
    """Seconds from the bag's first message to when this one was recorded."""
    message: Any


class Bag:
    """A camera and its transforms in an open `Storage`. Times are as in `Record`."""

    def __init__(self, storage: Storage, choice: Choice) -> None:
        self.storage, self._choice = storage, choice
        self.duration = (storage.end - storage.start) * 1e-9
        self.kinds = {
            topic: kind if encoding in ("cdr", "ros1") else f"{kind} in {encoding}"
            for topic, kind, encoding in storage.counts
        }
        try:
            self.topics: Topics = Finder(self.kinds, self._first).find(choice)
        except InputError as error:
            raise InputError("; ".join([*storage.notes, str(error)])) from None
        self.lead = self.topics.cloud or self.topics.depth
        # The streams of a slow recording cannot lie as close together as those of a fast one.
        count = sum(n for channel, n in storage.counts.items() if channel.topic == self.lead)
        self.slop = round(float(np.clip(self.duration / max(count - 1, 1), 0.05, 0.15)), 3)
        self.seen = 0
        """Depth images or clouds that `captures` has come across."""
        self.problem = ""
        """Why the last of them that gave no capture gave none."""

    @cached_property
    def world(self) -> str:
        """From the start of /tf, so that frames from before it do not count as unposed."""
        if self._choice.world_frame:
            return self._choice.world_frame
        sensor = messages.frame_name(self._first(self.topics.color or self.lead))
        transforms, start, looked = self._static_buffer(), math.inf, 0
        for _, time, message in self.records(self.moving):
            transforms.add(message)
            if time - (start := min(start, time)) > looked + 1:
                looked += 1
                if looked >= HISTORY or transforms.world_of(sensor) in ("odom", "world"):
                    break
        return transforms.world_of(sensor) or "none"

    def static(self, at: float) -> dict[str, tuple[str, np.ndarray]]:
        """Each static frame's parent and pose then. One that comes later holds already."""
        links = {}
        for time, parent, child, pose in self._static_links:
            if is_pose(pose) and (time <= at or child not in links):
                links[child] = parent, pose
        return links

    @cached_property
    def fixed(self) -> list[str]:
        return self._transform_topics("tf_static")

    @cached_property
    def moving(self) -> list[str]:
        return self._transform_topics("tf")

    def captures(
        self, start: float = 0.0, end: float = math.inf
    ) -> Iterator[tuple[float, Capture]]:
        """In the world frame; in the sensor's if none has a pose and no world was asked for."""
        for world in dict.fromkeys([self.world, self._choice.world_frame or "none"]):
            found = False
            for item in self._captures(world, start, end):
                found = True
                yield item
            if found:
                return
            if world != "none" and self.seen and not self._choice.world_frame:
                self.storage.note(f"no frame can be placed in {world!r}: {self.problem}")

    def stream(self, start: float = 0.0, lead_in: float = 0.0) -> Iterator[Record]:
        """The camera and the transforms from `start`, after the calibrations and /tf before it."""
        names = self.topics.names
        infos = {topic for role, topic in names.items() if role.endswith("_info")}
        # A recorder may have received a calibration only once, and after the first images.
        yield from (Record(topic, 0.0, self._first(topic)) for topic in sorted(infos))
        for record in self.records([*names.values(), *self.moving, *self.fixed], start - HISTORY):
            if record.time >= start - lead_in or record.topic in (*infos, *self.moving):
                yield record

    @cached_property
    def _static_links(self) -> list[tuple[float, str, str, np.ndarray]]:
        """Some publishers repeat theirs for ever, so only changes are kept."""
        links = []
        newest: dict[str, tuple[Any, ...]] = {}
        for link in self._each_static_link():
            _, parent, child, pose = link
            if newest.get(child) != (parent, *pose):
                newest[child] = parent, *pose
                links.append(link)
        return links

    def _each_static_link(self) -> Iterator[tuple[float, str, str, np.ndarray]]:
        for _, time, message in self.records(self.fixed):
            for item in message.transforms:
                child = item.child_frame_id.lstrip("/")
                yield time, messages.frame_name(item), child, components(item.transform)
        extrinsics = [t for t, kind in self.kinds.items() if kind == "geometry_msgs/Transform"]
        for topic, _, message in self.records([*filter(SDK_STREAM.match, extrinsics)]):
            values = components(message)
            pose = np.linalg.inv(pose_matrix(values[:3], values[3:]))
            values = np.r_[pose[:3, 3], Rotation.from_matrix(pose[:3, :3]).as_quat()]
            stream, _, group = topic[1:].partition("/tf/")
            yield 0.0, f"reference_{group}", stream, values

    def records(self, topics: Collection[str], since: float = 0.0) -> Iterator[Record]:
        origin, offset = self.storage.start, round(max(since, 0) * 1e9)
        for channel, time, raw in self.storage.messages(topics, origin + offset):
            try:
                message = _deserialize(channel, raw)
            except Exception:  # Damaged bytes fail in many ways.
                self.storage.note(f"some messages on {channel.topic} are damaged, and left out")
                continue
            if (stream := SDK_STREAM.match(channel.topic)) and hasattr(message, "header"):
                message = self._mended(message, stream[0])
            yield Record(channel.topic, (time - origin) / 1e9, message)

    def _captures(self, world: str, start: float, end: float) -> Iterator[tuple[float, Capture]]:
        synchronizer = Synchronizer(self.topics, world, self.slop)
        synchronizer.transforms = self._static_buffer(start)
        times: deque[tuple[Any, float]] = deque(maxlen=30)
        self.seen, self.problem = 0, ""

        def ready(final: bool = False) -> Iterator[tuple[float, Capture]]:
            for capture in synchronizer.captures(final):
                lead = capture.parts["cloud" if self.topics.cloud else "depth"]
                while (entry := times.popleft())[0] is not lead:
                    pass
                yield entry[1], capture
            self.problem = synchronizer.last_loss

        for topic, time, message in self.stream(start, lead_in=self.slop):
            if time > end + 1:  # By now the last frame has its colour and its pose.
                break
            if topic == self.lead:
                if not start <= time <= end:
                    continue
                self.seen += 1
                times.append((message, time))
            roles = [role for role, name in self.topics.names.items() if name == topic]
            for role in roles:
                synchronizer.add(role, message)
            if not roles:
                synchronizer.transforms.add(message, static=topic in self.fixed)
            yield from ready()
        yield from ready(final=True)

    def _static_buffer(self, at: float = 0.0) -> TransformBuffer:
        transforms = TransformBuffer()
        for child, (parent, pose) in self.static(at).items():
            transforms.set(parent, child, pose)
        return transforms

    def _transform_topics(self, name: str) -> list[str]:
        kinds = self.kinds.items()
        return [t for t, kind in kinds if kind in TRANSFORMS and t.rpartition("/")[2] == name]

    def _first(self, topic: str) -> Any:
        return next((record.message for record in self.records([topic])), None)

    def _mended(self, message: Any, stream: str) -> Any:
        """A message of the RealSense SDK, as its ROS driver would have sent it."""
        message.header = replace(message.header, frame_id=stream)
        is_depth = "/Depth" in stream and hasattr(message, "encoding")
        if is_depth and abs(self._sdk_unit - 1e-3) > 1e-9:
            metres = messages.depth(message) * np.float32(1000 * self._sdk_unit)
            fields = {"encoding": "32FC1", "step": metres[0].nbytes, "is_bigendian": 0}
            return replace(message, data=metres.astype("<f4").view(np.uint8).ravel(), **fields)
        return message

    @cached_property
    def _sdk_unit(self) -> float:
        """Metres. Only most of its cameras count millimetres."""
        options = [topic for topic in self.kinds if topic.endswith("/option/Depth Units/value")]
        return next((float(record.message.data) for record in self.records(options)), 1e-3)


def _deserialize(channel: Channel, raw: bytes) -> Any:
    """By the standard definitions, so that no fault in a bag's own types can matter."""
    kind = (TRANSFORMS[0] if channel.kind in TRANSFORMS else channel.kind).replace("/", "/msg/")
    store = typestore(channel.encoding)
    if channel.encoding != "ros1":
        return store.deserialize_cdr(raw, kind)
    # Unlike the public call, this takes the fields that the RealSense SDK appends to an image.
    definition = store.get_msgdef(kind)
    return definition.deserialize_ros1(raw, 0, definition.cls, store)[0]


@cache
def typestore(encoding: str = "cdr") -> Typestore:
    if encoding != "ros1":
        return get_typestore(Stores.ROS2_JAZZY)
    store = get_typestore(Stores.ROS1_NOETIC)
    definition = "geometry_msgs/TransformStamped[] transforms"
    store.register(get_types_from_msg(definition, "tf2_msgs/msg/TFMessage"))
    return store
