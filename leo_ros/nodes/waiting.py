"""Waits on a worker's thread, for what the executor's thread brings about."""

from __future__ import annotations

import time
from collections.abc import Callable

from leo_ros.skills.arm import Code, Failure


def soon(condition: Callable[[], object], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True


def require(condition: Callable[[], object], fault: str, seconds: float = 2.0) -> None:
    if not soon(condition, seconds):
        raise Failure(Code.ARM_FAULT, fault)
