"""The benchmarks' clock and scales, without any claim on how long things take."""

import numpy as np
import pytest

from leo_ros.evaluation import timing


def test_rivals_take_turns_and_the_warm_up_does_not_count(monkeypatch):
    now, order = [0.0], []
    monkeypatch.setattr(timing.time, "perf_counter", lambda: now[0])

    def taking(name, *seconds):
        left = iter(seconds)

        def run():
            order.append(name)
            now[0] += next(left)

        return run

    ours, peer = taking("ours", 50, 1, 2, 3, 50), taking("peer", 50, 6, 6, 6, 50)
    figures = timing.compare("job", ours, peer, 3, before=taking("before", *[9] * 10))
    assert order == ["before", "ours", "before", "peer"] * 5
    assert (figures["job_ms"], figures["job_peer_ms"], figures["job_ratio"]) == (2000, 6000, 3)
    assert figures["job_p95_ms"] == pytest.approx(2900)


def test_each_rival_is_charged_its_own_memory():
    rivals = {"large": lambda: np.ones(100_000_000, np.uint8), "small": lambda: np.ones(10)}
    large, small = timing.measure(rivals, 1).values()
    assert large.work_mb == pytest.approx(100, abs=20)
    assert small.work_mb < 20
    assert large.peak_mb > small.peak_mb + 50
