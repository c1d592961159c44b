"""A z-buffer for plain meshes. It gives the ray caster's pictures, several times faster."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from leo_ros.perception.kernels import kernel
from leo_ros.sim.camera import RANGE, Model, Stage
from leo_ros.sim.shapes import joined


class Interior(Stage):
    """A stage without shadows or textures, whose rays are a pinhole's."""

    def __init__(self, models: Sequence[Model]) -> None:
        super().__init__(models, shadows=False)
        vertices, triangles = joined(*(model.mesh for model in models))
        self._vertices, self._triangles = vertices.astype(float), triangles.astype(np.uint32)
        self._owners = np.repeat(np.arange(len(models)), [len(x.mesh.triangles) for x in models])
        self._paints = np.array([model.paint for model in models], np.float32)
        a, b, c = self._vertices[self._triangles.T]
        normals = np.cross(b - a, c - a)
        normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-30
        self._normals = np.concatenate([normals, -normals]).astype(np.float32)
        self._offsets = (normals * a).sum(axis=1)

    def trace(self, rays: np.ndarray) -> tuple[np.ndarray, ...]:
        depth, met = rasterize(self._vertices, self._triangles, rays)
        seen, count = depth < RANGE, len(self._triangles)
        averted = self._normals[:count] @ rays[0, 0, :3] < self._offsets
        normals = self._normals.take(met + count * averted.take(met), axis=0)
        index = self._owners.take(met) * seen
        return np.where(seen, depth, np.float32(0)), index, normals, self._paints.take(index, 0)


def rasterize(
    vertices: np.ndarray, triangles: np.ndarray, rays: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each ray's depth, infinite where it meets nothing, and its triangle."""
    height, width = rays.shape[:2]
    eye, first = rays[0, 0].astype(float).reshape(2, 3)
    right, down = (rays[0, -1, 3:] - first) / (width - 1), (rays[-1, 0, 3:] - first) / (height - 1)
    to_image = np.linalg.inv([right, down, first])
    return _fill(vertices @ to_image, eye @ to_image, triangles, height, width)


@kernel
def _fill(
    vertices: np.ndarray, eye: np.ndarray, triangles: np.ndarray, height: int, width: int
) -> tuple:
    """From the eye, a vertex is its depth times (column, row, 1).

    A ray meets a triangle if it is a positive sum of the corners, so nothing needs clipping.
    """
    nearness, index = np.zeros((height, width), np.float32), np.zeros((height, width), np.int32)
    p, edges = np.empty((3, 3)), np.empty((3, 3))
    for n in range(len(triangles)):
        for k in range(3):
            for c in range(3):
                p[k, c] = vertices[triangles[n, k], c] - eye[c]
        top, bottom = 0.0, height - 1.0
        if max(p[0, 2], p[1, 2], p[2, 2]) <= 0:
            continue
        if min(p[0, 2], p[1, 2], p[2, 2]) > 0:
            rows = p[0, 1] / p[0, 2], p[1, 1] / p[1, 2], p[2, 1] / p[2, 2]
            top, bottom = max(np.ceil(min(rows)), top), min(max(rows), bottom)
        if top > bottom:
            continue
        for k in range(3):
            a, b = (k + 1) % 3, (k + 2) % 3
            for c in range(3):
                i, j = (c + 1) % 3, (c + 2) % 3
                edges[k, c] = p[a, i] * p[b, j] - p[a, j] * p[b, i]
        volume = edges[0, 0] * p[0, 0] + edges[0, 1] * p[0, 1] + edges[0, 2] * p[0, 2]
        for y in range(int(top), int(bottom) + 1 if volume else 0):
            low, high, slope, level = 0.0, width - 1.0, 0.0, 0.0
            for k in range(3):
                rise, start = edges[k, 0] / volume, (edges[k, 1] * y + edges[k, 2]) / volume
                slope, level = slope + rise, level + start
                if rise > 0:
                    low = max(low, -start / rise - 1e-6)
                elif rise < 0:
                    high = min(high, -start / rise + 1e-6)
                elif start < 0:
                    high = -1.0
            if low <= high:
                for x in range(np.uint64(np.ceil(low)), np.uint64(high + 1)):
                    near = np.float32(slope * x + level)
                    if near > nearness[y, x]:
                        nearness[y, x], index[y, x] = near, n
    return np.float32(1) / nearness, index
