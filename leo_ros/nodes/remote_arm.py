"""The agent's end of an arm node: a `skills.arm.Arm` whose calls go over ROS."""

from __future__ import annotations

import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from leo_ros import msg
from leo_ros.nodes import arm_messages, convert
from leo_ros.nodes.arm_input import ArmInput
from leo_ros.nodes.base import BaseNode
from leo_ros.nodes.waiting import soon
from leo_ros.perception.oriented import Pose
from leo_ros.perception.scene import Scene
from leo_ros.skills.arm import Code, Failure, Halt, Leg, Load, Workspace
from leo_ros.skills.tools import Tool
from leo_ros.srv import ArmCommand

_BEAT = 0.05
_DISCOVERY = 5.0
_PATIENCE = 300.0
"""Seconds for one call to an arm node that is alive. A paused controller takes any time."""


class RemoteArm:
    """Calls block, so they come from a worker, within `claimed`."""

    tool: Tool
    frame_id: str
    workspace: Workspace

    def __init__(self, node: BaseNode) -> None:
        self.load: Load | None = None
        self.state = msg.ArmState()
        """As of the last call."""
        self._input = ArmInput(node)
        self._claim, self._halted = "", False
        self._client = node.create_client(ArmCommand, "leo/arm/command")
        self._heartbeats = node.create_publisher(msg.Heartbeat, "leo/arm/heartbeat", 10)
        node.every(_BEAT, self._beat)

    @property
    def present(self) -> bool:
        heard = self._heartbeats.get_subscription_count()
        return bool(self._input.alive and heard and self._client.service_is_ready())

    @property
    def moving(self) -> bool:
        return self._input.moving

    @property
    def announced_frame(self) -> str:
        """That of the arm node's newest state, without a claim."""
        return self._input.frame_id

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Has the arm for one goal."""
        if not soon(lambda: self.present, _DISCOVERY):
            raise Failure(Code.NO_ARM, "No arm node serves leo/arm/command.")
        self._claim, self._halted = uuid.uuid4().hex, False
        try:
            self._call("claim")
            self.tool, self.frame_id, self.workspace = arm_messages.read_arm(self.state)
            try:
                yield
            finally:
                self.halt()
                with suppress(Failure):
                    self._call("free")
        finally:
            self._claim = ""

    def halt(self) -> None:
        """From any thread. The arm then makes no further motion for this goal."""
        self._halted = True
        self._beat()

    def pose(self) -> Pose:
        return arm_messages.pose_from_message(self._call("read").pose)

    def prepare(self, scene: Scene, legs: Sequence[Leg], load: Load | None) -> None:
        self._call(
            "prepare",
            scene=convert.scene_to_message(scene, relations=False),
            legs=[arm_messages.leg_to_message(leg) for leg in legs],
            load=arm_messages.load_to_message(load, self.state.header),
        )

    def move(self, pose: Pose, halt: Halt) -> None:
        self._call("move", halt, pose=arm_messages.pose_to_message(pose))

    def slide(self, pose: Pose, halt: Halt, guarded: bool = False) -> None:
        self._call("slide", halt, pose=arm_messages.pose_to_message(pose), guarded=guarded)

    def follow(self, path: Sequence[Pose], halt: Halt) -> None:
        legs = [arm_messages.leg_to_message(Leg(pose, True, loaded=True)) for pose in path]
        self._call("follow", halt, legs=legs)

    def park(self, halt: Halt) -> None:
        self._call("park", halt)

    def grasp(self, load: Load) -> None:
        self._call("grasp", load=arm_messages.load_to_message(load, self.state.header))

    def release(self, width: float) -> None:
        self._call("release", width=float(width))

    def holding(self) -> bool:
        return bool(self._call("read").holding)

    def attach(self) -> None:
        self._call("attach")

    def detach(self) -> None:
        self._call("detach")

    def _call(self, command: str, halt: Halt = bool, **fields: Any) -> Any:
        request = ArmCommand.Request(command=command, claim=self._claim, **fields)
        future, deadline = self._client.call_async(request), time.monotonic() + _PATIENCE
        while not future.done():
            if halt() and not self._halted:
                self.halt()
            if not self.present or time.monotonic() > deadline:
                self._client.remove_pending_request(future)
                raise Failure(Code.ARM_FAULT, f"The arm node did not answer '{command}'.")
            time.sleep(0.005)
        reply = future.result()
        self.state, self.load = reply.state, arm_messages.load_from_message(reply.load)
        return convert.require(reply)

    def _beat(self) -> None:
        if claim := self._claim:
            self._heartbeats.publish(msg.Heartbeat(claim=claim, halt=self._halted))
