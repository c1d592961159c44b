"""A bag gives the live nodes what it gives a replay."""

from dataclasses import replace

import numpy as np
import pytest
import sensor_messages as build

pytest.importorskip("leo_ros.msg", reason="needs ROS 2 and the built package: use ./leo test")

from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import PointCloud2

from leo_ros import Agent, read
from leo_ros.evaluation.replay.session import Session
from leo_ros.evaluation.replay.tasks import TasksFile
from leo_ros.nodes import bag_player, convert
from leo_ros.nodes.client import Client
from leo_ros.nodes.description import describe
from leo_ros.nodes.local import Processes, private_domain
from leo_ros.sensors import messages
from leo_ros.sensors.playback import Playback
from leo_ros.sensors.recorder import Recorder


def test_a_tum_sequence_gives_the_same_objects_offline_and_live(shared_data, tmp_path):
    with Recorder(tmp_path / "bag") as recorder:
        for n, frame in enumerate(read(shared_data / "rooms" / "tum_fr3_cabinet")):
            if n % 3 == 0:
                recorder.write(replace(frame, stamp=1000 + n / 3))
    with Playback(tmp_path / "bag", start=2) as playback:
        offline = Session(Agent(), playback, TasksFile()).run()
        bag, stream = playback.bag, playback.bag.stream

        def in_step(start):
            """A node drops frames when it is short of time, so the player waits for it."""
            client.until(lambda: hears(client), "the node")
            count = 0
            for record in stream(start):
                yield record
                count += record.topic == bag.lead
                client.until(lambda count=count: client.scene.frames == count, f"frame {count}")

        bag.stream = in_step
        perception, _ = describe(bag_player.launch_arguments(bag) | {"scene_rate": 50}, True)
        with (
            private_domain(),
            Processes([perception]) as processes,
            Client(timeout=300, watch=processes.check) as client,
        ):
            client.until(lambda: client.node.count_subscribers(bag.lead), "a subscriber")
            sent = bag_player.publish(playback, speed=100)
            client.until(lambda: labels(client) == labels(offline), "the same labels")
            clocks = client.node.get_subscriptions_info_by_topic("/clock")
    assert sent[bag.lead] == len(offline.times) == 18 and len(clocks) == 1
    assert "cabinet" in labels(offline).values()
    live = convert.scene_from_message(client.scene).objects
    for ours, theirs in zip(offline.scene.objects, live, strict=True):
        assert [*theirs.center, *theirs.size] == pytest.approx([*ours.center, *ours.size], abs=1e-5)


def test_the_only_frame_of_a_realsense_bag_reaches_the_node(shared_data):
    """Its one colour image is older than the depth, and its stamps are the camera's uptime."""
    path, clocks = shared_data / "bags" / "realsense_depth_color.bag", []
    (frame,) = read(path)
    (offline := Agent()).observe(frame)
    with Playback(path) as playback:

        def once_heard(start, stream=playback.bag.stream):
            client.until(lambda: hears(client) and clocks, "the node")
            return stream(start)

        playback.bag.stream = once_heard
        perception, _ = describe(bag_player.launch_arguments(playback.bag), True)
        with (
            private_domain(),
            Processes([perception]) as processes,
            Client(timeout=300, watch=processes.check) as client,
        ):
            client.node.create_subscription(Clock, "/clock", clocks.append, 1)
            bag_player.publish(playback, speed=1)
            client.until(lambda: client.scene.frames, "a frame")
    live = convert.scene_from_message(client.scene)
    assert live.stamp == pytest.approx(frame.stamp)
    assert convert.stamp_seconds(clocks[-1].clock) == pytest.approx(frame.stamp, abs=1)
    centres = [np.array([x.center for x in s.objects]) for s in (live, offline.scene(look=False))]
    assert centres[0] == pytest.approx(centres[1], abs=1e-5)


def hears(client):
    camera = client.diagnostics.get("/leo_perception: camera")
    return camera and "no publisher" not in camera.message


def labels(owner):
    return {thing.id: thing.label for thing in owner.scene.objects}


def test_a_cloud_of_a_bag_becomes_a_ros_message():
    xyz, rgb = np.arange(12.0).reshape(4, 3), np.full((4, 3), 9)
    points, colors = messages.cloud(bag_player._native(build.cloud(xyz, rgb), PointCloud2()))
    assert (points == xyz).all() and (colors == rgb).all()
