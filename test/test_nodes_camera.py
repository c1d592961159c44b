"""The camera input over DDS: it receives what it can, and says why when it cannot."""

import pytest

pytest.importorskip("leo_ros.msg", reason="needs ROS 2 and the built package: use ./leo test")

import select
import signal
import subprocess
import sys
import time

import numpy as np
from geometry_msgs.msg import TransformStamped
from rclpy.qos import qos_profile_sensor_data
from sensor_messages import SHAPE, K
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from test_files import PLY
from tf2_msgs.msg import TFMessage

from leo_ros import InputError
from leo_ros.nodes import convert
from leo_ros.nodes.base import latched
from leo_ros.nodes.camera_input import CameraInput
from leo_ros.nodes.client import Client
from leo_ros.nodes.description import describe
from leo_ros.nodes.local import Processes, private_domain
from leo_ros.nodes.probe import probe_camera
from leo_ros.nodes.settings import CameraSettings


@pytest.fixture
def client():
    with private_domain(), Client(timeout=20) as client:
        yield client


def drive(node, qos=2, color_lag=0.0, depth_frame="optical"):
    """A driver that sends its calibration only once."""
    for role in ("color", "depth"):
        publisher = node.create_publisher(CameraInfo, f"camera/{role}/camera_info", latched())
        publisher.publish(convert.camera_info(K, SHAPE, convert.header(0, "")))
    color = node.create_publisher(Image, "camera/color/image_raw", qos)
    depth = node.create_publisher(Image, "camera/depth/image_raw", qos)

    def publish():
        now = node.get_clock().now().nanoseconds * 1e-9
        pixels = np.zeros((*SHAPE, 4), np.uint8)
        color.publish(convert.image(pixels, "bgra8", convert.header(now - color_lag, "optical")))
        pixels = np.full(SHAPE, 1500, np.uint16)
        depth.publish(convert.image(pixels, "16UC1", convert.header(now, depth_frame)))

    node.every(0.05, publish)


def test_a_best_effort_driver_that_starts_later_is_heard(client):
    captures = []
    camera = CameraInput(client.node, CameraSettings("orbbec"), captures.append)
    drive(client.node, qos_profile_sensor_data)
    client.until(lambda: captures, "a capture")
    assert (captures[0].decode().frame.depth == 1.5).all()
    assert camera.problem() == ""


@pytest.mark.parametrize(
    ("settings", "driver", "cause"),
    [
        ({"camera": "zed"}, {}, "no publisher on /zed/zed_node/depth/depth_registered"),
        ({"camera": "oak"}, {}, "Published instead: /camera/color/image_raw"),
        ({"reliability": "reliable"}, {"qos": qos_profile_sensor_data}, "QoS mismatch"),
        ({}, {"color_lag": 1000}, "s apart"),
        ({"world_frame": "odom"}, {}, "missing transform from 'optical' to 'odom'"),
        ({}, {"depth_frame": "infrared"}, "not registered to colour"),
        ({"masks_topic": "silent"}, {}, "/silent has a publisher, but no message"),
    ],
)
def test_the_reason_for_no_data_is_named(client, settings, driver, cause):
    captures = []
    drive(client.node, **driver)
    client.node.create_publisher(Image, "silent", 1)
    settings = CameraSettings(**{"camera": "orbbec", **settings})
    camera = CameraInput(client.node, settings, captures.append)
    client.until(lambda: cause in camera.problem(), cause)
    assert not captures


def test_a_topic_of_another_type_is_named(client):
    with Client() as driver:
        driver.node.create_publisher(PointCloud2, "points", 1)
        camera = CameraInput(client.node, CameraSettings(depth_topic="points"), print)
        client.until(lambda: "/points carries" in camera.problem(), "the diagnosis")
        assert "PointCloud2, not sensor_msgs/msg/Image" in camera.problem()


def test_a_backlog_of_transforms_is_taken_in_one_round(client):
    captures = []
    CameraInput(client.node, CameraSettings("cloud", world_frame="odom"), captures.append)
    clouds = client.node.create_publisher(PointCloud2, "camera/points", 1)
    transforms = client.node.create_publisher(TFMessage, "/tf", 100)
    for stamp in range(1, 91):
        link = TransformStamped(header=convert.header(stamp / 100, "odom"), child_frame_id="lidar")
        transforms.publish(TFMessage(transforms=[link]))
    clouds.publish(PointCloud2(header=convert.header(0.9, "lidar")))
    rounds = []
    client.until(lambda: rounds.append(1) or captures, "a capture")
    assert len(rounds) < 30


def test_whole_images_reach_a_reader_that_was_held_up(client):
    """Fast DDS's default shared memory would keep less than one of them."""
    code = """
import rclpy, sys
from sensor_msgs.msg import Image
rclpy.init()
node, received = rclpy.create_node("reader"), []
qos = rclpy.qos.QoSProfile(depth=5, reliability=rclpy.qos.ReliabilityPolicy.BEST_EFFORT)
node.create_subscription(Image, "large", received.append, qos)
while sum(image.height > 1 for image in received) < 3:
    rclpy.spin_once(node)
    if len(received) == 1:
        print(flush=True)
rclpy.shutdown()
"""
    publisher = client.node.create_publisher(Image, "large", 5)
    pixels, header = np.zeros((480, 640), np.float32), convert.header(0, "")
    greeting = client.node.every(0.1, lambda: publisher.publish(Image(height=1)))
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as reader:
        try:
            client.until(lambda: select.select([reader.stdout], [], [], 0)[0], "the reader")
            greeting.cancel()
            time.sleep(0.5)  # Else it may be stopped inside a lock that the writer needs.
            reader.send_signal(signal.SIGSTOP)
            for _ in range(3):
                publisher.publish(convert.image(pixels, "32FC1", header))
            reader.send_signal(signal.SIGCONT)
            assert reader.wait(20) == 0
        finally:
            reader.kill()


def test_a_played_cloud_arrives_unchanged(tmp_path):
    (tmp_path / "it's a: cloud.ply").write_text(PLY)
    perception, _, player = describe({"play": str(tmp_path / "it's a: cloud.ply")})
    with private_domain():
        with pytest.raises(InputError, match="no publisher on /camera/points"):
            probe_camera(0.1, **perception.parameters)
        with Processes([player]) as processes, Client(watch=processes.check) as client:
            client.until(lambda: client.diagnostics, "the player")
            frame = probe_camera(10, **perception.parameters)
    assert frame.points.tolist() == [[0.5, 0, 1], [0, -0.25, 2]]
    assert frame.colors.tolist() == [[255, 0, 0], [0, 0, 255]]


def test_a_stalled_node_counts_its_missed_ticks(client):
    calls = []
    client.node.every(0.02, lambda: calls.append(time.sleep(0.2 * (not calls))))
    client.until(lambda: len(calls) > 1, "a second tick")
    assert client.node.missed_ticks >= 9
