"""Pushes and places on recorded frames of CLIPort's piles and packing tasks."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import cv2
import numpy as np

from leo_ros.agent import Agent
from leo_ros.errors import LeoError
from leo_ros.evaluation.cliport import shown
from leo_ros.evaluation.scores import Scores
from leo_ros.models.leo.query import Phrase, Query, Term
from leo_ros.perception.graph import SceneGraph
from leo_ros.skills.grounding import Grounder
from leo_ros.skills.manipulation import Action, next_action
from leo_ros.skills.poses import plane_axes

_AT_CUBE = 0.012
"""A push starts at a cube if it is this near to its centre."""
_PACK = Query("put", Phrase((Term(pronoun=True),)), Phrase((Term("box", ("brown",)),)))


def evaluate(data: Path, episodes: int = 12, profile: str = "nano") -> dict[str, float]:
    """`episodes` is the number of frames of each variant.

    The packing frames have no textures, so their names cannot be recognised: the true mask says
    which mapped object to pack. The box and the poses are the agent's own.
    """
    agent, scores = Agent(profile), Scores()
    for name, pattern, judge in (
        ("pushes", "separating-piles-*", _pushed),
        ("places", "packing-*", _packed),
    ):
        for folder, truth, ids in shown(agent, data, pattern, episodes):
            try:
                scores.add(name, judge(agent, ids, folder, truth), folder)
            except LeoError as error:
                scores.add(name, False, (folder, error))
    return scores.figures()


def _pushed(agent: Agent, ids: np.ndarray, folder: Path, truth: dict[str, Any]) -> bool:
    action = agent.act(truth["instruction"], conversation=None)
    if action is None or action.primitive != "push":
        return False
    cubes = [item["position"][:2] for item in truth["objects"] if item["id"] in truth["pick_ids"]]
    at_cube = np.linalg.norm(cubes - action.pick.position[:2], axis=1).min() < _AT_CUBE
    return bool(at_cube) and _ends_in_goal(action, truth)


def _packed(agent: Agent, ids: np.ndarray, folder: Path, truth: dict[str, Any]) -> bool:
    true_ids = np.asarray(cv2.imread(str(folder / "instances.png"), cv2.IMREAD_UNCHANGED))
    covering = ids[np.isin(true_ids, truth["pick_ids"]) & (ids > 0)]
    chosen = [int(np.bincount(covering).argmax())] if len(covering) else []
    action = next_action(_PACK, Grounder(SceneGraph(agent.scene()), agent.recogniser, chosen))
    return action is not None and _ends_in_goal(action, truth)


def _ends_in_goal(action: Action, truth: dict[str, Any]) -> bool:
    assert action.place is not None
    goal = truth["goal_regions"][0]
    local = (action.place.position[:2] - goal["center"][:2]) @ plane_axes(goal["yaw"])
    return bool((np.abs(local) <= np.array(goal["size"][:2]) / 2).all())
