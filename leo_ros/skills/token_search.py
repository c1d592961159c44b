"""The paper's way to navigate: one action token at a time, each a short route on odometry."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from leo_ros.errors import NotFound
from leo_ros.perception.graph import SceneGraph
from leo_ros.perception.occupancy import Floor
from leo_ros.perception.scene import Scene
from leo_ros.skills import driving
from leo_ros.skills.routes import Route
from leo_ros.skills.search import Decision, Search, Unreachable

Chooser = Callable[[SceneGraph, int | None, Sequence[str]], str]
"""The model: from a scene, the index of its target and the moves so far to the next move."""
MOTIONS = {"forward": (0.25, 0.0), "left": (0.0, np.pi / 6), "right": (0.0, -np.pi / 6)}
"""Metres and radians."""
_OVERSHOOT = np.array([1.3, 1.18])
"""A route counts as done a little before its end."""
_VISITS = 5
_WAIT = 1.0
"""Seconds without motion after which a move counts as blocked."""


class TokenSearch:
    """Stands in for `search`, of which it uses only the reading of the goal."""

    def __init__(self, search: Search, choose: Chooser) -> None:
        self.planner = search
        """The default policy, for the same goal."""
        self._choose = choose
        self._past: list[str] = []
        self._last: Decision | None = None
        self._pose, self._moved = np.zeros(3), 0.0
        self._visits: Counter[tuple[float, ...]] = Counter()

    def decide(self, scene: Scene, floor: Floor, pose: np.ndarray) -> Decision:
        """A move is kept until it is done, or the base has stopped short of it."""
        now = self._moved + _WAIT if scene.stamp is None else scene.stamp
        if np.abs(pose - self._pose).max() > 0.005:
            self._pose, self._moved = pose, now
        if self._last and not driving.arrived(pose, self._last.route) and now < self._moved + _WAIT:
            return self._last
        self._moved = now
        self._visits[place := tuple((pose % (np.inf, np.inf, 2 * np.pi) * (4, 4, 2)).round())] += 1
        if self._visits[place] > _VISITS:
            raise Unreachable("I am going round in circles.")
        graph = SceneGraph(scene)
        away = np.linalg.norm(graph.centers[:, :2], axis=1)
        index = min(self.planner.targets(graph), key=away.__getitem__, default=None)
        target = None if index is None else scene.objects[index]
        self._past.append(move := self._choose(graph, index, self._past))
        if move == "stop" and target is None:
            raise NotFound("I stopped without having seen it.")
        end = driving.advance(pose, *_OVERSHOOT * MOTIONS.get(move, (0, 0)))
        route = Route(np.linspace(pose[:2], end[:2], 6), driving.advance(end, 10, 0)[:2])
        self._last = Decision("arrived" if move == "stop" else "approach", route, target)
        return self._last
