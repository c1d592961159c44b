"""Shortest paths through simulated houses: the move head's training data."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from leo_ros.models.leo.actions import DRIVING
from leo_ros.perception.colors import COLORS
from leo_ros.perception.graph import SceneGraph
from leo_ros.perception.mapping.boxes import upright_box
from leo_ros.perception.scene import GLIMPSE, Scene, SceneObject
from leo_ros.perception.vocabulary import words
from leo_ros.sim import house, layouts, rover
from leo_ros.sim.house import House
from leo_ros.skills import driving
from leo_ros.skills.token_search import MOTIONS

from .samples import Sampler

_FIRST_HOUSE, _HOUSES = 1_000_000, 60
"""Apart from the seeds of tuning and scoring."""
_STOP = 0.75
_CAMERA = replace(rover.CAMERA, width=2 * GLIMPSE[1], height=2 * GLIMPSE[0])


@dataclass(frozen=True)
class Turn:
    graph: SceneGraph
    words: list[str]
    target: int
    past: list[str]
    move: str


def turns(sampler: Sampler, rng: np.random.Generator) -> Iterator[Turn]:
    """Without end. One move in eight is random, so that the way back is learnt too."""
    while True:
        home, objects = _furnished(_FIRST_HOUSE + int(rng.integers(_HOUSES)), sampler)
        name = str(rng.choice([item.label for item in objects if item.label in sampler.labels]))
        bodies = [index for index, item in enumerate(objects) if item.label == name]
        length = _ways(home, name)
        starts = np.argwhere((length < rng.uniform(0.5, 8)) & (home.clearance > 0.3))
        if not len(starts):
            continue
        pose = np.array(
            [*home.spots[tuple(starts[rng.choice(len(starts))])], rng.uniform(0, 2 * np.pi)]
        )
        past: list[str] = []
        while len(past) < 60 and "stop" not in past:
            target = min(bodies, key=lambda i: np.linalg.norm(objects[i].center[:2] - pose[:2]))
            move = _expert(home, length, pose, objects[target].center[:2])
            if rng.random() < (0.5 if move == "stop" else 0.15):
                graph = SceneGraph(_seen_from(pose, home, objects))
                yield Turn(graph, words(f"find the {name}"), target, past.copy(), move)
            past.append(str(rng.choice(DRIVING[1:])) if rng.random() < 1 / 8 else move)
            after = driving.advance(pose, *MOTIONS.get(past[-1], (0, 0)))
            pose = after if home.gap(after[:2]) > rover.RADIUS + 0.04 else pose


@cache
def _furnished(seed: int, sampler: Sampler) -> tuple[House, tuple[SceneObject, ...]]:
    """A house and a faultless map of it."""
    home, rng, objects = house.make_house(seed), np.random.default_rng(seed), []
    for number, body in enumerate(home.bodies, 1):
        points = np.concatenate([layouts.sample(*part.mesh, 64, rng) for part in body.parts])
        points, color = rng.choice(points, 256).astype(np.float32), str(rng.choice(COLORS))
        seen = layouts.paint(color, len(points), rng), body.category, color
        embedding = layouts.look(body.category, sampler.recogniser, rng)
        objects.append(
            SceneObject(number, *upright_box(points, np.eye(3)), points, *seen, embedding)
        )
    return home, tuple(objects)


@cache
def _ways(home: House, name: str) -> np.ndarray:
    bodies = [body for body in home.bodies if body.category == name]
    return home.ways(bodies, _STOP, rover.RADIUS + 0.1).astype(np.float16)


def _expert(home: House, length: np.ndarray, pose: np.ndarray, target: np.ndarray) -> str:
    def left(at: np.ndarray) -> float:
        cell = (at[:2] / house.CELL).astype(int).clip(0, np.array(length.shape) - 1)
        return float(length[tuple(cell)])

    if left(pose) == 0:
        angle = driving.bearing(pose, target)
        return "stop" if abs(angle) < 0.4 else "left" if angle > 0 else "right"
    step, turn = MOTIONS["forward"][0], MOTIONS["left"][1]
    turns = np.arange(-5, 7)
    costs = [left(driving.advance(pose + np.array([0, 0, k * turn]), step, 0)) for k in turns]
    best = turns[np.argmin(costs + 0.03 * np.abs(turns))]
    return "forward" if best == 0 else "left" if best > 0 else "right"


def _seen_from(pose: np.ndarray, home: House, objects: tuple[SceneObject, ...]) -> Scene:
    viewpoint = driving.matrix(pose)
    frame = replace(_CAMERA, pose=viewpoint @ rover.MOUNT).capture(home.stage)[0]
    viewpoint[2, 3] = rover.MOUNT[2, 3]
    return Scene(objects, viewpoint, glimpse=frame.thumbnail(GLIMPSE))
