"""When a mobile base may move: its claims, its watchdog and its stop. Needs no ROS."""

from __future__ import annotations

import math
import time
import uuid
from collections.abc import Callable

import numpy as np

from leo_ros.perception.occupancy import Floor
from leo_ros.skills import driving
from leo_ros.skills.arm import Code, Failure
from leo_ros.skills.driving import Driver, Limits
from leo_ros.skills.routes import Route

TICK = 0.04
"""Seconds between two twists."""
WATCHDOG = 0.25
_ZEROS = 5
"""Twists of zero that end a drive, in case one is lost."""
_PROGRESS = (0.1, 0.3)
"""Metres or radians that show that the base is not stuck."""
_JUMP = (0.3, 0.5)
"""The same, by which odometry may outrun the limits before it counts as restarted."""


class Pilot:
    """Tell it what is heard, and send what `tick` returns. `clock` must be steady.

    Once a claim has ended, whatever the cause, only a new one moves the base.
    """

    def __init__(
        self,
        limits: Limits,
        watchdog: float = WATCHDOG,
        patience: float = math.inf,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.claim, self.stopped = "", False
        self.ended: Failure | None = None
        """Why the claim has ended."""
        self.route: Route | None = None
        self.pose = np.zeros(3)
        self.stamp: float | None = None
        """Of the newest odometry."""
        self.jumps = 0
        """How often the odometry has restarted. Depth from before then is in another frame."""
        self._driver, self._floor = Driver(limits), Floor()
        self._watchdog, self._patience, self._clock = watchdog, patience, clock
        self._heard = dict.fromkeys(("odometry", "depth", "agent"), -math.inf)
        self._zeros, self._stuck, self._anchor = 0, 0.0, self.pose

    @property
    def driving(self) -> bool:
        return self.route is not None or any(self._driver.twist)

    @property
    def quiet(self) -> bool:
        """Whether `tick` has nothing left to send."""
        return not (self.driving or self._zeros)

    def hear_odometry(self, pose: np.ndarray, stamp: float) -> None:
        """A driver that repeats its last message is as silent as one that sends none."""
        if stamp == self.stamp or not np.isfinite(pose).all():
            return
        if self.stamp is not None:
            # A joystick may drive much faster than the limits.
            limits = self._driver.limits
            most = 10 * abs(stamp - self.stamp) * np.array([limits.speed, limits.turn_speed])
            if (driving.apart(pose, self.pose) > most + _JUMP).any():
                self.jumps += 1
                self._heard["depth"] = -math.inf
                self.abort(Code.BASE_FAULT, "The odometry jumped.")
        self.pose, self.stamp, self._heard["odometry"] = pose, stamp, self._clock()

    def hear_depth(self, floor: Floor, arrival: float) -> None:
        """`floor` includes a usable frame that came at that time. May be called from any thread."""
        self._floor, self._heard["depth"] = floor, arrival

    def hear_agent(self, claim: str, route: Route | None, halt: bool = False) -> None:
        if not self.lasts(claim):
            return
        self._heard["agent"] = self._clock()
        if halt:
            self.ended, self.route = Failure(Code.CANCELLED, "The goal was cancelled."), None
        elif route is not None:
            self.route = route

    def lasts(self, claim: str) -> bool:
        return bool(claim) and claim == self.claim and self.ended is None

    def begin(self) -> str:
        """A new claim. Raises Failure."""
        if self.stopped:
            raise Failure(Code.STOPPED, "The base is stopped; call leo/resume.")
        if self.driving or (self.lasts(self.claim) and self._silence("agent") <= self._watchdog):
            raise Failure(Code.BUSY, "The base has another goal.")
        if blind := self.blindness():
            raise Failure(Code.STALE_SENSOR, blind)
        self.claim, self.ended, self._stuck = uuid.uuid4().hex, None, 0.0
        self._heard["agent"] = self._clock()
        return self.claim

    def abort(self, code: Code, message: str) -> None:
        """The next twist is zero, whatever the limits of acceleration."""
        if self.lasts(self.claim):
            self.ended = Failure(code, message)
        self.route = None
        self._driver.stop()

    def set_stopped(self, stopped: bool) -> None:
        self.stopped = stopped
        if stopped:
            self.abort(Code.STOPPED, "The base was stopped.")

    def blindness(self) -> str:
        """Which sensors are silent; empty if none is."""
        silences = {name: self._silence(name) for name in ("odometry", "depth")}
        if max(silences.values()) <= self._watchdog:
            return ""
        # Depth needs odometry's transform, so it may run out a moment before the true cause does.
        names = " or ".join(name for name in silences if silences[name] > self._watchdog / 2)
        return f"The base has no usable {names}."

    def watch(self) -> None:
        """The watchdog alone, for a base that something else steers."""
        if self.driving and (blind := self.blindness()):
            self.abort(Code.STALE_SENSOR, blind)
        elif self.route is not None and self._silence("agent") > self._watchdog:
            self.abort(Code.BASE_FAULT, "The base stopped, because the agent's heartbeat did.")

    def tick(self, seconds: float = TICK) -> tuple[float, float] | None:
        """The twist to send, `seconds` of the robot's time after the last. None: send nothing."""
        seconds = min(max(seconds, 0.0), 3 * TICK)
        self.watch()
        if (route := self.route) is not None:
            if len(route.points) == 1:  # It may have rolled on since, and need not go back.
                route = Route(self.pose[None, :2], route.facing)
            self._require_progress(route, seconds)
        if self.driving:
            self._zeros = _ZEROS
            return self._driver.steer(self.pose, route, self._floor, seconds)
        if not self._zeros:
            return None
        self._zeros -= 1
        return 0.0, 0.0

    def _require_progress(self, route: Route, seconds: float) -> None:
        self._stuck += seconds
        moved = (driving.apart(self.pose, self._anchor) > _PROGRESS).any()
        if moved or driving.arrived(self.pose, route):
            self._stuck, self._anchor = 0.0, self.pose
        elif self._stuck > self._patience:
            cause = "The way was blocked" if self._driver.blocked else "The base did not move"
            self.abort(Code.BLOCKED, f"{cause} for {self._patience:g} s.")

    def _silence(self, name: str) -> float:
        return self._clock() - self._heard[name]
