"""Our transform buffer against tf2's, where that is installed."""

import pytest

pytest.importorskip("tf2_py", reason="needs tf2_py, which the ROS wheels do not have")

from contextlib import suppress

import numpy as np
import tf2_py as tf2
from geometry_msgs.msg import TransformStamped
from rclpy.serialization import deserialize_message
from rclpy.time import Time
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore
from scipy.spatial.transform import Rotation
from tf2_msgs.msg import TFMessage

from leo_ros.sensors.transforms import MissingTransform, TransformBuffer, components, pose_matrix

EPOCH = 1_700_000_000 * 10**9


class Both:
    def __init__(self):
        self.ours, self.theirs = TransformBuffer(), tf2.BufferCore()
        self.frames, self.stamps = set(), []
        self.found = self.refused = 0

    def add(self, message, static):
        self.ours.add(message, static)
        for link in message.transforms:
            (self.theirs.set_transform_static if static else self.theirs.set_transform)(link, "")
            self.frames |= {link.header.frame_id.lstrip("/"), link.child_frame_id.lstrip("/")}
            if not static:
                self.stamps.append(Time.from_msg(link.header.stamp).nanoseconds)

    def lookup(self, target, source, at):
        with suppress(tf2.TransformException):
            return self.theirs.lookup_transform_core(target, source, Time(nanoseconds=at))

    def compare(self, rng):
        """Any two frames: at a recent stamp, between two, or in the future."""
        target, source = map(str, rng.choice(sorted(self.frames), 2))
        at = self.stamps[-rng.integers(min(len(self.stamps), 200)) - 1]
        at += int(rng.choice([0, rng.integers(-200, 200) * 10**6]))
        # Ours keeps seconds as floats, and so takes stamps within a microsecond for the same.
        links = (self.lookup(target, source, at + slack) for slack in (0, -1000, 1000))
        if (link := next(filter(None, links), None)) is None:
            with pytest.raises(MissingTransform):
                self.ours.lookup(target, source, at / 10**9)
            self.refused += 1
        else:
            expected = pose_matrix(*np.split(components(link.transform), [3]))
            assert self.ours.lookup(target, source, at / 10**9) == pytest.approx(expected, abs=1e-4)
            self.found += 1


@pytest.mark.parametrize("seed", range(3))
def test_two_trees_with_late_messages_and_quaternions_of_either_sign(seed):
    rng, both = np.random.default_rng(seed), Both()
    parents = {child: rng.integers(child) for child in range(1, 9)} | {10: 9}
    speeds = rng.normal(size=(11, 2, 3))
    for tick in range(600):
        child = int(rng.choice(list(parents)))
        at = (tick - 7 * rng.integers(3)) / 40 * (child % 3 > 0)
        link = TransformStamped(child_frame_id=f"f{child}")
        link.header.frame_id = f"/f{parents[child]}"
        link.header.stamp = Time(nanoseconds=EPOCH + round(at * 1e9)).to_msg()
        t, q = link.transform.translation, link.transform.rotation
        t.x, t.y, t.z = np.sin(speeds[child, 0] * (at + 1)).tolist()
        turn = Rotation.from_rotvec(speeds[child, 1] * (at + 1)).as_quat() * rng.choice([-1, 1])
        q.x, q.y, q.z, q.w = turn.tolist()
        both.add(TFMessage(transforms=[link]), static=child % 3 == 0)
        if tick > 30:
            both.compare(rng)
    assert both.found > 100 and both.refused > 100


def test_a_real_robots_recording(shared_data):
    rng, both, store = np.random.default_rng(0), Both(), get_typestore(Stores.ROS2_JAZZY)
    with AnyReader([shared_data / "bags" / "jsk_watercan.bag"]) as bag:
        topics = [each for each in bag.connections if each.topic in ("/tf", "/tf_static")]
        for connection, _, raw in bag.messages(topics):
            data = bytes(store.ros1_to_cdr(raw, "tf2_msgs/msg/TFMessage"))
            both.add(deserialize_message(data, TFMessage), connection.topic == "/tf_static")
            if both.stamps:
                both.compare(rng)
    assert both.found > 20 and both.refused
