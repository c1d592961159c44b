"""`leo bench replay`: a 640x480, 30 Hz bag, beside a plain rosbags loop into Open3D."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from rosbags.highlevel import AnyReader

from leo_ros.agent import Agent
from leo_ros.evaluation import commands
from leo_ros.evaluation.replay.session import Session
from leo_ros.evaluation.replay.tasks import RATE, TasksFile
from leo_ros.evaluation.segmentation import open3d_peer
from leo_ros.evaluation.timing import measure
from leo_ros.evaluation.workloads import HERTZ, desk, frame_floor_ms, record
from leo_ros.sensors.frame import Frame
from leo_ros.sensors.playback import Playback

_ROUNDS = 2


def benchmark(
    data: Path | None = None, episodes: int = 300, seed: int = 0, profile: str = "nano"
) -> dict[str, float]:
    """`episodes` frames of a cluttered desk, and through the CLI also a tenth of them.

    In `replay_ratio` both sides take every frame; ours also maps them, and labels the objects.
    """
    clip, agent, seconds = desk(data, seed), Agent(profile), episodes / HERTZ
    # The peer keeps nothing from frame to frame, so one pass through the clip will do.
    counts = {"long": episodes, "short": -(-episodes // 10), "peer": len(clip)}
    with TemporaryDirectory(prefix="leo-") as folder:
        bags = {name: record(clip, count, Path(folder, name)) for name, count in counts.items()}
        rivals = {
            "default": partial(_replay, agent, bags["long"], RATE),
            "every": partial(_replay, agent, bags["long"], HERTZ),
            "peer": partial(_plain_loop, bags["peer"]),
        }
        default, every, peer = measure(rivals, _ROUNDS).values()
        options = "--report", Path(folder, "report.html"), "--profile", profile
        lines = {x: commands.leo("replay", bags[x], *options) for x in ("short", "long")}
        runs = commands.time_processes(lines, _ROUNDS)
    peer = peer.per(counts["peer"])
    return {
        "replay_ratio": episodes * peer.ms / every.ms,
        "replay_default_ratio": episodes * peer.ms / default.ms,
        "realtime_factor": 1000 * seconds / default.ms,
        "realtime_factor_every_frame": 1000 * seconds / every.ms,
        **every.per(episodes).figures("replay_frame"),
        **peer.figures("replay_peer_frame"),
        "replay_frame_floor_ms": frame_floor_ms(clip[0]),
        **runs["short"].figures("cli_replay_small"),
        **runs["long"].figures("cli_replay_large"),
        "replay_peak_mb": runs["short"].peak_mb,
        "replay_peak_10x_mb": runs["long"].peak_mb,
        "scale_bag_time": runs["long"].ms / runs["short"].ms,
        "scale_bag_memory": runs["long"].peak_mb / runs["short"].peak_mb,
    }


def _replay(agent: Agent, bag: Path, rate: float) -> None:
    agent.reset()
    with Playback(bag, rate=rate) as playback:
        Session(agent, playback, TasksFile()).run()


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
