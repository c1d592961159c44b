"""A picture of what perception and the agent made of a frame."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np

from leo_ros.errors import InputError
from leo_ros.perception.parts import Part
from leo_ros.perception.pinhole import find_pinhole
from leo_ros.perception.scene import Scene
from leo_ros.perception.sketches import sketch
from leo_ros.perception.splat import splat
from leo_ros.sensors.frame import Frame

_FONT = cv2.FONT_HERSHEY_SIMPLEX
_WHITE, _DARK = (255, 255, 255), (24, 24, 28)
_MAX_CAPTION_LINES = 12
_MOST_NAMED = 4
"""More parts than this are only numbered, or their names would hide them."""
_HUES = (np.arange(256) * 0.618 % 1 * 180).astype(np.uint8)
_PALETTE = cv2.cvtColor(
    np.dstack([_HUES, np.full_like(_HUES, 170), np.full_like(_HUES, 255)]), cv2.COLOR_HSV2RGB
)[0]


def id_color(id: int) -> tuple[int, int, int]:
    """The RGB colour in which an object is drawn."""
    red, green, blue = _PALETTE[id % len(_PALETTE)].tolist()
    return red, green, blue


def draw(
    frame: Frame,
    ids: np.ndarray,
    scene: Scene | None = None,
    action: Any = None,
    caption: str = "",
    parts: Sequence[Part] = (),
) -> np.ndarray:
    """An RGB image of `frame` with each of `ids` tinted, outlined and named as in `scene`.

    `action` adds marks at its `pick` and `place` positions, and each of `parts` its box, joint and
    grasp. `caption` goes below the picture. An unorganised cloud is drawn from a viewpoint above
    it, on the side that the parts face.
    """
    if np.shape(ids) != frame.shape:
        raise InputError(f"ids have shape {np.shape(ids)}, but the frame has {frame.shape}")
    image, labels, locate = _canvas(frame, np.asarray(ids), scene, parts)
    inside = labels > 0
    image[inside] = 0.88 * image[inside] + 0.12 * _PALETTE[labels[inside] % len(_PALETTE)]
    names = {o.id: o.title for o in scene.objects} if scene else {}
    rows, columns = np.nonzero(inside)
    owners = labels[inside]
    tags = []
    for id in np.unique(owners).tolist():
        y, x = rows[owners == id], columns[owners == id]
        top, left = int(y.min()), int(x.min())
        mask = (labels[top : y.max() + 1, left : x.max() + 1] == id).astype(np.uint8)
        contours, _ = cv2.findContours(
            mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=(left, top)
        )
        cv2.drawContours(image, contours, -1, id_color(id), 1, cv2.LINE_AA)
        if len(x) >= labels.size / 2000:  # a tag would hide anything smaller
            tags.append((f"{id} {names.get(id, '')}".strip(), (int(x.mean()), top), id_color(id)))
    for tag in tags:
        _tag(image, *tag)
    _sketch(image, parts, locate)
    if action is not None:
        _mark(image, action, locate)
    return np.vstack([image, _caption(caption, image.shape[1])]) if caption else image


def _canvas(
    frame: Frame, ids: np.ndarray, scene: Scene | None, parts: Sequence[Part]
) -> tuple[np.ndarray, np.ndarray, Callable[[np.ndarray], tuple[int, int]]]:
    """The picture, its ids, and a function from a position in the scene to a pixel."""
    pose = np.eye(4) if frame.camera_to_world is None else frame.camera_to_world
    if ids.ndim == 2:
        image = _shaded(frame.xyz[..., 2]) if frame.rgb is None else frame.rgb.copy()
        shown, pinhole = frame.xyz, find_pinhole(frame)
        projection = None if pinhole is None else pinhole.matrix
    else:
        level = np.eye(3) if scene is None else pose[:3, :3].T @ scene.viewpoint[:3, :3]
        forward = level @ (1.0, 0.0, -1.0)
        facing = sum((part.box.axes[:, 2] for part in parts), np.zeros(3)) @ pose[:3, :3] @ level
        if np.hypot(*facing[:2]) > 0.3:  # From a little to the side, so that depth shows.
            yaw = np.arctan2(-facing[1], -facing[0]) + 0.5
            forward = level @ (np.cos(yaw), np.sin(yaw), -0.45)
        index = splat(frame.xyz, forward, level[:, 2], (480, 640))
        hit = index >= 0
        shown = np.where(hit[..., None], frame.xyz[index], np.nan)
        image = _shaded(shown @ level[:, 2]) if frame.rgb is None else frame.rgb[index]
        image[~hit] = _DARK
        ids, projection = np.where(hit, ids[index], 0), _orthographic(shown, hit, forward)

    def locate(position: np.ndarray) -> tuple[int, int]:
        point = (position - pose[:3, 3]) @ pose[:3, :3]
        if projection is not None:
            pixel = projection @ np.append(point, 1)
            column, row = (pixel[:2] / max(pixel[2], 1e-6)).clip(-1e4, 1e4)
        else:
            distance = np.nan_to_num(np.linalg.norm(shown - point, axis=-1), nan=np.inf)
            row, column = np.unravel_index(distance.argmin(), distance.shape)
        return round(column), round(row)

    return np.ascontiguousarray(image), ids, locate


def _orthographic(shown: np.ndarray, hit: np.ndarray, forward: np.ndarray) -> np.ndarray:
    """The 3x4 projection that drew these points. What lies behind one shares its pixel."""
    points, pixels = shown[hit][::16], np.argwhere(hit)[::16, ::-1]
    both = np.c_[np.r_[points, points + forward], np.ones(2 * len(points))]
    fitted = np.linalg.lstsq(both, np.r_[pixels, pixels], rcond=None)[0]
    return np.vstack([fitted.T, (0, 0, 0, 1)])


def _shaded(values: np.ndarray) -> np.ndarray:
    known = np.isfinite(values)
    grey = np.zeros(values.shape, np.uint8)
    if known.any():
        grey[known] = np.interp(values[known], np.percentile(values[known], (1, 99)), (220, 70))
    return np.dstack([grey] * 3)


def _tag(image: np.ndarray, text: str, at: tuple[int, int], color: tuple[int, int, int]) -> None:
    """Write `text` on a plate centred just above `at`, kept inside the picture."""
    (width, height), _ = cv2.getTextSize(text, _FONT, 0.4, 1)
    x = max(2, min(at[0] - width // 2, image.shape[1] - width - 2))
    y = max(at[1] - 6, height + 2)
    cv2.rectangle(image, (x - 2, y - height - 1), (x + width + 2, y + 3), color, cv2.FILLED)
    cv2.putText(image, text, (x, y), _FONT, 0.4, _DARK, 1, cv2.LINE_AA)


def _sketch(
    image: np.ndarray, parts: Sequence[Part], locate: Callable[[np.ndarray], tuple[int, int]]
) -> None:
    for lines, color in (each for part in parts for each in sketch(part).values()):
        ends = np.array([[locate(end) for end in line] for line in lines], np.int32)
        for ink, thickness in ((_DARK, 2), (color, 1)):
            cv2.polylines(image, list(ends), False, ink, thickness, cv2.LINE_AA)
    for number, part in enumerate(parts, 1):
        x, y = np.array([locate(corner) for corner in part.corners[4:]]).T
        if 0 <= x.mean() < image.shape[1] and 0 <= y.mean() < image.shape[0]:
            name = f"{number} {part.label}" if len(parts) <= _MOST_NAMED else str(number)
            _tag(image, name, (int(x.mean()), int(y.min())), _WHITE)


def _mark(image: np.ndarray, action: Any, locate: Callable[[np.ndarray], tuple[int, int]]) -> None:
    poses = {"pick": action.pick, "place": action.place}
    way = [locate(pose.position) for pose in getattr(action, "path", ())]
    spots = {name: locate(np.asarray(p.position)) for name, p in poses.items() if p is not None}
    for color, thickness in ((_DARK, 4), (_WHITE, 2)):
        if len(spots) == 2:
            way = way or list(spots.values())
            cv2.polylines(image, [np.array(way, np.int32)], False, color, thickness, cv2.LINE_AA)
            tip = 0.08 * (len(way) - 1)
            cv2.arrowedLine(image, way[-2], way[-1], color, thickness, cv2.LINE_AA, tipLength=tip)
        for spot in spots.values():
            cv2.circle(image, spot, 6, color, thickness, cv2.LINE_AA)
    for name, (x, y) in spots.items():
        _tag(image, name, (x, y + 30), _WHITE)


def _caption(text: str, width: int) -> np.ndarray:
    columns = max(width // 9, 8)
    lines = [line for part in text.splitlines() for line in textwrap.wrap(part, columns)]
    lines = lines[:_MAX_CAPTION_LINES]
    strip = np.full((20 * len(lines) + 10, width, 3), _DARK, np.uint8)
    for row, line in enumerate(lines):
        cv2.putText(strip, line, (8, 20 * row + 20), _FONT, 0.48, _WHITE, 1, cv2.LINE_AA)
    return strip
