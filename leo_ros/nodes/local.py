"""Runs described nodes as child processes, on this machine only, in a ROS domain of their own."""

from __future__ import annotations

import json
import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from leo_ros.errors import LeoError
from leo_ros.nodes import transport
from leo_ros.nodes.description import NodeDescription

NETWORK_SETTINGS = (
    "ROS_DISCOVERY_SERVER", "ROS_STATIC_PEERS", "ROS_LOCALHOST_ONLY", "CYCLONEDDS_URI",
    "FASTDDS_BUILTIN_TRANSPORTS", *transport.VARIABLES,
)  # fmt: skip


@contextmanager
def private_domain() -> Iterator[None]:
    """Sets this process's environment, so that no real robot hears what starts within."""
    before = dict(os.environ)
    for name in NETWORK_SETTINGS:
        os.environ.pop(name, None)
    os.environ.update(ROS_DOMAIN_ID=str(_free_domain()), ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST")
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    if "zenoh" in os.environ.get("RMW_IMPLEMENTATION", ""):
        del os.environ["RMW_IMPLEMENTATION"]  # It needs a router, and heeds none of the above.
    transport.allow_large_messages()
    try:
        with tempfile.TemporaryDirectory(prefix="leo-") as logs:
            os.environ["ROS_LOG_DIR"] = logs
            yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def _free_domain() -> int:
    """One whose first participant's discovery port nobody holds."""
    for domain in random.SystemRandom().sample(range(50, 101), 51):
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
            try:
                probe.bind(("127.0.0.1", 7410 + 250 * domain))
            except OSError:
                continue
        if str(domain) != os.environ.get("ROS_DOMAIN_ID"):
            return domain
    raise LeoError("every ROS domain from 50 to 100 is in use on this machine")


class Processes:
    """A context manager. The nodes end with it, or with this process however that ends."""

    def __init__(self, nodes: Iterable[NodeDescription] = ()) -> None:
        self.running: dict[str, subprocess.Popen[bytes]] = {}
        self._folder = tempfile.TemporaryDirectory(prefix="leo-")
        for node in nodes:
            self.start(node)

    def __enter__(self) -> Processes:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop(*self.running)
        self._folder.cleanup()

    def start(self, node: NodeDescription, environment: dict[str, str] | None = None) -> None:
        base = Path(self._folder.name, node.executable)
        parameters = {"/**": {"ros__parameters": node.parameters}}
        base.with_suffix(".yaml").write_text(json.dumps(parameters, ensure_ascii=False), "utf-8")
        code = f"from leo_ros.nodes.{node.executable} import main; main()"
        with base.with_suffix(".log").open("wb") as log:
            self.running[node.executable] = subprocess.Popen(
                [sys.executable, "-c", code, "--ros-args", "--params-file", f"{base}.yaml"],
                env={**os.environ, **(environment or {}), "LEO_PARENT": str(os.getpid())},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def stop(self, *executables: str) -> None:
        processes = [self.running.pop(name) for name in executables]
        for process in processes:
            process.send_signal(signal.SIGTERM)
        for process in processes:
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()

    def log(self, executable: str) -> str:
        return Path(self._folder.name, f"{executable}.log").read_text(errors="replace")

    def check(self) -> None:
        """Raises if a node has ended by itself."""
        for name, process in self.running.items():
            if process.poll() is not None:
                raise LeoError(f"the {name} node ended:\n{self.log(name)[-3000:]}")
