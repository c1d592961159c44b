"""`leo bench cli`: whole commands, each in a new process, from its start to its exit."""

from __future__ import annotations

import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from leo_ros.agent import Agent
from leo_ros.errors import LeoError
from leo_ros.evaluation import workloads
from leo_ros.evaluation.timing import Timing, peak_of, spread
from leo_ros.evaluation.workloads import CAPTION, PART, SIZES, record

_REPORT = (
    "import atexit, sys\n"
    "atexit.register(lambda: print(open('/proc/self/status').read(), file=sys.stderr))\n"
)
_ANSWERED = (0, 3, 4)
"""Exit codes. To find nothing, or too much, is an answer too."""
_LEO = "from leo_ros.cli.main import main; sys.exit(main())"
_FLOOR = """
import cv2, numba, onnxruntime, scipy.spatial, torch
from transformers import AutoTokenizer, LlamaForCausalLM
for name in sys.argv[1:]:
    open(name, "rb").read()
"""
"""What a first answer cannot do without: importing the libraries, and reading the weights."""


def benchmark(episodes: int = 2, seed: int = 0, profile: str = "nano") -> dict[str, float]:
    """A small recording is one 640x480 frame, and a large one a second of 1280x720.

    The large ones run half as often. `cold_start_ratio` is a small recording's caption over
    `_FLOOR`, so here less is better.
    """
    lines = {"cold_floor": _python(_FLOOR, *_prepared_weights(profile, seed))}
    with TemporaryDirectory(prefix="leo-") as folder:
        for size, (count, camera) in SIZES.items():
            frames = workloads.HERTZ if size == "large" else 1
            clip = workloads.sweep(seed, count, camera, min(frames, 5))
            table = record(clip, frames, Path(folder, f"{size}-table"))
            oven = record(workloads.microwave(seed, camera), frames, Path(folder, f"{size}-oven"))
            requests: dict[str, list[object]] = {
                "segment": [table],
                "ask": [table, CAPTION],
                "act": [table, workloads.instruction(seed, count)],
                "ground": [oven, PART],
            }
            for command, words in requests.items():
                lines[f"cli_{command}_{size}"] = leo(command, *words, "--profile", profile)
        large = {name: lines.pop(name) for name in list(lines) if name.endswith("large")}
        timings = time_processes(lines, episodes) | time_processes(large, -(-episodes // 2))
    timings |= time_processes({"cli_help": leo("--help")}, 5 * episodes)
    figures = {"cold_start_ratio": timings["cli_ask_small"].ms / timings["cold_floor"].ms}
    for name, timing in timings.items():
        figures |= timing.figures(name)
    return figures


def leo(*words: object) -> list[str]:
    """The command line of `leo WORDS`, for `time_processes`."""
    return _python(_LEO, *words)


def time_processes(lines: Mapping[str, list[str]], rounds: int) -> dict[str, Timing]:
    """They take turns. All of a process's memory is its work's."""
    times: dict[str, list[float]] = {name: [] for name in lines}
    peaks = dict.fromkeys(lines, 0.0)
    for _ in range(rounds):
        for name, line in lines.items():
            start = time.perf_counter()
            child = subprocess.run(line, capture_output=True, text=True)
            times[name].append(1000 * (time.perf_counter() - start))
            if child.returncode not in _ANSWERED:
                cause = child.stderr.partition("Name:\t")[0].strip()[-500:]
                raise LeoError(f"{name} ended with status {child.returncode}: {cause}")
            peaks[name] = max(peaks[name], peak_of(child.stderr))
    return {name: Timing(*spread(times[name]), peaks[name], peaks[name]) for name in lines}


def _python(code: str, *words: object) -> list[str]:
    return [sys.executable, "-c", _REPORT + code, *map(str, words)]


def _prepared_weights(profile: str, seed: int) -> list[Path]:
    """Downloads, exports and compiles what a first run would. Gives the files behind an answer."""
    agent = Agent(profile)
    agent.observe(workloads.microwave(seed, workloads.VGA)[0])
    agent.warm_up()
    agent.ground(PART)
    folders = (
        agent.recogniser.model.tower("image").folder,
        agent.profile.acting,
        Path(agent.nano.model.llm_model.name_or_path),
    )
    return [file for folder in folders for file in folder.iterdir() if file.is_file()]
