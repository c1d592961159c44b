"""`leo eval faults`: breaks real node processes as a robot would, and checks what they do."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from random import Random
from typing import Any

from tqdm import tqdm

from leo_ros.errors import LeoError
from leo_ros.nodes.faults import motion, sensing, storage
from leo_ros.nodes.faults.rigs import ArmRig, BaseRig, CameraRig, Rig

log = logging.getLogger(__name__)
Fault = Callable[[Any], None]
"""Causes the fault and mends it. Raises LeoError if the nodes do not survive it."""
FAULTS: dict[str, tuple[type[Rig], Fault]] = {
    **{fault.__name__: (CameraRig, fault) for fault in (*sensing.FAULTS, *storage.FAULTS)},
    **{f"arm_{name}": (ArmRig, fault) for name, fault in motion.faults("simulator").items()},
    **{f"base_{name}": (BaseRig, fault) for name, fault in motion.faults("drive", "house").items()},
}


def evaluate(episodes: int = len(FAULTS), seed: int = 0, profile: str = "nano") -> dict[str, float]:
    """`survived`, and 1 or 0 for each fault. Fewer `episodes` than faults take a seeded sample."""
    drawn = Random(seed).sample(list(FAULTS), min(episodes, len(FAULTS)))
    harm = run([name for name in FAULTS if name in drawn], profile)
    for name, cause in harm.items():
        if cause:
            log.warning("%s: %s", name, cause)
    each = {name: float(not cause) for name, cause in harm.items()}
    return {"survived": sum(each.values()) / len(each), "faults": len(each), **each}


def run(names: Sequence[str], profile: str = "nano") -> dict[str, str]:
    """What went wrong in each fault, or "". Nodes that survive one fault go on to the next."""
    harm: dict[str, str] = {}
    with tqdm(desc="faults", total=len(names), disable=None) as progress:
        while left := [name for name in names if name not in harm]:
            kind = FAULTS[left[0]][0]
            with kind.running(profile) as rig:
                for name in (name for name in left if FAULTS[name][0] is kind):
                    harm[name] = _attempt(FAULTS[name][1], rig)
                    progress.update()
                    log.debug("%s: %s", name, harm[name] or "survived")
                    if harm[name] or not rig.processes.running:
                        break
    return harm


def _attempt(fault: Fault, rig: Rig) -> str:
    try:
        rig.prepare()
        fault(rig)
        if rig.processes.running:
            rig.require_recovery()
    except LeoError as error:
        return str(error)
    return ""
