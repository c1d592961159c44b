"""The graph of surface samples that every stage works on, whatever the sensor."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from leo_ros.perception.kernels import kernel
from leo_ros.perception.pinhole import Pinhole


@dataclass(frozen=True, eq=False)
class Surfels:
    points: np.ndarray
    """(N, 3) float32."""
    colors: np.ndarray
    """(N, 3) uint8; black if the sensor has no colour."""
    neighbours: np.ndarray
    """(N, K) int32, -1 for none. In an image: left, right, up and down, across small holes."""
    spacing: np.ndarray
    """(N,) float32 metres between samples on a surface that faces the sensor."""
    border: np.ndarray
    """(N,) bool: at the edge of the view."""
    camera: Pinhole | None

    def select(self, index: np.ndarray) -> Surfels:
        """The graph on some of the surfels."""
        return Surfels(
            self.points.take(index, axis=0),
            self.colors.take(index, axis=0),
            _renumber(self.neighbours, index),
            self.spacing[index],
            self.border[index],
            self.camera,
        )


@kernel
def _renumber(neighbours: np.ndarray, index: np.ndarray) -> np.ndarray:
    new = np.full(len(neighbours) + 1, -1, np.int32)
    for i in range(len(index)):
        new[index[i]] = i
    kept = np.empty((len(index), neighbours.shape[1]), np.int32)
    for i in range(len(index)):
        for k in range(neighbours.shape[1]):
            kept[i, k] = new[neighbours[index[i], k]]
    return kept
