"""Navigation over DDS: perception, agent, base and house, each in its own process.

The simulated base keeps its last twist for ever, so only the base node can have stopped it.
"""

import pytest

pytest.importorskip("leo_ros.msg", reason="needs ROS 2 and the built package: use ./leo test")

import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import PIL.Image
from nav_msgs.msg import OccupancyGrid, Path
from sensor_msgs.msg import Image
from std_srvs.srv import SetBool, Trigger

from leo_ros import msg
from leo_ros.msg import Status
from leo_ros.nodes import base_messages, convert
from leo_ros.nodes.arm_server import ArmServer
from leo_ros.nodes.base import latched
from leo_ros.nodes.client import Client
from leo_ros.nodes.faults.rigs import BaseRig
from leo_ros.nodes.house_demo import _Recorder
from leo_ros.nodes.settings import ArmSettings, DriveSettings
from leo_ros.sim.arm import SimArm
from leo_ros.sim.demo import demo_episode
from leo_ros.sim.house import make_house
from leo_ros.sim.rover import CAMERA
from leo_ros.skills import driving
from leo_ros.srv import ArmCommand, ClaimBase, MapFile

pytestmark = pytest.mark.ros
PATIENCE, SEED, WATCHDOG = 600, 1001, 2.0
"""The watchdog is long, for a busy machine; test_pilot.py times the default."""
ARGUMENTS = {
    "base": "sim", "execute": True, "seed": SEED, "world_frame": "map", "house_rate": 5,
    "base_radius": 0.17, "base_speed": 0.6, "base_acceleration": 1.0, "base_turn_speed": 1.5,
    "base_watchdog": WATCHDOG, "max_scene_age": 10,
}  # fmt: skip
"""`map` is both shifted from `odom` and the house's own frame, so every route needs /tf."""
ENDLESS = "go to the toilet"
"""This house has none."""


class Rig(BaseRig):
    ARGUMENTS = ARGUMENTS
    CHECKS = "leo_base: base", "leo_agent: base", "leo_agent: scene", "leo_agent: model"

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.twists = []
        self.follow(msg.BaseState, "leo/base/state")
        self.follow(OccupancyGrid, "leo/occupancy", latched())
        self.follow(Path, "leo/route", latched())
        kind = base_messages.twist_kind(DriveSettings())
        self.node.create_subscription(kind, "cmd_vel", self._on_twist, 1000)

    def _on_twist(self, message):
        twist = getattr(message, "twist", message)
        self.twists.append((twist.linear.x, twist.angular.z))

    def drive(self):
        """The handle of a goal that has the base moving now."""
        self.twists.clear()
        handle = self.set_off(ENDLESS)
        ended = handle.get_result_async()
        self.until(lambda: (self.twists and self.speed > 0.3) or ended.done(), "motion")
        assert not ended.done(), ended.result().result.status
        return handle

    @property
    def speed(self):
        return max(map(abs, self.twists[-1]))

    def stops(self):
        """The last twist is zero, nothing follows it, and the robot stands."""
        self.until(lambda: not self.next("leo/base/state").driving, "the stop", WATCHDOG + 10)
        self.stays()
        assert self.speed == 0

    def stays(self):
        before, count = self.position(0.4), len(self.twists)
        assert (tuple(self.position(0.4)), len(self.twists)) == (tuple(before), count)

    def ends(self, handle, code, words=""):
        status = self.finish(handle).status
        assert (status.code, words in status.message) == (code, True), status.message


@pytest.fixture(scope="module")
def rig():
    with Rig.running() as rig:
        yield rig
        assert rig.is_well("leo_house: world"), "it has collided"
        rig.require_quiet_logs(*rig.processes.running)


def test_without_a_goal_nothing_is_published(rig):
    for text, options in [("", {}), ("How many beds are there?", {}), (ENDLESS, {"timeout": -1})]:
        rig.ends(rig.set_off(text, **options), Status.INVALID_INPUT)
    rig.stays()
    assert (rig.node.count_publishers("cmd_vel"), rig.twists) == (1, [])


def test_a_thing_out_of_view_is_found_and_faced(rig, tmp_path):
    news, demo = [], _Recorder(rig)
    rig.until(lambda: len(demo.newest) > 1, "the demo's topics")
    result = rig.navigate(
        "go to the armchair", feedback=lambda each: news.append(each) or demo.on_feedback(each)
    )
    demo.save("go to the armchair", tmp_path / "a.png", tmp_path / "a.gif")
    assert demo.shots[-1].stage == "arrived at the armchair"
    assert PIL.Image.open(tmp_path / "a.gif").n_frames > 5
    assert (result.status, result.label) == (Status(), "armchair")
    rig.stops()
    pose = rig.position()
    (chair,) = (body for body in make_house(SEED).bodies if body.category == "armchair")
    assert chair.distance(pose[:2]) < 1
    assert abs(driving.bearing(pose, chair.bounds[:, :2].mean(axis=0))) < 0.4
    assert base_messages.pose_from_message(result.pose.pose)[:2] == pytest.approx(pose[:2], abs=0.1)
    assert (news[0].stage, news[0].object_id, news[-1].stage) == ("look", 0, "arrived")
    left = [each.distance_remaining for each in news if each.object_id == result.object_id]
    assert left[0] > 0.5 > 0.1 > left[-1]
    assert (np.abs(rig.twists) <= (0.6, 1.5)).all()

    assert convert.scene_from_message(rig.scene).glimpse is None  # Only action tokens need it.
    grid = rig.last["leo/occupancy"]  # Read as the message's definition says.
    spot = pose[:2] - convert.numbers(grid.info.origin.position)[:2]
    x, y = (spot / grid.info.resolution).astype(int)
    column = np.array(grid.data)[x :: grid.info.width]
    assert (grid.header.frame_id, column[y], set(column[y:])) == ("map", 0, {-1, 0, 100})


def test_a_cancel_and_a_timeout_stop_the_base(rig):
    handle = rig.drive()
    handle.cancel_goal_async()
    rig.ends(handle, Status.CANCELED)
    rig.stops()
    assert not rig.last["leo/route"].poses
    rig.ends(rig.set_off(ENDLESS, timeout=0.7), Status.TIMEOUT)
    rig.stops()


@pytest.mark.parametrize(("sensor", "word"), [("camera", "depth"), ("odometry", "odometry")])
def test_when_a_sensor_dies_the_base_stops_and_stays(rig, sensor, word):
    handle = rig.drive()
    rig.call(SetBool, f"leo/sim/{sensor}", data=False)
    rig.ends(handle, Status.STALE_SENSOR, word)
    rig.call(SetBool, f"leo/sim/{sensor}", data=True)
    rig.stops()
    rig.await_health()


def test_depth_with_next_to_nothing_in_it_stops_the_base(rig):
    depth = np.full((CAMERA.height, CAMERA.width), np.nan, np.float32)
    depth[:20] = np.where(np.arange(CAMERA.width) < 20, 5, np.nan)
    publisher = rig.node.create_publisher(Image, "camera/depth/image_raw", 2)

    def publish():
        header = convert.header(rig.simulated_time, "camera_optical_frame")
        publisher.publish(convert.image(depth, "32FC1", header))

    handle = rig.drive()
    rig.call(SetBool, "leo/sim/camera", data=False)
    timer = rig.node.every(0.2, publish)
    rig.ends(handle, Status.STALE_SENSOR, "of the depth is valid")
    timer.cancel()
    rig.call(SetBool, "leo/sim/camera", data=True)
    rig.stops()
    rig.await_health()


def test_a_stop_holds_until_a_resume_which_does_not_set_off(rig):
    handle = rig.drive()
    rig.ends(rig.set_off(ENDLESS), Status.BUSY)
    rig.stop()
    rig.resume()
    rig.ends(handle, Status.STOPPED)
    rig.stops()
    rig.stop()
    rig.ends(rig.set_off(ENDLESS), Status.STOPPED)
    rig.resume()


def test_an_arm_and_a_base_share_the_stop_and_take_turns(rig):
    """The arm's server runs in this process, since the house has no arm."""

    def arm(command):
        return rig.call(ArmCommand, "leo/arm/command", command=command, claim="test").status.code

    def serves_the_stop():
        return any(service.srv_name.endswith("leo/stop") for service in host.node.services)

    with Client() as host, ThreadPoolExecutor(1) as pool, ThreadPoolExecutor(1) as spinner:
        host.node.now = lambda: 1.0  # An arm on wall time would hold up the map in simulated time.
        settings, done = ArmSettings(execute=True, watchdog=PATIENCE), []
        server = ArmServer(host.node, SimArm(demo_episode().world), settings, pool)
        assert serves_the_stop()
        spinner.submit(host.until, lambda: done, "the test", PATIENCE)
        try:
            rig.until(lambda: not serves_the_stop(), "the arm's node to yield leo/stop")
            assert arm("claim") == Status.OK
            handle = rig.drive()
            rig.until(lambda: server._base.driving, "the base's state")
            assert arm("park") == Status.BUSY
            assert rig.call(Trigger, "leo/stop").success
            assert arm("park") == Status.STOPPED
            rig.ends(handle, Status.STOPPED)
            assert rig.call(Trigger, "leo/resume").success
            rig.until(lambda: not server._base.driving, "the base's state")
            assert [arm("free"), arm("claim"), arm("release")] == [Status.OK] * 3
            rig.position(0.3)
            rig.ends(rig.set_off(ENDLESS), Status.BUSY, "arm")
            arm("free")
        finally:
            done.append(True)
    rig.stops()


def test_the_map_outlives_its_node(rig, tmp_path):
    def things():
        return {thing.id: thing.label for thing in rig.scene.objects}

    def file(verb, path):
        return rig.call(MapFile, f"leo/{verb}_map", path=str(path)).status

    def restart():
        rig.scene = msg.Scene()
        rig.start("perception")
        rig.until(lambda: rig.scene.frames and not rig.scene.unlabelled, "the saved map")

    rig.call(SetBool, "leo/sim/camera", data=False)
    rig.position(1)
    rig.until(lambda: not rig.scene.unlabelled, "labels")
    before, grid = things(), rig.last["leo/occupancy"]
    assert "armchair" in before.values()
    assert file("save", tmp_path / "copy.map") == Status()
    rig.processes.stop("perception")
    rig.last.pop("leo/occupancy")
    restart()
    assert things() == before
    assert rig.until(lambda: rig.last.get("leo/occupancy"), "the grid").data == grid.data

    (tmp_path / "notes").write_text("mine")
    for verb, path in [("save", "notes"), ("load", "notes"), ("load", "absent")]:
        assert file(verb, tmp_path / path).code == Status.INVALID_INPUT
    assert "robot.map.1" in rig.call(Trigger, "leo/reset").message
    rig.until(lambda: not things(), "an empty map")
    assert file("load", tmp_path / "copy.map").code == Status.OK
    rig.until(lambda: things() == before, "the copy")
    rig.call(SetBool, "leo/sim/camera", data=True)
    rig.until(lambda: rig.scene.frames > 2, "frames that fit the map")
    rig.await_health()


def test_a_base_node_that_is_shut_down_stops_the_base_and_its_successor_only_plans(rig):
    handle = rig.drive()
    rig.processes.running["drive"].send_signal(signal.SIGHUP)  # As when an ssh session is lost.
    rig.processes.stop("drive")
    rig.ends(handle, Status.NO_BASE)
    rig.stays()
    assert rig.speed == 0
    rig.twists.clear()
    rig.start("drive", execute=False)
    rig.await_health()
    rig.ends(rig.set_off(ENDLESS), Status.PLANNED)
    claim = convert.require(rig.call(ClaimBase, "leo/base/claim")).state.claim
    commands = rig.node.create_publisher(msg.BaseCommand, "leo/base/command", 1)
    command = msg.BaseCommand(claim=claim, route=1, frame_id="odom", points=[9.0, 9.0])
    rig.until(
        lambda: commands.publish(command) or rig.next("leo/base/state").status.code, "its end"
    )
    assert "execute is off" in rig.last["leo/base/state"].status.message
    assert (bool(rig.last["leo/route"].poses), rig.twists) == (True, [])
    rig.processes.stop("drive")
    rig.start("drive")
    rig.await_health()


def test_when_the_agent_dies_the_base_stops(rig):
    rig.drive()
    rig.kill("agent")
    rig.stops()
    status = rig.last["leo/base/state"].status
    assert (status.code, "heartbeat" in status.message) == (Status.BASE_FAULT, True)
