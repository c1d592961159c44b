"""Tracks in a room, where a moving camera sees most things in part and odometry drifts."""

from __future__ import annotations

import cv2
import numpy as np
from scipy.spatial import cKDTree

from leo_ros.perception.mapping.association import near_share
from leo_ros.perception.mapping.observation import Blob, Capture, Observation
from leo_ros.perception.mapping.portraits import quality
from leo_ros.perception.mapping.sight import FREE, SEEN, UNKNOWN
from leo_ros.perception.mapping.track import Track
from leo_ros.perception.segmentation.rooms import FITTING, FURNITURE, RIDER
from leo_ros.perception.segmentation.rooms.walls import OVERHEAD

_RANGE, _SHARP = 5.0, 3.5
"""Metres within which things are mapped, and within which depth tells one from the next."""
_BLUR = 0.15
"""A noisy camera maps only as far as its depth is good to this many metres."""
_NEAR = 0.1
_DRIFT, ABSENCE = 0.4, 4.0
"""Metres by which odometry may misplace what has not been seen for these seconds."""
_MEMORY = 120.0
"""Seconds for which glimpses are kept, in case a good view follows."""
_MOST_TRUST = 2
_FAMILIAR = 4
"""Sightings after which a track's points are taken to cover most of the object."""


def is_fixed(track: Track) -> bool:
    """Whether it was mapped in a room, and is too large to be followed on a tabletop."""
    return track.kind is not None and track.kind != RIDER and track.blob.span > 0.5


class Survey:
    """One posed frame of a room, taken into `tracks`, which change in place."""

    def __init__(self, capture: Capture, tracks: list[Track], now: float, counts: bool) -> None:
        """Only a frame that `counts` is a further sighting, or can refute a track."""
        assert capture.found.room is not None
        self._capture, self._room, self._now = capture, capture.found.room, now
        centres = np.array([track.blob.centre for track in tracks]).reshape(-1, 3)
        radii = np.array([track.blob.span / 2 for track in tracks]) + _DRIFT
        close = np.linalg.norm(centres - capture.sight.eye, axis=1) < _RANGE + radii
        before = [tracks[k] for k in np.flatnonzero(close & capture.sight.faces(centres, radii))]
        self._nearby = list(before)
        self.owners: dict[Observation, Track] = {}
        self._mixed: set[Observation] = set()
        reach = min(_RANGE, np.sqrt(_BLUR / max(self._room.noise, 1e-6)))
        observations = [seen for seen in capture.observations if self._range(seen.blob) < reach]
        observations.sort(key=lambda seen: -seen.blob.span)
        for track in before:
            if now - track.last_seen > ABSENCE:
                self._realign(track, observations)
        for seen in observations:
            self._assign(seen)
        self._portray(counts)
        for track in [t for t in self._nearby if counts and t.last_seen < now and self._refutes(t)]:
            track.trust -= 1
            if track.trust <= 0:
                self._nearby.remove(track)
        touched = set(before)
        kept = [track for track in tracks if track not in touched] + self._nearby
        tracks[:] = [track for track in kept if track.id or now - track.last_seen < _MEMORY]

    def is_ready(self, seen: Observation, at_once: bool) -> bool:
        """Whether its track is more than a glimpse, and may be shown."""
        track = self.owners[seen]
        x, y, z = np.ptp(track.blob.bounds, axis=0)
        if max(x, y) < 0.22 and z > 0.6 and track.kind == FURNITURE:
            return False  # a door's jamb, or the edge of a cupboard
        if track.sightings >= 2 * _FAMILIAR and self._is_furniture(track):
            return True
        whole = track.has_views or quality(self._capture, seen, track.blob) > 0
        return whole and (at_once or track.sightings >= 2)

    def _range(self, blob: Blob) -> float:
        return float(np.linalg.norm(blob.centre - self._capture.sight.eye))

    def _is_grounded(self, blob: Blob) -> bool:
        return bool(blob.bounds[0, 2] < self._room.floor + 0.2)

    def _is_furniture(self, track: Track) -> bool:
        return track.blob.span > 0.7 and self._is_grounded(track.blob)

    def _realign(self, track: Track, observations: list[Observation]) -> None:
        """Slide a track onto what is seen of it, where odometry has drifted in the meantime."""
        old = track.blob
        for new in (seen.blob for seen in observations):
            if _gap(old, new).max() > _DRIFT or old.unlike(new) > 0.15:
                continue
            if not 0.5 * old.span < new.span < 1.5 * old.span:
                continue
            facing = track.facing(self._capture.sight.eye)
            if len(facing) < 12:
                return
            tree, points = cKDTree(facing), new.points[:: len(new.points) // 60 + 1]
            offset = np.zeros(3)
            for _ in range(8):
                gaps, nearest = tree.query(points - offset)
                errors = points - offset - facing[nearest]
                offset[:2] += 1.4 * errors[gaps <= np.sort(gaps)[int(0.85 * len(gaps))], :2].mean(0)
            if np.linalg.norm(offset) < _DRIFT and (gaps < 0.06).mean() > 0.7:
                track.shift(offset)
                return

    def _assign(self, seen: Observation) -> None:
        kind, now = self._room.kinds[seen.instance], self._now
        matches = _matches(seen.blob, kind, self._nearby)
        if not matches or self._splits(seen, matches[0]):
            track = Track(self._capture, seen, now)
            track.kind = kind
            self._nearby.append(track)
        else:
            track = matches[0]
            blurred = self._range(seen.blob) > _SHARP and track.has_views
            for other in matches[1:]:
                if other.blob.span > 1.5 * seen.blob.span and not _enclosed(other.blob, track.blob):
                    continue  # a scrap between two pieces does not make them one
                if _distinct(track, other) or (blurred and not _enclosed(other.blob, track.blob)):
                    other.last_seen = track.last_seen = now
                    self.owners[seen] = track
                    self._mixed.add(seen)
                else:
                    self._merge(track, other)
            if seen in self._mixed:  # it would spoil the shape and the views of both
                return
            self._extend(seen, track, kind)
        self.owners[seen], track.last_seen = track, now

    def _portray(self, counts: bool) -> None:
        """Count a sighting of each track, and offer it all its parts as one view."""
        for track in dict.fromkeys(self.owners.values()):
            parts = [seen for seen, own in self.owners.items() if own is track]
            if self._mixed.isdisjoint(parts):
                track.sightings += counts
                track.trust = min(track.trust + counts, _MOST_TRUST)
                known = track.sightings >= _FAMILIAR or self._capture.frame.stamp is None
                familiar = known and self._is_furniture(track)
                track.portray(self._capture, self._capture.unite(parts), familiar)

    def _merge(self, track: Track, other: Track) -> None:
        track.absorb(other)
        track.id = min(track.id or other.id, other.id or track.id)
        self._nearby.remove(other)
        self.owners = {seen: track if own is other else own for seen, own in self.owners.items()}

    def _splits(self, seen: Observation, track: Track) -> bool:
        """If this is the second whole piece on one track, leave the track to the first."""
        first, new = (
            next((s.blob for s, own in self.owners.items() if own is track), None),
            seen.blob,
        )
        if first is None or not (self._is_grounded(first) and self._is_grounded(new)):
            return False
        if min(cv2.minAreaRect(_plan(new))[1]) < 0.15 or new.span < 0.5 or _enclosed(new, first):
            return False
        unlike = first.unlike(new) > 0.1 or abs(first.bounds[1, 2] - new.bounds[1, 2]) > 0.3
        sure = first.unlike(new) > 0.2 or quality(self._capture, seen, new)
        if not unlike or not sure or self._range(new) > _SHARP:
            return False
        spots = _plan(track.blob)
        own, other = (cKDTree(_plan(blob)).query(spots)[0] for blob in (first, new))
        if (own < other).sum() < 12:
            return False
        track.keep(np.flatnonzero(own < other))
        return True

    def _extend(self, seen: Observation, track: Track, kind: int) -> None:
        """Fuse what is new. A track that stays as it is needs no new box or label."""
        old, new = track.blob, seen.blob
        if kind == RIDER and not self._is_grounded(old) and old.span < 2 * new.span:
            track.kind = RIDER
        elif track.kind is None or (kind == FURNITURE and self._is_grounded(new)):
            track.kind = kind
        verdicts = self._capture.sight.judge(old.points)
        known = near_share(new.points, old.points, old.bounds, 0.02 + old.span / 40)
        if known > 0.9 and (verdicts.state == FREE).mean() < 0.15:
            return
        if track.kind == RIDER and new.span > 0.7 * old.span:
            track.fuse(self._capture, seen, self._now, None)
            return
        # A part that this frame took for wall, or cut off, is still a part; a thing on it is not.
        kept = (verdicts.state == SEEN) & (verdicts.instance != seen.instance)
        kept &= np.take(self._room.kinds, verdicts.instance) != RIDER
        state = np.where(kept, UNKNOWN, verdicts.state)
        track.fuse(self._capture, seen, self._now, verdicts._replace(state=state, agrees=kept))

    def _refutes(self, track: Track) -> bool:
        """Whether a track that nothing matches is seen through, or proves to be a wall."""
        points = track.blob.points[::4]
        state = self._capture.sight.judge(points).state
        free, seen = (state == FREE).mean(), (state == SEEN).mean()
        if free > 0.5 and seen < 0.15 and track.blob.span > 0.05 * self._range(track.blob):
            return True
        if seen < 0.3 or track.kind == FITTING:
            return False
        flush = np.zeros(len(points), bool)
        for wall in self._room.walls:
            if wall.top > OVERHEAD + 0.1:
                along, ahead = wall.locate(points)
                flush |= wall.beside(along, 0.15) & (np.abs(ahead) < 0.06)
        return bool(flush.mean() > 0.7)


def _matches(new: Blob, kind: int, tracks: list[Track]) -> list[Track]:
    """The tracks that an observation shows a part of, or all of; the one to keep first."""
    found = []
    for track in tracks:
        old, gap = track.blob, _gap(track.blob, new)
        if gap.max() > 2 * _NEAR:
            continue
        known = near_share(new.points, old.points, old.bounds, _NEAR)
        covered = near_share(old.points, new.points, new.bounds, _NEAR)
        small, large = (new, old) if new.span < old.span else (old, new)
        if (kind == FITTING) != (track.kind == FITTING):
            fitting, piece = (new, old) if kind == FITTING else (old, new)
            back = fitting.bounds[1, 2] < piece.bounds[1, 2] + _NEAR and fitting.span < piece.span
            same = min(known, covered) > 0.6 or (back and _enclosed(fitting, piece, _NEAR))
        elif RIDER in (kind, track.kind):
            alike = large.span < 2 * small.span + 0.1 and gap.max() < _NEAR
            same = alike and old.unlike(new) < 0.25
            rider, host = (new, old) if kind == RIDER else (old, new)
            same = same or (kind != track.kind and _is_embedded(rider, host))
        else:
            same = max(known, covered) > 0.4 or (gap[2] < _NEAR and _enclosed(small, large))
        if same:
            found.append(track)
    if kind == RIDER and found and all(track.kind == RIDER for track in found):
        found = [min(found, key=lambda track: np.linalg.norm(track.blob.centre - new.centre))]
    return sorted(found, key=lambda t: (bool(t.kind), not t.has_views, -t.blob.span))


def _is_embedded(rider: Blob, host: Blob) -> bool:
    """Whether what seemed to stand on a seat or an armrest is more of the same furniture."""
    if host.span < rider.span:
        return False
    aside = np.maximum(rider.bounds[0] - host.points, host.points - rider.bounds[1])[:, :2].max(
        axis=1
    )
    level = (aside > 0.04) & (aside < 0.25) & (host.points[:, 2] > rider.bounds[0, 2] + 0.04)
    if level.sum() >= 5 and host.select(np.flatnonzero(level)).unlike(rider) < 0.08:
        return True
    if near_share(rider.points, host.points, host.bounds, 0.07) < 0.7:
        return False
    return rider.unlike(host) < 0.1 and rider.bounds[1, 2] < host.bounds[1, 2] + 0.05


def _gap(a: Blob, b: Blob) -> np.ndarray:
    return np.maximum(a.bounds[0] - b.bounds[1], b.bounds[0] - a.bounds[1])


def _plan(blob: Blob) -> np.ndarray:
    return np.ascontiguousarray(blob.points[:, :2])


def _enclosed(small: Blob, large: Blob, margin: float = 0.06) -> bool:
    """Whether one lies within the other's outline: a far leg, or the back of a cupboard."""
    outline = cv2.boxPoints(cv2.minAreaRect(_plan(large)))
    spots = small.points[:: len(small.points) // 16 + 1, :2].tolist()
    inside = np.mean([cv2.pointPolygonTest(outline, spot, True) > -margin for spot in spots])
    return bool(inside > 0.7)


def _distinct(a: Track, b: Track) -> bool:
    """Whether two tracks that one observation covers have each been seen whole, and apart."""
    if not (a.id and b.id and a.has_views and b.has_views):
        return False
    small, large = sorted((a.blob, b.blob), key=lambda blob: blob.span)
    if _enclosed(small, large) or small.bounds[0, 2] > large.bounds[0, 2] + 0.2:
        return False
    return small.unlike(large) > 0.08 or _gap(small, large).max() > 0.03
