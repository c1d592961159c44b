"""A picture of what perception and the agent made of a frame."""

from __future__ import annotations

import textwrap
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from leo_ros.errors import InputError
from leo_ros.perception.scene import Scene
from leo_ros.perception.splat import splat
from leo_ros.sensors.frame import Frame

_FONT = cv2.FONT_HERSHEY_SIMPLEX
_WHITE, _DARK = (255, 255, 255), (24, 24, 28)
_MAX_CAPTION_LINES = 12
_HUES = (np.arange(256) * 0.618 % 1 * 180).astype(np.uint8)
_PALETTE = cv2.cvtColor(
    np.dstack([_HUES, np.full_like(_HUES, 170), np.full_like(_HUES, 255)]), cv2.COLOR_HSV2RGB
)[0]


def id_color(id: int) -> tuple[int, int, int]:
    """The RGB colour in which an object is drawn."""
    red, green, blue = _PALETTE[id % len(_PALETTE)].tolist()
    return red, green, blue


def draw(
    frame: Frame, ids: np.ndarray, scene: Scene | None = None, action: Any = None, caption: str = ""
) -> np.ndarray:
    """An RGB image of `frame` with each of `ids` tinted, outlined and named as in `scene`.

    `action` adds marks at its `pick` and `place` positions. `caption` goes below the picture.
    An unorganised cloud is drawn from a viewpoint above it.
    """
    if np.shape(ids) != frame.shape:
        raise InputError(f"ids have shape {np.shape(ids)}, but the frame has {frame.shape}")
    image, labels, locate = _canvas(frame, np.asarray(ids), scene)
    inside = labels > 0
    image[inside] = 0.88 * image[inside] + 0.12 * _PALETTE[labels[inside] % len(_PALETTE)]
    names = {o.id: f"{o.color} {o.label}".strip() for o in scene.objects} if scene else {}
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
    if action is not None:
        _mark(image, action, locate)
    return np.vstack([image, _caption(caption, image.shape[1])]) if caption else image


def _canvas(
    frame: Frame, ids: np.ndarray, scene: Scene | None
) -> tuple[np.ndarray, np.ndarray, Callable[[np.ndarray], tuple[int, int]]]:
    """The picture, its ids, and a function from a position in the scene to a pixel."""
    pose = np.eye(4) if frame.camera_to_world is None else frame.camera_to_world
    if ids.ndim == 2:
        image = _shaded(frame.xyz[..., 2]) if frame.rgb is None else frame.rgb.copy()
        shown = frame.xyz
    else:
        level = np.eye(3) if scene is None else pose[:3, :3].T @ scene.viewpoint[:3, :3]
        index = splat(frame.xyz, level @ (1.0, 0.0, -1.0), level[:, 2], (480, 640))
        hit = index >= 0
        shown = np.where(hit[..., None], frame.xyz[index], np.nan)
        image = _shaded(shown @ level[:, 2]) if frame.rgb is None else frame.rgb[index]
        image[~hit] = _DARK
        ids = np.where(hit, ids[index], 0)

    def locate(position: np.ndarray) -> tuple[int, int]:
        point = (position - pose[:3, 3]) @ pose[:3, :3]
        if frame.K is not None and point[2] > 0:
            column, row = (frame.K @ point / point[2])[:2].clip(-1e4, 1e4)
        else:
            distance = np.nan_to_num(np.linalg.norm(shown - point, axis=-1), nan=np.inf)
            row, column = np.unravel_index(distance.argmin(), distance.shape)
        return round(column), round(row)

    return np.ascontiguousarray(image), ids, locate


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


def _mark(image: np.ndarray, action: Any, locate: Callable[[np.ndarray], tuple[int, int]]) -> None:
    poses = {"pick": action.pick, "place": action.place}
    spots = {name: locate(np.asarray(p.position)) for name, p in poses.items() if p is not None}
    for color, thickness in ((_DARK, 4), (_WHITE, 2)):
        if len(spots) == 2:
            start, end = spots.values()
            cv2.arrowedLine(image, start, end, color, thickness, cv2.LINE_AA, tipLength=0.08)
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
