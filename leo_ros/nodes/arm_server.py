"""Offers any arm to the agent, and keeps the safety rules that must hold without the agent."""

from __future__ import annotations

import copy
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np
from rclpy.callback_groups import ReentrantCallbackGroup

from leo_ros import msg
from leo_ros.errors import InputError
from leo_ros.nodes import arm_messages, convert
from leo_ros.nodes.base import ERROR, OK, WARN, BaseNode, Health, Jobs, latched
from leo_ros.nodes.base_input import BaseInput
from leo_ros.nodes.settings import ArmSettings
from leo_ros.nodes.stopping import ArmStop
from leo_ros.skills import geometry
from leo_ros.skills.arm import Arm, Code, Failure, Load, code_of
from leo_ros.srv import ArmCommand

TICK = 0.05
MOTIONS = ("move", "slide", "follow", "park", "grasp", "release")
OTHERS = ("claim", "prepare", "attach", "detach", "read", "free")


class Driver(Arm, Protocol):
    def body(self) -> np.ndarray:
        """(N, 7) capsules round the arm and its tool; see `sensors.body`."""


@dataclass
class _Claim:
    name: str
    silence: float = 0.0
    """Counted in ticks, so that a pause of this process is not blamed on the agent."""
    ended: tuple[Code, str] | None = None
    """Why it may not move the arm any more."""

    def require(self) -> None:
        if self.ended:
            raise Failure(*self.ended)


class ArmServer:
    """The arm is touched only on the one thread of `pool`. The executor stays free to halt it."""

    def __init__(
        self, node: BaseNode, arm: Driver, settings: ArmSettings, pool: ThreadPoolExecutor
    ) -> None:
        self._node, self._settings, self._pool, self._jobs = node, settings, pool, Jobs(node)
        self._claim: _Claim | None = None
        self._stopped = self._moving = False
        self._commands = 0
        self._fault = self._halted_for = ""
        self._held: Load | None = None
        self._states = node.create_publisher(msg.ArmState, "leo/arm/state", latched())
        self._loads = node.create_publisher(msg.Load, "leo/held", latched())
        self.use(arm)
        self._polling = pool.submit(self._poll)
        group = ReentrantCallbackGroup()
        node.create_service(ArmCommand, "leo/arm/command", self._on_command, callback_group=group)
        self._base = BaseInput(node)
        ArmStop(node, self._base, self._on_stop)
        node.create_subscription(msg.Heartbeat, "leo/arm/heartbeat", self._on_heartbeat, 10)
        node.every(TICK, self._tick)
        node.every(0.2, self._refresh)

    @property
    def busy(self) -> bool:
        claim = self._claim
        return bool(self._commands or (claim and claim.silence <= self._settings.watchdog))

    def use(self, arm: Driver) -> None:
        """Takes this arm in place of the last. Once the node spins, only on the arm's thread."""
        self._arm, self._description = arm, arm_messages.describe_arm(arm)
        self._claim, self._still_since, self._body = None, self._node.now(), np.zeros((0, 7))
        self._loads.publish(arm_messages.load_to_message(None, self._header()))
        self._poll()
        self._publish()

    def wind_down(self) -> bool:
        """Halts the arm, and says whether it is at rest."""
        self._stop()
        return not self._commands

    def health(self) -> Health:
        figures: dict[str, Any] = {
            "execute": self._settings.execute,
            "held": self._held and self._held.item.id,
        }
        figures["last_fault"] = self._halted_for
        if self._fault:
            return ERROR, self._fault, figures
        if self._stopped:
            return WARN, "stopped; call leo/resume", figures
        return OK, "ready" if self._settings.execute else "plans only: execute is off", figures

    async def _on_command(self, request: Any, response: Any) -> Any:
        self._commands += 1
        try:
            claim = self._admit(request)
            if request.command in MOTIONS and not self._moving:
                self._moving = True
                self._publish()
            await self._jobs.run(self._pool, partial(self._do, claim, request, response))
        except Exception as error:
            code = code_of(error, Code.ARM_FAULT)
            response.status = convert.status(code, self._node.explain(error))
        self._commands -= 1
        if request.command == "park" or self._claim is None or self._claim.ended:
            self._rest()
        response.state = self._state()
        response.load = arm_messages.load_to_message(self._arm.load, self._header())
        return response

    def _admit(self, request: Any) -> _Claim:
        command, claim = request.command, self._claim
        if command not in MOTIONS + OTHERS:
            raise InputError(f"unknown command {command!r}")
        if command == "claim":
            if self._stopped:
                raise Failure(Code.STOPPED, "The arm is stopped; call leo/resume.")
            if self._commands > 1 or (claim and claim.silence <= self._settings.watchdog):
                raise Failure(Code.BUSY, "The arm has another goal.")
            claim = self._claim = _Claim(request.claim)
        if claim is None or claim.name != request.claim:
            raise Failure(Code.ARM_FAULT, "This goal does not have the arm, or no longer.")
        claim.silence = 0.0
        if command == "free":
            self._claim = None
        if command in (*MOTIONS, "prepare"):
            claim.require()
        if command in MOTIONS and self._base.driving:
            raise Failure(Code.BUSY, "The base is driving.")
        if command in MOTIONS and not self._settings.execute:
            raise Failure(Code.ARM_FAULT, "Nothing moves while execute is off.")
        return claim

    def _do(self, claim: _Claim, request: Any, response: Any) -> None:
        arm, command = self._arm, request.command
        try:
            if command in MOTIONS:
                claim.require()
                self._move(request, lambda: claim.ended is not None)
                # A tool that has opened or closed is reported as such, whatever came meanwhile.
                if command not in ("grasp", "release"):
                    claim.require()
            elif command == "prepare":
                legs = [arm_messages.leg_from_message(leg) for leg in request.legs]
                load = arm_messages.load_from_message(request.load)
                arm.prepare(convert.scene_from_message(request.scene), legs, load)
            elif command == "read":
                response.pose = arm_messages.pose_to_message(arm.pose())
                response.holding = arm.holding()
            elif command in ("attach", "detach"):
                getattr(arm, command)()
        finally:
            self._observe()

    def _move(self, request: Any, halt: Callable[[], bool]) -> None:
        arm, command = self._arm, request.command
        if command == "park":
            arm.park(halt)
        elif command == "grasp":
            if (load := arm_messages.load_from_message(request.load)) is None:
                raise InputError("a grasp must name its load")
            arm.grasp(load)
        elif command == "release":
            if not 0 <= request.width < 1:
                raise InputError(f"no gripper opens to {request.width} m")
            arm.release(request.width)
        elif command == "follow":
            path = [arm_messages.pose_from_message(leg.pose) for leg in request.legs]
            if arm.load is None or not arm.load.jointed:
                raise InputError("only a door, drawer or lid in the tool can be followed")
            arm.workspace.check(path)
            arm.follow(path, halt)
        else:
            pose = arm_messages.pose_from_message(request.pose)
            # A halted arm may stand just outside the workspace. It may still rise from there.
            step = pose.position - arm.pose().position
            rising = np.hypot(*step[:2]) < 0.002 and step[2] > -0.002
            if not (rising and pose.position[2] <= arm.workspace.high[2]):
                arm.workspace.check([pose])
            if command == "move":
                arm.move(pose, halt)
            else:
                arm.slide(pose, halt, request.guarded)

    def _observe(self) -> None:
        """On the arm's thread: notes where its body is, and says if its load has changed."""
        arm = self._arm
        if arm.load is not self._held:
            self._held = arm.load
            self._loads.publish(arm_messages.load_to_message(arm.load, self._header()))
        body = arm.body()
        if arm.load is not None and not arm.load.jointed:
            body = np.vstack([body, geometry.carried(arm.load, arm.pose()).capsule()])
        self._body = body

    def _poll(self) -> None:
        try:
            if not self.busy and self._arm.load is not None and not self._arm.holding():
                self._arm.detach()  # It fell, or someone took it.
            self._observe()
            self._fault = ""
        except Exception as error:
            self._fault = self._node.explain(error)

    def _refresh(self) -> None:
        if self._polling.done():
            self._polling = self._pool.submit(self._poll)
        self._publish()

    def _tick(self) -> None:
        if (claim := self._claim) is None:
            return
        claim.silence += TICK
        if self._moving and claim.silence > self._settings.watchdog and not claim.ended:
            self._halted_for = "The arm halted, because the agent's heartbeat stopped."
            claim.ended = Code.ARM_FAULT, self._halted_for
            self._node.get_logger().error(self._halted_for)
        if claim.ended:
            self._rest()

    def _rest(self) -> None:
        if self._moving and not self._commands:
            self._moving, self._still_since = False, self._node.now()
            self._publish()

    def _on_heartbeat(self, message: Any) -> None:
        if (claim := self._claim) and claim.name == message.claim:
            claim.silence = 0.0
            if message.halt:
                claim.ended = claim.ended or (Code.CANCELLED, "The goal was cancelled.")

    def _on_stop(self, stop: bool) -> None:
        self._stopped = False
        if stop:
            self._stop()
        self._publish()

    def _stop(self) -> None:
        self._stopped = True
        if self._claim:
            self._claim.ended = Code.STOPPED, "The arm was stopped."

    def _header(self) -> Any:
        return convert.header(self._node.now(), self._arm.frame_id)

    def _state(self) -> Any:
        state = copy.copy(self._description)
        state.header, state.body = self._header(), convert.flat("d", self._body)
        state.execute, state.stopped = self._settings.execute, self._stopped
        # An arm that holds a handle is at work: no base may drive off with it.
        state.moving = self._moving or bool(self._held and self._held.jointed)
        state.still_since = convert.header(self._still_since, "").stamp
        return state

    def _publish(self) -> None:
        self._states.publish(self._state())
