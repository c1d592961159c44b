"""Open3D, which only the simulator and the benchmarks need."""

from importlib import import_module
from typing import Any

from leo_ros.errors import LeoError


def load_open3d() -> Any:
    try:
        return import_module("open3d")
    except ImportError as error:
        raise LeoError(f"this needs Open3D (the 'sim' extra): {error}") from error
