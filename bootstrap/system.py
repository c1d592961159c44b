"""What pip cannot provide: a suitable Python, compilers and shared libraries."""

from __future__ import annotations

import ctypes
import os
import shutil
import subprocess
import sys
from glob import glob
from pathlib import Path

NEWEST = int((Path(__file__).parents[1] / ".python-version").read_text().split(".")[1])
"""The last Python 3 for which ONNX Runtime, Open3D and the ROS wheels have builds."""
PROGRAMS = {"gcc": "gcc", "g++": "g++", "make": "make", "cmake": "cmake"}
OPEN3D_LIBRARIES = {
    "libusb-1.0.so.0": "libusb-1.0-0",
    "libGL.so.1": "libgl1",
    "libEGL.so.1": "libegl1",
    "libgomp.so.1": "libgomp1",
}
HAS_HEADERS = "import sysconfig; open(sysconfig.get_path('include') + '/Python.h')"


class SetupError(Exception):
    """Set-up cannot go on. The message says what to do."""


def output(python: str, code: str) -> str | None:
    """What `python` prints for `code`, or None if it fails."""
    result = subprocess.run([python, "-c", code], capture_output=True, text=True)
    return None if result.returncode else result.stdout.strip()


def find_python(sourced: bool) -> str:
    """The Python that the sourced ROS was built for, or else the newest that the wheels support."""
    numbered = [f"python3.{minor}" for minor in range(NEWEST, 9, -1)]
    if chosen := os.environ.get("LEO_PYTHON"):
        names = [chosen]
    elif sourced:
        names = ["/usr/bin/python3", "python3", *numbered]
    else:
        names = [*numbered, "python3", "/usr/bin/python3"]
    check = "import rclpy.node" if sourced else f"assert 10 <= sys.version_info[1] <= {NEWEST}"
    for python in filter(None, map(shutil.which, names)):
        if found := output(python, f"import sys; {check}; print(sys.executable)"):
            return found
    need = "imports the sourced ROS's rclpy" if sourced else f"is version 3.10 to 3.{NEWEST}"
    raise SetupError(f"none of {', '.join(names)} {need}; name one that does in LEO_PYTHON")


def missing_packages(python: str, compilers: bool, open3d: bool) -> list[str]:
    """Debian's and Ubuntu's names for whatever is absent."""
    version = output(python, "import sys; print('python3.%d' % sys.version_info[1])")
    missing = [f"{version}-venv"] if output(python, "import ensurepip") is None else []
    if compilers:
        missing += [package for name, package in PROGRAMS.items() if not shutil.which(name)]
        missing += [f"{version}-dev"] if output(python, HAS_HEADERS) is None else []
    if open3d:
        missing += [package for name, package in OPEN3D_LIBRARIES.items() if not _loads(name)]
    return missing


def install(packages: list[str]) -> None:
    """Installs them as root; tells anyone else how to."""
    if not packages:
        return
    names = " ".join(packages)
    if os.geteuid() != 0 or not shutil.which("apt-get"):
        raise SetupError(
            f"system packages are missing. On Debian or Ubuntu: sudo apt-get install {names}"
        )
    print(f"leo: installing system packages: {names}", file=sys.stderr)
    environment = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
    # One unreachable repository fails the update, though the others may have all we need.
    subprocess.run(["apt-get", "-q", "update"], stdout=subprocess.DEVNULL)
    command = ["apt-get", "install", "-qy", "--no-install-recommends", *packages]
    if subprocess.run(command, env=environment, stdout=subprocess.DEVNULL).returncode:
        raise SetupError(f"this failed: apt-get install {names}")


def has_gpu() -> bool:
    return bool(glob("/dev/nvidia[0-9]*")) or any(
        map(os.path.exists, ["/etc/nv_tegra_release", "/usr/lib/wsl/lib/libcuda.so"])
    )


def _loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True
