"""Runs the closed loop on the live map and an arm node."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from leo_ros.agent import Agent
from leo_ros.nodes import convert
from leo_ros.nodes.base import BaseNode
from leo_ros.nodes.part_input import PartInput
from leo_ros.nodes.remote_arm import RemoteArm
from leo_ros.nodes.scene_input import SceneInput
from leo_ros.nodes.settings import AgentSettings
from leo_ros.nodes.transform_input import TransformInput
from leo_ros.perception.parts import Part
from leo_ros.perception.scene import Scene
from leo_ros.skills import geometry
from leo_ros.skills.arm import Code, Failure
from leo_ros.skills.loop import Manipulator, Result
from leo_ros.skills.opening import Look, Opening
from leo_ros.skills.task import Task
from leo_ros.skills.tools import Tool


@dataclass(frozen=True)
class _Planner:
    """An agent that has no frames, and so is given its parts."""

    agent: Agent
    parts: Look

    def task(self, text: str, scene: Scene, conversation: str | None, tool: Tool) -> Task | Opening:
        return self.agent.task(text, scene, conversation, tool, self.parts)


class Handling:
    def __init__(
        self,
        node: BaseNode,
        settings: AgentSettings,
        agent: Agent,
        scenes: SceneInput,
        parts: PartInput,
        transforms: TransformInput,
    ) -> None:
        self.arm = RemoteArm(node)
        self.stamp: float | None = None
        """Of the last look."""
        self._node, self._agent, self._scenes, self._parts = node, agent, scenes, parts
        self._max_age = settings.max_scene_age
        self._transforms = transforms

    def run(self, goal: Callable[[Manipulator], Result], cancel: threading.Event) -> Result:
        """Blocks until the goal has ended and the arm is at rest. May raise Failure."""
        resets: list[int] = []
        scene = Scene()

        def look(labelled: bool) -> Scene:
            nonlocal scene
            # The arm's own stamp decides too: this machine's clock may lag.
            after = max(convert.stamp_seconds(self.arm.state.still_since), self._node.now())
            scene = self._scenes.wait(time.monotonic(), cancel, True, labelled, after)
            resets.append(self._scenes.resets)
            if resets[0] != resets[-1]:  # Its ids now mean other objects.
                raise Failure(Code.STALE_SCENE, "The map was reset during the goal.")
            self.stamp = scene.stamp
            return self._in_arm_frame(scene)

        def parts(since: float | None) -> list[Part]:
            since = max(since or 0.0, convert.stamp_seconds(self.arm.state.still_since))
            return self.parts_for_arm(self._parts.fetch(scene.frame_id, cancel, since), scene)

        with self.arm.claimed():
            planner = _Planner(self._agent, parts)
            options = {"execute": self.arm.state.execute, "max_age": self._max_age}
            return goal(Manipulator(planner, self.arm, look, self._node.now, **options))

    def parts_for_arm(self, parts: Sequence[Part], scene: Scene) -> list[Part]:
        """From that map's frame to the arm's."""
        if (frame_id := self.arm.announced_frame) == scene.frame_id:
            return list(parts)
        matrix = self._transforms.wait(frame_id, scene.frame_id, scene.stamp or 0.0)
        return geometry.transformed_parts(parts, matrix)

    def _in_arm_frame(self, scene: Scene) -> Scene:
        if scene.frame_id == self.arm.frame_id:
            return scene
        matrix = self._transforms.wait(self.arm.frame_id, scene.frame_id, scene.stamp or 0.0)
        return geometry.transformed(scene, matrix, self.arm.frame_id)
