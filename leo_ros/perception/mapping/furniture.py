"""Tracks in a room, where a moving camera sees most things in part and odometry drifts."""

from __future__ import annotations

import cv2
import numpy as np

from leo_ros.perception.mapping.association import near_share
from leo_ros.perception.mapping.observation import Blob, Capture, Observation
from leo_ros.perception.mapping.portraits import quality
from leo_ros.perception.mapping.sight import FREE, SEEN
from leo_ros.perception.mapping.track import Track
from leo_ros.perception.segmentation.rooms import FITTING, FURNITURE, RIDER
from leo_ros.perception.segmentation.rooms.walls import OVERHEAD

_RANGE = 5.0
"""Metres beyond which depth is too coarse to tell one piece from the next."""
_DRIFT = 0.1
_MEMORY = 120.0
"""Seconds for which glimpses are kept, in case a good view follows."""
_MOST_TRUST = 2


def integrate(capture: Capture, tracks: list[Track], now: float) -> dict[Observation, Track]:
    """Update `tracks` in place. Returns the track of each observation that has one."""
    sight, room = capture.sight, capture.found.room
    assert room is not None
    centres = np.array([track.blob.centre for track in tracks]).reshape(-1, 3)
    radii = np.array([track.blob.span / 2 for track in tracks]) + 2 * _DRIFT
    close = np.linalg.norm(centres - sight.eye, axis=1) < _RANGE + radii
    nearby = [tracks[k] for k in np.flatnonzero(close & sight.faces(centres, radii))]
    owners: dict[Observation, Track] = {}
    gone: set[Track] = set()
    for seen in sorted(capture.observations, key=lambda seen: -seen.blob.span):
        if np.linalg.norm(seen.blob.centre - sight.eye) > _RANGE:
            continue
        kind = room.kinds[seen.instance]
        matches = _matches(seen, kind, nearby)
        if not matches:
            track = Track(capture, seen, now)
            track.kind = kind
            tracks.append(track)
            nearby.append(track)
        else:
            track, alone = matches[0], True
            for other in matches[1:]:
                if _distinct(track, other):
                    alone, other.last_seen = False, now
                    continue
                track.absorb(other)
                track.id = min(track.id or other.id, other.id or track.id)
                nearby.remove(other)
                gone.add(other)
                owners = {each: track if own is other else own for each, own in owners.items()}
            if not alone:  # it would spoil the shape and the views of both
                owners[seen], track.last_seen = track, now
                continue
            _extend(capture, seen, track, now)
        owners[seen], track.last_seen = track, now
        track.sightings, track.trust = track.sightings + 1, min(track.trust + 1, _MOST_TRUST)
        track.portray(capture, seen)
    for track in nearby:
        if track.last_seen < now and _refuted(capture, track):
            track.trust -= 1
            if track.trust <= 0:
                gone.add(track)
    tracks[:] = [t for t in tracks if t not in gone and (t.id or now - t.last_seen < _MEMORY)]
    return owners


def is_ready(capture: Capture, seen: Observation, track: Track) -> bool:
    """Whether a track is more than a glimpse, and may be shown."""
    lasting = track.sightings >= 8 and track.blob.span > 0.7
    return lasting or (
        track.sightings >= 2 and (track.has_views or quality(capture, seen, track.blob) > 0)
    )


def is_fixed(track: Track) -> bool:
    """Whether it was mapped in a room, and is too large to be followed on a tabletop."""
    return track.kind is not None and track.kind != RIDER and track.blob.span > 0.5


def _matches(seen: Observation, kind: int, tracks: list[Track]) -> list[Track]:
    """The tracks that an observation shows a part of, or all of; the one to keep first."""
    new, found = seen.blob, []
    for track in tracks:
        old = track.blob
        gap = np.maximum(old.bounds[0] - new.bounds[1], new.bounds[0] - old.bounds[1])
        if gap.max() > 2 * _DRIFT or (kind == FITTING) != (track.kind == FITTING):
            continue
        if RIDER in (kind, track.kind):
            alike = max(old.span, new.span) < 2 * min(old.span, new.span) + 0.1
            if alike and gap.max() < _DRIFT and old.unlike(new) < 0.25:
                found.append(track)
            continue
        known = near_share(new.points, old.points, old.bounds, _DRIFT)
        covered = near_share(old.points, new.points, new.bounds, _DRIFT)
        small, large = (new, old) if new.span < old.span else (old, new)
        if max(known, covered) > 0.4 or (gap[2] < _DRIFT and _enclosed(small, large, known > 0)):
            found.append(track)
    if kind == RIDER and any(track.kind == RIDER for track in found):
        found = [track for track in found if track.kind == RIDER]
    return sorted(found, key=lambda track: (not track.has_views, -track.blob.span))


def _enclosed(small: Blob, large: Blob, touching: bool) -> bool:
    """Whether one lies within the other's outline: a far leg, or the back of a cupboard."""
    outline = cv2.boxPoints(cv2.minAreaRect(np.ascontiguousarray(large.points[:, :2])))
    spots = small.points[:: len(small.points) // 16 + 1, :2].tolist()
    inside = np.mean([cv2.pointPolygonTest(outline, spot, True) > -0.06 for spot in spots])
    under = small.bounds[1, 2] < large.bounds[1, 2] + 0.1
    return bool(inside > (0.5 if touching and under else 0.85))


def _distinct(a: Track, b: Track) -> bool:
    """Whether two tracks that one observation covers have each been seen whole, and apart."""
    if not (a.id and b.id and a.has_views and b.has_views):
        return False
    small, large = sorted((a.blob, b.blob), key=lambda blob: blob.span)
    return not _enclosed(small, large, True) and a.blob.unlike(b.blob) > 0.08


def _extend(capture: Capture, seen: Observation, track: Track, now: float) -> None:
    """Fuse what is new. A track that stays as it is needs no new box or label."""
    old, new, room = track.blob, seen.blob, capture.found.room
    assert room is not None
    if room.kinds[seen.instance] == RIDER and track.kind == FURNITURE:
        track.kind = RIDER
    if near_share(new.points, old.points, old.bounds, 0.02 + old.span / 40) > 0.9:
        return
    verdicts = capture.sight.judge(old.points, old.colors)
    # A part that this frame took for wall, or cut off, is still a part.
    kept = (verdicts.state == SEEN) & (verdicts.instance != seen.instance)
    kept &= np.take(room.kinds, verdicts.instance) != RIDER
    state = np.where(kept, 0, verdicts.state)
    whole = track.kind == RIDER and new.span > 0.7 * old.span
    track.fuse(
        capture,
        seen,
        now,
        None if whole else verdicts._replace(state=state, agrees=verdicts.agrees & False),
    )


def _refuted(capture: Capture, track: Track) -> bool:
    """Whether a track that nothing matches is seen through, or proves to be a wall."""
    room, points = capture.found.room, track.blob.points[::4]
    assert room is not None
    state = capture.sight.judge(points).state
    free, seen = (state == FREE).mean(), (state == SEEN).mean()
    visible = track.blob.span > 0.05 * np.linalg.norm(track.blob.centre - capture.sight.eye)
    if free > 0.5 and seen < 0.15 and visible:
        return True
    if seen < 0.3 or track.kind == FITTING:
        return False
    flush = np.zeros(len(points), bool)
    for wall in room.walls:
        if wall.top > OVERHEAD + 0.1:
            along, ahead = wall.locate(points)
            flush |= wall.beside(along, 0.15) & (np.abs(ahead) < 0.06)
    return bool(flush.mean() > 0.7)
