"""Opens the datasets' files. Pickles give plain data and arrays; no code in them is ever run."""

from __future__ import annotations

import json
import math
import pickle
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from leo_ros.errors import InputError
from leo_ros.sensors.files import reading

_HUB = "https://huggingface.co/datasets"
_LEO = f"{_HUB}/huangjy-pku/LEO_data"
_CAP3D = f"{_HUB}/tiange/Cap3D, PointCloud_pt_zips"
_POINT_BERT = "https://github.com/lulutang0608/Point-BERT/blob/master/DATASET.md"
SOURCES = {
    "pcd_with_global_alignment": f"{_LEO}, pcd_with_global_alignment.zip",
    "mask": f"{_LEO}, mask.zip",
    "3RScan-ours-align": f"{_LEO}, 3RScan-ours-align.zip",
    "annotations": f"{_LEO}, annotations.zip",
    "mp3d_objnav": f"{_LEO}, eai_data_example.zip",
    "cliport": f"{_LEO}, eai_data_example.zip",
    "Cap3D_pcs_pt": _CAP3D,
    "cap3d_pcs": _CAP3D,
    "3DSSG": "https://3dssg.github.io",
    "shapellm": f"{_HUB}/qizekun/ShapeLLM",
    "gapartnet_pcs": f"{_HUB}/qizekun/ShapeLLM, gapartnet_pcs.zip",
    "gapartnet": "https://github.com/qizekun/ShapeLLM, playground/data/eval/gapartnet",
    "gapartnet_assets": "https://pku-epic.github.io/GAPartNet",
    "3d-mm-vet": f"{_HUB}/qizekun/3D-MM-Vet",
    "OpenShape": f"{_HUB}/OpenShape/openshape-training-data",
    "ModelNet": _POINT_BERT,
    "ModelNetFewshot": _POINT_BERT,
    "ScanObjectNN": "https://hkust-vgd.github.io/scanobjectnn",
}
"""Where the contents of each folder come from."""
_ALLOWING = threading.Lock()
"""torch has one list of allowed names, which a thread that leaves would empty under another."""


class Missing(InputError):
    """Files of a dataset are not there. The message says where to get them."""


def missing(path: Path, others: int = 0) -> Missing:
    source = next((SOURCES[name] for name in reversed(path.parts) if name in SOURCES), None)
    what = f"{path} and {others} more are" if others else f"{path} is"
    return Missing(f"{what} missing" + (f"; see {source}" if source else ""))


@contextmanager
def opened(path: Path) -> Iterator[None]:
    """Whatever goes wrong in reading or making sense of a file is told with its name."""
    if not path.exists():
        raise missing(path)
    with reading(path):
        try:
            yield
        except KeyError as error:
            raise InputError(f"the entry {error} is missing") from error


def read_json(path: Path) -> Any:
    with opened(path):
        return json.loads(path.read_bytes())


def read_lines(path: Path) -> list[Any]:
    """One JSON value a line."""
    with opened(path):
        return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]


def read_data(path: Path) -> Any:
    """A file of NumPy, torch or pickle. Pass the arrays in it through `np.asarray`."""
    with opened(path), path.open("rb") as file:
        if path.suffix in (".pt", ".pth"):
            return _read_torch(path)
        if path.suffix == ".npy":
            first = np.lib.format.read_magic(file) == (1, 0)
            header = np.lib.format.read_array_header_1_0, np.lib.format.read_array_header_2_0
            if not header[not first](file)[2].hasobject:
                return np.load(path)
            return _Unpickler(file).load()[()]
        return _Unpickler(file).load()


def _read_torch(path: Path) -> Any:
    import torch

    allowed: list[Any] = [(stand_in, name) for name, stand_in in _STAND_INS.items()]
    try:
        with _ALLOWING, torch.serialization.safe_globals(allowed):
            return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise InputError("damaged, or holds pickled code, which is never run") from error


# NumPy's own constructors would let a pickle make an array of objects from raw pointers.
class _Dtype:
    def __init__(self, name: str, *_: object) -> None:
        self._name = name

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.real = np.dtype(str(self._name)).newbyteorder(state[1])
        if self.real.kind not in "biufOSU":
            raise InputError(f"arrays of the type {self._name} are not read")


class _Array(np.ndarray):
    def __new__(cls, *_: object) -> _Array:
        return super().__new__(cls, 0, np.uint8)

    def __setstate__(self, state: Any, /) -> None:
        version, shape, kind, fortran, data = state
        if kind.real.hasobject and (type(data) is not list or len(data) != math.prod(shape)):
            raise InputError("an array's contents do not fit its shape")
        super().__setstate__((version, shape, kind.real, fortran, data))


def _scalar(kind: _Dtype, data: bytes) -> Any:
    return np.frombuffer(data, kind.real)[0] if data else ""


def _buffer(data: bytes, kind: _Dtype, shape: tuple[int, ...], order: Any) -> _Array:
    return np.frombuffer(data, kind.real).reshape(shape, order=order).view(_Array)


_STAND_INS: dict[str, Any] = {
    "numpy.ndarray": _Array,
    "numpy.dtype": _Dtype,
    "_codecs.encode": lambda text, _: text.encode("latin1"),
    **dict.fromkeys(("builtins.bytes", "__builtin__.bytes"), lambda: b""),
    **{f"numpy.{core}.multiarray._reconstruct": _Array for core in ("core", "_core")},
    **{f"numpy.{core}.multiarray.scalar": _scalar for core in ("core", "_core")},
    **{f"numpy.{core}.numeric._frombuffer": _buffer for core in ("core", "_core")},
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in _STAND_INS:
            raise InputError(f"holds pickled code ({module}.{name}), which is never run")
        return _STAND_INS[f"{module}.{name}"]
