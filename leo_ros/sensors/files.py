"""Frames from disk: frame folders, cloud files, folders of either, and bags."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from leo_ros.errors import InputError
from leo_ros.sensors import checks
from leo_ros.sensors.bag_files import looks_like_bag
from leo_ros.sensors.cloud_files import READERS
from leo_ros.sensors.frame import Frame

MAX_JSON, MAX_IMAGE = 10**7, 10**9
"""Bytes of a file."""


def read(path: str | os.PathLike[str], **choice: str) -> Iterator[Frame]:
    """Iterate a frame folder, a PCD or PLY file, a folder of those, or a bag.

    `choice` names a bag's camera where it has several; see `discovery.Choice`.
    Raises InputError, naming the file and the cause, on anything unusable.
    """
    path = Path(path).expanduser()
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if is_bag(path):
        return _read_bag(path, choice)
    if any(choice.values()):
        raise InputError(f"{path} is no bag, so it has no topics or world frame to choose")
    if _is_frame(path):
        return map(_read_frame, [path])
    if path.is_dir():
        with reading(path):
            children = sorted(filter(_is_frame, path.glob("[!.]*")), key=_natural_order)
        if children:
            return map(_read_frame, children)
    raise InputError(
        f"{path}: expected a frame folder (depth.png and frame.json), a .pcd or .ply file, "
        "a folder of those, or a bag"
    )


def is_bag(path: Path) -> bool:
    """A folder of frames or clouds stays one, though the bag that they came from lies in it."""
    with reading(path):
        if _is_frame(path) or not looks_like_bag(path):
            return False
        return (path / "metadata.yaml").exists() or not any(map(_is_frame, path.glob("[!.]*")))


def _is_frame(path: Path) -> bool:
    if path.is_dir():
        return (path / "depth.png").exists() or (path / "frame.json").exists()
    return path.suffix.lower() in READERS


def _natural_order(path: Path) -> list[str]:
    """Puts frame 2 before frame 10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", path.name)]


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """The format libraries raise all kinds of errors on a damaged file; name the file in each."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error
    except json.JSONDecodeError as error:
        raise InputError(f"{path}: truncated, or not valid JSON ({error})") from error
    except ImportError:
        raise
    except Exception as error:
        raise InputError(f"{path}: damaged or truncated ({error})") from error


def _read_bag(path: Path, choice: dict[str, str]) -> Iterator[Frame]:
    from leo_ros.sensors.discovery import Choice
    from leo_ros.sensors.playback import Playback

    with Playback(path, Choice(**choice)) as playback:
        yield from (played.frame for played in playback)


def _read_frame(path: Path) -> Frame:
    if path.is_dir():
        return _read_folder(path)
    with reading(path):
        return Frame.from_cloud(*READERS[path.suffix.lower()](path), frame_id="camera")


def _read_folder(folder: Path) -> Frame:
    with reading(folder / "frame.json"):
        meta = json.loads(checks.content(folder / "frame.json", MAX_JSON))
        K = _intrinsics(meta)
        stamp = None if meta.get("timestamp") is None else float(meta["timestamp"])
        if not np.isfinite(stamp or 0):
            raise InputError(f"the timestamp is {stamp}")
    with reading(folder / "depth.png"):
        depth = _image(folder / "depth.png")
        if depth.ndim != 2 or depth.dtype.itemsize == 1:
            raise InputError("depth must be a 16-bit, one-channel image in millimetres")
        height, width = depth.shape
        stated = meta.get("width", width), meta.get("height", height)
        if stated != (width, height):
            raise InputError(f"it is {width}x{height}, but frame.json says {stated[0]}x{stated[1]}")
    rgb = None
    if color := next(iter(sorted(folder.glob("color.*"))), None):
        with reading(color):
            rgb = _image(color, "RGB")
    pose = meta.get("camera_to_world")
    with reading(folder):
        return Frame.from_rgbd(
            rgb,
            depth.astype(np.float32) / 1000,
            K,
            pose,
            stamp=stamp,
            frame_id="camera" if pose is None else "world",
        )


def _intrinsics(meta: object) -> np.ndarray:
    names = ("fx", "fy", "cx", "cy")
    fields = meta if isinstance(meta, dict) else {}
    if missing := [name for name in names if not isinstance(fields.get(name), int | float)]:
        raise InputError(f"no number is given for {', '.join(missing)}")
    fx, fy, cx, cy = (fields[name] for name in names)
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], float)


def _image(path: Path, mode: str | None = None) -> np.ndarray:
    from leo_ros.sensors import pictures

    return pictures.decode(checks.content(path, MAX_IMAGE), mode)
