"""Which objects of a large map a model is shown."""

from __future__ import annotations

import numpy as np

from leo_ros.perception.graph import SceneGraph
from leo_ros.skills.facts import Facts


def relevant(graph: SceneGraph, facts: Facts, most: int) -> list[int]:
    """Indices, nearest first: what a question is about, then what stands near that or the robot."""
    named = list(dict.fromkeys([*(x for x in facts.notes if isinstance(x, int)), *facts.subjects]))
    away = np.linalg.norm(graph.centers, axis=1)
    rank = graph.distances[:, named[:most]].min(axis=1) if named else away.copy()
    rank[named] = np.arange(-len(named), 0)
    return sorted(np.argsort(rank, kind="stable")[:most].tolist(), key=away.__getitem__)
