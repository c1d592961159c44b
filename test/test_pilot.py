"""The base's watchdog and claims, on a clock that the test moves."""

import numpy as np
import pytest

from leo_ros.nodes.settings import DriveSettings
from leo_ros.perception.occupancy import BLOCKED, CELL, FREE, Floor
from leo_ros.skills import driving
from leo_ros.skills.arm import Code, Failure
from leo_ros.skills.pilot import TICK, Pilot
from leo_ros.skills.routes import Route

DEFAULTS = DriveSettings()
LINE = np.column_stack([np.arange(1, 19, CELL), np.ones(360)])
SOURCES = ("odometry", "depth", "agent")


class Robot:
    """A pilot with the node's default settings, on wheels that keep their last twist."""

    def __init__(self):
        self.time, self.pose, self.twist = 100.0, np.array([1.0, 1.0, 0.0]), (0, 0)
        self.floor, self.route = Floor(np.full((400, 40), FREE, np.uint8)), Route(LINE, LINE[-1])
        self.claim, self.stalled = "", False
        self.pilot = Pilot(
            DEFAULTS.limits, DEFAULTS.base_watchdog, DEFAULTS.blocked_timeout, lambda: self.time
        )

    def hear(self, sources=SOURCES):
        if "odometry" in sources:
            self.pilot.hear_odometry(self.pose, self.time)
        if "depth" in sources:
            self.pilot.hear_depth(self.floor, self.time)
        if "agent" in sources:
            self.pilot.hear_agent(self.claim, self.route)

    def run(self, seconds, without=None):
        sent = []
        for _ in range(round(seconds / TICK)):
            self.time += TICK
            self.hear(set(SOURCES) - {without})
            sent.append(self.pilot.tick())
            self.twist = sent[-1] or self.twist
            if not self.stalled:
                self.pose = driving.advance(self.pose, *(TICK * np.array(self.twist)))
        return sent

    def set_off(self):
        self.hear()
        self.claim = self.pilot.begin()
        assert self.run(2)[-1] == pytest.approx((DEFAULTS.base_speed, 0))
        return self


def refusal(pilot):
    with pytest.raises(Failure) as caught:
        pilot.begin()
    return caught.value.code


def test_nothing_is_sent_without_a_route():
    robot = Robot()
    assert refusal(robot.pilot) == Code.STALE_SENSOR
    assert set(robot.run(1)) == {None}
    robot.claim, robot.route = robot.pilot.begin(), None
    robot.pilot.hear_agent("another", Route(LINE, LINE[-1]))
    robot.pilot.set_stopped(True)
    assert set(robot.run(1)) == {None}


@pytest.mark.parametrize("phase", np.linspace(0, 0.99, 8))
@pytest.mark.parametrize("source", SOURCES)
def test_a_silence_stops_the_base_within_300_ms_and_for_good(source, phase):
    robot = Robot().set_off()
    robot.time += phase * TICK  # The last message comes anywhere between two ticks.
    robot.hear()
    heard = robot.time
    robot.time -= phase * TICK
    while robot.run(TICK, without=source) != [(0, 0)]:
        assert robot.time - heard < 0.3
    assert 0.2 < robot.time - heard < 0.3
    assert robot.pilot.ended.code == (Code.BASE_FAULT if source == "agent" else Code.STALE_SENSOR)
    assert source in str(robot.pilot.ended)
    later = robot.run(3)
    assert (set(later), later[-1]) == ({(0, 0), None}, None)
    robot.set_off()


@pytest.mark.parametrize("fault", ["frozen", "nan"])
def test_useless_odometry_is_silence(fault):
    robot = Robot().set_off()
    stamp = robot.time
    for _ in range(int(0.3 / TICK)):
        message = (robot.pose, stamp) if fault == "frozen" else (robot.pose * np.nan, robot.time)
        robot.pilot.hear_odometry(*message)
        robot.run(TICK, without="odometry")
    assert (robot.twist, robot.pilot.ended.code) == ((0, 0), Code.STALE_SENSOR)


def test_odometry_that_restarts_ends_the_goal():
    robot = Robot().set_off()
    robot.pose = np.zeros(3)
    assert robot.run(TICK) == [(0, 0)]
    assert (robot.pilot.ended.code, robot.pilot.jumps) == (Code.BASE_FAULT, 1)


def test_a_stop_is_sudden_and_a_resume_does_not_set_off():
    robot = Robot().set_off()
    assert refusal(robot.pilot) == Code.BUSY
    robot.pilot.set_stopped(True)
    assert (robot.run(TICK), refusal(robot.pilot)) == ([(0, 0)], Code.STOPPED)
    robot.pilot.set_stopped(False)
    assert (set(robot.run(1)), robot.pilot.ended.code) == ({(0, 0), None}, Code.STOPPED)


def test_a_halt_keeps_the_limit_of_acceleration():
    robot = Robot().set_off()
    robot.pilot.hear_agent(robot.claim, None, halt=True)
    speeds = [DEFAULTS.base_speed, *(twist[0] for twist in robot.run(2, "agent") if twist)]
    assert (speeds[-1], robot.pilot.quiet) == (0, True)
    assert np.abs(np.diff(speeds)).max() <= DEFAULTS.base_acceleration * TICK + 1e-9


@pytest.mark.parametrize("cause", ["was blocked", "did not move"])
def test_no_progress_ends_the_goal(cause):
    robot = Robot().set_off()
    robot.stalled = cause == "did not move"
    robot.floor.cells[50] = BLOCKED
    robot.run(DEFAULTS.blocked_timeout - 1)
    assert robot.pilot.ended is None
    robot.run(6)
    assert (robot.pilot.ended.code, robot.twist) == (Code.BLOCKED, (0, 0))
    assert cause in str(robot.pilot.ended)
    assert robot.pose[0] < 2.5 - DEFAULTS.base_radius


@pytest.mark.parametrize(("distro", "stamped"), [("humble", False), ("jazzy", True)])
def test_the_twist_follows_the_distribution(monkeypatch, distro, stamped):
    monkeypatch.setenv("ROS_DISTRO", distro)
    assert DEFAULTS.stamped is stamped
    assert not DriveSettings(twist_type="Twist").stamped
