"""What this machine offers, found without importing torch."""

from __future__ import annotations

import contextlib
import ctypes
import importlib
import os
import platform
from functools import cache
from pathlib import Path

from threadpoolctl import ThreadpoolController

from leo_ros.errors import ModelError


class NotEnoughMemory(ModelError):
    """A model was not loaded, because it would not fit."""


def rest_blas() -> None:
    """Keeps the OpenBLAS of NumPy's and SciPy's wheels to one thread, unless the user chose.

    Our products are small. After each, its other threads would spin, and stall the next model.
    """
    if "OPENBLAS_NUM_THREADS" not in os.environ:
        for library in ThreadpoolController().select(user_api="blas").lib_controllers:
            if Path(library.filepath).parent.name in ("numpy.libs", "scipy.libs"):
                library.set_num_threads(1)


def cpu_threads() -> int:
    """OMP_NUM_THREADS if it is set, else the cores that this process may use."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return int(asked) if asked.isdecimal() and int(asked) else len(os.sched_getaffinity(0))


@cache
def lacks_vnni() -> bool:
    """Whether this is an x86 processor without instructions for products of bytes."""
    return platform.machine() == "x86_64" and "vnni" not in Path("/proc/cpuinfo").read_text()


@cache
def gpu_name() -> str | None:
    """The first CUDA device, asked of the driver itself, which Jetsons have too."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    device, name = ctypes.c_int(), ctypes.create_string_buffer(256)
    failed = (
        driver.cuInit(0)
        or driver.cuDeviceGet(ctypes.byref(device), 0)
        or driver.cuDeviceGetName(name, len(name), device)
    )
    return None if failed else name.value.decode()


@cache
def tensorrt_version() -> int | None:
    """TensorRT 10's version number, such as 100300, if its library loads."""
    with contextlib.suppress(ImportError):
        importlib.import_module("tensorrt")  # The wheel's libraries are off the loader's path.
    try:
        return int(ctypes.CDLL("libnvinfer.so.10").getInferLibVersion())
    except OSError:
        return None
