"""Opening and closing drawers and doors in the simulator, from rendered frames and words."""

from __future__ import annotations

from collections import deque

import numpy as np
from tqdm import trange

from leo_ros.agent import Agent
from leo_ros.evaluation.scores import Scores
from leo_ros.sim.arm import SimArm
from leo_ros.sim.openings import OpeningEpisode, make_opening
from leo_ros.sim.sensor import SensorModel
from leo_ros.sim.trial import connect
from leo_ros.skills.arm import Code
from leo_ros.skills.loop import Result

_SIDE_TRIALS = 4
"""One episode in so many is also run to close, and with a part that has no handle."""
_NUDGED = 0.02
"""Metres or radians by which another part counts as moved."""


def evaluate(
    episodes: int = 100, seed: int = 0, profile: str = "nano", sensor: SensorModel | None = None
) -> dict[str, float]:
    """Drawers and doors by turns. A refusal counts as a failure. See docs/manipulation.md."""
    agent, scores, peaks = Agent(profile), Scores(), []
    for number in trange(seed, seed + episodes, desc="opening", disable=None):
        label = ("drawer", "door")[number % 2]
        trials = [("open", True)]
        if number // 2 % _SIDE_TRIALS == 0:
            trials += [("close", True), ("open", False)]
        for verb, handle in trials:
            episode = make_opening(number, label, verb, handle)
            before = episode.world.opened()
            result, peak = play(agent, episode, sensor, number)
            moved, met = episode.world.opened() - before, bool(episode.reward())
            detail = number, episode.instructions[0], result.code.name, result.message, moved
            if not handle:
                refused = result.code != Code.DONE and not result.actions
                scores.add("refused_without_handle", refused, detail)
                continue
            for name in ("opened", f"{label}s_opened") if verb == "open" else ("closed",):
                scores.add(name, met, detail)
            others = np.abs(np.delete(moved, episode.wanted)).max()
            scores.add("others_left_alone", others < _NUDGED, detail)
            if result.code == Code.DONE:
                scores.add("done_is_true", met, detail)
            peaks += [peak] * bool(result.actions)
    forces = np.percentile(peaks or [np.nan], [50, 100])
    return scores.figures() | {"peak_newtons_median": forces[0], "peak_newtons_most": forces[1]}


def play(
    agent: Agent, episode: OpeningEpisode, sensor: SensorModel | None = None, seed: int = 0
) -> tuple[Result, float]:
    """How the goal ended, and the greatest force that lay on the tool for 12 ms."""
    world, recent, peak = episode.world, deque([0.0] * 3, 3), 0.0
    gauge = SimArm(world)

    def measure() -> None:
        nonlocal peak
        recent.append(float(np.linalg.norm(gauge.force())))
        peak = max(peak, min(recent))

    world.on_step = measure
    robot = connect(agent, world, episode.through(sensor, seed).cameras)
    return robot.run(episode.instructions[0], conversation=None), peak
