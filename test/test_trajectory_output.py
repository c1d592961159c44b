"""The checks round a trajectory, over DDS, with a controller that accepts it and never ends."""

import pytest

pytest.importorskip("leo_ros.msg", reason="needs ROS 2 and the built package: use ./leo test")
pytest.importorskip("control_msgs", reason="needs control_msgs, which the ROS wheels do not have")

from types import SimpleNamespace

from control_msgs.action import FollowJointTrajectory
from rclpy.action import ActionServer, CancelResponse
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.duration import Duration
from ros_tools import aside
from sensor_msgs.msg import JointState
from std_msgs.msg import String
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from leo_ros.nodes import convert
from leo_ros.nodes.client import Client
from leo_ros.nodes.joint_input import JointInput
from leo_ros.nodes.local import private_domain
from leo_ros.nodes.trajectory_output import TrajectoryOutput
from leo_ros.skills.arm import Failure

CONTROLLERS = {
    "controller_names": ["arm"],
    "arm.type": "FollowJointTrajectory",
    "arm.joints": ["elbow"],
    "arm.action_ns": "follow",
}


@pytest.fixture
def rig():
    with private_domain(), Client(timeout=60) as client:
        node, goals = client.node, []
        node.parameter = lambda name, default: CONTROLLERS.get(name.partition(".")[2], default)
        joints = node.create_publisher(JointState, "joint_states", 10)

        def tick():
            header = convert.header(node.now(), "")
            joints.publish(JointState(header=header, name=["elbow"], position=[0.0]))
            for goal in goals:
                if goal.is_cancel_requested:
                    goal.execute()

        node.every(0.02, tick)
        server = ActionServer(
            node,
            FollowJointTrajectory,
            "arm/follow",
            lambda goal: goal.canceled() or FollowJointTrajectory.Result(),
            callback_group=ReentrantCallbackGroup(),
            handle_accepted_callback=goals.append,
            cancel_callback=lambda _: CancelResponse.ACCEPT,
        )
        output = TrajectoryOutput(node, JointInput(node), ["elbow"])
        aside(client, output.joints)

        def execute(start, seconds, halt=bool):
            points = [
                JointTrajectoryPoint(positions=[x], time_from_start=Duration(seconds=t).to_msg())
                for x, t in ((start, 0), (1.0, seconds))
            ]
            path = JointTrajectory(joint_names=["elbow"], points=points)
            aside(client, lambda: output.execute(path, halt))

        yield SimpleNamespace(node=node, goals=goals, execute=execute)
        server.destroy()


def test_a_path_that_starts_elsewhere_is_not_sent(rig):
    with pytest.raises(Failure, match="has moved since"):
        rig.execute(0.05, 1)
    assert not rig.goals


def test_a_trajectory_that_overruns_is_canceled(rig):
    with pytest.raises(Failure, match="took over"):
        rig.execute(0.0, 0.1)
    assert [goal.is_active for goal in rig.goals] == [False]


def test_moveits_stop_event_cancels_the_trajectory(rig):
    events = rig.node.create_publisher(String, "trajectory_execution_event", 10)
    rig.node.every(0.05, lambda: rig.goals and events.publish(String(data="stop")))
    with pytest.raises(Failure, match="ended early"):
        rig.execute(0.0, 100)
    assert [goal.is_active for goal in rig.goals] == [False]
