"""Keeps the perception node's map in a file, and never loses one by accident. Needs no ROS."""

from __future__ import annotations

import itertools
import threading
from pathlib import Path

import cv2
import numpy as np

from leo_ros.agent import Agent
from leo_ros.errors import InputError
from leo_ros.perception import archive
from leo_ros.perception.occupancy import FREE, UNKNOWN, Floor, Occupancy
from leo_ros.perception.scene import Scene
from leo_ros.sensors.frame import Frame
from leo_ros.sensors.transforms import is_odometry
from leo_ros.skills import driving

_EVIDENCE = 20
"""Blocked cells that a frame must share with a map to say whether it fits."""
_AGREEING, _AGREEING_ELSEWHERE = 0.7, 0.9
"""The second is asked of odometry that is not where the map left it."""
_NEAR = np.ones((7, 7), np.uint8)
_UNMOVED = 0.3
"""Metres, and radians."""


class MapStore:
    """`path` is the file that follows the map; empty for none. Thread-safe."""

    def __init__(self, agent: Agent, path: str) -> None:
        self.path = Path(path).expanduser().resolve() if path else None
        self.error = ""
        """Why the file does not follow the map."""
        self._agent, self._lock = agent, threading.RLock()
        self._unsaved = self._unreadable = False
        self._awaited: tuple[Scene, Floor] | None = None
        """A loaded map that no frame has been seen to fit yet."""

    def start(self) -> bool:
        """Loads the file if there is one, and says whether it did."""
        if self.path is None or not _holds_something(self.path):
            return False
        try:
            self.load("")
        except InputError as error:
            self._unreadable = True
            self.error = f"{error} It is left as it is, and the map is not being saved."
        return not self._unreadable

    def admit(self, frame: Frame) -> None:
        """Before each frame is mapped. Raises InputError if it would spoil a loaded map."""
        if self._awaited and (misfit := _misfit(frame, *self._awaited)):
            raise InputError(f"{misfit}, or call leo/reset to start a new map")
        self._awaited = None

    def note_change(self) -> None:
        self._unsaved = True

    def sync(self) -> None:
        """Saves what is new. A failure is left in `error`."""
        with self._lock:
            if self.path is None or self._unreadable or not self._unsaved:
                return
            try:
                self._unsaved = False
                self.save("")
                self.error = ""
            except InputError as error:
                self._unsaved, self.error = True, str(error)

    def save(self, path: str) -> None:
        target = self._resolve(path)
        with self._lock:
            if _holds_something(target):
                archive.load(target)  # What is damaged may yet be mended, so it stays.
            if target == self.path and self._unreadable:
                self._unreadable, self.error = False, ""
            self._agent.save(target)

    def load(self, path: str) -> str:
        """Returns what became of the file that followed the old map."""
        source, note = self._resolve(path), ""
        with self._lock:
            if source != self.path:
                archive.load(source)  # Nothing is put aside for a file that cannot be read.
                note = self._put_aside()
            self._agent.load(source)
            self._awaited = self._agent.scene(look=False), self._agent.floor()
            self._unsaved = source != self.path
            if source == self.path:
                self._unreadable, self.error = False, ""
        return note

    def reset(self) -> str:
        """Empties the map. Returns what became of its file."""
        with self._lock:
            note = self._put_aside()
            self._agent.reset()
            self._awaited, self._unsaved = None, False
        return note

    def _put_aside(self) -> str:
        self.sync()
        if self.path is None or not self.path.is_file():
            return ""
        names = (self.path.with_name(f"{self.path.name}.{n}") for n in itertools.count(1))
        kept = next(name for name in names if not name.exists())
        try:
            self.path.rename(kept)
        except OSError as error:
            raise InputError(f"{self.path} cannot be moved aside: {error.strerror}") from error
        self._unreadable, self.error = False, ""
        return f"The old map is kept as {kept}."

    def _resolve(self, path: str) -> Path:
        if not path and self.path:
            return self.path
        if not path.startswith(("/", "~/")) or "\0" in path:
            raise InputError("give an absolute path, or none if map_file is set")
        return Path(path).expanduser().resolve()


def _holds_something(path: Path) -> bool:
    try:
        return path.stat().st_size > 0
    except FileNotFoundError:
        return False
    except OSError:
        return True  # Reading it will say what is wrong.


def _misfit(frame: Frame, saved: Scene, floor: Floor) -> str:
    """Why the frame's coordinates are not those of the saved map; empty if they seem to be."""
    if not saved.frame_id:
        return ""
    if frame.frame_id != saved.frame_id:
        return f"the loaded map is in {saved.frame_id!r}, not {frame.frame_id!r}; set world_frame"
    if frame.camera_to_world is None or not floor.cells.size:
        return ""
    drifts = is_odometry(saved.frame_id)
    share = agreement(frame, floor)
    if drifts and _has_moved(frame, frame.camera_to_world, saved.viewpoint):
        fits = share is not None and share >= _AGREEING_ELSEWHERE
    else:
        fits = share is None or share >= _AGREEING
    if fits:
        return ""
    cure = "the odometry has probably restarted; map in a fixed frame" if drifts else "localise"
    return f"the loaded map does not fit what the camera sees: {cure}"


def _has_moved(frame: Frame, pose: np.ndarray, viewpoint: np.ndarray) -> bool:
    """`viewpoint` has x forward. Which axis of a sensor is forward, only its points tell."""
    rays = frame.sample(1000)
    ahead = pose[:3, :3] @ (rays / np.linalg.norm(rays, axis=1, keepdims=True)).sum(axis=0)
    now = np.array([*pose[:2, 3], np.arctan2(ahead[1], ahead[0])])
    return bool((driving.apart(now, driving.pose_of(viewpoint)) > _UNMOVED).any())


def agreement(frame: Frame, floor: Floor) -> float | None:
    """The share of a frame's obstacles that the map has too. None if it knows too few of them."""
    occupancy = Occupancy()
    occupancy.update(frame)
    seen = occupancy.floor()

    def at(cells: np.ndarray, where: np.ndarray) -> np.ndarray:
        return cells[tuple(floor.index(seen.spots(np.argwhere(where))).T)]

    near = cv2.dilate((floor.cells > FREE).astype(np.uint8), _NEAR) > 0
    blocked = seen.cells > FREE
    # Floor where the map has an obstacle counts against it: the frame looks through a wall.
    apart = cv2.dilate(blocked.astype(np.uint8), _NEAR) == 0
    against = (at(floor.cells, (seen.cells == FREE) & apart) > FREE).sum()
    against += ((at(floor.cells, blocked) != UNKNOWN) & ~at(near, blocked)).sum()
    agreeing = at(near, blocked).sum()
    return float(agreeing / (agreeing + against)) if agreeing + against >= _EVIDENCE else None
