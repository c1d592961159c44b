"""One object of the map, over time."""

from __future__ import annotations

import numpy as np

from leo_ros.perception.archive import SavedObject
from leo_ros.perception.mapping.boxes import upright_box
from leo_ros.perception.mapping.observation import MAX_POINTS, Blob, Capture, Observation
from leo_ros.perception.mapping.portraits import Portraits, is_scrap
from leo_ros.perception.mapping.sight import FREE, SEEN, Verdicts
from leo_ros.perception.scene import SceneObject
from leo_ros.perception.voxels import coarsen

ESTABLISHED = 3
"""Sightings after which an object is no longer taken for a flicker of the segmenter."""
_SAME_SIDE = np.cos(np.radians(15))


class Track:
    blob: Blob
    _directions: np.ndarray
    """For each point, the way to the sensor when it was seen."""
    _base: float | None
    _snapshot: SceneObject | None
    kind: int | None = None
    """In a room: furniture, a thing on furniture, or a fitting."""

    def __init__(self, capture: Capture, seen: Observation, now: float) -> None:
        self.id = 0
        """0 until the map shows it."""
        self.sightings = 0
        self.trust = 0
        """Rises while frames agree that this is exactly one object, and falls when they do not."""
        self.missing = False
        self.last_seen = now
        self.restart(capture, seen, now)

    @classmethod
    def restore(cls, saved: SavedObject, now: float) -> Track:
        """An established track, as `export` left it."""
        track = cls.__new__(cls)
        track.id, track.kind, track.missing = saved.id, saved.kind, False
        track.sightings, track.trust = ESTABLISHED, 2
        track.last_seen = track.last_fused = now
        track.blob, track._directions = Blob(saved.points, saved.colors), saved.directions
        track._level, track._base = saved.level, saved.base
        track._album, track._snapshot = Portraits(saved.views), None
        return track

    def export(self) -> SavedObject:
        shape = self.blob.points, self.blob.colors, self._directions, self._level, self._base
        return SavedObject(self.id, *shape, self.kind, self._album.export())

    def restart(self, capture: Capture, seen: Observation, now: float) -> None:
        """Forget the points and views so far."""
        self._album = Portraits()
        self.fuse(capture, seen, now, None)

    def fuse(
        self, capture: Capture, seen: Observation, now: float, verdicts: Verdicts | None
    ) -> None:
        """Take in an observation. Old points stay unless `verdicts` on them are None, or show
        them gone or replaced."""
        direction = capture.sight.eye - seen.blob.centre
        direction = (direction / (np.linalg.norm(direction) + 1e-9)).astype(np.float32)
        old = None
        if verdicts is not None:
            # A point that was seen from this side, and is now behind the object, has moved.
            replaced = (verdicts.state == SEEN) | (self._directions @ direction > _SAME_SIDE)
            stays = (verdicts.state != FREE) & ~(replaced & (verdicts.instance == seen.instance))
            stays &= (verdicts.state != SEEN) | (verdicts.agrees & (verdicts.instance > 0))
            rows = np.flatnonzero(stays)
            old = (self.blob.select(rows), self._directions[rows]) if len(rows) else None
        self.blob, self._directions = seen.blob, np.tile(direction, (len(seen.blob.points), 1))
        if old is not None:
            self._add(*old)
        base = capture.base(seen)
        self._base = self._base if base is None and verdicts is not None else base
        self._level, self.last_fused = capture.level, now
        if not capture.roaming and not is_scrap(capture, seen):
            self._album.offer(capture, seen, direction)
        self._snapshot = None

    @property
    def has_views(self) -> bool:
        return bool(self._album.views)

    def portray(self, capture: Capture, seen: Observation, familiar: bool) -> None:
        """In a room, keep this view if it shows the whole object well."""
        if self._album.consider(capture, seen, self.blob, familiar):
            self._snapshot = None

    def facing(self, eye: np.ndarray) -> np.ndarray:
        """The points that were seen from about the side of `eye`."""
        toward = eye - self.blob.centre
        return self.blob.points[self._directions @ toward > 0.3 * np.linalg.norm(toward)]

    def shift(self, offset: np.ndarray) -> None:
        self.blob = Blob(self.blob.points + offset.astype(np.float32), self.blob.colors)
        self._snapshot = None

    def keep(self, rows: np.ndarray) -> None:
        """Give up all other points, and the views, which prove to be of more than one object."""
        self.blob, self._directions = self.blob.select(rows), self._directions[rows]
        self._album, self._snapshot = Portraits(), None

    def absorb(self, other: Track) -> None:
        """Take over a fragment of the same object."""
        self._add(other.blob, other._directions)
        self._snapshot = None

    def _add(self, blob: Blob, directions: np.ndarray) -> None:
        points = np.concatenate([self.blob.points, blob.points])
        colors = None
        if self.blob.colors is not None and blob.colors is not None:
            colors = np.concatenate([self.blob.colors, blob.colors])
        merged = Blob(points, colors)
        rows = np.arange(len(points))
        if len(rows) > MAX_POINTS:
            rows = coarsen(points, max(merged.span / 35, 1e-3), MAX_POINTS, 1.1)[1]
        self.blob = merged.select(rows)
        self._directions = np.concatenate([self._directions, directions])[rows]

    def snapshot(self) -> SceneObject:
        if self._snapshot is None:
            box = upright_box(self.blob.points, self._level, self._base)
            colors = None if self.blob.colors is None else self.blob.colors.copy()
            self._snapshot = SceneObject(
                self.id, *box, self.blob.points.copy(), colors, views=self._album.views
            )
        return self._snapshot
