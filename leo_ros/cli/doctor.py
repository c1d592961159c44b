"""leo doctor"""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib.util import find_spec

from leo_ros.cli.common import Output, add_profile, load
from leo_ros.errors import LeoError

DISCOVERY_SECONDS = 5.0


def configure(parser: argparse.ArgumentParser) -> None:
    add_profile(parser)
    parser.add_argument("--camera", metavar="PRESET", help="default: the one whose topics exist")
    parser.add_argument("--camera-prefix", default="", metavar="PREFIX", help="of those topics")


def run(args: argparse.Namespace) -> Output:
    from leo_ros.models import health
    from leo_ros.profiles import load_profile

    profile = load_profile(args.profile)

    def ros() -> str:
        try:
            load("leo_ros.nodes.probe")
        except LeoError as error:
            raise health.Notice(f"only the nodes are unavailable: {error}") from error
        unofficial = " (unofficial wheels)" if os.environ.get("LEO_ROS_WHEELS") else ""
        return f"{os.environ.get('ROS_DISTRO', 'found')}{unofficial}, leo_ros is built"

    def moveit() -> str:
        if find_spec("moveit") is None:
            raise health.Notice("no moveit_py, which only a real arm needs")
        load("leo_ros.nodes.moveit_cell")
        return "moveit_py imports"

    def camera() -> str:
        if not args.camera:
            ros()
        if not (preset := args.camera or _published_preset(args.camera_prefix)):
            raise health.Notice("no preset's topics are published; --camera PRESET says more")
        probe = load("leo_ros.nodes.probe").probe_camera
        frame = probe(camera=preset, camera_prefix=args.camera_prefix)
        found = (
            f"{preset}: {'x'.join(map(str, frame.shape[::-1]))}, {len(frame.points)} valid points"
        )
        if frame.camera_to_world is None:
            raise health.Notice(f"{found}; no transform to a world frame, so keep the camera still")
        return f"{found}, posed in {frame.frame_id}"

    checks: dict[str, Callable[[], str]] = {"ROS": ros, "MoveIt": moveit}
    checks["GPU"] = partial(health.gpu, profile)
    checks["providers"] = partial(health.providers, profile)
    checks["nano"] = partial(health.nano, profile)
    checks |= {key: partial(health.present, x) for key, x in health.sources(profile).items()}
    for part in ("scene_model", "object_model"):
        if spec := getattr(profile, part):
            checks[f"{part} memory"] = partial(health.memory, profile, spec)
    checks["camera"] = camera

    results = {}
    for name, check in checks.items():
        try:
            status, message = "ok", check()
        except LeoError as error:
            status, message = "note" if isinstance(error, health.Notice) else "fail", str(error)
        results[name] = {"status": status, "message": message}
    width = max(map(len, results))
    rows = [f"{r['status']:4}  {name:{width}}  {r['message']}" for name, r in results.items()]
    return Output(results, "\n".join(rows), any(r["status"] == "fail" for r in results.values()))


def _published_preset(prefix: str) -> str | None:
    from leo_ros.sensors.cameras import PRESETS, topics

    names = {preset: topics(preset, prefix).names.values() for preset in PRESETS}
    with load("leo_ros.nodes.client").Client() as client:

        def published() -> str | None:
            count = client.node.count_publishers
            return next((preset for preset in names if all(map(count, names[preset]))), None)

        with suppress(LeoError):
            return client.until(published, "a camera", DISCOVERY_SECONDS)
    return None
