"""The map of the objects seen so far."""

from __future__ import annotations

import cv2
import numpy as np

from leo_ros.perception.scene import Scene, SceneObject, View
from leo_ros.perception.segmentation import segment
from leo_ros.sensors.frame import Frame


class ObjectMap:
    """Holds the objects of the latest frame; ids and views follow the nearest earlier object."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._scene, self._next = Scene(), 1

    def scene(self) -> Scene:
        return self._scene

    def update(
        self, frame: Frame, masks: np.ndarray | None = None, ignore: np.ndarray | None = None
    ) -> np.ndarray:
        found = segment(frame) if masks is None else np.asarray(masks)
        found = found * frame.valid * (True if ignore is None else ~ignore)
        pose = np.eye(4) if frame.camera_to_world is None else frame.camera_to_world
        ids, objects, old = np.zeros(frame.shape, np.int32), [], list(self._scene.objects)
        for label in np.unique(found[found > 0]):
            mask = found == label
            points = (frame.xyz[mask] @ pose[:3, :3].T + pose[:3, 3]).astype(np.float32)
            low, high = points.min(0), points.max(0)
            centre, step = (low + high) / 2, len(points) // 1024 + 1
            same = next((o for o in old if np.linalg.norm(o.center - centre) < 0.02), None)
            if same:
                old.remove(same)
            ids[mask] = id = same.id if same else self._next
            self._next += same is None
            colors = None if frame.rgb is None else frame.rgb[mask][::step]
            views = same.views if same else _views(frame, mask)
            size, level = np.maximum(high - low, 1e-3), np.array([0.0, 0.0, 0.0, 1.0])
            objects.append(
                SceneObject(id, centre, size, level, points[::step], colors, views=views)
            )
        viewpoint = np.eye(4)
        yaw = np.arctan2(pose[1, 2], pose[0, 2])
        viewpoint[:2, :2] = [[np.cos(yaw), -np.sin(yaw)], [np.sin(yaw), np.cos(yaw)]]
        viewpoint[:3, 3] = pose[:3, 3]
        self._scene = Scene(tuple(objects), viewpoint, frame.stamp, frame.frame_id)
        return ids


def _views(frame: Frame, mask: np.ndarray) -> tuple[View, ...]:
    if frame.rgb is None or mask.ndim != 2:
        return ()
    x, y, w, h = cv2.boundingRect(mask.astype(np.uint8))
    side, middle = int(1.2 * max(w, h)), (x + w // 2 + 0.0, y + h // 2 + 0.0)
    crop = cv2.getRectSubPix(mask.astype(np.uint8), (side, side), middle) > 0
    return (View(cv2.getRectSubPix(frame.rgb, (side, side), middle), crop),)
