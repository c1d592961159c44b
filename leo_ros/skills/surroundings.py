"""What stands round a part that is to be opened, as obstacles for the arm and for the part."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from leo_ros.perception.oriented import Box
from leo_ros.perception.parts import PANELS
from leo_ros.perception.scene import Scene, SceneObject
from leo_ros.skills.strokes import Stroke

_SLACK = 0.025
"""How far outside a part's box its own points may lie."""
_CELL = 0.15
_FEWEST = 8
"""Mapped points that make an obstacle; fewer may be noise."""


class Surroundings:
    """The map's box round a piece of furniture also holds its handles, and all the air between
    its open doors. So it is cut back to its front, and what stands out gets boxes of its own."""

    def __init__(self, stroke: Stroke, scene: Scene) -> None:
        part = stroke.part
        self._stroke, self._shut = stroke, part.box.moved(part.joint.by(-part.joint.opened))
        self._fittings = [p.box for p in stroke.around if p.label not in PANELS]
        boxes = [p.box for p in stroke.around if p.parent is not part]
        own = [part.corners, *(p.corners for p in stroke.around if p.parent is part)]
        whole = Box.around(np.concatenate(own), part.box.axes)
        kept, self._loose = [], np.zeros((0, 3))
        for item in scene.objects:
            behind, ahead = self._split(item.points)
            self._loose = np.concatenate([self._loose, ahead])
            if item.id == part.object_id or part.box.contains(item.points, _SLACK).any():
                boxes += self._pieces(behind, ahead)
            else:
                kept.append(item)
        spare = max((item.id for item in scene.objects), default=0) + 1
        taken = not part.object_id or any(item.id == part.object_id for item in kept)
        self.item = _item(spare if taken else part.object_id, whole, part.label)
        """The part with its handles, under the id of its furniture."""
        pieces = (_item(id, box, "furniture") for id, box in enumerate(boxes, spare + 1))
        self.scene = replace(scene, objects=(*kept, self.item, *pieces))

    def free(self) -> int:
        """How many poses of the path the part passes before it would hit something."""
        part = self._stroke.part
        for count, amount in enumerate(self._stroke.amounts):
            box = part.box.moved(part.joint.by(amount))
            if box.contains(self._loose, np.array([-0.01, -0.01, _SLACK])).sum() >= _FEWEST:
                return count
        return len(self._stroke.amounts)

    def _split(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those behind the shut part's face, and those before it that are on no fitting."""
        out = self._shut.local(points)[:, 2] - self._shut.size[2] / 2
        ahead = points[out > _SLACK]
        for box in (self._stroke.part.box, *self._fittings):
            ahead = ahead[~box.contains(ahead, _SLACK)]
        return points[out < -_SLACK / 2], ahead

    def _pieces(self, behind: np.ndarray, ahead: np.ndarray) -> list[Box]:
        cells = np.unique(self._shut.local(ahead) // _CELL, axis=0, return_inverse=True)[1].ravel()
        groups = [behind, *(ahead[cells == cell] for cell in np.unique(cells))]
        return [Box.around(group, self._shut.axes) for group in groups if len(group) > 2]


def _item(id: int, box: Box, label: str) -> SceneObject:
    points = box.corners.astype(np.float32)
    return SceneObject(id, box.center, box.size, box.pose.orientation, points, label=label)
