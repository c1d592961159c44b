"""`leo bench base`: whether the base's loop keeps time while the model answers."""

from __future__ import annotations

import time
from itertools import cycle

from leo_ros import msg
from leo_ros.errors import LeoError
from leo_ros.evaluation.timing import elapsed_ms, peak_mb, spread
from leo_ros.evaluation.workloads import CAPTION, COUNT
from leo_ros.nodes.client import Client
from leo_ros.nodes.description import describe
from leo_ros.nodes.latency import PATIENCE, answered
from leo_ros.nodes.local import Processes, private_domain
from leo_ros.skills.pilot import TICK

_GOAL = "find a bed"


def benchmark(episodes: int = 250, seed: int = 0, profile: str = "nano") -> dict[str, float]:
    """For `episodes` ticks the robot searches a simulated house, and is asked without a pause."""
    arguments = {"base": "sim", "execute": True, "seed": seed, "profile": profile}
    with (
        private_domain(),
        Processes(describe(arguments | {"scene_timeout": PATIENCE})) as processes,
        Client(timeout=PATIENCE, watch=processes.check) as client,
    ):
        driving: list[bool] = []
        client.node.create_subscription(
            msg.BaseState, "leo/base/state", lambda state: driving.append(state.driving), 100
        )
        checks = ("leo_base: base", "leo_agent: base", "leo_agent: scene", "leo_agent: model")
        client.until(lambda: all(map(client.is_well, checks)), "the nodes")
        answered(client.ask(CAPTION))
        goal = client.set_off(_GOAL).get_result_async()
        client.until(lambda: any(driving) or goal.done(), "motion")
        if not any(driving):
            raise LeoError(f"the base did not set off: {goal.result().result.status.message}")
        before, start, answers = _missed(client), time.monotonic(), list[float]()
        driving.clear()
        questions = cycle((CAPTION, COUNT))
        while time.monotonic() < start + episodes * TICK:
            if goal.done():
                goal = client.set_off(_GOAL).get_result_async()
            answers.append(elapsed_ms(lambda: answered(client.ask(next(questions)))))
        missed = _missed(client) - before
        peak = peak_mb(processes.running["drive"].pid)
    median, p95 = spread(answers)
    return {
        "base_missed_ticks": missed,
        "base_ticks": episodes,
        "base_driving_share": sum(driving) / max(len(driving), 1),
        "base_answers": len(answers),
        "base_answer_ms": median,
        "base_answer_p95_ms": p95,
        "base_peak_mb": peak,
    }


def _missed(client: Client) -> int:
    """As the base node's next diagnostic counts them."""
    client.diagnostics.clear()
    client.until(lambda: "/leo_base: base" in client.diagnostics, "the base's report")
    status = client.diagnostics["/leo_base: base"]
    return next(int(item.value) for item in status.values if item.key == "missed_ticks")
