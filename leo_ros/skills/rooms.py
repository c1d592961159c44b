"""Where a thing is likely to be, from what SigLIP knows of rooms."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import log_softmax, softmax

from leo_ros.models.recognition import Recogniser
from leo_ros.perception.occupancy import Floor
from leo_ros.perception.scene import SceneObject
from leo_ros.skills import sight

_ROOMS = ("living room", "bedroom", "kitchen", "bathroom", "office")
_NEARBY = 2.5


def belonging(
    name: str,
    spots: np.ndarray,
    objects: Sequence[SceneObject],
    floor: Floor,
    recogniser: Recogniser,
) -> np.ndarray:
    """For each spot, over 1 if the furniture round it is of a room that suits `name`."""
    objects = [item for item in objects if item.label != "object" and item.size[2] > 0.3]
    rooms = np.array([recogniser.text(room) for room in _ROOMS])
    names = np.array([recogniser.text(each) for each in (name, *(x.label for x in objects))])
    evidence = log_softmax(40 * (names - recogniser.label_embeddings.mean(axis=0)) @ rooms.T, 1)
    centres = np.reshape([item.center[:2] for item in objects], (-1, 2))
    weights = np.exp(-((cdist(spots, centres) / _NEARBY) ** 2))
    near = np.nonzero(weights > 0.05)
    walls = sight.widened(sight.walls(floor)) & ~sight.widened(sight.boxes(objects, floor))
    lines = floor.index(np.linspace(spots[near[0]], centres[near[1]], 40))
    weights[near] *= ~walls[lines[..., 0], lines[..., 1]].any(axis=0)
    return len(_ROOMS) * softmax(weights @ evidence[1:], axis=1) @ np.exp(evidence[0])
