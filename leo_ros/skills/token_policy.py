"""Motions from the paper's action tokens. The map must be in the frame of CLIPort's robot."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from leo_ros.models.leo.actions import Step, TablePose
from leo_ros.models.leo.query import Query
from leo_ros.perception.graph import SceneGraph
from leo_ros.skills import grips, manipulation, poses
from leo_ros.skills.manipulation import Action
from leo_ros.skills.tools import Gripper, Spatula, Tool

Writer = Callable[[SceneGraph, Sequence[str | int], Sequence[Step]], Step]
"""The model: from a scene, notes on it and the steps so far to the next step."""
_NOTED = 6
_UNDER_TOOL = 0.01


def notes(graph: SceneGraph, things: np.ndarray, targets: np.ndarray) -> list[str | int]:
    """The objects that an instruction means; first the things farthest from a destination."""
    away = graph.distances[np.ix_(things, targets)].min(axis=1)
    return [*things[np.argsort(-away)][:_NOTED].tolist(), "to", *targets[:_NOTED].tolist()]


def as_step(action: Action) -> Step:
    """As in CLIPort, the pick has no yaw, and the place's is how far the object turns."""
    assert action.place is not None
    start, end = (Rotation.from_quat(pose.orientation) for pose in (action.pick, action.place))
    turn = (end * start.inv()).as_rotvec()[2].round(6)
    pick, place = action.pick.position, action.place.position
    return TablePose(pick[0], pick[1], 0.0), TablePose(place[0], place[1], turn)


class TokenPolicy:
    """Stands in for `manipulation.motion` for one instruction."""

    def __init__(self, write: Writer) -> None:
        self._write = write
        self._past: list[Step] = []

    def __call__(
        self,
        query: Query,
        graph: SceneGraph,
        things: np.ndarray,
        targets: np.ndarray,
        tool: Tool | None = None,
        attempt: int = 0,
    ) -> Action | None:
        if not manipulation.allot(query, graph, things, targets):
            return None
        if query.placement != "in" or not len(targets) or isinstance(tool, Gripper):
            raise grips.NoGrip("The token head only puts things in others, by suction or pushing.")
        step = self._write(graph, notes(graph, things, targets), self._past)
        self._past.append(step)
        start, end = graph.to_view(np.array([(pose.x, pose.y, 0) for pose in step]))
        (index, start[2]), (target, end[2]) = _surface(graph, start), _surface(graph, end)
        destination = graph.objects[target].id
        if isinstance(tool, Spatula) or query.intent == "push":
            return manipulation.push(graph, index, destination, start, end, manipulation.SWEEP_GAP)
        end[2] += max(start[2] - graph.bottoms[index], 0) + poses.DROP
        pick = poses.tool_pose(graph, start, 0.0)
        place = poses.tool_pose(graph, end, 0.0, turn=step[1].yaw - step[0].yaw)
        return Action("pick_place", pick, place, graph.objects[index].id, destination)


def _surface(graph: SceneGraph, spot: np.ndarray) -> tuple[int, float]:
    """The object nearest to a spot, and the height there: tokens give none."""
    clouds = [graph.points(index) for index in range(len(graph.objects))]
    owners, points = np.repeat(range(len(clouds)), list(map(len, clouds))), np.concatenate(clouds)
    away = np.linalg.norm(points[:, :2] - spot[:2], axis=1)
    under = np.flatnonzero(away < _UNDER_TOOL)
    if not len(under):
        return int(owners[away.argmin()]), float(graph.bottoms[owners[away.argmin()]] + poses.DROP)
    top = under[points[under, 2].argmax()]
    return int(owners[top]), float(points[top, 2])
