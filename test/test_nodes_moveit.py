"""The MoveIt arm node: its tools over DDS and, where MoveIt is installed, a mock Panda."""

import pytest

pytest.importorskip("leo_ros.msg", reason="needs ROS 2 and the built package: use ./leo test")

import signal
import subprocess
import time
from contextlib import ExitStack
from dataclasses import replace
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
from geometry_msgs.msg import Vector3, WrenchStamped
from ros_tools import aside, require_packages
from sensor_msgs.msg import JointState
from std_msgs.msg import Bool
from std_srvs.srv import SetBool
from test_geometry import down, item

from leo_ros.errors import InputError
from leo_ros.nodes import arm_messages, convert
from leo_ros.nodes.client import Client
from leo_ros.nodes.description import describe_arm
from leo_ros.nodes.gripper import Switch, is_gripping
from leo_ros.nodes.joint_input import JointInput
from leo_ros.nodes.local import Processes, private_domain
from leo_ros.nodes.moveit_arm import MoveItArm
from leo_ros.nodes.remote_arm import RemoteArm
from leo_ros.nodes.settings import MoveItSettings, parse
from leo_ros.perception.scene import Scene
from leo_ros.skills.arm import Code, Failure, Load, Workspace
from leo_ros.skills.manipulation import Action
from leo_ros.skills.sequence import Sequence


@pytest.fixture
def client():
    with private_domain(), Client() as client:
        yield client


@pytest.mark.skipif(find_spec("moveit") is not None, reason="moveit_py is installed")
def test_without_moveit_py_the_node_says_so():
    with private_domain(), Processes([describe_arm("panda", {})[0]]) as processes:
        assert processes.running["moveit_arm"].wait(120) == 1
        log = processes.log("moveit_arm")
    assert "this node needs moveit_py" in log and "Traceback" not in log


def test_a_gripper_keeps_its_size_on_its_way_to_the_agent():
    settings = parse(MoveItSettings, describe_arm("panda", {})[0].parameters)

    arm = SimpleNamespace(tool=settings.make_tool(), workspace=Workspace((0, 0, 0), (1, 1, 2)))
    tool, _, workspace = arm_messages.read_arm(arm_messages.describe_arm(arm))
    assert (tool, tool.opening, workspace) == (arm.tool, 0.08, arm.workspace)


@pytest.mark.parametrize(
    ("closed", "gap", "gripping"),
    [(True, 0.04, True), (True, 0.001, False), (False, 0.04, False), (None, 0.04, True),
     (None, 0.08, False), (None, 0.0, False)],
)  # fmt: skip
def test_fingers_grip_if_they_stopped_on_something(closed, gap, gripping):
    assert is_gripping(closed, gap, 0.08) == gripping


def test_a_suction_cup_trusts_its_sensor_and_reports_its_faults(client):
    node, _ = describe_arm("ur", {"tool_offset": "0 0 0.1 0 0 0"})
    cup = Switch(client.node, parse(MoveItSettings, node.parameters))
    pump = {"on": False, "sealed": False, "works": True}

    def switch(request, response):
        response.success, response.message = pump["works"], "no air"
        pump["on"] = request.data if pump["works"] else pump["on"]
        return response

    client.node.create_service(SetBool, "vacuum/switch", switch)
    sensor = client.node.create_publisher(Bool, "vacuum/sealed", 1)
    timer = client.node.every(
        0.02, lambda: sensor.publish(Bool(data=pump["on"] and pump["sealed"]))
    )
    for pump["sealed"] in (False, True):
        aside(client, cup.close)
        assert (pump["on"], aside(client, cup.holding)) == (True, pump["sealed"])
    pump["works"] = False
    with pytest.raises(Failure, match="refused: no air"):
        aside(client, lambda: cup.open(0))
    pump["works"] = True
    aside(client, lambda: cup.open(0))
    assert (pump["on"], aside(client, cup.holding)) == (False, False)
    timer.cancel()
    with pytest.raises(Failure, match="No message comes on vacuum/sealed"):
        aside(client, lambda: time.sleep(0.5) or cup.holding())


def test_joint_states_count_only_while_their_stamps_move_on(client):
    joints, publisher = (
        JointInput(client.node),
        client.node.create_publisher(JointState, "joint_states", 1),
    )
    state, live = JointState(name=["b", "a"], position=[2.0, 1.0]), [True]

    def publish():
        state.header.stamp.sec += live[0]
        publisher.publish(state)

    client.node.every(0.02, publish)
    client.until(lambda: state.header.stamp.sec > 10, "some messages")
    assert aside(client, lambda: joints.next(["a", "b"])).tolist() == [1, 2]
    live[0] = False
    with pytest.raises(Failure, match="no new position of a"):
        aside(client, lambda: [joints.next(["a"]) for _ in range(10)])


class Rail:
    """In place of MoveIt's cell: a stiff arm on a handle that runs 6 degrees off the x axis."""

    joint_names, boxes, attached = tuple(range(7)), None, None
    WAY, STIFFNESS = np.array([-np.cos(0.105), np.sin(0.105), 0]), 50_000

    def __init__(self, client, sign, **options):
        self.at, self.worst, self.live = np.zeros(3), 0.0, True
        self.client, self.sign = client, sign
        self.sensor = client.node.create_publisher(WrenchStamped, "wrench", 1)
        client.node.every(0.005, self.publish)
        # A busy machine may hold this process up for longer than a robot's would.
        node, _ = describe_arm("panda", {"execute": True, "force_timeout": 1.5} | options)
        settings = replace(parse(MoveItSettings, node.parameters), tool="spatula", tool_size="")
        self.arm = MoveItArm(client.node, settings, self)
        self.arm.load, self.arm.holding = Load(None, None, None, 0, 0, jointed=True), lambda: True

    def force(self):
        return self.STIFFNESS * (self.WAY * (self.at @ self.WAY) - self.at)

    def publish(self):
        message = WrenchStamped(header=convert.header(0, "sensor"))
        message.wrench.force = convert.vector(Vector3, self.sign * self.force() @ self.rotation(""))
        if self.live:
            self.sensor.publish(message)

    def rotation(self, link):
        return np.array([[0, 1.0, 0], [-1, 0, 0], [0, 0, 1]])

    def furnish(self, boxes, attached):
        pass

    def joints(self):
        return self.at

    def tip(self, joints):
        return down(*joints)

    def straight_path(self, start, goal, load, reach):
        return np.linspace(start, goal.position, 12)[1:], goal.position

    def execute(self, trajectory, halt):
        for position in trajectory:
            if halt():
                return
            self.at = position
            self.worst = max(self.worst, np.linalg.norm(self.force()))
            self.arm._wrist.settle() if self.live else time.sleep(0.3)

    def pull(self, halt=bool):
        aside(self.client, lambda: self.arm._wrist.tare())
        aside(self.client, lambda: self.arm.follow([down(0, 0, 0), down(-0.1, 0, 0)], halt))


@pytest.mark.parametrize("sign", [1, -1])
def test_the_moveit_arm_follows_the_rail_that_it_feels(client, sign):
    rail = Rail(client, sign, force_topic="wrench", force_scale=sign)
    rail.pull()
    assert rail.at == pytest.approx(0.1 * rail.WAY, abs=0.002) and rail.worst < 40


def test_the_moveit_arm_gives_up_with_a_sensor_that_is_mirrored_silent_or_absent(client):
    mirrored = Rail(client, -1, force_topic="wrench")
    with pytest.raises(Failure) as caught:
        mirrored.pull()
    assert caught.value.code == Code.JAMMED and mirrored.worst < 120
    mirrored.live = False

    silent = Rail(client, 1, force_topic="wrench")

    def fail_on_the_way():
        silent.live &= bool(silent.at[0] > -0.03)
        return False

    with pytest.raises(Failure, match="no usable force"):
        silent.pull(fail_on_the_way)
    assert silent.at[0] > -0.05

    numb = Rail(client, 1)
    with pytest.raises(Failure, match="Set force_topic"):
        numb.arm.prepare(Scene(), [], numb.arm.load)


@pytest.fixture
def panda(client):
    """ros2_control's mock hardware, whose fingers close on nothing, and the arm node."""
    pytest.importorskip("moveit.planning", reason="needs moveit_py")
    require_packages(
        "moveit_resources_panda_moveit_config", "controller_manager", "moveit_ros_move_group"
    )
    with ExitStack() as stack:
        for command in (
            "moveit_resources_panda_moveit_config demo.launch.py",
            "leo_ros moveit.launch.py robot:=panda execute:=true grip_sensor:=none watchdog:=5",
        ):
            process = subprocess.Popen(["ros2", "launch", *command.split()])
            stack.callback(process.wait, 60)
            stack.callback(process.send_signal, signal.SIGINT)
        yield


def test_moveit_picks_halts_and_places(client, panda):
    arm = RemoteArm(client.node)
    client.until(lambda: arm.present, "the arm node")
    scene = Scene((item((0.5, 0, 0.02), (0.04, 0.04, 0.04)),), frame_id="panda_link0")
    action = Action("pick_place", down(0.5, 0, 0.01), down(0.45, 0.2, 0.015), 1, None, 0.06)
    stages = []

    def work():
        sequence = Sequence(arm, bool, stages.append)
        with arm.claimed():
            sequence.run(action, scene, poses := sequence.prepare(action, scene))
            assert arm.pose().position == pytest.approx(poses[2].position, abs=0.003)
            soon = time.monotonic() + 4
            with pytest.raises(Failure) as caught:
                arm.slide(down(0.45, -0.3, 0.3), lambda: time.monotonic() > soon)
            assert caught.value.code == Code.CANCELLED
            halted = arm.pose().position
            time.sleep(0.5)
            assert arm.pose().position == pytest.approx(halted, abs=1e-3)
            assert 0.01 < np.linalg.norm(halted - poses[2].position) < 0.4

    aside(client, work)
    assert stages == ["approach", "grasp", "attach", "lift", "move", "place", "detach", "retreat"]


def test_a_cups_travel_may_be_left_out():
    def tool(size):
        node, *_ = describe_arm("ur", {"tool_offset": "0 0 0.1 0 0 0", "tool_size": size})
        return parse(MoveItSettings, node.parameters).make_tool()

    assert (tool("0.01").travel, tool("0.01, 0.012").travel) == (0.004, 0.012)
    with pytest.raises(InputError, match="tool_size must be 1 or 2 numbers"):
        tool("0.01 0.01 0.01")
