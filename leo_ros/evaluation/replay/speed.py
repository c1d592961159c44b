"""`leo bench replay`: a 640x480, 30 Hz bag, beside a plain rosbags loop into Open3D."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from rosbags.highlevel import AnyReader

from leo_ros.agent import Agent
from leo_ros.evaluation.replay.exhibits import Exhibits
from leo_ros.evaluation.replay.session import Session
from leo_ros.evaluation.replay.summary import summarise
from leo_ros.evaluation.replay.tasks import RATE, TasksFile
from leo_ros.evaluation.segmentation import open3d_peer
from leo_ros.evaluation.timing import race
from leo_ros.sensors.files import read
from leo_ros.sensors.frame import Frame
from leo_ros.sensors.playback import Playback
from leo_ros.sensors.recorder import Recorder

HERTZ = 30


def benchmark(data: Path, episodes: int = 300, profile: str = "nano") -> dict[str, float]:
    """`episodes` frames of TUM's desk, played back and forth.

    In `replay_ratio` both sides take every frame; ours also maps them, and labels the objects.
    """
    frames = list(read(data / "rooms" / "tum_fr1_desktop"))
    agent, seconds, half = Agent(profile), episodes / HERTZ, -(-episodes // 2)
    with TemporaryDirectory(prefix="leo-") as folder:
        counts = {"timed": episodes, "peer": 2 * len(frames), "short": half, "long": 10 * half}
        timed, peer, short, long = (_record(frames, n, Path(folder, x)) for x, n in counts.items())
        rivals = {
            "default": partial(_replay, agent, timed, RATE),
            "every": partial(_replay, agent, timed, HERTZ),
            "peer": partial(_plain_loop, peer),
        }
        ms = race(rivals, 1)
        ms["peer"] *= episodes / counts["peer"]  # It keeps nothing, so one round of frames will do.
        with get_context("spawn").Pool(1, maxtasksperchild=1) as processes:
            peaks = [processes.apply(_peak_megabytes, (bag, profile)) for bag in (short, long)]
    return {
        "replay_ratio": ms["peer"] / ms["every"],
        "replay_default_ratio": ms["peer"] / ms["default"],
        "realtime_factor": 1000 * seconds / ms["default"],
        "realtime_factor_every_frame": 1000 * seconds / ms["every"],
        "replay_frame_ms": ms["every"] / episodes,
        "replay_peer_frame_ms": ms["peer"] / episodes,
        "replay_peak_mb": peaks[0],
        "replay_peak_10x_mb": peaks[1],
    }


def _record(frames: list[Frame], count: int, path: Path) -> Path:
    """Uncompressed, as `ros2 bag record` leaves it."""
    with Recorder(path, compress=False) as recorder:
        for tick, frame in enumerate(islice(cycle(frames + frames[::-1]), count)):
            recorder.write(replace(frame, stamp=1000 + tick / HERTZ))
    return path


def _replay(agent: Agent, bag: Path, rate: float, report: bool = False) -> None:
    agent.reset()
    exhibits = Exhibits(())
    with Playback(bag, rate=rate) as playback:
        session = Session(agent, playback, TasksFile(), [exhibits] * report).run()
    if report:
        exhibits.page(session, summarise(session))


def _plain_loop(bag: Path) -> None:
    """What people write. It reads neither colour nor poses, and keeps no map."""
    with AnyReader([bag]) as reader:
        wanted = [connection for connection in reader.connections if "/depth/" in connection.topic]
        for connection, _, raw in reader.messages(wanted):
            message: Any = reader.deserialize(raw, connection.msgtype)
            if connection.topic.endswith("camera_info"):
                K = message.k.reshape(3, 3)
            else:
                depth = message.data.view(np.uint16).reshape(message.height, message.width)
                open3d_peer(Frame(depth=depth.astype(np.float32) / 1000, K=K))


def _peak_megabytes(bag: Path, profile: str) -> float:
    """Of a fresh process that replays the bag and makes the report."""
    _replay(Agent(profile), bag, RATE, report=True)
    status = Path("/proc/self/status").read_text()  # getrusage would count the parent's too.
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024
