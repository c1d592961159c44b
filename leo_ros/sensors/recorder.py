"""Writes frames as a ROS 2 bag, as a camera's driver and a recorder would. Needs no ROS."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.interfaces import Connection
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from scipy.spatial.transform import Rotation

from leo_ros.errors import InputError
from leo_ros.sensors.bags import typestore
from leo_ros.sensors.cameras import topics
from leo_ros.sensors.frame import Frame

SENSOR = "camera_optical_frame"
_TOPICS = topics("sim", "/camera")


class Recorder(ExitStack):
    """A context manager that makes a new MCAP folder, with the topics of the preset `sim`."""

    def __init__(self, path: Path, compress: bool = True) -> None:
        super().__init__()
        if path.exists():
            raise InputError(f"{path} exists. Choose another name for the bag.")
        writer = Writer(path, version=8, storage_plugin=StoragePlugin.MCAP)
        if compress:
            writer.set_compression(CompressionMode.STORAGE, CompressionFormat.ZSTD)
        writer.open()
        self.callback(writer.close)  # As a context manager, it would discard the bag on an error.
        self._writer = writer
        self._connections: dict[str, Connection] = {}
        self._time = -(10**18)

    def write(self, frame: Frame) -> None:
        """Depth goes in millimetres. A stamp that does not advance is put 0.1 s after the last."""
        if frame.depth is None or frame.K is None:
            raise InputError("only depth images can be recorded, not clouds")
        time = round((frame.stamp or 0) * 1e9)
        self._time = time if time > self._time else self._time + 10**8
        if (pose := frame.camera_to_world) is not None:
            turn = Rotation.from_matrix(pose[:3, :3]).as_quat()
            transform = _make(
                "geometry_msgs/Transform",
                _make("geometry_msgs/Vector3", *pose[:3, 3]),
                _make("geometry_msgs/Quaternion", *turn),
            )
            header = self._header(frame.frame_id or "world")
            link = _make("geometry_msgs/TransformStamped", header, SENSOR, transform)
            self._put("/tf", _make("tf2_msgs/TFMessage", [link]))
        millimetres = np.where(frame.depth < 65.5, np.rint(1000 * frame.depth), 0).astype("<u2")
        if frame.rgb is not None:
            self._image(_TOPICS.color, _TOPICS.color_info, frame.rgb, "rgb8", frame.K)
        self._image(_TOPICS.depth, _TOPICS.depth_info, millimetres, "16UC1", frame.K)

    def _image(
        self, topic: str, info_topic: str, pixels: np.ndarray, encoding: str, K: np.ndarray
    ) -> None:
        front = self._header(SENSOR), *pixels.shape[:2]
        lens = "plumb_bob", np.zeros(5), K.ravel(), np.eye(3).ravel(), (K @ np.eye(3, 4)).ravel()
        whole = _make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
        self._put(info_topic, _make("sensor_msgs/CameraInfo", *front, *lens, 0, 0, whole))
        data = np.frombuffer(pixels.tobytes(), np.uint8)
        self._put(topic, _make("sensor_msgs/Image", *front, encoding, 0, pixels[0].nbytes, data))

    def _header(self, frame_id: str) -> Any:
        stamp = _make("builtin_interfaces/Time", *divmod(self._time, 10**9))
        return _make("std_msgs/Header", stamp, frame_id)

    def _put(self, topic: str, message: Any) -> None:
        kind, store = message.__msgtype__, typestore()
        if topic not in self._connections:
            self._connections[topic] = self._writer.add_connection(topic, kind, typestore=store)
        self._writer.write(self._connections[topic], self._time, store.serialize_cdr(message, kind))


def _make(kind: str, *fields: Any) -> Any:
    return typestore().types[kind.replace("/", "/msg/")](*fields)
