"""Which observations of a frame are which tracks."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from leo_ros.perception.kernels import kernel
from leo_ros.perception.mapping.observation import Blob, Capture, Observation
from leo_ros.perception.mapping.sight import FREE, SEEN, Verdicts
from leo_ros.perception.mapping.track import ESTABLISHED, Track

_BLOCK = 128


@dataclass(eq=False)
class Evidence:
    """What a frame shows where a track is, as shares of the track's points."""

    track: Track
    verdicts: Verdicts
    seen: float
    free: float
    agreeing: float
    claimed: float
    """Seen, on some instance."""

    @property
    def repainted(self) -> bool:
        return self.seen > 0.25 and self.agreeing < 0.2 * self.seen

    def refutes(self, tolerance: float) -> bool:
        """Whether the track is not there, given that no observation matches it."""
        if self.repainted or (self.free > 0.15 and self.free > 0.7 * self.agreeing):
            return True
        # Depth cannot tell a thin thing from its support, nor a flicker from what it was cut from.
        thin = np.ptp(self.track.blob.bounds, axis=0).min() < 2 * tolerance
        doubtful = self.track.sightings < ESTABLISHED or thin
        return doubtful and self.seen > 0.3 and self.claimed < 0.3 * self.seen


@dataclass(eq=False)
class Overlap:
    evidence: Evidence
    seen: Observation
    known: float
    """The share of the observation that is on the track's surface."""
    covered: float
    """The share of the track that is on the observed surface."""
    boxes: float
    """Intersection over union of their bounds."""
    outdated: bool
    """Whether the track's points are void: none is observed, or they prove to be of two objects."""

    @property
    def track(self) -> Track:
        return self.evidence.track


def weigh(capture: Capture, tracks: list[Track]) -> list[Evidence]:
    """The evidence on each track that may be in view."""
    centres = np.array([track.blob.centre for track in tracks]).reshape(-1, 3)
    radii = np.array([track.blob.span / 2 for track in tracks])
    evidence = []
    for k in np.flatnonzero(capture.sight.faces(centres, radii)):
        verdicts = capture.sight.judge(tracks[k].blob.points, tracks[k].blob.colors)
        seen = verdicts.state == SEEN
        masks = seen, verdicts.state == FREE, verdicts.agrees, seen & (verdicts.instance > 0)
        shares = (np.count_nonzero(mask) / len(seen) for mask in masks)
        evidence.append(Evidence(tracks[k], verdicts, *shares))
    return evidence


def find_overlaps(capture: Capture, evidence: list[Evidence]) -> list[Overlap]:
    """Every track and observation that share space and may share a colour, best pairs first."""
    observations = capture.observations
    if not evidence or not observations:
        return []
    old = np.array([each.track.blob.bounds for each in evidence])[:, None]
    new = np.array([seen.blob.bounds for seen in observations])
    slack = np.array([capture.sight.tolerance(seen.blob.centre) for seen in observations])
    pad = slack[:, None]
    common = np.minimum(old[:, :, 1], new[:, 1]) - np.maximum(old[:, :, 0], new[:, 0]) + pad
    shared = common.clip(0).prod(axis=2)
    volumes = (old[:, :, 1] - old[:, :, 0] + pad).prod(axis=2) + (new[:, 1] - new[:, 0] + pad).prod(
        1
    )
    overlaps = []
    for t, o in zip(*np.nonzero(shared), strict=True):
        each, seen = evidence[t], observations[o]
        blob, boxes = each.track.blob, shared[t, o] / (volumes[t, o] - shared[t, o])
        if each.repainted or (each.agreeing < 0.2 and blob.unlike(seen.blob) > 0.3):
            continue
        reach = slack[o] + max(blob.span, seen.blob.span) / 40
        known = near_share(seen.blob.points, blob.points, blob.bounds, reach)
        covered = near_share(blob.points, seen.blob.points, seen.blob.bounds, reach)
        if max(known, covered) > 0.3 or boxes > 0.15:
            overlaps.append(Overlap(each, seen, known, covered, boxes, outdated=not covered))
    return sorted(
        overlaps,
        key=lambda o: 3 * o.track.blob.unlike(o.seen.blob) - o.known - o.covered - 2 * o.boxes,
    )


def lookalike(seen: Observation, tracks: list[Track]) -> Track | None:
    """The nearest of `tracks` with the observation's colour and size."""
    alike = [t for t in tracks if t.blob.unlike(seen.blob) < 0.12 and similar(t.blob, seen.blob)]
    return min(alike, key=lambda t: np.linalg.norm(t.blob.centre - seen.blob.centre), default=None)


def similar(a: Blob, b: Blob) -> bool:
    """Whether two things could be one size."""
    return max(a.span, b.span) < 1.4 * min(a.span, b.span) + 0.005


@kernel
def near_share(points: np.ndarray, others: np.ndarray, bounds: np.ndarray, reach: float) -> float:
    """The share of `points`, from a sample, within `reach` of any of `others`."""
    close, total, flat = 0, 0, others.ravel()
    for i in range(0, len(points), len(points) // 48 + 1):
        total += 1
        outside = 0.0
        for c in range(3):
            outside = max(outside, bounds[0, c] - points[i, c], points[i, c] - bounds[1, c])
        if outside >= reach:
            continue
        for start in range(0, len(others), _BLOCK):
            block, near = flat[3 * start : 3 * (start + _BLOCK)], 0
            for j in range(len(block) // 3):  # With no early way out, this is vectorised.
                x, y = points[i, 0] - block[3 * j], points[i, 1] - block[3 * j + 1]
                near += x * x + y * y + (points[i, 2] - block[3 * j + 2]) ** 2 < reach * reach
            if near:
                close += 1
                break
    return close / total
