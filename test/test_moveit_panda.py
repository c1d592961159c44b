"""Real MoveIt with the simulated Panda, from the camera to the fingers, where it is installed."""

import pytest
from ros_tools import PATIENT, aside, require_packages, running

pytest.importorskip("leo_ros.msg", reason="needs ROS 2 and the built package: use ./leo test")
pytest.importorskip("mujoco", reason="needs the extra sim")

import signal
from contextlib import contextmanager
from itertools import count
from types import SimpleNamespace

import numpy as np
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState
from test_geometry import down

from leo_ros import msg
from leo_ros.nodes import convert
from leo_ros.nodes.base import latched
from leo_ros.nodes.client import Client
from leo_ros.nodes.description import NodeDescription
from leo_ros.nodes.local import Processes, private_domain
from leo_ros.nodes.remote_arm import RemoteArm
from leo_ros.skills.arm import Failure
from leo_ros.skills.geometry import Box

require_packages("moveit_py", "moveit_resources_panda_moveit_config", "ros2launch")

OWN_LAUNCH_FILE = """
from ament_index_python import get_package_share_directory
from launch import LaunchDescription
from launch.actions import IncludeLaunchDescription
from launch_ros.actions import SetRemap

def generate_launch_description():
    ours = get_package_share_directory("leo_ros") + "/launch/moveit.launch.py"
    given = dict(robot="panda", execute="true", use_sim_time="true", watchdog="10")
    include = IncludeLaunchDescription(ours, launch_arguments=given.items())
    return LaunchDescription([SetRemap("joint_states", "relayed"), include])
"""


@contextmanager
def panda(arguments=""):
    command = f"launch leo_ros panda_sim.launch.py execute:=true rate:=2 {PATIENT} {arguments}"
    command += " force_timeout:=2"
    with private_domain(), running(command) as launch, Client("sim", timeout=400) as client:
        cell = SimpleNamespace(client=client, arm=RemoteArm(client.node), launch=launch, joints=[])
        node = client.node
        node.create_subscription(JointState, "joint_states", cell.joints.append, 10)
        node.create_subscription(
            msg.Episode, "leo/sim/episode", lambda score: setattr(cell, "score", score), latched()
        )
        client.until(lambda: cell.arm.present or "has died" in launch.log(), "the arm node")
        assert cell.arm.present
        since = node.now() + 3  # Perception starts a new map once it knows where the arm is.
        client.until(lambda: convert.stamp_seconds(client.scene.header.stamp) > since, "a map")
        yield cell


@pytest.fixture(scope="module")
def table():
    with panda("velocity_scale:=0.4") as cell:
        yield cell


def greatest_force(client):
    client.diagnostics.clear()
    status = client.until(lambda: client.diagnostics.get("/sim/leo_panda: world"), "diagnostics")
    return float(status.values[0].value)


def test_it_plans_round_a_mapped_bottle(table):
    client, arm = table.client, table.arm
    start, end = (down(0.35, y, 0.1, yaw=np.pi / 2) for y in (0.02, 0.24))
    scene, halfway = convert.scene_from_message(client.scene), (start.position + end.position) / 2
    assert min(Box.of(item).distance(halfway) for item in scene.objects) == 0

    def work():
        with arm.claimed():
            arm.prepare(scene, [], None)
            arm.move(start, bool)
            arm.move(end, bool)
            assert arm.pose().position == pytest.approx(end.position, abs=0.003)
            arm.park(bool)

    aside(client, work)
    assert greatest_force(client) == 0


def test_a_stop_halts_it_on_its_way_and_then_it_puts_the_block_in_the_bowl(table):
    client, text, stages = table.client, "put the red block in the green bowl", []
    goal = client.send_goal(text, feedback=lambda news: stages.append(news.stage))
    result = goal.get_result_async()
    client.until(lambda: "move" in stages or result.done(), "the load to be lifted")
    client.until(lambda: abs(table.joints[-1].velocity[0]) > 0.02 or result.done(), "motion")
    client.stop()
    stopped = client.finish(goal)
    assert stopped.status.code == msg.Status.STOPPED and stopped.held_id, stopped.status.message
    table.joints.clear()
    client.until(lambda: len(table.joints) > 25, "half a second")
    assert np.ptp([state.position for state in table.joints], axis=0).max() < 2e-3
    client.resume()
    assert (returned := client.put_back().status).code == msg.Status.OK, returned.message
    assert table.score.reward == 0

    assert (done := client.manipulate(text).status).code == msg.Status.OK, done.message
    assert table.score.reward == 1


def test_it_opens_a_drawer():
    with panda("task:=chest velocity_scale:=0.2 workspace:=0.15,-0.7,0.05,1,0.7,0.9") as cell:
        opened = cell.client.manipulate("open the top drawer").status
        assert opened.code == msg.Status.OK and cell.score.reward == 1, opened.message


def test_a_free_move_stops_at_a_table_that_is_higher_than_it_was_told():
    command = "launch leo_ros moveit.launch.py robot:=panda execute:=true watchdog:=10"
    wrong = "support:=-1,-1,1,1,-0.3", "workspace:=0,-1,-0.3,1,1,1"
    with (
        private_domain(),
        Processes([NodeDescription("panda", {"rate": 0.1})]),
        running(command, *wrong, "force_topic:=wrench", "force_timeout:=2"),
        Client(timeout=300) as client,
    ):
        arm = RemoteArm(client.node)
        client.until(lambda: arm.present, "the arm node")

        def work():
            with arm.claimed():
                with pytest.raises(Failure, match="met something"):
                    arm.move(down(0.1, -0.5, -0.15), bool)
                assert arm.pose().position[2] == pytest.approx(0, abs=0.03)
                arm.park(bool)

        aside(client, work)


def test_remapped_and_in_simulated_time_it_outlives_its_driver_and_halts_on_a_signal(tmp_path):
    (own := tmp_path / "own.launch.py").write_text(OWN_LAUNCH_FILE)
    driver = NodeDescription("panda", {"use_sim_time": True, "rate": 0.1})
    with (
        private_domain(),
        Processes([driver]) as processes,
        running("launch", str(own)) as launch,
        Client(timeout=300) as client,
    ):
        node, arm, ticks, states = client.node, RemoteArm(client.node), count(1, 0.02), []
        clock = node.create_publisher(Clock, "/clock", 1)
        relay = node.create_publisher(JointState, "relayed", 10)

        def pass_on(state):
            states.append(state)
            relay.publish(state)

        node.create_subscription(JointState, "joint_states", pass_on, 10)
        node.every(0.02, lambda: clock.publish(Clock(clock=convert.header(next(ticks), "").stamp)))
        client.until(lambda: arm.present, "the arm node")
        assert node.count_subscribers("joint_states") == 1

        def interrupted(process, number, fault):
            """A whole move, then one that the signal cuts short. Gives the joints at that time."""
            signalled = []

            def send():
                if not signalled and np.abs(states[-1].velocity).max() > 0.05:
                    signalled.append(np.array(states[-1].position))
                    process.send_signal(number)
                return False

            with arm.claimed():
                arm.move(goal := down(0.3, -0.3, 0.4), bool)
                assert arm.pose().position == pytest.approx(goal.position, abs=0.003)
                with pytest.raises(Failure, match=fault):
                    arm.move(down(0.4, 0.3, 0.4), send)
            return signalled[0]

        dying = processes.running["panda"]
        aside(client, lambda: interrupted(dying, signal.SIGKILL, "gives no new position"))
        health = "leo_moveit_arm: arm"
        client.until(lambda: "no new position" in client.diagnostics[f"/{health}"].message, health)
        processes.start(driver)
        client.until(lambda: client.is_well(health), "the recovery")
        first = len(states)
        client.until(lambda: len(states) > first + 50, "a second")
        assert np.ptp([state.position for state in states[first:]], axis=0).max() < 2e-3

        (ours,) = launch.process.children()
        then = aside(client, lambda: interrupted(ours, signal.SIGTERM, "stopped|did not answer"))
        client.until(lambda: np.abs(states[-1].velocity).max() < 0.01, "rest")
        assert np.abs(states[-1].position - then).max() < 0.3
