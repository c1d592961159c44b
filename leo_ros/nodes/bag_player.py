"""`leo replay --publish`: a bag's camera and transforms on their own topics, with /clock.

Nothing else in the bag is published, so no recorded command can reach a robot.
"""

from __future__ import annotations

import array
import sys
import time
from collections import Counter
from itertools import islice
from shlex import quote
from typing import Any

import numpy as np
import rclpy
import sensor_msgs.msg
from geometry_msgs.msg import TransformStamped
from rclpy.duration import Duration
from rclpy.exceptions import InvalidTopicNameException
from rosgraph_msgs.msg import Clock
from tf2_msgs.msg import TFMessage

from leo_ros.errors import InputError
from leo_ros.evaluation.replay.results import printable
from leo_ros.nodes import convert
from leo_ros.nodes.base import BaseNode, latched
from leo_ros.nodes.camera_input import TF_DEPTH
from leo_ros.nodes.transport import allow_large_messages
from leo_ros.sensors import messages
from leo_ros.sensors.bags import Bag
from leo_ros.sensors.playback import Playback
from leo_ros.sensors.transforms import pose_matrix

_ITEMS = {"fields": sensor_msgs.msg.PointField, "transforms": TransformStamped}
_TICK = 0.02
"""Seconds between two messages on /clock."""
_LONGEST_DELAY = 2.0
"""Seconds from an image's stamp to its recording, if one clock gave both."""
_SETTLE = 1.5
"""Seconds from the first subscriber to the first message. Ours subscribe anew for the QoS."""


def launch_arguments(bag: Bag) -> dict[str, str]:
    """Of agent.launch.py, for the nodes to hear this bag."""
    arguments = {"camera": "gazebo"} if bag.topics.body_axes else {}
    if bag.topics.depth:
        arguments["color_topic"] = "none"
    arguments |= {f"{role}_topic": f"/{x.lstrip('/')}" for role, x in bag.topics.names.items()}
    return arguments | {"world_frame": bag.world, "slop": str(bag.slop)}


def publish(playback: Playback, speed: float) -> Counter[str]:
    """Waits for a subscriber, then plays once. Gives the number of messages on each topic."""
    if (bag := playback.bag) is None:
        raise InputError("--publish takes a bag; for other recordings, launch with play:=PATH")
    if playback.start > bag.duration:
        raise InputError(f"the bag is only {bag.duration:.1f} s long")
    allow_large_messages()
    context = rclpy.Context()
    context.init(args=[])
    node = BaseNode("leo_replay", context=context)
    try:
        return _Player(node, bag, playback.start, speed).play(playback.end)
    except InvalidTopicNameException as error:
        raise InputError(f"a topic's name is not valid in ROS 2: {error}") from error
    finally:
        node.destroy_node()
        context.try_shutdown()


class _Player:
    def __init__(self, node: BaseNode, bag: Bag, start: float, speed: float) -> None:
        self._bag, self._start, self._speed = bag, start, speed
        self._now = start
        self._origin = bag.storage.start * 1e-9
        """The clock at the bag's first message."""
        self._clock = node.create_publisher(Clock, "/clock", 1)
        self._static = node.create_publisher(TFMessage, "/tf_static", latched(TF_DEPTH))
        moving = node.create_publisher(TFMessage, "/tf", TF_DEPTH)
        self._publishers = dict.fromkeys(bag.moving, moving) | dict.fromkeys(
            bag.fixed, self._static
        )
        for topic in set(bag.topics.names.values()):
            kind = getattr(sensor_msgs.msg, bag.kinds[topic].partition("/")[2])
            qos = latched() if kind is sensor_msgs.msg.CameraInfo else 10
            self._publishers[topic] = node.create_publisher(kind, topic, qos)

    def play(self, end: float) -> Counter[str]:
        bag = self._bag
        links = [
            convert.transform(pose_matrix(pose[:3], pose[3:]), convert.header(0, parent), child)
            for child, (parent, pose) in bag.static(self._start).items()
        ]
        self._static.publish(TFMessage(transforms=links))
        for _, recorded, message in islice(bag.records([bag.lead], self._start), 1):
            self._set_clock(recorded, message)
        self._await_subscriber()
        sent, began = Counter[str](), time.monotonic()
        for topic, recorded, message in bag.stream(self._start):
            if recorded > end:
                break
            if topic in bag.moving and recorded < self._start - 1:
                continue  # The whole history at once would overflow the subscribers' queues.
            while (wait := began + (recorded - self._start) / self._speed - time.monotonic()) > 0:
                self._tick(recorded - wait * self._speed)
                time.sleep(min(wait, _TICK))
            if topic == bag.lead:
                self._set_clock(recorded, message)
                self._tick(recorded)
            publisher = self._publishers[topic]
            publisher.publish(_native(message, publisher.msg_type()))
            sent[topic] += 1
        for publisher in self._publishers.values():
            publisher.wait_for_all_acked(Duration(seconds=2))
        return sent

    def _await_subscriber(self) -> None:
        words = " ".join(f"{key}:={quote(x)}" for key, x in launch_arguments(self._bag).items())
        launch = f"ros2 launch leo_ros agent.launch.py use_sim_time:=true {words}"
        print(f"Waiting for a subscriber, such as:\n  {printable(launch)}", file=sys.stderr)
        while not self._publishers[self._bag.lead].get_subscription_count():
            self._tick(self._start)
            time.sleep(5 * _TICK)
        time.sleep(_SETTLE)

    def _set_clock(self, recorded: float, image: Any) -> None:
        """A camera's own clock may have stamped the images. By any other they would look stale."""
        stamp = messages.seconds(image)
        if stamp and abs(stamp - self._origin - recorded) > _LONGEST_DELAY:
            self._origin = stamp - recorded

    def _tick(self, seconds: float) -> None:
        self._now = max(self._now, seconds)
        stamp = convert.header(self._origin + self._now, "").stamp
        self._clock.publish(Clock(clock=stamp))


def _native(message: Any, target: Any) -> Any:
    """Fills an rclpy message from one of rosbags, which may be of ROS 1."""
    for name in target.get_fields_and_field_types():
        value, default = getattr(message, name, None), getattr(target, name)
        value = getattr(message, name.upper()) if value is None else value
        if isinstance(default, array.array):
            value = array.array(default.typecode, np.asarray(value, default.typecode).tobytes())
        elif isinstance(value, list):
            value = [_native(each, _ITEMS[name]()) for each in value]
        elif hasattr(default, "get_fields_and_field_types"):
            value = _native(value, default)
        setattr(target, name, value)
    return target
