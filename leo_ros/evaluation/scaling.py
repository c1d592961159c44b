"""`leo bench scaling`: how time and memory grow from one input to one ten times its size."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import product

import numpy as np

from leo_ros.agent import Agent
from leo_ros.evaluation import workloads
from leo_ros.evaluation.timing import Call, measure
from leo_ros.perception.vocabulary import vocabulary
from leo_ros.sensors.frame import Frame
from leo_ros.sim import layouts
from leo_ros.sim.articulated.scans import world_points
from leo_ros.sim.camera import Camera
from leo_ros.sim.tabletop import COLORS, Tabletop, make_body

_LEAST_MB = 1.0
"""Less than this is lost in the allocator's rounding."""


def benchmark(episodes: int = 3, seed: int = 0, profile: str = "nano") -> dict[str, float]:
    """`scale_NAME_time` and `scale_NAME_memory` would be 10 for growth in step with the input."""
    agent = Agent(profile)
    dense = workloads.tabletop(seed, 10, (1600, 1200))[0]
    points, order = world_points(dense), np.random.default_rng(seed).permutation(dense.valid.sum())
    colors = np.asarray(dense.colors)

    def cloud(times: int) -> Call:
        rows = order[: 100_000 * times]
        return _mapping(agent, Frame.from_cloud(points[rows], colors[rows]))

    def image(times: int) -> Call:
        size = round(480 * times**0.5), round(360 * times**0.5)
        return _mapping(agent, workloads.tabletop(seed, 10, size)[0])

    def question(times: int) -> Call:
        rng, labels = np.random.default_rng(seed), list(vocabulary().sizes)
        scene = layouts.imagine(rng, agent.recogniser, labels, 20 * times).scene

        def first() -> object:
            """Of copies, since what is known of an object is kept."""
            fresh = replace(scene, objects=tuple(map(replace, scene.objects)))
            return agent.ask(workloads.COUNT, fresh, None)

        return first

    cases: dict[str, Callable[[int], Call]] = {
        "points": cloud,
        "pixels": image,
        "objects": lambda times: _mapping(agent, _blocks(10 * times)),
        "question": question,
    }
    figures: dict[str, float] = {}
    for name, case in cases.items():
        one, ten = measure({"1x": case(1), "10x": case(10)}, episodes).values()
        figures |= one.figures(f"scale_{name}_1x") | ten.figures(f"scale_{name}_10x")
        figures[f"scale_{name}_time"] = ten.ms / one.ms
        figures[f"scale_{name}_memory"] = max(ten.work_mb, _LEAST_MB) / max(one.work_mb, _LEAST_MB)
    return figures


def _mapping(agent: Agent, frame: Frame) -> Call:
    """Finds the objects, finds them again, and boxes them."""

    def run() -> object:
        agent.reset()
        agent.observe(replace(frame))
        agent.observe(replace(frame))
        return agent.scene(look=False)

    return run


def _blocks(count: int) -> Frame:
    spots = list(product(np.linspace(0.3, 0.75, 10), np.linspace(-0.3, 0.3, 10)))[:count]
    colors = list(COLORS)
    bodies = (
        make_body(n + 1, "block", colors[n % len(colors)], (0.025,) * 3, spot)
        for n, spot in enumerate(spots)
    )
    return Camera(noise=0.001).render(Tabletop(tuple(bodies)))[0]
