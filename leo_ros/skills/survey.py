"""The parts in a few keyframes, as one list in the map's frame."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from leo_ros.models.shapellm.nano import fitting
from leo_ros.perception.fixtures import find_fixtures
from leo_ros.perception.keyframes import Keyframe
from leo_ros.perception.oriented import Box, transform
from leo_ros.perception.parts import PANELS, Part
from leo_ros.perception.scene import Scene
from leo_ros.skills import holds
from leo_ros.skills.referring import LIKELY, SURE

Finder = Callable[[np.ndarray, np.ndarray | None, np.ndarray | None], list[Part]]


@dataclass(frozen=True, eq=False)
class _Sighting:
    """One fixture in one frame."""

    bounds: Box
    parts: list[Part]


class Survey:
    """Looks at each keyframe once, and only when asked. Not thread-safe."""

    def __init__(self, finder: Finder) -> None:
        self._finder = finder
        self.seen: WeakKeyDictionary[Keyframe, list[_Sighting]] = WeakKeyDictionary()

    def parts(self, keyframes: Sequence[Keyframe], scene: Scene) -> list[Part]:
        """Candidates, best first. `keyframes` are newest first."""
        pieces: list[tuple[Box, list[Part]]] = []
        for age, keyframe in enumerate(keyframes):
            for sighting in self._look(keyframe):
                found = [p for p in sighting.parts if not _refuted(p, keyframes[:age], self.seen)]
                own = next((own for box, own in pieces if _touch(box, sighting.bounds)), None)
                if own is None:
                    pieces.append((sighting.bounds, found))
                else:
                    own += found
        parts: list[Part] = []
        for bounds, found in pieces:
            size = float(bounds.size.max())
            parts += _finished(fitting.distinct(found, size), size, _owner(bounds, scene))
        return sorted(parts, key=lambda part: -part.score)

    def _look(self, keyframe: Keyframe) -> list[_Sighting]:
        if keyframe not in self.seen:
            # A copy of the frame takes the points that it works out away with it.
            fixtures = find_fixtures(replace(keyframe, frame=replace(keyframe.frame)))
            self.seen[keyframe] = [
                _Sighting(
                    Box.around(x.points[:: len(x.points) // 2000 + 1], np.eye(3)).moved(x.to_map),
                    [
                        part.moved(x.to_map)
                        for part in self._finder(x.points, x.colors, x.eye)
                        if part.score >= LIKELY
                    ],
                )
                for x in fixtures
            ]
        return self.seen[keyframe]


def _touch(a: Box, b: Box) -> bool:
    return bool(a.contains(b.center) or b.contains(a.center))


def _refuted(
    part: Part, newer: Sequence[Keyframe], seen: WeakKeyDictionary[Keyframe, list[_Sighting]]
) -> bool:
    """Whether a later image looks through the part's face, or shows it moved along its joint."""
    across = np.stack(np.meshgrid(*[np.linspace(-0.3, 0.3, 4)] * 2, [0.5]), -1).reshape(-1, 3)
    face = part.box.center + across * part.size @ part.box.axes.T
    for keyframe in newer:
        frame = keyframe.frame
        if frame.depth is not None and frame.K is not None and frame.camera_to_world is not None:
            u, v, z = (transform(np.linalg.inv(frame.camera_to_world), face) @ frame.K.T).T
            at = np.rint([v, u] / z.clip(1e-6))
            inside = ((at.T >= 0) & (frame.shape > at.T)).all(1) & (z > 0)
            if inside.mean() > 0.5:
                gap = frame.depth[tuple(at[:, inside].astype(int))] - z[inside]
                facing = (frame.camera_to_world[:3, 3] - part.box.center) @ part.box.axes[:, 2]
                if (gap > 0.05 + 0.03 * z[inside]).mean() > 0.8 and facing > 0.4 * z.mean():
                    return True
        later = (p for x in seen[keyframe] for p in x.parts if p.score >= SURE)
        if any(p.category == part.category and _pulled(part, p) for p in later):
            return True
    return False


def _pulled(part: Part, later: Part) -> bool:
    """Whether `later` is the same drawer, or handle, farther out."""
    offset = part.box.local(later.box.center + later.box.axes[:, 2] * later.size[2] / 2)
    out = offset[2] - part.size[2] / 2
    aligned = later.box.axes[:, 2] @ part.box.axes[:, 2] > 0.95
    return bool(
        aligned and 0.08 < out < 0.7 and (np.abs(offset[:2]) < part.size[:2] / 4 + 0.02).all()
    )


def _owner(bounds: Box, scene: Scene) -> int:
    """The largest mapped object that lies mostly within the bounds."""
    inside = [x for x in scene.objects if bounds.contains(x.points[::8], 0.03).mean() > 0.6]
    return max(inside, key=lambda x: np.linalg.norm(x.size)).id if inside else 0


def _finished(found: Sequence[Part], size: float, object_id: int) -> list[Part]:
    """With parents and grasps. A panel is held by its best handle."""
    parts = fitting.attached([replace(part, object_id=object_id) for part in found], size)
    done = {part: replace(part, grasp=holds.grasp(part)) for part in parts}
    for panel in (part for part in parts if part.label in PANELS):
        riders = [part for part in parts if part.parent is panel]
        grasps = (done[p].grasp for p in riders if p.label == "handle" and done[p].grasp)
        done[panel] = replace(done[panel], grasp=next(grasps, done[panel].grasp))
        done |= {part: replace(done[part], parent=done[panel]) for part in riders}
    return list(done.values())
