"""A map in one file. docs/navigation.md describes the format."""

from __future__ import annotations

import io
import json
import os
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from leo_ros.drafts import replacing
from leo_ros.errors import InputError
from leo_ros.perception.archive_checks import check
from leo_ros.perception.occupancy import Floor
from leo_ros.perception.scene import View

FORMAT, VERSION = "leo_ros.map", 1
MAX_BYTES, MAX_ARRAY, MAX_HEADER = 4 << 30, 64 << 20, 16 << 20
"""Unpacked. The largest array is the floor, and the header of a full map has about 2 MB."""
_Take = Callable[[str], np.ndarray]


@dataclass(frozen=True, eq=False)
class SavedView:
    view: View
    score: float
    direction: np.ndarray
    """From the object to the sensor."""
    points: np.ndarray
    """A sample of those that the view showed."""
    colors: np.ndarray | None
    embedding: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class SavedObject:
    id: int
    points: np.ndarray
    colors: np.ndarray | None
    directions: np.ndarray
    """For each point, the way to the sensor when it was seen."""
    level: np.ndarray
    """Rows: two horizontal directions, and up."""
    base: float | None
    """The height of what it stands on."""
    kind: int | None
    views: list[SavedView]


@dataclass(frozen=True, eq=False)
class SavedObjects:
    objects: list[SavedObject]
    last_id: int
    frame_id: str
    posed: bool
    viewpoint: np.ndarray
    ground: float | None
    """The height of a room's floor."""


_RECORDS: dict[str, Callable[..., Any]] = {
    "view": View, "saved_view": SavedView, "object": SavedObject, "objects": SavedObjects,
    "floor": Floor,
}  # fmt: skip


def save(path: str | os.PathLike[str], objects: SavedObjects, floor: Floor) -> None:
    """The file is whole at every moment. Only a map is ever replaced."""
    path = Path(path).expanduser().resolve()
    arrays: dict[str, Any] = {}

    def encode(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, np.ndarray):
            arrays[name := str(len(arrays))] = value
            return {"array": name}
        record = next(name for name, kind in _RECORDS.items() if kind is type(value))
        return {"record": record} | {x.name: getattr(value, x.name) for x in fields(value)}

    content = {"format": FORMAT, "version": VERSION, "map": objects, "floor": floor}
    header = json.dumps(content, default=encode)
    if path.exists() and path.stat().st_size:
        _read(path, lambda *_: None)
    try:
        with replacing(path, shared=True) as draft, draft.open("wb") as file:
            np.savez_compressed(file, header=np.frombuffer(header.encode(), np.uint8), **arrays)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}") from error


def load(path: str | os.PathLike[str]) -> tuple[SavedObjects, Floor]:
    def parse(header: bytes, take: _Take) -> Any:
        def decode(item: dict[str, Any]) -> Any:
            if "array" in item:
                return take(item["array"])
            if (record := item.pop("record", None)) is None:
                return item
            check(record, item, _RECORDS)
            return _RECORDS[record](**item)

        content = json.loads(header, object_hook=decode)
        if (type(content["map"]), type(content["floor"])) != (SavedObjects, Floor):
            raise ValueError("it lacks its objects or its floor")
        return content["map"], content["floor"]

    return _read(Path(path).expanduser(), parse)


def _read(path: Path, parse: Callable[[bytes, _Take], Any]) -> Any:
    try:
        with zipfile.ZipFile(path) as archive:
            members = {member.filename: member for member in archive.infolist()}
            sizes = [member.file_size for member in members.values()]
            if sum(sizes) > MAX_BYTES:
                raise InputError(f"{path} unpacks to over {MAX_BYTES >> 30} GB, the limit.")
            if max(sizes) > MAX_ARRAY or members["header.npy"].file_size > MAX_HEADER:
                raise InputError(f"{path} has a member that is over the limit of its size.")

            def take(name: str) -> np.ndarray:
                member = members.pop(f"{name}.npy")  # Each once, so the sum above is the most.
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise ValueError(f"{member.filename} has an unknown compression")
                with archive.open(member) as file:
                    return np.lib.format.read_array(io.BytesIO(file.read(member.file_size)))

            text = take("header").tobytes()
            header = json.loads(text)
            if (header["format"], header["version"]) != (FORMAT, VERSION):
                found = f"{header['format']} {header['version']}"
                raise InputError(f"{path} is {found}; this release reads {FORMAT} {VERSION}.")
            return parse(text, take)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from error
    except Exception as error:  # zipfile, NumPy and json each fail in several ways.
        raise InputError(f"{path} is not a map, or is damaged: {error}") from error
