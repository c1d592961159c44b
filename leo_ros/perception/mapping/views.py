"""The few pictures that the map keeps of each object."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from leo_ros.perception.mapping.observation import Blob, Capture, Observation
from leo_ros.perception.scene import View
from leo_ros.perception.splat import splat

MAX_VIEWS = 3
SIDE = 224
_SAME_SIDE = np.cos(np.radians(40))
_CLEARLY_BETTER = 1.3


class Shot(NamedTuple):
    score: float
    direction: np.ndarray
    blob: Blob
    view: View


class Album:
    """Every new view costs an embedding, so one is taken only when it tells something new."""

    def __init__(self) -> None:
        self._shots: list[Shot] = []

    @property
    def views(self) -> tuple[View, ...]:
        return tuple(shot.view for shot in self._shots)

    def offer(self, capture: Capture, seen: Observation, direction: np.ndarray) -> None:
        if capture.frame.rgb is None:
            return
        score, shots = _score(capture, seen), self._shots
        rival = next((shot for shot in shots if shot.direction @ direction > _SAME_SIDE), None)
        if rival and score > 0.8 * rival.score and seen.blob.unlike(rival.blob) > 0.12:
            shots = []
        elif rival or len(shots) == MAX_VIEWS:
            rival = rival or shots[-1]
            if score < _CLEARLY_BETTER * rival.score:
                return
            shots = [shot for shot in shots if shot is not rival]
        elif shots and score < 0.6 * shots[0].score:
            return
        view = crop(capture, seen) if capture.found.camera else _render(capture, seen, direction)
        sample = seen.blob.select(np.arange(0, len(seen.blob.points), 4))
        shots = sorted([*shots, Shot(score, direction, sample, view)], key=lambda s: -s.score)
        self._shots = [shot for shot in shots if shot.score > 0.4 * shots[0].score]


def _score(capture: Capture, seen: Observation) -> float:
    """Grows with the object's size in pixels, up to what a view can hold, and halves if cropped."""
    score = min(float(np.sqrt(seen.pixels)), SIDE)
    if capture.found.camera:
        shape = np.array(capture.frame.shape)
        margin = min(seen.window[:2].min(), (shape - seen.window[2:]).min())
        score *= 0.5 if margin < 0.02 * shape[1] else 1.0
    return score


def crop(capture: Capture, seen: Observation, whole: bool = True) -> View:
    """Unless `seen` is the `whole` object, what lies beside it may be the rest."""
    assert capture.frame.rgb is not None
    top, left, bottom, right = seen.window.tolist()
    room = max(bottom - top, right - left) // 4 + 2
    top, left = max(top - room, 0), max(left - room, 0)
    window = np.s_[top : bottom + room, left : right + room]
    own = (capture.found.ids[window] == seen.instance).astype(np.uint8)
    mask = _complete(own, capture.sight.depth[window] == 0, capture.frame.rgb[window])
    x, y, width, height = cv2.boundingRect(mask)
    side = int(1.15 * max(width, height)) + 4
    x, y = x + (width - side) // 2, y + (height - side) // 2
    rgb = capture.isolate(seen) if capture.found.room and whole else capture.frame.rgb
    image = _square(rgb, top + y, left + x, side, cv2.BORDER_REPLICATE)
    mask = _square(mask, y, x, side, cv2.BORDER_CONSTANT)
    if side > SIDE:
        image = cv2.resize(image, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
        mask = cv2.resize(255 * mask, (SIDE, SIDE), interpolation=cv2.INTER_AREA) > 63
    return View(image, mask > 0)


def _square(image: np.ndarray, top: int, left: int, side: int, border: int) -> np.ndarray:
    piece = image[max(top, 0) : top + side, max(left, 0) : left + side]
    above, before = max(-top, 0), max(-left, 0)
    below, after = side - above - piece.shape[0], side - before - piece.shape[1]
    return cv2.copyMakeBorder(piece, above, below, before, after, border)


def _complete(mask: np.ndarray, holes: np.ndarray, rgb: np.ndarray) -> np.ndarray:
    """Dark and shiny parts have no depth. Add holes that continue the object's colour, and then
    those within its outline."""
    speck = np.ones((3, 3), np.uint8)
    if holes.any():
        own = rgb[mask > 0]
        paint = np.median(own[:: len(own) // 500 + 1], axis=0)
        alike = cv2.morphologyEx(
            cv2.inRange(rgb, paint - 28, paint + 28) & holes, cv2.MORPH_OPEN, speck
        )
        count, regions = cv2.connectedComponents(mask | alike)
        touched = np.bincount(regions[mask > 0], minlength=count) > 0
        mask = np.asarray(touched.take(regions), np.uint8)
        contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        hull = cv2.convexHull(np.concatenate(contours))
        mask |= cv2.fillConvexPoly(np.zeros_like(mask), hull, 1) & holes
    return cv2.morphologyEx(mask, cv2.MORPH_CLOSE, speck)


def _render(capture: Capture, seen: Observation, direction: np.ndarray) -> View:
    """A picture of an object's own points, for a cloud that has no image."""
    if capture.found.room and (view := capture.studio.view(seen.instance, seen.blob.bounds)):
        return view
    frame, up = capture.frame, capture.level[2]
    assert frame.rgb is not None
    own = capture.found.ids == seen.instance
    points = frame.xyz[own] @ capture.sight.pose[:3, :3].T
    side = int(np.clip(4 * np.sqrt(len(points)), 48, SIDE))
    directions = [direction]
    if capture.sight.blind:  # take the side that shows the most
        turns = np.arange(8) * np.pi / 4
        directions = list(np.c_[np.cos(turns), np.sin(turns), np.full(8, 0.8)] @ capture.level)
        few = points[:: len(points) // 2000 + 1]
        directions.sort(key=lambda d: -len(np.unique(splat(few, -d, up, (96, 96)))))
    index = splat(points, -directions[0], up, (side, side))
    image = np.where(index[..., None] >= 0, frame.rgb[own][index], np.uint8(128))
    return View(cv2.medianBlur(image, 3), index >= 0)
