"""The real nodes and the simulated house: one goal in words, and a film of the drive."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import PIL.Image
from nav_msgs import msg as nav_msgs
from sensor_msgs.msg import Image

from leo_ros import msg
from leo_ros.agent import check_text
from leo_ros.nodes import base_messages, convert
from leo_ros.nodes.base import latched
from leo_ros.nodes.client import Client
from leo_ros.nodes.demo import PATIENCE, progress
from leo_ros.nodes.description import describe
from leo_ros.nodes.local import Processes, private_domain
from leo_ros.perception.occupancy import UNKNOWN, Floor
from leo_ros.perception.scene import Scene
from leo_ros.sensors import messages
from leo_ros.sim.animation import Film
from leo_ros.sim.plan_view import beside, draw_plan
from leo_ros.sim.rover import RADIUS
from leo_ros.skills import driving
from leo_ros.skills.routes import Route

_ARGUMENTS = {
    "base": "sim", "execute": True, "base_radius": RADIUS, "base_speed": 0.5,
    "base_turn_speed": 1.0, "scene_timeout": PATIENCE, "navigation_timeout": 2 * PATIENCE,
}  # fmt: skip
_BUSY_MACHINE = {"max_scene_age": 20.0, "base_watchdog": 5.0, "house_rate": 5.0}
_STRIDE = (0.12, 0.2)
"""Metres or radians from one picture to the next."""
_HEIGHT, _SECONDS = 380, 0.15


class Outcome(NamedTuple):
    scene: Scene
    object_id: int
    label: str
    pose: np.ndarray
    travelled: float


class _Shot(NamedTuple):
    floor: Floor
    scene: Scene
    route: Route | None
    view: np.ndarray
    stage: str


class _Recorder:
    """Sees only what the nodes publish."""

    def __init__(self, client: Client) -> None:
        self.trail: list[np.ndarray] = []
        self.shots: list[_Shot] = []
        self.newest: dict[Any, Any] = {}
        self._client, self._stage = client, ""
        for kind, topic, qos in [
            (nav_msgs.OccupancyGrid, "leo/obstacle_heights", latched()),
            (nav_msgs.Path, "leo/route", latched()),
            (Image, "camera/color/image_raw", 1),
        ]:
            client.node.create_subscription(kind, topic, self._keep, qos)
        client.node.create_subscription(msg.BaseState, "leo/base/state", self._on_state, 1)

    def on_feedback(self, news: Any) -> None:
        self._stage = news.stage
        if news.object_id:
            self._stage += f": {news.label}, {news.distance_remaining:.1f} m to go"
        if news.stage == "arrived":
            self._stage = f"arrived at the {news.label}"
        if news.stage == "arrived" or not self.shots:
            self._shoot(base_messages.pose_from_message(news.pose.pose))

    def _on_state(self, state: Any) -> None:
        """The map is in the odometry's frame here."""
        pose = base_messages.pose_from_message(state.pose)
        if self.trail and (driving.apart(pose, self.trail[-1]) > _STRIDE).any():
            self._shoot(pose)

    def _shoot(self, pose: np.ndarray) -> None:
        self.trail.append(pose)
        path = self.newest.get(nav_msgs.Path, nav_msgs.Path()).poses
        points = np.array([convert.numbers(each.pose.position)[:2] for each in path])
        self.shots.append(
            _Shot(
                base_messages.floor_from_message(self.newest[nav_msgs.OccupancyGrid]),
                convert.scene_from_message(self._client.scene),
                Route(points, points[-1]) if path else None,
                messages.color(self.newest[Image]),
                self._stage,
            )
        )

    def save(self, instruction: str, picture: Path, animation: Path) -> None:
        floor, film = self.shots[-1].floor, Film(_SECONDS)
        known = floor.spots(np.argwhere(floor.cells != UNKNOWN))
        extent = np.array([known.min(axis=0) - 0.3, known.max(axis=0) + 0.3])
        for count, shot in enumerate(self.shots, 1):
            trail = np.array(self.trail[:count])
            plan = draw_plan(shot.floor, shot.scene, trail, shot.route, extent, _HEIGHT)
            film.caption = instruction, shot.stage
            film.add(both := beside(plan, shot.view))
        film.save(animation)
        PIL.Image.fromarray(both).save(picture)

    def _keep(self, message: Any) -> None:
        self.newest[type(message)] = message


def run_demo(instruction: str, seed: int, picture: Path, animation: Path, profile: str) -> Outcome:
    """A drive that fails is filmed too."""
    check_text(instruction)
    nodes = describe(_ARGUMENTS | _BUSY_MACHINE | {"profile": profile, "seed": seed})
    with (
        private_domain(),
        Processes(nodes) as processes,
        Client(timeout=2 * PATIENCE, watch=processes.check) as client,
    ):
        progress(f"started the nodes: {', '.join(processes.running)}")
        recorder = _Recorder(client)
        client.until(lambda: client.scene.frames and len(recorder.newest) > 1, "the map", 300)
        client.until(lambda: client.is_well("leo_base: base"), "the base", 300)
        progress("loading the models (a first run downloads about 1 GB), then driving in real time")
        result = client.navigate(instruction, feedback=recorder.on_feedback)
    if recorder.shots:
        recorder.save(instruction, picture, animation)
    convert.require(result)
    trail = np.array(recorder.trail)
    travelled = float(np.linalg.norm(np.diff(trail[:, :2], axis=0), axis=1).sum())
    return Outcome(recorder.shots[-1].scene, result.object_id, result.label, trail[-1], travelled)
