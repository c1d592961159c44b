"""A drive seen from above: the robot's own map, and what its camera shows."""

from __future__ import annotations

import cv2
import numpy as np

from leo_ros.perception.occupancy import FREE, Floor
from leo_ros.perception.overlay import id_color
from leo_ros.perception.scene import Scene
from leo_ros.skills.routes import Route

_SHADES = np.array([(205, 208, 214), (252, 252, 250), (60, 64, 72)], np.uint8)
"""Unknown, free and blocked."""
_TRAIL, _ROUTE, _TEXT = (30, 110, 220), (240, 140, 30), (20, 20, 24)
_SMALLEST = 0.3
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def draw_plan(
    floor: Floor,
    scene: Scene,
    trail: np.ndarray,
    route: Route | None,
    extent: np.ndarray,
    height: int = 480,
) -> np.ndarray:
    """`trail` holds the poses so far, and `extent` the least and greatest x and y to show."""
    scale = height / (extent[1, 1] - extent[0, 1])
    width = round(scale * (extent[1, 0] - extent[0, 0]))
    corner, axes = np.array([extent[0, 0], extent[1, 1]]), np.array([scale, -scale])
    spots = corner + np.moveaxis(np.indices((height, width))[::-1], 0, -1) / axes
    cells = floor.cells[tuple(np.moveaxis(floor.index(spots), -1, 0))]
    image = _SHADES[cells.clip(max=FREE + 1)]

    def pixels(points: np.ndarray) -> np.ndarray:
        return np.round((points[..., :2] - corner) * axes).astype(np.int32)

    for item in scene.objects:
        outline = cv2.convexHull(pixels(item.points))
        cv2.fillConvexPoly(image, outline, id_color(item.id), cv2.LINE_AA)
    cv2.polylines(image, [pixels(trail)], False, _TRAIL, 2, cv2.LINE_AA)
    if route is not None:
        cv2.polylines(image, [pixels(route.points)], False, _ROUTE, 2, cv2.LINE_AA)
    x, y, heading = trail[-1]
    here, nose = pixels(np.array([(x, y), (x + 0.3 * np.cos(heading), y + 0.3 * np.sin(heading))]))
    cv2.circle(image, here, round(0.17 * scale), _TRAIL, -1, cv2.LINE_AA)
    cv2.line(image, here, nose, _TEXT, 2, cv2.LINE_AA)
    for item in scene.objects:
        if item.label != "object" and item.size.max() > _SMALLEST:
            (wide, high), below = cv2.getTextSize(item.label, _FONT, 0.4, 1)
            at = pixels(item.center) + np.array([-wide, high]) // 2
            x, y = at.clip(high, (width - wide, height)).tolist()
            cv2.rectangle(image, (x - 2, y + below), (x + wide, y - high - 1), (255, 255, 255), -1)
            cv2.putText(image, item.label, (x, y), _FONT, 0.4, _TEXT, 1, cv2.LINE_AA)
    return image


def beside(plan: np.ndarray, view: np.ndarray, width: int = 200) -> np.ndarray:
    """The plan, with the camera's view at its upper right."""
    height = min(round(width * view.shape[0] / view.shape[1]), len(plan))
    panel = np.tile(_SHADES[0], (len(plan), width, 1))
    panel[:height] = cv2.resize(view, (width, height), interpolation=cv2.INTER_AREA)
    return np.hstack([plan, panel])
