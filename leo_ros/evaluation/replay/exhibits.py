"""What the report shows beyond the results: a picture for each task, and the map in 3D."""

from __future__ import annotations

import base64
import io
from typing import Any

import cv2
import numpy as np
from PIL import Image

from leo_ros.evaluation.replay import report
from leo_ros.evaluation.replay.regions import Region
from leo_ros.evaluation.replay.results import Results
from leo_ros.evaluation.replay.session import Outcome, Session, Witness
from leo_ros.evaluation.replay.summary import describe
from leo_ros.evaluation.replay.tasks import Task
from leo_ros.perception import overlay
from leo_ros.perception.oriented import EDGES, transform
from leo_ros.perception.pinhole import find_pinhole
from leo_ros.perception.scene import Scene, SceneObject
from leo_ros.perception.voxels import voxelize
from leo_ros.sensors.frame import Frame
from leo_ros.sensors.playback import Played
from leo_ros.skills.geometry import box_of

EXPECTED, GOT = (60, 230, 130), (255, 170, 40)
_MOST_POINTS, _MOST_WATCHED, _WIDTH, _INTERVAL = 120_000, 100, 800, 0.45
_Look = tuple[Played, np.ndarray]


class Exhibits(Witness):
    """Its memory does not grow with the recording, but for the camera's path."""

    def __init__(self, tasks: tuple[Task, ...]) -> None:
        placed = [task for task in tasks if task.regions][:_MOST_WATCHED]
        self._watched = {task: next(iter(task.regions.values())) for task in placed}
        self._best: dict[Task, _Look] = {}
        """The last frame that showed a task's first region. The camera may have moved on."""
        self._newest: _Look
        self._shown: dict[Task, dict[str, Any]] = {}
        self._maps: dict[float, list[dict[str, Any]]] = {}
        self._cloud, self._voxel = np.zeros((0, 6), np.float32), 0.004
        self._trail: list[np.ndarray] = []
        self._sampled = -np.inf

    def mapped(self, played: Played, ids: np.ndarray) -> None:
        self._newest = played, ids
        if played.time - self._sampled < _INTERVAL:
            return
        self._sampled, frame = played.time, played.frame
        self._add_background(frame, ids)
        if frame.camera_to_world is not None:
            self._trail.append(frame.camera_to_world[:3, 3].copy())
        for task, region in self._watched.items():
            if _in_view(region, frame):
                self._best[task] = self._newest

    def judged(self, outcome: Outcome, scene: Scene) -> None:
        task, verdict, (played, ids) = outcome.task, outcome.verdict, self._newest
        time = played.time
        earlier, region = self._best.pop(task, None), self._watched.pop(task, None)
        if earlier and region and not _in_view(region, played.frame):
            played, ids = earlier
        expected = np.concatenate([verdict.lines[:0], *map(Region.outline, task.regions.values())])
        subjects = [thing for thing in scene.objects if thing.id in verdict.object_ids]
        got = np.concatenate([verdict.lines, *(box_of(thing).corners[EDGES] for thing in subjects)])
        image = overlay.draw(played.frame, ids, scene, verdict.action)
        _draw(image, played.frame, {GOT: got, EXPECTED: expected})
        if time not in self._maps:
            self._maps[time] = [_object(thing, 128) for thing in scene.objects]
        self._shown[task] = {
            "picture": _jpeg(image),
            "picture_time": played.time,
            "view": {
                "map": list(self._maps).index(time),
                "expected": _packed(expected),
                "got": _packed(got),
            },
        }

    def page(self, session: Session, results: Results) -> str:
        (played, ids), scene = self._newest, session.scene
        self._add_background(played.frame, ids)
        self._maps[played.time] = [_object(thing, 1024) for thing in scene.objects]
        shown = [self._shown.get(task, {}) for task in session.settings.tasks]
        view = {
            "cloud": _packed(self._cloud[:, :3]),
            "colors": _packed(self._cloud[:, 3:], "u1"),
            "voxel": self._voxel,
            "trail": _packed(np.array([*self._trail, scene.viewpoint[:3, 3]])),
            "axes": scene.viewpoint[:3, :3].T.tolist(),
            "maps": [{"time": time, "objects": objects} for time, objects in self._maps.items()],
            "tasks": [each.get("view") for each in shown],
        }
        # The slowest frame of each of at most 300 stretches, so that no spike is lost.
        took = 1000 * np.array(session.stages["map"])
        stretches = np.array_split(np.arange(len(took)), min(len(took), 300))
        timeline = [(session.times[each[0]], float(took[each].max())) for each in stretches]
        frames = results["frames"]
        facts = {
            "Played": "{:.1f} to {:.1f} of {:.1f} s".format(
                *results["played"], results["duration"]
            ),
            "Frames mapped": f"{frames['mapped']} of {frames['recorded']}",
            "Speed": f"{results['timing']['realtime_factor']:.1f}x real time",
            "Map's frame": results["frame_id"],
            "Profile": results["profile"],
        }
        facts |= {k.title(): topic for k, topic in results["topics"].items() if "info" not in k}
        replay = {
            **results,
            "shown": shown,
            "view": view,
            "timeline": timeline,
            "posed": played.frame.camera_to_world is not None,
            "last_picture": _jpeg(overlay.draw(played.frame, ids, scene)),
        }
        return report.page(results["recording"], facts=facts, replay=replay)

    def _add_background(self, frame: Frame, ids: np.ndarray) -> None:
        """Objects may move, so only what is none is kept. The voxels grow to hold it all."""
        step = max(round((ids.size / 30_000) ** (1 / ids.ndim)), 1)
        every = (slice(None, None, step),) * ids.ndim
        kept = frame.valid[every] & (ids[every] == 0)
        points = frame.xyz[every][kept]
        colors = np.full(points.shape, 150) if frame.rgb is None else frame.rgb[every][kept]
        if frame.camera_to_world is not None:
            points = transform(frame.camera_to_world, points)
        older = self._cloud[: 0 if frame.camera_to_world is None else None]
        cloud = np.vstack([np.hstack([points, colors]), older], dtype=np.float32)
        while len(first := voxelize(cloud[:, :3].copy(), self._voxel)[1]) > _MOST_POINTS:
            self._voxel *= 1.3
        self._cloud = cloud[first]


def _in_view(region: Region, frame: Frame) -> bool:
    """Whether its middle is well inside a posed depth image, and not hidden."""
    if frame.depth is None or frame.K is None or frame.camera_to_world is None:
        return False
    box, pose, (height, width) = region.box, frame.camera_to_world, frame.shape
    x, y, z = frame.K @ ((box.center - pose[:3, 3]) @ pose[:3, :3])
    if not (0.15 * width * z < x < 0.85 * width * z and 0.1 * height * z < y < 0.9 * height * z):
        return False
    return bool(frame.depth[int(y / z), int(x / z)] > z - box.size.max() - 0.1)


def _draw(image: np.ndarray, frame: Frame, lines: dict[tuple[int, int, int], np.ndarray]) -> None:
    if (camera := find_pinhole(frame)) is None:
        return
    pose = np.eye(4) if frame.camera_to_world is None else frame.camera_to_world
    for color, ends in lines.items():
        seen = transform(camera.matrix @ np.linalg.inv(pose), ends)
        seen = seen[(seen[..., 2] > 0.05).all(axis=1)]
        pixels = (16 * seen[..., :2] / seen[..., 2:]).clip(-1e6, 1e6).astype(np.int32)
        cv2.polylines(image, list(pixels), False, color, 1 + len(image) // 700, cv2.LINE_AA, 4)


def _object(thing: SceneObject, most: int) -> dict[str, Any]:
    every = slice(None, None, -(-len(thing.points) // most) or 1)
    ink = overlay.id_color(thing.id)
    colors = np.broadcast_to(ink, thing.points.shape) if thing.colors is None else thing.colors
    return describe(thing) | {
        "title": thing.title,
        "ink": ink,
        "edges": _packed(box_of(thing).corners[EDGES]),
        "cloud": _packed(thing.points[every]),
        "colors": _packed(colors[every], "u1"),
    }


def _packed(values: np.ndarray, dtype: str = "<f4") -> str:
    return base64.b64encode(values.astype(dtype).tobytes()).decode()


def _jpeg(image: np.ndarray) -> str:
    picture, file = Image.fromarray(image), io.BytesIO()
    picture.thumbnail((_WIDTH, _WIDTH))
    picture.save(file, "JPEG", quality=85, subsampling=0)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
