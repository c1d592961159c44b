"""What depth says of an object's form, where a picture may mislead."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from leo_ros.perception.kernels import kernel
from leo_ros.perception.scene import SceneObject


class Forms(NamedTuple):
    hollow: np.ndarray
    """A rim runs round the object, above whatever was seen of its middle."""
    outline: np.ndarray
    """It is a rectangle drawn on its support. What lies in one misleads SigLIP."""


def forms(objects: Sequence[SceneObject]) -> Forms:
    found = np.zeros((len(objects), 2), bool)
    if objects:
        axes = Rotation.from_quat(np.array([item.orientation for item in objects])).as_matrix()
        boxes = np.array([(item.center, item.size) for item in objects], float)
        for i, item in enumerate(objects):
            found[i] = _form(np.array(item.points, np.float32, order="C"), boxes[i], axes[i])
    return Forms(*found.T)


@kernel
def _form(points: np.ndarray, box: np.ndarray, axes: np.ndarray) -> tuple[bool, bool]:
    center, size = box[0], box[1]
    local = np.zeros((3, len(points)))
    for i in range(len(points)):
        for axis in range(3):
            for k in range(3):
                local[axis, i] += (points[i, k] - center[k]) * axes[k, axis]
            local[axis, i] /= size[axis]
    x, y, z = local[0], local[1], local[2]
    lid = edge = sectors = 0
    for i in range(len(points)):
        lid += z[i] > 0.15 and x[i] ** 2 + y[i] ** 2 < 0.2**2
        edge += max(abs(x[i]), abs(y[i])) > 0.4
    if 0.015 < size[2] < 0.6 and lid < 0.01 * len(points):
        rim = np.zeros(9, np.bool_)
        for i in range(len(points)):
            if z[i] > 0.15 and np.isfinite(x[i] + y[i]):
                rim[int(np.arctan2(y[i], x[i]) * 4 / np.pi + 4)] = True
        sectors = int(rim.sum())
    return sectors >= 7, size[2] <= 0.004 and size[1] >= 0.04 and edge > 0.9 * len(points)
