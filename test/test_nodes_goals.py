"""Goals for a server that is slow or restarts. Our own action stands in for Nav2's, over DDS."""

import pytest

pytest.importorskip("leo_ros.msg", reason="needs ROS 2 and the built package: use ./leo test")

import sys
import time
from types import SimpleNamespace

import numpy as np
from rclpy.action import ActionServer, CancelResponse
from rclpy.callback_groups import ReentrantCallbackGroup

from leo_ros.action import Navigate
from leo_ros.nodes.client import Client
from leo_ros.nodes.local import private_domain
from leo_ros.nodes.settings import DriveSettings
from leo_ros.nodes.wheels import Nav2
from leo_ros.skills.arm import Code
from leo_ros.skills.pilot import Pilot
from leo_ros.skills.routes import Route


class Rig(Client):
    def __init__(self):
        super().__init__(timeout=60)
        self.pilot = Pilot(DriveSettings().limits, clock=lambda: 0.0)
        self.pilot.hear_odometry(np.zeros(3), 1.0)
        self.pilot.hear_depth(None, 0.0)
        self.wheels = Nav2(self.node, DriveSettings(), self.pilot, SimpleNamespace(frame_id="odom"))
        self.wheels._kind = SimpleNamespace(Goal=lambda pose: Navigate.Goal())
        self.serve()

    def serve(self):
        self.goals = []
        self.server = ActionServer(
            self.node,
            Navigate,
            "navigate_to_pose",
            lambda handle: handle.end() or Navigate.Result(),
            callback_group=ReentrantCallbackGroup(),
            handle_accepted_callback=self.goals.append,
            cancel_callback=lambda _: CancelResponse.ACCEPT,
        )
        self.until(lambda: not self.wheels.problem(), "the server")

    def head_for(self, x):
        claim = self.pilot.claim if self.pilot.driving else self.pilot.begin()
        self.pilot.hear_agent(claim, Route(np.array([[x, 0.0]]), np.array([x + 1, 0.0])))
        self.wheels.tick()

    def ticking(self, condition):
        self.until(lambda: self.wheels.tick() or condition(), "the wheels")

    def end(self, number, how):
        self.ticking(lambda: len(self.goals) > number)
        goal = self.goals[number]
        goal.end = getattr(goal, how)
        goal.execute()


@pytest.fixture
def rig(monkeypatch):
    monkeypatch.setitem(sys.modules, "nav2_msgs.action", SimpleNamespace(NavigateToPose=Navigate))
    with private_domain(), Rig() as rig:
        yield rig
        rig.server.destroy()
        rig.wheels.close()


def test_only_the_newest_goals_result_counts(rig):
    rig.head_for(1)
    rig.ticking(lambda: rig.goals)
    rig.head_for(2)
    rig.end(0, "abort")
    rig.end(1, "succeed")
    rig.ticking(lambda: not rig.wheels.busy)
    assert rig.wheels.reached and rig.pilot.ended is None
    rig.head_for(3)
    rig.end(2, "abort")
    rig.ticking(lambda: rig.pilot.ended)
    assert rig.pilot.ended.code == Code.UNREACHABLE and not rig.wheels.reached


def test_a_goal_that_is_stopped_before_its_acceptance_is_canceled(rig):
    rig.head_for(1)
    rig.pilot.set_stopped(True)
    rig.ticking(lambda: rig.goals and rig.goals[0].is_cancel_requested)
    assert rig.wheels.busy
    rig.end(0, "canceled")
    rig.ticking(lambda: not rig.wheels.busy)


def test_a_goal_that_a_restarted_server_never_had_does_not_keep_the_base_busy(rig):
    rig.head_for(1)
    rig.ticking(lambda: rig.goals and rig.wheels._newest.accepted)
    asked = time.monotonic() + 0.2  # For the result, which this server then never gives.
    rig.ticking(lambda: time.monotonic() > asked)
    rig.server.destroy()
    rig.serve()  # Between two ticks, as DDS may not notice a crash for 20 s.
    rig.pilot.set_stopped(True)
    rig.ticking(lambda: not rig.wheels.busy)
    assert not rig.goals
