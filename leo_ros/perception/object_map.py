"""The objects seen so far, kept up to date frame by frame. See docs/perception.md."""

from __future__ import annotations

import threading

import numpy as np

from leo_ros.perception.archive import SavedObjects
from leo_ros.perception.foresight import analysed
from leo_ros.perception.kernels import kernel
from leo_ros.perception.lattice import Raster
from leo_ros.perception.mapping import furniture
from leo_ros.perception.mapping.association import (
    Evidence,
    Overlap,
    find_overlaps,
    lookalike,
    similar,
    weigh,
)
from leo_ros.perception.mapping.observation import Capture, Observation
from leo_ros.perception.mapping.sight import SEEN
from leo_ros.perception.mapping.track import ESTABLISHED, Track
from leo_ros.perception.mapping.viewpoint import find_viewpoint
from leo_ros.perception.scene import Scene
from leo_ros.sensors.frame import Frame

MAX_OBJECTS = 2000
_PATIENCE = 0.3
"""Seconds for which an object that a frame refutes is kept, in case that frame is wrong."""
_REFRESH = 0.5
"""Seconds between updates of an object that has not changed."""
_PAUSE = 1.0
"""The time taken to pass before a frame whose stamp is absent or does not advance."""
_MOST_TRUST = 5
_MARK = 0.005


class ObjectMap:
    """Objects with stable ids, in the world frame if frames have a pose, else in the sensor's.

    `scene` may be called from another thread than `update`.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.clear()

    def clear(self) -> None:
        """Forget everything. Ids start again from 1."""
        with self._lock:
            self._tracks: list[Track] = []
            self._latest = Scene()
            self._posed = False
            self._floor: float | None = None
            self._thumbnail = np.zeros(0)
            self._now, self._last_id = 0.0, 0
            self._counted = -_PAUSE

    def scene(self) -> Scene:
        """A snapshot. An object that has not changed is the same instance as in the last one."""
        with self._lock:
            shown = sorted((track for track in self._tracks if track.id), key=lambda t: t.id)
            objects, latest = tuple(track.snapshot() for track in shown), self._latest
        return Scene(objects, latest.viewpoint, latest.stamp, latest.frame_id)

    @property
    def viewpoint(self) -> np.ndarray:
        return self._latest.viewpoint

    def export(self) -> SavedObjects:
        """The objects that are shown, for `perception.archive`."""
        with self._lock:
            shown, latest = [track.export() for track in self._tracks if track.id], self._latest
            return SavedObjects(
                shown, self._last_id, latest.frame_id, self._posed, latest.viewpoint, self._floor
            )

    def restore(self, saved: SavedObjects) -> None:
        """Replace everything. The objects count as established, and as not seen for a while."""
        tracks = [Track.restore(each, -furniture.ABSENCE) for each in saved.objects]
        with self._lock:
            self._tracks, self._last_id = tracks, saved.last_id
            self._latest = Scene((), saved.viewpoint, None, saved.frame_id)
            self._posed, self._floor, self._thumbnail = saved.posed, saved.ground, np.zeros(0)
            self._now, self._counted = 0.0, -_PAUSE

    def update(
        self, frame: Frame, masks: np.ndarray | None = None, ignore: np.ndarray | None = None
    ) -> np.ndarray:
        """Take in a frame, and return the map's id for each of its pixels or points (0 for none).

        `masks` are instance ids from outside, which replace the segmenter. `ignore` marks what
        to leave out, such as the robot. Both have `frame.shape`. On InputError nothing changes.
        """
        raster = Raster(frame)
        masks, ignore = raster.mask("masks", masks), raster.mask("ignore", ignore)
        capture = Capture(
            raster.frame, analysed(raster.frame, masks, ignore, self._floor_under(frame))
        )
        with self._lock:
            elapsed = self._advance(capture)
            if capture.roaming:
                owners = self._update_room(capture)
            else:
                owners = self._update_table(capture, elapsed, trusted=masks is not None)
            if len(self._tracks) > MAX_OBJECTS:
                self._tracks = sorted(self._tracks, key=lambda t: t.last_seen)[-MAX_OBJECTS:]
            ids = np.zeros(capture.count + 1, np.int32)
            for seen, track in owners.items():
                ids[seen.instance] = track.id
        return _look_up(ids, raster.restore(capture.found.ids))

    def _floor_under(self, frame: Frame) -> float | None:
        return self._floor if frame.frame_id == self._latest.frame_id else None

    def _show(self, track: Track) -> None:
        track.id = self._last_id = self._last_id + 1

    def _update_room(self, capture: Capture) -> dict[Observation, Track]:
        assert capture.found.room is not None
        at_once = self._floor is None or capture.frame.stamp is None
        self._floor = capture.found.room.floor
        # Frames in quick succession show one and the same glimpse.
        counts = self._now - self._counted >= _PATIENCE
        self._counted = self._now if counts else self._counted
        survey = furniture.Survey(capture, self._tracks, self._now, counts)
        for seen, track in survey.owners.items():
            if not track.id and survey.is_ready(seen, at_once):
                self._show(track)
        return survey.owners

    def _update_table(
        self, capture: Capture, elapsed: float, trusted: bool
    ) -> dict[Observation, Track]:
        fresh = not any(track.id for track in self._tracks)
        # To a camera that bends over a table, that table is no object. It stays in the map.
        aside = [t for t in self._tracks if furniture.is_fixed(t) and not trusted]
        self._tracks = [t for t in self._tracks if not furniture.is_fixed(t) or trusted]
        owners, cut = self._integrate(capture, elapsed, trusted)
        self._tracks += aside
        # In a stream, a new object waits a few frames, so that flicker never shows.
        at_once = fresh or cut or trusted or elapsed >= _PAUSE
        slow = elapsed >= _PATIENCE / 2
        known = [track for track in owners.values() if track.id]
        for track in owners.values():
            if not track.id:
                wait = 1 + _within(track, known) if slow else ESTABLISHED
                if at_once or track.sightings >= wait:
                    self._show(track)
        return owners

    def _advance(self, capture: Capture) -> float:
        """Move the clock on, and drop what the frame's coordinates no longer describe."""
        frame, last = capture.frame, self._latest
        elapsed = _PAUSE
        if frame.stamp is not None and last.stamp is not None and frame.stamp > last.stamp:
            elapsed = frame.stamp - last.stamp
        self._now += elapsed
        posed = frame.camera_to_world is not None
        renamed = frame.frame_id and last.frame_id and frame.frame_id != last.frame_id
        if posed != self._posed or renamed:
            self._tracks, self._floor = [], None
        thumbnail = capture.sight.depth[::16, ::16].copy()
        if not posed and (capture.sight.blind or _differ(thumbnail, self._thumbnail)):
            self._thumbnail = thumbnail
            for track in self._tracks:  # the sensor may have moved, so only sightings count
                track.missing = True
        self._posed = posed
        self._latest = Scene((), find_viewpoint(capture), frame.stamp, frame.frame_id)
        return elapsed

    def _integrate(
        self, capture: Capture, elapsed: float, trusted: bool
    ) -> tuple[dict[Observation, Track], bool]:
        """The track of each observation, and whether the frame shows a wholly new scene."""
        evidence = weigh(capture, self._tracks)
        overlaps = find_overlaps(capture, evidence)
        cut = self._is_cut(capture, evidence, overlaps)
        if cut:
            overlaps = [overlap for overlap in overlaps if _unmoved(overlap)]
        matches: dict[Track, Overlap] = {}
        owners: dict[Observation, Track] = {}
        for overlap in overlaps:
            if overlap.track not in matches and overlap.seen not in owners and _is_same(overlap):
                matches[overlap.track], owners[overlap.seen] = overlap, overlap.track
        divided = set() if trusted else self._assign_fragments(overlaps, matches, owners)
        # An observation that swallows a second known object would spoil the first one's shape.
        mixed = {o.seen for o in overlaps if _swallowed(o, matches) and o.track.trust > 0}
        for track, match in matches.items():
            if trusted or match.seen not in mixed or match.evidence.free > 0.1:
                self._follow(capture, match)
            if not match.outdated:
                track.trust += -1 if track in divided else track.trust < _MOST_TRUST
        present = self._merge_tracks(overlaps, matches, owners, trusted)
        for each in evidence:
            track = each.track
            if track not in matches and track not in present:
                refuted = cut or each.refutes(capture.sight.tolerance(track.blob.centre))
                track.missing = refuted or (track.missing and each.agreeing < 0.5)
        lost = [] if cut else [t for t in self._tracks if t.missing and t not in matches]
        for seen in capture.observations:
            if seen not in owners:
                owners[seen] = self._relocate(capture, seen, lost, elapsed)
        for track in {*owners.values(), *present}:
            track.sightings += 1
            track.missing, track.last_seen = False, self._now
        patience = 0 if cut else _PATIENCE
        self._tracks = [
            track
            for track in self._tracks
            if (track.id and not track.missing) or self._now - track.last_seen <= patience
        ]
        return owners, cut

    def _is_cut(self, capture: Capture, evidence: list[Evidence], overlaps: list[Overlap]) -> bool:
        """Whether so little is where it was that what is now hidden cannot be trusted either."""
        stayed = {overlap.track for overlap in overlaps if _unmoved(overlap)}
        old = {overlap.seen for overlap in overlaps if overlap.known > 0.8}
        arrived = len(capture.observations) - len(old)
        gone = sum(
            each.repainted or each.free > 0.4 or (capture.sight.blind and each.track not in stayed)
            for each in evidence
        )
        if not self._posed and not stayed and arrived and self._latest.stamp is None:
            return len(evidence) != 1 or not lookalike(capture.observations[0], self._tracks)
        return min(gone, arrived) >= 3 and gone > 2 * len(stayed)

    def _assign_fragments(
        self,
        overlaps: list[Overlap],
        matches: dict[Track, Overlap],
        owners: dict[Observation, Track],
    ) -> set[Track]:
        """Give pieces of a known surface to its track. Returns those seen in large pieces."""
        divided = set()
        for overlap in overlaps:
            track, seen, verdicts = overlap.track, overlap.seen, overlap.evidence.verdicts
            if seen in owners or track not in matches or overlap.known < 0.75:
                continue
            solid = np.ptp(seen.blob.bounds, axis=0).min() > _MARK
            if solid and track.id and track.snapshot().size[2] < _MARK:
                continue  # a crumb that lies on a mark is no piece of it
            under = (verdicts.instance == seen.instance) & (verdicts.state == SEEN)
            if under.sum() > 3:
                same = verdicts.agrees[under].mean() > 0.6
            else:
                same = track.blob.unlike(seen.blob) < 0.12
            large = seen.pixels > 0.2 * matches[track].seen.pixels
            if same and (track.trust > 0 or not large):
                owners[seen] = track
                if large:
                    divided.add(track)
            elif large:  # two objects were taken for one
                matches[track].outdated = True
        return divided

    def _follow(self, capture: Capture, match: Overlap) -> None:
        track, evidence = match.track, match.evidence
        moved = evidence.free > 0.2 * (evidence.free + evidence.seen) or track.missing
        if match.outdated or (moved and not similar(track.blob, match.seen.blob)):
            track.restart(capture, match.seen, self._now)
        elif moved:
            track.fuse(capture, match.seen, self._now, None)
        elif match.known < 0.9 or self._now - track.last_fused >= _REFRESH:
            track.fuse(capture, match.seen, self._now, evidence.verdicts)

    def _merge_tracks(
        self,
        overlaps: list[Overlap],
        matches: dict[Track, Overlap],
        owners: dict[Observation, Track],
        trusted: bool,
    ) -> set[Track]:
        """Fold in tracks that prove to be part of another. Returns those kept apart for now."""
        apart = set()
        for overlap in overlaps:
            track, whole = overlap.track, owners.get(overlap.seen)
            if whole is None or not _swallowed(overlap, matches):
                continue
            if track in apart or track not in self._tracks:
                continue
            track.trust -= 1
            if trusted or track.trust < 0 or track.blob.span < 0.25 * whole.blob.span:
                self._tracks.remove(track)
                if overlap.evidence.seen < 0.7 and not track.missing:
                    whole.absorb(track)
            else:
                apart.add(track)
        return apart

    def _relocate(
        self, capture: Capture, seen: Observation, lost: list[Track], elapsed: float
    ) -> Track:
        """For an observation in a new place: a track that has just left its own, or a new one."""
        track = lookalike(seen, lost)
        if track is None:
            track = Track(capture, seen, self._now)
            self._tracks.append(track)
        else:
            lost.remove(track)
            if elapsed < _PATIENCE:
                track.fuse(capture, seen, self._now, None)
            else:
                track.restart(capture, seen, self._now)
        return track


@kernel
def _look_up(table: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """As `table[keys]`, which would first widen every key to 64 bits."""
    flat, found = keys.ravel(), np.empty(keys.size, table.dtype)
    for i in range(len(flat)):
        found[i] = table[np.uint32(flat[i])]
    return found.reshape(keys.shape)


def _within(track: Track, others: list[Track]) -> bool:
    """Whether a new track lies in a known one's bounds, and so may be a piece that split off."""
    centre = track.blob.centre
    return any(
        (o.blob.bounds[0] < centre).all() and (centre < o.blob.bounds[1]).all() for o in others
    )


def _unmoved(overlap: Overlap) -> bool:
    return overlap.known > 0.7 and overlap.covered > 0.4 and overlap.evidence.free < 0.15


def _swallowed(overlap: Overlap, matches: dict[Track, Overlap]) -> bool:
    """Whether a track has no observation of its own, but is still there inside this one."""
    return overlap.track not in matches and overlap.covered > 0.6 and overlap.evidence.free < 0.3


def _is_same(overlap: Overlap) -> bool:
    """Whether the pair is one object, and not a small thing in or on a large one."""
    old, new = overlap.track.blob, overlap.seen.blob
    if similar(old, new):
        return True
    if overlap.evidence.free > 0.3:
        return False
    return (overlap.known if new.span < old.span else overlap.covered) > 0.6


def _differ(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether two depth thumbnails show different backgrounds."""
    if a.shape != b.shape:
        return True
    known = (a > 0) | (b > 0)
    return bool((np.abs(a - b) > 0.03 * a)[known].sum() > 0.4 * known.sum())
