"""Perception in rooms: simulated houses and scans, a real office, and the cost of a large map."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count, islice
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from leo_ros.agent import Agent
from leo_ros.evaluation.gapartnet import hull_iou
from leo_ros.evaluation.scores import Scores
from leo_ros.evaluation.timing import race
from leo_ros.perception.scene import SceneObject
from leo_ros.perception.vocabulary import vocabulary
from leo_ros.sensors.files import read
from leo_ros.sensors.frame import Frame
from leo_ros.sim.furniture import CATEGORIES
from leo_ros.sim.house import House, make_house
from leo_ros.sim.room_scans import crowded_room, scan
from leo_ros.sim.tours import tour
from leo_ros.skills.driving import matrix
from leo_ros.skills.geometry import box_of

_IOU = 0.25
Truth = list[tuple[str, np.ndarray]]
"""Each body's category, and its (2, 3) bounds."""


def evaluate(
    data: Path | None = None, episodes: int = 5, seed: int = 0, profile: str = "nano"
) -> dict[str, float]:
    """`episodes` houses and as many scans. The office needs `data`."""
    agent, scores = Agent(profile), Scores()
    for number in range(seed, seed + episodes):
        agent.reset()
        truth = drive_through(make_house(number), agent.observe, number)
        score(scores, "tour", truth, agent.objects)
        agent.reset()
        room = crowded_room(number)
        frame, ids = scan(room, number)
        agent.observe(frame)
        score(scores, "scan", scanned_bodies(room, frame, ids), agent.objects)
    figures = scores.figures() | _scaling(profile, seed)
    if data is not None:
        agent.reset()
        agent.observe(next(iter(read(data / "rooms/pcl/office1.pcd"))))
        labels = [item.label for item in agent.objects]
        for name in ("chair", "door", "cupboard"):
            figures[f"office_{name}s"] = sum(label in vocabulary().names[name] for label in labels)
    return figures


def drive_through(house: House, observe: Callable[[Frame], object], seed: int) -> Truth:
    """Show a tour to `observe`. The truth is where odometry put each body when last in view."""
    truth = [(body.category, body.bounds) for body in house.bodies]
    for rover in tour(house, seed):
        frame, ids = rover.render()
        observe(frame)
        drift = matrix(rover.odometry) @ np.linalg.inv(matrix(rover.pose))
        for index in np.flatnonzero(np.bincount(ids.ravel())[1:] > 100):
            body = house.bodies[index]
            centre = body.bounds.mean(axis=0)
            truth[index] = body.category, body.bounds + drift[:3] @ (*centre, 1) - centre
    return truth


def scanned_bodies(room: House, frame: Frame, ids: np.ndarray) -> Truth:
    """The bounds of each body's own points, as ScanNet's boxes are made."""
    points = [frame.xyz[ids == number] for number in range(1, len(room.bodies) + 1)]
    return [
        (body.category, np.array([own.min(axis=0), own.max(axis=0)]))
        for body, own in zip(room.bodies, points, strict=True)
        if len(own) >= 20
    ]


def score(scores: Scores, name: str, truth: Truth, objects: Sequence[SceneObject]) -> None:
    """Pair bodies and objects one to one. Precision is of the objects labelled as furniture."""
    corners = [box_of(item).corners for item in objects]
    overlap = np.array([[hull_iou(bounds, each) for each in corners] for _, bounds in truth])
    pairs = zip(*linear_sum_assignment(overlap >= _IOU, maximize=True), strict=True)
    found = {body: objects[k] for body, k in pairs if overlap[body, k] >= _IOU}
    for body, (category, _) in enumerate(truth):
        group = f"{name}_{'furniture' if category in CATEGORIES else 'other'}"
        scores.add(f"{group}_recall", body in found, category)
        if body in found:
            label = found[body].label
            scores.add(f"{group}_labels", label == category, f"{category} as {label}")
    right = [item for body, item in found.items() if item.label == truth[body][0]]
    for item in objects:
        if item.label in CATEGORIES:
            scores.add(f"{name}_furniture_precision", item in right, item.label)


def _scaling(profile: str, seed: int) -> dict[str, float]:
    """The time to observe a frame and take the labelled scene, among 30 and among 300 objects."""
    frames = [rover.render()[0] for rover in islice(tour(make_house(seed), seed), 30)]
    rivals = {f"frame_ms_{size}": _lap(Agent(profile), frames, size) for size in (30, 300)}
    few, many = (time / len(frames) for time in race(rivals, 5).values())
    return {"frame_ms_30": few, "frame_ms_300": many, "scaling_ratio": many / few}


def _lap(agent: Agent, frames: list[Frame], size: int) -> Callable[[], None]:
    """Map copies of one place, 12 m apart. Returns a drive through the first of them."""
    clock = count()

    def visit(copy: int, look: bool) -> None:
        shift = np.eye(4)
        shift[:2, 3] = 12 * np.array(divmod(copy, 6))
        for frame in frames:
            assert frame.camera_to_world is not None
            pose = shift @ frame.camera_to_world
            agent.observe(replace(frame, camera_to_world=pose, stamp=next(clock) / 2))
            if look:
                agent.scene()

    for copy in range(size):
        visit(copy, False)
        if len(agent.scene(look=False).objects) >= size:
            break
    return lambda: visit(0, True)
