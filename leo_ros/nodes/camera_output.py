"""Publishes Frames as a camera driver would."""

from __future__ import annotations

from typing import Any

from rclpy.qos import QoSProfile
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from leo_ros.nodes import convert
from leo_ros.nodes.base import BaseNode
from leo_ros.sensors.cameras import topics
from leo_ros.sensors.frame import Frame


class CameraOutput:
    """On the topics of the preset `sim` or `cloud`, whichever fits frames like `example`."""

    def __init__(self, node: BaseNode, example: Frame, qos: QoSProfile | int = 2) -> None:
        self._node = node
        self._is_cloud = example.depth is None
        if self._is_cloud:
            names = topics("cloud").names
        else:
            names = topics("sim", color="none" if example.rgb is None else "").names
        kinds = {"cloud": PointCloud2, "color": Image, "depth": Image}
        self._publishers = {
            role: node.create_publisher(kinds.get(role, CameraInfo), topic, qos)
            for role, topic in names.items()
        }
        if example.camera_to_world is not None:
            self._publishers["tf"] = node.create_publisher(TFMessage, "/tf", 100)
        # Two robots share /tf, so each one's camera needs a name of its own.
        name = "camera_sensor_frame" if self._is_cloud else "camera_optical_frame"
        self.frame_id = f"{node.get_namespace()}/{name}".lstrip("/")

    @property
    def has_listener(self) -> bool:
        return all(publisher.get_subscription_count() for publisher in self._publishers.values())

    def close(self) -> None:
        for publisher in self._publishers.values():
            self._node.destroy_publisher(publisher)

    def publish(self, frame: Frame, stamp: float | None = None) -> Header:
        """Stamps it, by default with the present time, and returns that header."""
        header = convert.header(self._node.now() if stamp is None else stamp, self.frame_id)
        messages: dict[str, Any] = {}
        if frame.camera_to_world is not None:
            world = Header(stamp=header.stamp, frame_id=frame.frame_id)
            link = convert.transform(frame.camera_to_world, world, self.frame_id)
            messages["tf"] = TFMessage(transforms=[link])
        if self._is_cloud:
            messages["cloud"] = convert.point_cloud(frame, header)
        elif frame.depth is not None and frame.K is not None:
            info = convert.camera_info(frame.K, frame.shape, header)
            messages.update(depth_info=info, color_info=info)
            messages["depth"] = convert.image(frame.depth, "32FC1", header)
            if frame.rgb is not None:
                messages["color"] = convert.image(frame.rgb, "rgb8", header)
        for role, message in messages.items():
            if role in self._publishers:
                self._publishers[role].publish(message)
        return header
