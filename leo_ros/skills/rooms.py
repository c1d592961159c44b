"""Where a thing is likely to be, from what SigLIP knows of rooms."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from leo_ros.models.recognition import Recogniser
from leo_ros.perception.scene import SceneObject

_ROOMS = ("living room", "bedroom", "kitchen", "bathroom", "office")
_NEARBY = 1.5


def belonging(
    name: str, spots: np.ndarray, objects: Sequence[SceneObject], recogniser: Recogniser
) -> np.ndarray:
    """For each spot, over 1 if the things near it share a kind of room with `name`, else under."""
    objects = [item for item in objects if item.label != "object"]
    rooms = np.array([recogniser.text(room) for room in _ROOMS])
    names = np.array([recogniser.text(each) for each in (name, *(x.label for x in objects))])
    likeness = names @ rooms.T - recogniser.label_embeddings.mean(axis=0) @ rooms.T
    wanted, *others = softmax(40 * likeness, axis=1)
    shared = len(_ROOMS) * np.reshape(others, (-1, len(_ROOMS))) @ wanted
    centres = np.reshape([item.center[:2] for item in objects], (-1, 2))
    weights = np.exp(-((np.linalg.norm(spots[:, None] - centres, axis=2) / _NEARBY) ** 2))
    return (weights @ shared + 0.3) / (weights.sum(axis=1) + 0.3)
