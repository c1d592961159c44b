"""Runs the official `ros2` command as a user would."""

import os
import signal
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

PATIENT = "scene_timeout:=900 max_scene_age:=30 watchdog:=10"
"""Launch arguments for a machine that is busy with other tests."""


def require_packages(*names):
    known = pytest.importorskip("ament_index_python").get_packages_with_prefixes()
    if missing := [name for name in names if name not in known]:
        pytest.skip(f"needs the ROS packages {', '.join(missing)}", allow_module_level=True)


def ros2(command, *more):
    """Its exit code and all that it printed."""
    done = subprocess.run(
        ["ros2", *command.split(), *more],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=300,
    )
    return done.returncode, done.stdout + done.stderr


@contextmanager
def running(command, *more):
    """Ends with Ctrl-C, which must leave no process and no traceback."""
    with tempfile.NamedTemporaryFile("w") as file:
        process = psutil.Popen(
            ["ros2", *command.split(), *more],
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            start_new_session=True,
        )
        log = Path(file.name).read_text
        try:
            yield SimpleNamespace(process=process, log=log)
        finally:
            children = process.children(recursive=True)
            os.killpg(process.pid, signal.SIGINT)
            _, left = psutil.wait_procs([process, *children], 60)
            for each in left:
                each.kill()
            print(log())
        assert not left and "Traceback" not in log() and "has died" not in log()


def aside(client, work):
    """As in a node: the call blocks a worker while the executor spins."""
    with ThreadPoolExecutor(1) as pool:
        return client.result(pool.submit(work), "the call")
