"""The base node: routes in, twists out. Its rules hold without the agent and without perception."""

from __future__ import annotations

import time
from typing import Any

from rclpy.exceptions import InvalidTopicNameException

from leo_ros import msg
from leo_ros.errors import InputError
from leo_ros.nodes import base_messages, convert
from leo_ros.nodes.arm_input import ArmInput
from leo_ros.nodes.base import ERROR, OK, WARN, BaseNode, Health, run
from leo_ros.nodes.base_sensors import BaseSensors
from leo_ros.nodes.settings import DriveSettings
from leo_ros.nodes.stopping import BaseStop
from leo_ros.nodes.wheels import Nav2, Twists
from leo_ros.skills.arm import Code, Failure, code_of
from leo_ros.skills.pilot import TICK, Pilot
from leo_ros.skills.routes import Route
from leo_ros.srv import ClaimBase

_STATE_PERIOD = 0.1


class DriveNode(BaseNode):
    """Only depth is mapped on a worker. All else is brief, and on the executor's thread."""

    def __init__(self) -> None:
        super().__init__("leo_base")
        settings = self._settings = self.read_settings(DriveSettings)
        self._pilot = Pilot(settings.limits, settings.base_watchdog, settings.blocked_timeout)
        self._arm = ArmInput(self)
        try:
            self._sensors = BaseSensors(self, settings, self._pilot, self._arm)
            kind = Nav2 if settings.base == "nav2" else Twists
            self._wheels: Nav2 | Twists = kind(self, settings, self._pilot, self._sensors)
        except InvalidTopicNameException as error:
            raise InputError(f"a topic of the base has an invalid name: {error}") from error
        self._route = self._followed = 0
        """The numbers of the newest route, and of the one that the wheels last saw."""
        self._said: tuple[Any, ...] = ()
        self._said_at = 0.0
        self._logged: Failure | None = None

        self._states = self.create_publisher(msg.BaseState, "leo/base/state", 1)
        self.create_subscription(msg.BaseCommand, "leo/base/command", self._on_command, 1)
        self.create_service(ClaimBase, "leo/base/claim", self._on_claim)
        BaseStop(self, self._arm, self._on_stop)
        self.every(TICK, self._tick)
        self.report(base=self._health)

    def wind_down(self) -> bool:
        self._pilot.abort(Code.NO_BASE, "The base node was shut down.")
        self._pilot.stopped = True
        self._tick()
        return self._pilot.quiet and not self._wheels.busy

    def destroy_node(self) -> None:
        self._wheels.close()
        super().destroy_node()

    def _on_claim(self, _: Any, response: Any) -> Any:
        try:
            if self._arm.moving:
                raise Failure(Code.BUSY, "The arm is moving.")
            if self._wheels.busy:
                raise Failure(Code.BUSY, "Nav2 has not yet ended the last goal.")
            if problem := self._wheels.problem():
                raise Failure(Code.NO_BASE, problem)
            self._pilot.begin()
            self._route = self._followed = 0
        except Failure as failure:
            response.status = self._status(failure)
        response.state = self._state()
        return response

    def _on_command(self, command: Any) -> None:
        if not self._pilot.lasts(command.claim):
            return
        try:
            self._pilot.hear_agent(command.claim, self._new_route(command), command.halt)
        except Exception as error:
            self._pilot.abort(code_of(error, Code.BASE_FAULT), self.explain(error))

    def _new_route(self, command: Any) -> Route | None:
        if command.halt or command.route == self._route:
            return None
        if not self._settings.execute:
            raise Failure(Code.BASE_FAULT, "Nothing moves while execute is off.")
        if command.frame_id != self._sensors.frame_id:
            raise Failure(Code.WRONG_FRAME, f"A route must be in {self._sensors.frame_id!r}.")
        self._route = command.route
        return base_messages.read_route(command)

    def _on_stop(self, stopped: bool) -> None:
        self._pilot.set_stopped(stopped)
        self._tick()

    def _tick(self) -> None:
        pilot = self._pilot
        if pilot.driving and self._arm.moving:
            pilot.abort(Code.BUSY, "The base stopped, because the arm moved.")
        try:
            self._wheels.tick()
        except Exception as error:  # The last twist must not stand.
            pilot.abort(Code.BASE_FAULT, self.explain(error))
            self._wheels.tick()
        self._followed = self._route
        news = pilot.claim, pilot.ended, pilot.stopped, pilot.driving, self._wheels.reached
        if news != self._said or time.monotonic() - self._said_at > _STATE_PERIOD - TICK / 2:
            self._said, self._said_at = news, time.monotonic()
            self._states.publish(self._state())
        if (ended := pilot.ended) and ended is not self._logged and ended.code != Code.CANCELLED:
            self._logged = ended
            self.get_logger().warning(self._status(ended).message)

    def _state(self) -> Any:
        pilot, wheels = self._pilot, self._wheels
        return msg.BaseState(
            header=convert.header(pilot.stamp, self._sensors.frame_id),
            pose=base_messages.pose_to_message(pilot.pose),
            radius=self._settings.base_radius,
            execute=self._settings.execute,
            stopped=pilot.stopped,
            driving=pilot.driving or wheels.busy,
            claim=pilot.claim,
            status=self._status(pilot.ended) if pilot.ended else msg.Status(),
            reached=self._followed if wheels.reached else 0,
        )

    def _status(self, failure: Failure) -> Any:
        cause = failure.code == Code.STALE_SENSOR and self._sensors.cause()
        return convert.status(failure.code, f"{failure} ({cause})" if cause else str(failure))

    def _health(self) -> Health:
        figures: dict[str, Any] = {
            "execute": self._settings.execute,
            "driving": self._pilot.driving,
        }
        figures["last_fault"] = self._logged or ""
        if blind := self._pilot.blindness():
            return ERROR, self._status(Failure(Code.STALE_SENSOR, blind)).message, figures
        if problem := self._wheels.problem():
            return ERROR, problem, figures
        if self._pilot.stopped:
            return WARN, "stopped; call leo/resume", figures
        return OK, "ready" if self._settings.execute else "plans only: execute is off", figures


def main() -> None:
    run(DriveNode)
