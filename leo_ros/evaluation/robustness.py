"""Each skill's score against each corruption's strength."""

from __future__ import annotations

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from leo_ros import schema
from leo_ros.agent import Agent
from leo_ros.errors import InputError
from leo_ros.evaluation import language, navigation, parts
from leo_ros.evaluation.manipulation import mesh_folder
from leo_ros.evaluation.replay.report import Curve, page
from leo_ros.evaluation.robustness_corruptions import CORRUPTIONS, SKILLS, Condition
from leo_ros.sim.camera import Camera
from leo_ros.sim.scans import find_scans
from leo_ros.sim.sensor import SensorModel
from leo_ros.sim.sensor_files import load_sensor
from leo_ros.sim.tasks import make_episode
from leo_ros.sim.trial import play

log = logging.getLogger(__name__)
MAX_STRENGTH = 20


def evaluate(
    episodes: int = 2,
    seed: int = 0,
    profile: str = "nano",
    data: Path | None = None,
    sensor: SensorModel | None = None,
    skills: Sequence[str] = (),
    corruptions: Sequence[str] = tuple(CORRUPTIONS),
    strengths: Sequence[float] = (1, 3),
    report: Path | None = None,
) -> dict[str, float]:
    """`SKILL_clean`, `SKILL_CORRUPTION_STRENGTH`, and `SKILL_kept` under the sensor model.

    Every point of a skill is from the same episodes.
    """
    if not all(0 <= strength <= MAX_STRENGTH for strength in strengths):
        raise InputError(f"strengths must be from 0 to {MAX_STRENGTH}")
    strengths = sorted({0, *strengths})
    if not skills and data is None:
        log.warning("packing is left out: it needs textured meshes, from --data")
    skills = _known("skill", skills, SKILLS) or [s for s in SKILLS if data or s != "packing"]
    plan = [
        (skill, name, strengths if CORRUPTIONS[name].graded else [0, 1])
        for name in _known("corruption", corruptions, CORRUPTIONS)
        for skill in skills
        if skill in CORRUPTIONS[name].skills
    ]
    if not plan:
        raise InputError(f"{' and '.join(corruptions)} cannot affect {' or '.join(skills)}")
    if "packing" in skills:
        if data is None:
            raise InputError("packing needs textured meshes: give their folder with --data")
        find_scans(mesh_folder(data))  # Refused now rather than after the other skills.
    bench = _Bench(Agent(profile), profile, episodes, seed, data and mesh_folder(data))
    sensor = sensor or load_sensor("real")
    points = {
        (skill, name): [_point(skill, name, level, sensor) for level in levels]
        for skill, name, levels in plan
    }
    runs = {figure: (skill, how) for (skill, _), line in points.items() for figure, how in line}
    figures = {}
    for figure, run in tqdm(runs.items(), "conditions", disable=None):
        figures[figure] = bench.score(*run)
        log.debug("%s: %.3f", figure, figures[figure])
    curves = []
    for skill, name, levels in plan:
        scores = [figures[figure] for figure, _ in points[skill, name]]
        curves.append(Curve(skill, name, levels, scores, CORRUPTIONS[name].unit))
        if name == "sensor" and 1 in levels and scores[0]:
            figures[f"{skill}_kept"] = scores[levels.index(1)] / scores[0]
    if report:
        facts = {"episodes for each point": episodes, "seed": seed, "profile": profile}
        report.write_text(page("Robustness", curves, facts), "utf-8")
    return dict(sorted(figures.items())) | {"episodes": episodes}


def _point(skill: str, name: str, strength: float, sensor: SensorModel) -> tuple[str, Condition]:
    """The name of a curve's figure at that strength, and what it is measured under."""
    condition = CORRUPTIONS[name].at(strength, sensor)
    if strength:
        return f"{skill}_{name}_{strength:g}", condition
    if skill == "parts" and condition.sensor:  # A camera gives one view, however good it is.
        return _point(skill, "single_view", 1, sensor)
    return f"{skill}_clean", Condition()


def _known(what: str, names: Sequence[str], valid: Collection[str]) -> list[str]:
    for name in names:
        if name not in valid:
            raise InputError(schema.unknown(what, name, valid))
    return list(dict.fromkeys(names))


@dataclass(frozen=True)
class _Bench:
    agent: Agent
    profile: str
    episodes: int
    seed: int
    meshes: Path | None

    def score(self, skill: str, condition: Condition) -> float:
        seeds, sensor = range(self.seed, self.seed + self.episodes), condition.faults
        if skill == "navigation":
            modes = ("unmapped",)
            figures = navigation.evaluate(self.episodes, self.seed, self.profile, modes, sensor)
            return figures["unmapped_success"]
        if skill == "parts":
            return parts.score(
                self.agent, seeds, condition.sensor, condition.corrupt, condition.single_view
            )
        if skill == "questions":
            cameras = [_camera(language.CAMERA, condition, number) for number in seeds]
            return language.accuracy(self.agent, cameras, self.seed)
        return float(np.mean([self._reward(skill, condition, number) for number in seeds]))

    def _reward(self, task: str, condition: Condition, number: int) -> float:
        episode = make_episode(task, ("seen", "unseen")[number % 2], number, self.meshes)
        cameras = (episode.camera,) if condition.single_view else episode.cameras
        rng = np.random.default_rng(number)
        episode.cameras = tuple(condition.move(camera, rng) for camera in cameras)
        episode = episode.through(condition.faults, number)
        goals = play(self.agent, episode)
        ends = [(text, result.code.name, result.message) for text, result in goals]
        log.debug("%s %d: %.2f %s", task, number, episode.reward(), ends)
        return episode.reward()


def _camera(camera: Camera, condition: Condition, number: int) -> Camera:
    sensor = condition.faults
    moved = condition.move(camera, np.random.default_rng(number))
    return replace(moved, sensor=sensor and sensor.other(number))
