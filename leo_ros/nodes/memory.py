"""The resident memory of all nodes together, over a stream and over one ten times as long."""

from __future__ import annotations

import time
from pathlib import Path

import psutil
from tqdm import tqdm

from leo_ros.nodes.client import Client
from leo_ros.nodes.description import describe
from leo_ros.nodes.latency import answered
from leo_ros.nodes.local import Processes, private_domain

ROUNDS = 10
QUESTIONS = ("What is on the table?", "How many bowls are there?", "Describe the scene.")
_BETWEEN_REQUESTS = 120
"""The most frames."""


def evaluate(
    episodes: int = 120, seed: int = -1, data: Path | None = None, profile: str = "nano"
) -> dict[str, float]:
    """`episodes` frames make the short stream. At ten a second, 3,600 make the long one an hour.

    The camera is the simulated one or, with `data`, TUM's desk in a loop, where objects keep
    appearing and vanishing.
    """
    source = {"play": str(data / "rooms/tum_fr1_desktop"), "ending": "loop"} if data else {}
    scene = {} if seed < 0 else {"task": "bowls", "seed": seed}
    nodes = describe(
        {"camera": "sim", "rate": 10, "profile": profile, "scene_timeout": 600} | scene | source
    )
    totals = []
    with (
        private_domain(),
        Processes(nodes) as processes,
        Client(timeout=600, watch=processes.check) as client,
    ):
        _request(client)
        start = time.monotonic()
        for _ in tqdm(range(ROUNDS), "streaming", disable=None):
            end = client.scene.frames + episodes
            while (left := end - client.scene.frames) > 0:
                _stream(client, min(left, _BETWEEN_REQUESTS))
                _request(client)
            megabytes = {
                f"{name}_mb": psutil.Process(process.pid).memory_info().rss / 1e6
                for name, process in processes.running.items()
            }
            totals.append(sum(megabytes.values()))
        frames, minutes = client.scene.frames, (time.monotonic() - start) / 60
    return {
        "short_mb": totals[0],
        "half_mb": totals[ROUNDS // 2 - 1],
        "long_mb": totals[-1],
        "peak_mb": max(totals),
        "growth": totals[-1] / totals[0] - 1,
        "frames": frames,
        "minutes": minutes,
        **megabytes,
    }


def _stream(client: Client, frames: int) -> None:
    target = client.scene.frames + frames
    client.until(lambda: client.scene.frames >= target, "camera frames", 60 + 5 * frames)


def _request(client: Client) -> None:
    """Each time in a new conversation, as from a new client."""
    conversation = str(client.scene.frames)
    for question in QUESTIONS:
        answered(client.ask(question, conversation=conversation))
    client.manipulate("put the red block in the green bowl")
