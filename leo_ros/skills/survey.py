"""The parts in a few keyframes, as one list in the map's frame."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from leo_ros.models.shapellm.nano import assembly
from leo_ros.perception.fixtures import Fixture, find_fixtures
from leo_ros.perception.keyframes import Keyframe
from leo_ros.perception.oriented import Box, transform
from leo_ros.perception.parts import LIKELY, PANELS, SURE, Part
from leo_ros.perception.scene import Scene
from leo_ros.sensors.frame import Frame
from leo_ros.skills import holds
from leo_ros.skills.fronts import rejoined

Finder = Callable[[np.ndarray, np.ndarray | None, np.ndarray | None], list[Part]]
_DRIFT = 0.015
"""How far the poses of two frames may disagree, in metres."""
_ACROSS = np.stack(np.meshgrid(*[np.linspace(-0.3, 0.3, 4)] * 2, [0.5]), -1).reshape(-1, 3)


@dataclass(frozen=True, eq=False)
class _Sighting:
    """One fixture in one frame."""

    frame: Frame
    bounds: Box
    parts: list[Part]


class Survey:
    """Looks at each keyframe once, and only when asked. Not thread-safe."""

    def __init__(self, finder: Finder) -> None:
        self._finder = finder
        self.seen: WeakKeyDictionary[Keyframe, list[_Sighting]] = WeakKeyDictionary()

    def parts(self, keyframes: Sequence[Keyframe], scene: Scene) -> list[Part]:
        """Candidates, best first. `keyframes` are newest first."""
        pieces: list[list[_Sighting]] = []
        for age, keyframe in enumerate(keyframes):
            later = [x.frame for x in keyframes[:age]]
            for sighting in self._look(keyframe):
                there = [part for part in sighting.parts if not any(_gone(part, x) for x in later)]
                sighting = replace(sighting, parts=there)
                own = next((own for own in pieces if _touch(own[0].bounds, sighting.bounds)), [])
                pieces += [] if own else [own]
                own.append(sighting)
        parts = [part for own in pieces for part in _merged(own, scene)]
        return sorted(parts, key=lambda part: -part.score)

    def _look(self, keyframe: Keyframe) -> list[_Sighting]:
        def sighting(x: Fixture) -> _Sighting:
            bounds = Box.around(x.points[:: len(x.points) // 2000 + 1], np.eye(3)).moved(x.to_map)
            found = (p for p in self._finder(x.points, x.colors, x.eye) if p.score >= LIKELY)
            return _Sighting(keyframe.frame, bounds, [part.moved(x.to_map) for part in found])

        if keyframe not in self.seen:
            # A copy of the frame takes the points that it works out away with it.
            fixtures = find_fixtures(replace(keyframe, frame=replace(keyframe.frame)))
            self.seen[keyframe] = list(map(sighting, rejoined(fixtures)))
        return self.seen[keyframe]


def _merged(sightings: Sequence[_Sighting], scene: Scene) -> list[Part]:
    """One object's parts. The views that face a part vote on it, the better half of them."""
    bounds = max((x.bounds for x in sightings), key=lambda box: box.size.prod())
    size = float(bounds.size.max())
    current: list[Part] = []
    for sighting in sightings:
        current += [part for part in sighting.parts if not any(_pulled(part, x) for x in current)]
    found = assembly.distinct(current, size, _DRIFT * (len(sightings) > 1))

    def voted(part: Part) -> Part:
        votes = []
        for x in sightings:
            scores = [p.score for p in x.parts if assembly.same(part, p, size, _DRIFT)]
            gaps = _gaps(part, x.frame)
            if part in x.parts or (len(gaps) and np.median(np.abs(gaps)) < 0.04):
                votes.append(max(scores, default=0.0))
        return replace(part, score=float(np.mean(sorted(votes)[len(votes) // 2 :])))

    found = assembly.plausible(list(map(voted, found)) if sightings[1:] else found, size)
    owner = _owner(bounds, scene)
    return _finished([replace(p, object_id=owner) for p in found if p.score >= LIKELY], size)


def _touch(a: Box, b: Box) -> bool:
    return bool(a.contains(b.center) or b.contains(a.center))


def _gaps(part: Part, frame: Frame) -> np.ndarray:
    """How far behind spots on the part's face an image has its readings, if it faces the part."""
    if frame.depth is None or frame.K is None or frame.camera_to_world is None:
        return np.zeros(0)
    face = part.box.center + _ACROSS * part.size @ part.box.axes.T
    u, v, z = (transform(np.linalg.inv(frame.camera_to_world), face) @ frame.K.T).T
    at = np.rint([v, u] / z.clip(1e-6))
    inside = ((at.T >= 0) & (frame.shape > at.T)).all(1) & (z > 0)
    way = frame.camera_to_world[:3, 3] - face[0]
    if inside.mean() < 0.5 or way @ part.box.axes[:, 2] < 0.4 * np.linalg.norm(way):
        return np.zeros(0)
    return (frame.depth[tuple(at[:, inside].astype(int))] - z[inside]) / z[inside].clip(1)


def _gone(part: Part, later: Frame) -> bool:
    """Whether a later image looks through the part's face."""
    return int((_gaps(part, later) > 0.08).sum()) > 0.7 * len(_ACROSS)


def _pulled(part: Part, later: Part) -> bool:
    """Whether `later` is the same drawer, or handle, farther out."""
    if later.score < SURE or later.category != part.category:
        return False
    offset = part.box.local(later.box.center + later.box.axes[:, 2] * later.size[2] / 2)
    beside = (np.abs(offset[:2]) < part.size[:2] / 4 + _DRIFT).all()
    aligned = later.box.axes[:, 2] @ part.box.axes[:, 2] > 0.95
    return bool(aligned and beside and 0.06 < offset[2] - part.size[2] / 2 < 0.7)


def _owner(bounds: Box, scene: Scene) -> int:
    """The largest mapped object that lies mostly within the bounds."""
    inside = [x for x in scene.objects if bounds.contains(x.points[::8], 0.03).mean() > 0.6]
    return max(inside, key=lambda x: np.linalg.norm(x.size)).id if inside else 0


def _finished(found: Sequence[Part], size: float) -> list[Part]:
    """With parents and grasps. A panel is held by its best handle."""
    parts = assembly.attached(found, size)
    done = {part: replace(part, grasp=holds.grasp(part)) for part in parts}
    for panel in (part for part in parts if part.label in PANELS):
        riders = [part for part in parts if part.parent is panel]
        grasps = (done[p].grasp for p in riders if p.label == "handle" and done[p].grasp)
        done[panel] = replace(done[panel], grasp=next(grasps, done[panel].grasp))
        done |= {part: replace(done[part], parent=done[panel]) for part in riders}
    return list(done.values())
