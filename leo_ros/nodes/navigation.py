"""Runs a search on the live map and the base node."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from nav_msgs.msg import OccupancyGrid, Path

from leo_ros.action import Navigate
from leo_ros.agent import Agent
from leo_ros.errors import InputError, NotFound
from leo_ros.nodes import base_messages, convert
from leo_ros.nodes.base import BaseNode, latched
from leo_ros.nodes.remote_base import RemoteBase
from leo_ros.nodes.scene_input import SceneInput
from leo_ros.nodes.settings import AgentSettings
from leo_ros.nodes.transform_input import TransformInput
from leo_ros.perception.occupancy import Floor
from leo_ros.perception.scene import Scene
from leo_ros.skills import driving
from leo_ros.skills.arm import Code, Failure
from leo_ros.skills.routes import Route
from leo_ros.skills.search import Decision, Search, Unreachable
from leo_ros.skills.token_search import TokenSearch

PLANS_ONLY = "The route is on leo/route. Start with execute:=true to let the base move."
_LAST_LOOK = 1.0
"""Seconds for which a search that has run out waits for the map to catch up."""
_LEVEL = math.cos(math.radians(5))


class Navigation:
    """Decides in the map's frame. The base gets each route in that of its odometry."""

    def __init__(
        self,
        node: BaseNode,
        settings: AgentSettings,
        agent: Agent,
        scenes: SceneInput,
        transforms: TransformInput,
    ) -> None:
        self.base = RemoteBase(node)
        self._node, self._settings, self._agent = node, settings, agent
        self._scenes, self._transforms = scenes, transforms
        self._grid = OccupancyGrid()
        self._resets: int | None = None
        """Of the map that is being driven by."""
        self._routes = node.create_publisher(Path, "leo/route", latched())
        node.create_subscription(OccupancyGrid, "leo/obstacle_heights", self._on_grid, latched())

    def run(
        self,
        goal: Any,
        canceled: threading.Event,
        prepare: Callable[[threading.Event], None],
        feedback: Callable[[Any], None],
    ) -> Code:
        """Blocks until the base is at rest. `prepare` readies the model. May raise LeoError."""
        if not 0 <= goal.timeout < math.inf:
            raise InputError(f"timeout must be 0 or more seconds, not {goal.timeout}")
        timeout = goal.timeout or self._settings.navigation_timeout
        deadline, self._resets = time.monotonic() + timeout, None

        def check() -> None:
            if canceled.is_set():
                raise Failure(Code.CANCELLED, "The goal was cancelled.")
            if time.monotonic() > deadline:
                raise Failure(Code.TIMEOUT, f"The goal took over {timeout:g} s.")
            self._require_live_map()

        # The claim comes first, so that a stop while the model loads ends this goal for good.
        with self.base.claimed(check):
            prepare(self.base.ended)
            scene = self._look(self._node.now(), labelled=True)
            self._resets = self._scenes.resets
            search = self._agent.search(
                goal.instruction, self.base.state.radius, scene, goal.conversation or None
            )
            try:
                return self._pursue(search, scene, feedback)
            except Unreachable as error:
                raise Failure(Code.UNREACHABLE, str(error)) from error
            finally:
                if self.base.state.execute:
                    self._routes.publish(base_messages.path(None, _header(scene)))

    def _pursue(
        self, search: Search | TokenSearch, scene: Scene, feedback: Callable[[Any], None]
    ) -> Code:
        last: Decision | None = None
        exhausted = math.inf
        while True:
            stamp, to_odometry = scene.stamp or 0.0, self._to_odometry(scene)
            pose = base_messages.pose_from_message(self.base.state.pose)
            pose = driving.pose_of(np.linalg.inv(to_odometry) @ driving.matrix(pose))
            # Nav2 stops within its own tolerance, which is wider than the search's.
            taken = driving.end_of(last.route) if last and self.base.reached else pose
            try:
                last, exhausted = search.decide(scene, self._floor(scene), taken), math.inf
            except NotFound:
                exhausted = min(exhausted, stamp)
                if stamp > exhausted + _LAST_LOOK:
                    raise
                ahead = driving.advance(pose, 1.0, 0.0)[:2]
                last = Decision("look", Route(pose[None, :2], ahead))
            self._routes.publish(base_messages.path(last.route, _header(scene)))
            feedback(_news(last, pose, _header(scene)))
            if last.stage == "arrived":
                self.base.require()
                return Code.DONE
            if not self.base.state.execute:
                return Code.PLANNED
            self.base.follow(driving.moved(last.route, to_odometry))
            # While it searches, a thing that waits for its label may be the one.
            scene = self._look(stamp, labelled=last.stage != "approach" or last.target is None)

    def _look(self, after: float, labelled: bool) -> Scene:
        scene = self._scenes.wait(time.monotonic(), self.base.ended, True, labelled, after)
        self._require_live_map()
        return scene

    def _require_live_map(self) -> None:
        if self._resets is None:
            return
        if self._resets != self._scenes.resets:
            raise Failure(Code.STALE_SCENE, "The map was reset during the goal.")
        if problem := self._scenes.problem():
            raise Failure(Code.STALE_SCENE, problem)

    def _to_odometry(self, scene: Scene) -> np.ndarray:
        odometry = self.base.state.header.frame_id
        matrix = self._transforms.wait(odometry, scene.frame_id, scene.stamp or 0.0)
        if matrix[2, 2] < _LEVEL:
            raise Failure(Code.WRONG_FRAME, f"{scene.frame_id!r} is not level with {odometry!r}.")
        return matrix

    def _floor(self, scene: Scene) -> Floor:
        deadline = time.monotonic() + self._settings.max_scene_age
        while (grid := self._grid).header.frame_id != scene.frame_id or not grid.data:
            if self.base.ended.wait(0.05) or time.monotonic() > deadline:
                raise Failure(Code.NO_SCENE, f"There is no occupancy map in {scene.frame_id!r}.")
        return base_messages.floor_from_message(grid)

    def _on_grid(self, grid: Any) -> None:
        self._grid = grid


def _header(scene: Scene) -> Any:
    return convert.header(scene.stamp, scene.frame_id)


def _news(decision: Decision, pose: np.ndarray, header: Any) -> Any:
    news = Navigate.Feedback(stage=decision.stage, pose=base_messages.stamped(pose, header))
    news.distance_remaining = driving.remaining(pose, decision.route)
    if target := decision.target:
        news.object_id, news.label = int(target.id), target.label
    return news
