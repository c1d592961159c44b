"""The folder that a run writes: one line for each finished job, so that it can stop at any time."""

from __future__ import annotations

import json
import zlib
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from tqdm import tqdm

from leo_ros.drafts import replacing
from leo_ros.errors import InputError
from leo_ros_training.datasets.generated import FORMAT, RECORDS, SETTINGS, read_run
from leo_ros_training.generation.chat import Chat

Record = dict[str, Any]
Job = Callable[[Chat, np.random.Generator], Record]
"""Gives at least `samples`, a list, and `refined`, a count of each kind of correction."""


def run(
    out: Path, settings: Record, jobs: Mapping[str, Job], connect: Callable[[], Chat]
) -> dict[str, Any]:
    """Does the jobs that `out` does not hold yet, and sums up all that it then holds."""
    seed: int = settings["seed"]
    settings = {"format": FORMAT, "labelled_by": "model", **settings}
    if not (out / SETTINGS).exists() and any(out.glob("[!.]*")):
        raise InputError(f"{out} holds other files. Give a new folder.")
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out / ".lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another run is writing to {out}.") from None
    with lock:
        records = _resume(out, settings)
        done = {record["job"] for record in records}
        if left := [name for name in jobs if name not in done]:
            chat = connect()
            with replacing(out / SETTINGS) as draft:
                draft.write_text(json.dumps(settings, indent=1))
            for name in tqdm(left, settings["task"], disable=None):
                rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
                marks = {"job": name, "labelled_by": "model", "model": settings["model"]}
                records.append(marks | jobs[name](chat, rng))
                with (out / RECORDS).open("a") as file:
                    file.write(json.dumps(records[-1]) + "\n")
    return {
        "prompts": len(records),
        "resumed": len(done),
        "samples": sum(len(record["samples"]) for record in records),
        "refined": dict(sum((Counter(record["refined"]) for record in records), Counter())),
    }


def _resume(out: Path, settings: Record) -> list[Record]:
    if not (out / RECORDS).exists():
        return []
    before, records = read_run(out)
    if changed := [key for key, value in settings.items() if before.get(key) != value]:
        raise InputError(
            f"{out} was begun with the {changed[0]} {before.get(changed[0])}. "
            "Repeat that to go on, or give a new folder."
        )
    with (out / RECORDS).open("r+b") as file:  # A killed run may have left half a line.
        file.truncate(file.read().rfind(b"\n") + 1)
    return records
