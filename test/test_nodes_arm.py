"""The closed loop over DDS: perception, agent and simulator, each in its own process."""

import pytest

pytest.importorskip("leo_ros.msg", reason="needs ROS 2 and the built package: use ./leo test")

from dataclasses import replace
from typing import ClassVar

import numpy as np
from geometry_msgs.msg import PoseStamped
from std_srvs.srv import SetBool
from tf2_msgs.msg import TFMessage

from leo_ros import msg
from leo_ros.msg import Status
from leo_ros.nodes import convert
from leo_ros.nodes.base import latched
from leo_ros.nodes.camera_output import CameraOutput
from leo_ros.nodes.faults.rigs import FIRST_START, INSTRUCTION, ArmRig
from leo_ros.sensors.messages import seconds
from leo_ros.sensors.transforms import TransformBuffer
from leo_ros.sim.camera import Camera, look_at
from leo_ros.sim.demo import CAMERA, demo_episode
from leo_ros.sim.tabletop import Tabletop, make_body
from leo_ros.skills.geometry import offset_matrix
from leo_ros.srv import ArmCommand, NewEpisode

pytestmark = pytest.mark.ros
ARM_IN_MAP = offset_matrix(np.array([1.0, -2.0, 0.7, 0, 0, 0.6]))
"""The map is not in the arm's frame, so every goal here needs the transform."""
FAST, REAL_TIME = {"execute": True, "speed": 50}, {"execute": True}
RED_BLOCK = np.array([0.64, -0.12, 0.0225])


def in_map(frame):
    return replace(frame, camera_to_world=ARM_IN_MAP @ frame.camera_to_world, frame_id="odom")


class Rig(ArmRig):
    """Its simulator starts with the first test, which says with which options."""

    ARGUMENTS: ClassVar = {
        "arm": "sim", "world_frame": "odom", "rate": 2, "scene_timeout": FIRST_START,
        "max_scene_age": 8, "watchdog": 2, "map_file": "",
    }  # fmt: skip

    def boot(self):
        self.timeout, self.options, self.own_frame, self._own_camera = FIRST_START, None, None, None
        self.follow(msg.Load, "leo/held", latched())
        self.follow(msg.Episode, "leo/sim/episode", latched())
        self.follow(PoseStamped, "leo/pick_pose")
        self.node.create_subscription(msg.ArmState, "leo/arm/state", self._on_state, latched())
        self._static = self.node.create_publisher(TFMessage, "/tf_static", latched())
        self.start("perception")
        self.start("agent")

    def _on_state(self, state):
        self.last["leo/arm/state"] = state
        if self.own_frame:
            self._own_camera.publish(self.own_frame, seconds(state))

    def hang_arm_under(self, parent):
        link = convert.transform(ARM_IN_MAP, convert.header(0, parent), "world")
        self._static.publish(TFMessage(transforms=[link]))

    def begin(self, options, task="demo", **episode):
        """A new world and an empty map. The simulator restarts only if its options change."""
        if options != self.options:
            self.end()
            self.start("simulator", **options)
            self.options, self.last = options, {}
            self.next("joint_states")
        self.own_frame = None
        self.hang_arm_under("odom")
        self.resume()
        self.call(SetBool, "leo/sim/camera", data=True)
        started = convert.require(
            self.call(NewEpisode, "leo/sim/new_episode", task=task, **episode)
        )
        self.remap(seconds(started.episode))
        return started.episode

    def end(self):
        self.processes.stop(*{"simulator"} & set(self.processes.running))
        self.options = self.own_frame = None

    def remap(self, since):
        """Stamps from a simulator that has gone may lie in the future."""
        self.until(lambda: since < seconds(self.scene) <= self.simulated_time + 1, "a new frame")
        self.reset()
        now = self.after(0)
        self.until(lambda: seconds(self.scene) > now, "the new map")

    def show(self, *bodies):
        """Replaces the simulator's camera with a view of these."""
        self.call(SetBool, "leo/sim/camera", data=False)
        camera = Camera(look_at((1.3, 0.4, 0.7), (0.65, 0.4, 0)))
        self.own_frame = in_map(camera.render(Tabletop(bodies))[0])
        self._own_camera = self._own_camera or CameraOutput(self.node, self.own_frame)
        self.remap(self.after(0.5))

    def score(self):
        now = self.after(0)
        self.until(lambda: seconds(self.last["leo/sim/episode"]) >= now, "the score")
        return self.last["leo/sim/episode"]

    def reach(self, stage):
        """The handle of a goal that has just come to that stage."""
        stages = []
        handle = self.send_goal(INSTRUCTION, feedback=lambda news: stages.append(news.stage))
        ended = handle.get_result_async()
        self.until(lambda: stage in stages or ended.done(), stage)
        assert stage in stages, ended.result().result.status
        return handle

    def command(self, command, **fields):
        return self.call(ArmCommand, "leo/arm/command", command=command, claim="test", **fields)

    def things(self):
        """Each object's centre in the arm's frame, by its name."""
        to_arm = np.linalg.inv(ARM_IN_MAP)[:3]
        return [
            (f"{thing.color} {thing.label}", to_arm @ [*thing.center, 1])
            for thing in convert.scene_from_message(self.scene).objects
        ]


@pytest.fixture(scope="module")
def rig():
    with Rig.running() as rig:
        yield rig
        rig.require_quiet_logs(*rig.processes.running)


def refused(rig, instruction, code):
    before, result = rig.position(0.2), rig.manipulate(instruction)
    assert (result.status.code, result.steps) == (code, 0), result.status.message
    assert result.status.message
    assert rig.position(0.2) == pytest.approx(before, abs=1e-3)
    return result


def holds_the_block(rig):
    """The arm stands still, and its sensor still says that it holds: else it forgets the load."""
    assert rig.position(0.3) == pytest.approx(rig.position(0.7), abs=1e-3)
    held = rig.last["leo/held"]
    assert (held.object.color, held.object.label, held.header.frame_id) == ("red", "block", "world")
    return held.object.id


def puts_it_back(rig):
    assert rig.put_back().status == Status()
    now = rig.after(0)
    rig.until(lambda: seconds(rig.scene) > now, "a look")
    (block,) = (center for name, center in rig.things() if name.startswith("red"))
    assert block == pytest.approx(RED_BLOCK, abs=0.01)
    assert (rig.last["leo/held"].object.id, len(rig.scene.objects)) == (0, 7)


def test_by_default_a_goal_is_only_planned(rig):
    rig.begin({})
    result = refused(rig, INSTRUCTION, Status.PLANNED)
    assert (result.primitive, result.pick.header.frame_id) == (result.PICK_PLACE, "world")
    assert convert.numbers(result.pick.pose.position) == pytest.approx(RED_BLOCK, abs=0.03)
    assert rig.last["leo/pick_pose"] == result.pick
    before = rig.position(0.2)
    convert.require(rig.command("claim"))
    for command in ("move", "slide", "park", "grasp", "release"):
        assert "execute is off" in rig.command(command, pose=result.pick.pose).status.message
    rig.command("free")
    assert rig.position(0.2) == pytest.approx(before, abs=1e-3)


@pytest.mark.parametrize(("task", "seed"), [("bowls", 1000), ("piles", 1001), ("packing", 1003)])
def test_an_episode(rig, task, seed, request):
    meshes = request.getfixturevalue("shared_data") / "meshes" / "ycb" if task == "packing" else ""
    episode = rig.begin(FAST, task, split="unseen", seed=seed, meshes=str(meshes))
    left, news = episode.max_steps, []
    while episode.instruction and left:
        result = rig.manipulate(episode.instruction, feedback=news.append, max_steps=left)
        assert (result.status, result.held_id, result.steps > 0) == (Status(), 0, True)
        left, episode = left - result.steps, rig.score()
    assert episode.reward > 0.9 if task == "packing" else episode.reward == 1
    handling = (
        ["push"] if task == "piles" else ["grasp", "attach", "lift", "move", "place", "detach"]
    )
    stages = ["look", "decide", "approach", *handling, "retreat", "park"]
    assert list(dict.fromkeys(each.stage for each in news)) == stages
    assert (news[-1].pick, news[-1].steps) == (result.pick, result.steps)
    assert all(center[2] < 0.2 and np.hypot(*center[:2]) > 0.15 for _, center in rig.things())


def test_a_gripper_picks_a_block_up_and_puts_it_back(rig):
    rig.begin(FAST, gripper=True)
    result = rig.manipulate("pick up the red block")
    assert (result.status, result.held_id) == (Status(), holds_the_block(rig))
    assert (rig.last["leo/arm/state"].tool, rig.last["leo/held"].width > 0.045) == ("gripper", True)
    puts_it_back(rig)


def test_nothing_moves_for_a_target_that_is_absent_ambiguous_or_out_of_reach(rig):
    rig.begin(FAST)
    cube = (0.045,) * 3
    rig.show(
        make_body(1, "block", "red", cube, (0.82, 0.55)),
        make_body(2, "block", "blue", cube, (0.6, 0.68)),
        make_body(3, "bowl", "green", (0.15, 0.15, 0.058), (0.6, 0.25)),
    )
    refused(rig, INSTRUCTION, Status.UNREACHABLE)
    refused(rig, "put the blue block in the green bowl", Status.OUTSIDE_WORKSPACE)
    refused(rig, "put the block in the green bowl", Status.AMBIGUOUS)
    refused(rig, "put the banana in the green bowl", Status.NOT_FOUND)
    refused(rig, "How many bowls are there?", Status.INVALID_INPUT)
    rig.hang_arm_under("elsewhere")
    rig.after(1)
    assert "missing transform" in refused(rig, INSTRUCTION, Status.WRONG_FRAME).status.message


def test_bad_requests_leave_the_simulator_running(rig):
    rig.begin(FAST)
    for fields in ({"task": "juggling"}, {"task": "packing", "meshes": "/no/such/folder"}):
        assert rig.call(NewEpisode, "leo/sim/new_episode", **fields).status.code != Status.OK
    before, down = rig.position(0.2), (1, 0, 0, 0)
    assert rig.command("park").status.code == Status.ARM_FAULT  # Without a claim.
    convert.require(rig.command("claim"))
    for command, fields, code in [
        ("dance", {}, Status.INVALID_INPUT),
        ("grasp", {}, Status.INVALID_INPUT),
        ("release", {"width": float("nan")}, Status.INVALID_INPUT),
        ("move", {"pose": convert.pose((np.nan, 0, 0.2), down)}, Status.INVALID_INPUT),
        ("move", {"pose": convert.pose((0.5, 0, -0.1), down)}, Status.OUTSIDE_WORKSPACE),
    ]:
        assert rig.command(command, **fields).status.code == code
    rig.command("free")
    assert rig.position(0.2) == pytest.approx(before, abs=1e-3)


def test_without_the_camera_the_arm_ends_its_motion_and_begins_no_other(rig):
    rig.begin(REAL_TIME)
    handle = rig.reach("approach")
    rig.call(SetBool, "leo/sim/camera", data=False)
    assert rig.manipulate(INSTRUCTION).status.code == Status.BUSY
    assert rig.ask("How many bowls are there?").status.code == Status.OK
    result = rig.finish(handle)
    assert (result.status.code, result.steps, result.held_id) == (Status.STALE_SCENE, 1, 0)
    refused(rig, "put the blue block in the green bowl", Status.STALE_SCENE)


def test_a_cancel_while_holding_keeps_the_load_and_the_arm_out_of_the_map(rig):
    rig.begin(REAL_TIME)
    handle = rig.reach("lift")
    known = {thing.id for thing in rig.scene.objects}
    handle.cancel_goal_async()
    result = rig.finish(handle)
    assert (result.status.code, result.held_id) == (Status.CANCELED, holds_the_block(rig))
    frames = rig.scene.frames
    rig.until(lambda: rig.scene.frames > frames + 3, "frames with the arm in view")
    # The arm's shadow may cut a flat mark out of the table, but nothing solid may appear.
    assert {thing.id for thing in rig.scene.objects if thing.size.z > 0.004} <= known
    assert refused(rig, INSTRUCTION, Status.HOLDING).held_id == result.held_id
    puts_it_back(rig)


def test_a_stop_halts_the_arm_until_it_is_resumed(rig):
    rig.begin(REAL_TIME)
    parked, handle = rig.position(0.2), rig.reach("approach")
    rig.until(lambda: abs(rig.last["joint_states"].position[0] - parked[0]) > 0.05, "motion")
    rig.stop()
    rig.resume()  # This must not let the goal go on.
    assert rig.finish(handle).status.code == Status.STOPPED
    assert rig.position(0.3) == pytest.approx(rig.position(0.5), abs=1e-3)
    rig.stop()
    refused(rig, INSTRUCTION, Status.STOPPED)
    assert rig.put_back().status.code == Status.STOPPED
    rig.resume()
    assert (rig.manipulate(INSTRUCTION).status, rig.score().reward) == (Status(), 1)


def test_when_the_agent_dies_the_arm_halts_and_keeps_its_load(rig):
    rig.begin(REAL_TIME)
    rig.reach("lift")
    rig.kill("agent")
    rig.start("agent")
    rig.until(lambda: not rig.last["leo/arm/state"].moving, "the watchdog")
    holds_the_block(rig)

    # A line that takes longer than the watchdog, for a client that sends no heartbeat.
    transforms = TransformBuffer()
    rig.node.create_subscription(TFMessage, "/tf", transforms.add, 100)
    convert.require(rig.command("claim"))
    start = rig.command("read").pose
    far = convert.pose((0.2, 0.6, 0.45), convert.numbers(start.orientation))
    assert "heartbeat" in rig.command("slide", pose=far).status.message
    there = rig.command("read")
    rig.command("free")
    tip = convert.numbers(there.pose.position)
    assert there.holding and start.position.y + 0.02 < tip[1] < 0.55
    now = rig.after(0.3)
    rig.after(0.3)
    assert transforms.lookup("world", "tool_tip", now)[:3, 3] == pytest.approx(tip, abs=0.003)

    rig.until(lambda: "leo_agent" in str(rig.node.get_node_names()), "the new agent")
    puts_it_back(rig)


def test_an_arm_that_was_mapped_before_its_node_spoke_is_forgotten(rig):
    def at_base():
        return any(np.hypot(*center[:2]) < 0.1 for _, center in rig.things())

    rig.end()
    rig.processes.stop("perception")
    rig.scene = msg.Scene()
    rig.start("perception")
    frame = in_map(demo_episode().world.render(CAMERA)[0])
    camera = CameraOutput(rig.node, frame)
    timer = rig.node.every(0.3, lambda: camera.publish(frame, 0.5))
    rig.hang_arm_under("odom")
    rig.until(at_base, "the arm's base as an object", 120)
    timer.cancel()
    rig.start("simulator")
    rig.until(lambda: rig.scene.objects and not at_base(), "a map without it", 120)
    assert len(rig.scene.objects) == 7


def test_without_the_arm_node_a_goal_says_so(rig):
    rig.end()
    assert rig.manipulate(INSTRUCTION).status.code == Status.NO_ARM
    assert rig.navigate("go to the bowl").status.code == Status.NO_BASE
