"""The real nodes, in their own processes, over DDS."""

import pytest

pytest.importorskip("leo_ros.msg", reason="needs ROS 2 and the built package: use ./leo test")

import time
from dataclasses import fields, replace

import numpy as np
from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import Image
from visualization_msgs.msg import MarkerArray

from leo_ros.msg import Status
from leo_ros.nodes import convert
from leo_ros.nodes.base import ERROR, OK
from leo_ros.nodes.camera_output import CameraOutput
from leo_ros.nodes.client import Client
from leo_ros.nodes.description import describe
from leo_ros.nodes.local import Processes, private_domain
from leo_ros.perception.scene import Scene, SceneObject
from leo_ros.sensors import messages
from leo_ros.sim.camera import Camera
from leo_ros.sim.tabletop import demo_scene

PATIENCE = 600
"""Seconds. A first run downloads and exports the base models."""
INSTRUCTION = "put the red block in the green bowl"
OWN_CAMERA = {"camera": "orbbec", "world_frame": "world"}
"""The topics of CameraOutput, without the simulator and its clock."""
BODIES = {f"{body.color} {body.category}": body for body in demo_scene().bodies}


def ids(scene):
    return {thing.id for thing in scene.objects}


def camera_status(client, cause):
    def status():
        latest = client.diagnostics.get("/leo_perception: camera")
        return latest if latest and cause in latest.message else None

    return client.until(status, f"the diagnosis {cause!r}", 120)


def receive(client, kind, topic):
    """The list into which a topic's messages will go."""
    received = []
    client.node.create_subscription(kind, topic, received.append, 1)
    return received


def test_a_scene_survives_its_message():
    rng = np.random.default_rng(0)
    full = SceneObject(
        7, *rng.random((2, 3)), np.array([0, 0, 0.6, 0.8]), rng.random((5, 3), np.float32),
        rng.integers(256, size=(5, 3), dtype=np.uint8), "mug", "red", rng.random(8, np.float32),
    )  # fmt: skip
    bare = replace(full, id=8, colors=None, embedding=None)
    scene = Scene((full, bare), Camera().pose, 12.5, "odom")
    back = convert.scene_from_message(convert.scene_to_message(scene))
    assert (back.stamp, back.frame_id) == (12.5, "odom")
    np.testing.assert_allclose(back.viewpoint, scene.viewpoint, atol=1e-9)
    for sent, received in zip(scene.objects, back.objects, strict=True):
        for item in fields(SceneObject):
            np.testing.assert_equal(getattr(received, item.name), getattr(sent, item.name))


@pytest.fixture(scope="class")
def system():
    """One perception and one agent node. The test is their camera, so that it can misbehave."""
    perception, agent = describe(OWN_CAMERA | {"scene_timeout": PATIENCE})
    with (
        private_domain(),
        Processes([perception, agent]) as processes,
        Client(timeout=PATIENCE, watch=processes.check) as client,
    ):
        client.good = client.frame = Camera(noise=0.001).render(demo_scene())[0]
        client.camera = CameraOutput(client.node, client.good)
        client.node.every(0.2, lambda: client.frame and client.camera.publish(client.frame))
        client.first = client.ask("How many bowls are there?")
        yield client
        processes.stop("perception", "agent")
        assert "Traceback" not in processes.log("perception") + processes.log("agent")


@pytest.fixture
def client(system):
    system.frame, start = system.good, time.time()
    system.until(lambda: messages.seconds(system.scene) > start, "a fresh scene")
    return system


class TestTabletop:
    def test_a_question_right_after_the_start_waits_for_labels(self, client):
        assert client.first.status.code == Status.OK, client.first.status.message
        assert "two" in client.first.answer.lower() or "2" in client.first.answer
        labels = {thing.id: thing.label for thing in client.scene.objects}
        assert [labels[id] for id in client.first.object_ids] == ["bowl", "bowl"]

    def test_an_instruction_becomes_stamped_poses(self, client):
        picks, places = (receive(client, PoseStamped, f"leo/{n}_pose") for n in ("pick", "place"))
        client.ask("What is on the table?")  # Lets the subscriptions connect.
        result = client.manipulate(INSTRUCTION)
        assert (result.status.message, result.primitive) == ("", result.PICK_PLACE)
        for stamped, name in ((result.pick, "red block"), (result.place, "green bowl")):
            assert stamped.header.frame_id == "world"
            position = convert.numbers(stamped.pose.position)
            assert position[:2] == pytest.approx(BODIES[name].position[:2], abs=0.04)
        client.until(lambda: picks and places, "the stamped poses", 20)
        assert (picks, places) == ([result.pick], [result.place])

    def test_failures_have_named_codes(self, client):
        for text in ("", " \n", "bowl " * 1_000_000):
            assert client.ask(text).status.code == Status.INVALID_INPUT
            assert client.manipulate(text).status.code == Status.INVALID_INPUT
        absent = client.manipulate("put the banana in the green bowl")
        assert (absent.status.code, absent.primitive) == (Status.NOT_FOUND, "")
        assert client.ask("What is it?", object_id=9999).status.code != Status.OK
        futures = [client.send_question("How many bowls are there?") for _ in range(4)]
        assert all(client.result(f, "an answer").answer == client.first.answer for f in futures)

    def test_markers_overlay_and_diagnostics(self, client):
        markers = receive(client, MarkerArray, "leo/markers")
        overlays = receive(client, Image, "leo/overlay")
        client.until(lambda: markers and overlays, "markers and an overlay", 60)
        boxes = [marker for marker in markers[-1].markers if marker.ns == "boxes"]
        assert {box.id for box in boxes} == ids(client.scene)
        assert all(convert.numbers(box.scale).min() > 0 for box in boxes)
        assert {edge.object_id for edge in client.scene.relations} == ids(client.scene)
        assert 0 < (messages.color(overlays[-1]) != client.good.rgb).mean() < 0.5
        assert camera_status(client, "mapping in 'world'").level == OK

    @pytest.mark.parametrize(
        "cause", ["no valid reading", "mismatched sizes", "intrinsics", "encoding", "truncated"]
    )
    def test_bad_frames_are_reported_and_leave_the_map_intact(self, client, cause, monkeypatch):
        good, before, build = client.good, ids(client.scene), convert.image

        def damaged(pixels, encoding, header):
            image = build(pixels, "made_up" if cause == "encoding" else encoding, header)
            image.data = image.data[: 1000 if cause == "truncated" else None]
            return image

        monkeypatch.setattr(convert, "image", damaged)
        client.frame = {
            "no valid reading": replace(good, depth=good.depth * np.nan),
            "mismatched sizes": replace(good, rgb=good.rgb[:100]),
            "intrinsics": replace(good, K=0 * good.K),
        }.get(cause, good)
        assert camera_status(client, cause).level == ERROR
        assert client.ask("How many bowls are there?").answer == client.first.answer
        monkeypatch.undo()
        client.frame, frames = good, client.scene.frames
        client.until(lambda: client.scene.frames > frames + 1, "recovery")
        assert ids(client.scene) == before

    def test_a_single_bad_frame_is_reported_too(self, client):
        client.frame = None
        client.camera.publish(replace(client.good, K=-client.good.K))
        camera_status(client, "intrinsics are unusable (fx=-")
        client.frame = client.good
        status = camera_status(client, "mapping in 'world'")
        assert int({item.key: item.value for item in status.values}["rejected"]) > 0

    def test_without_the_camera_it_answers_but_does_not_act(self, client):
        client.frame = None
        camera_status(client, "no message has arrived for")
        assert client.ask("How many bowls are there?").answer == client.first.answer
        result = client.manipulate(INSTRUCTION)
        assert (result.status.code, result.primitive) == (Status.STALE_SCENE, "")

    def test_a_reset_empties_the_map_and_a_waiting_goal_can_be_canceled(self, client):
        client.frame = None
        camera_status(client, "no message has arrived for")
        client.reset()
        client.until(lambda: not client.scene.frames, "the empty scene", 20)
        assert not client.scene.objects
        client.ask("")  # By its answer, the agent node has had that scene too.
        handle = client.send_goal(INSTRUCTION)
        client.result(handle.cancel_goal_async(), "the cancellation")
        outcome = client.result(handle.get_result_async(), "the result")
        assert outcome.result.status.code == Status.CANCELED
        client.frame = client.good
        assert client.manipulate(INSTRUCTION).status.code == Status.OK


def test_outside_masks_replace_the_segmenter_and_the_robot_is_left_out():
    frame, truth = Camera().render(demo_scene())
    block, bowl = BODIES["red block"], BODIES["green bowl"]
    masks = {
        "masks": (np.isin(truth, [block.id, bowl.id]) * truth).astype(np.uint8),
        "robot": (truth == bowl.id).astype(np.uint8),
    }
    arguments = OWN_CAMERA | {"masks_topic": "masks", "self_mask_topic": "robot"}
    with (
        private_domain(),
        Processes(describe(arguments)[:1]) as processes,
        Client(timeout=PATIENCE, watch=processes.check) as client,
    ):
        camera = CameraOutput(client.node, frame)
        publishers = {topic: client.node.create_publisher(Image, topic, 2) for topic in masks}

        def publish():
            header = camera.publish(frame)
            for topic, publisher in publishers.items():
                publisher.publish(convert.image(masks[topic], "mono8", header))

        client.node.every(0.1, publish)
        client.until(lambda: client.scene.frames > 5, "a scene")
        (thing,) = convert.scene_from_message(client.scene).objects
    assert thing.center == pytest.approx(block.position, abs=0.03)


def test_a_walk_round_a_real_cabinet_gives_one_cabinet(shared_data):
    source = str(shared_data / "rooms" / "tum_fr3_cabinet")
    perception, _, player = describe({"play": source, "rate": 4, "ending": "stop"})
    centre = np.array([-1.53, 0.46, 0.3])
    seen_there = set()

    def objects():
        return convert.scene_from_message(client.scene).objects

    def there():
        """The hall's far walls hold other things; the floor round the cabinet is bare."""
        return [thing for thing in objects() if np.linalg.norm(thing.center - centre) < 0.6]

    def finished():
        seen_there.update(thing.id for thing in there())
        playback = client.diagnostics.get("/leo_player: playback")
        return playback and playback.message == "finished" and not client.scene.unlabelled

    with (
        private_domain(),
        Processes([perception, player]) as processes,
        Client(timeout=PATIENCE, watch=processes.check) as client,
    ):
        client.until(finished, "the end of the recording")
    (cabinet,) = (thing for thing in objects() if "cabinet" in thing.label)
    assert seen_there == {thing.id for thing in there()} == {cabinet.id}
    assert cabinet.size == pytest.approx([0.8, 0.5, 0.6], abs=0.1)
