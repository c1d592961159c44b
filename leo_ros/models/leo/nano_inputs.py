"""What nano is told about each object, in NumPy alone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leo_ros.models import siglip
from leo_ros.models.leo import inputs
from leo_ros.models.leo.actions import TablePose
from leo_ros.models.recognition import Recogniser
from leo_ros.perception.colors import COLORS
from leo_ros.perception.graph import SceneGraph

SHAPES = ("box-shaped", "cylindrical", "round", "bowl-shaped", "flat", "elongated", "irregular")
APPEARANCE = siglip.WIDTH + len(COLORS)


def table_places(graph: SceneGraph) -> list[TablePose]:
    centers = (item.center for item in graph.objects)
    return [TablePose(x, y, graph.yaw(index)) for index, (x, y, _) in enumerate(centers)]


def locations(graph: SceneGraph) -> np.ndarray:
    return np.hstack([graph.centers, graph.sizes]).astype(np.float32)


@dataclass(frozen=True)
class ObjectInputs:
    """One row for each object, in the robot's own frame, so the agent token sits at the origin."""

    clouds: np.ndarray
    locations: np.ndarray
    appearance: np.ndarray
    """The SigLIP meaning, then the colour as one-hot."""

    @classmethod
    def of(
        cls,
        graph: SceneGraph,
        recogniser: Recogniser,
        points: int,
        indices: Sequence[int] | None = None,
    ) -> ObjectInputs:
        """Of all the objects, or of those at `indices`."""
        chosen = list(range(len(graph.objects)) if indices is None else indices)
        objects = [graph.objects[index] for index in chosen]
        clouds = np.zeros((len(objects), points, 6), np.float32)
        for row, item in enumerate(objects):
            drawn = inputs.draw_points(len(item.points), points)
            clouds[row] = inputs.object_cloud(graph.points(chosen[row]), item.colors, drawn)
        colors = np.array([item.color for item in objects], str)[:, None] == np.array(COLORS)
        appearance = np.hstack([4 * recogniser.meanings(objects), colors])
        return cls(clouds, locations(graph)[chosen], appearance.astype(np.float32))

    @property
    def colors(self) -> np.ndarray:
        return self.appearance[:, siglip.WIDTH :]

    def scene_arguments(
        self, shapes: np.ndarray, group: np.ndarray | slice = slice(None)
    ) -> tuple[np.ndarray, ...]:
        """The scene encoder's arguments, given PointNet++'s features. One padded slot is added."""
        features, locations = np.hstack([shapes, self.appearance])[group], self.locations[group]
        real = np.arange(len(features) + 1) < len(features)
        padded = (np.pad(rows, ((0, 1), (0, 0)))[None] for rows in (features, locations))
        return (*padded, real[None], inputs.NO_POSE[None])
