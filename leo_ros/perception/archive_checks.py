"""What the records of a map file may hold. The kernels that read them check no bounds."""

from __future__ import annotations

from typing import Any

import numpy as np

from leo_ros.perception.occupancy import CELL, MAX_SIDE

_FAR = 1e9
_REAL, _BYTE, _FLAG = ("float32", "float64"), ("uint8",), ("bool",)
_NUMBER, _NONE = (int, float), type(None)
_Shapes = dict[str, tuple[Any, ...]]
_CLOUD: _Shapes = {"points": (_REAL, "N", 3), "colors": (_BYTE, "N", 3)}
_ARRAYS: dict[str, _Shapes] = {
    "view": {"image": (_BYTE, "H", "W", 3), "mask": (_FLAG, "H", "W")},
    "saved_view": _CLOUD | {"direction": (_REAL, 3), "embedding": (_REAL, 768)},
    "object": _CLOUD | {"directions": (_REAL, "N", 3), "level": (_REAL, 3, 3)},
    "objects": {"viewpoint": (_REAL, 4, 4)},
    "floor": {"cells": (_BYTE, "X", "Y"), "origin": (_REAL, 2)},
}
"""Each field's sample types and its shape, in which a letter stands for one length."""
_OPTIONAL = ("colors", "embedding")
_PLAIN: dict[str, tuple[type, ...]] = {
    "id": (int,), "last_id": (int,), "kind": (int, _NONE), "score": _NUMBER, "posed": (bool,),
    "base": (*_NUMBER, _NONE), "ground": (*_NUMBER, _NONE), "frame_id": (str,),
}  # fmt: skip


def check(record: str, values: dict[str, Any], records: dict[str, Any]) -> None:
    """Raises ValueError with the name of a wrong field. `records` has each record's class."""
    lengths: dict[str, int] = {}
    for name, value in values.items():
        if name in _ARRAYS[record]:
            absent = value is None and name in _OPTIONAL
            sound = absent or _fits(value, lengths, *_ARRAYS[record][name])
        elif name in _PLAIN:
            wild = type(value) in _NUMBER and not abs(value) < _FAR
            sound = type(value) in _PLAIN[name] and not wild
        else:
            kind = {"view": "view", "views": "saved_view", "objects": "object"}[name]
            sound = all(type(x) is records[kind] for x in ([value] if name == "view" else value))
        if not (sound and _makes_sense(name, value, values)):
            raise ValueError(f"the field {name} of a record '{record}' is unusable")


def _fits(value: Any, lengths: dict[str, int], types: tuple[str, ...], *shape: int | str) -> bool:
    if not (isinstance(value, np.ndarray) and str(value.dtype) in types):
        return False
    expected = [
        lengths.setdefault(wanted, found) if isinstance(wanted, str) else wanted
        for wanted, found in zip(shape, value.shape, strict=False)
    ]
    fits = value.ndim == len(shape) and list(value.shape) == expected
    return fits and (types != _REAL or bool((abs(value) < _FAR).all()))


def _makes_sense(name: str, value: Any, values: dict[str, Any]) -> bool:
    if name in ("points", "image"):
        return bool(value.size)
    if name == "level":
        return np.allclose(value @ value.T, np.eye(3), atol=0.01) and np.linalg.det(value) > 0
    if name == "cells":
        return bool(max(value.shape) * CELL <= MAX_SIDE)
    if name == "objects":
        ids = {item.id for item in value if 0 < item.id <= values["last_id"]}
        return len(ids) == len(value) and values["last_id"] >= 0
    return True
