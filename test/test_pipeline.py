"""The queue between a camera and the map."""

import pytest

pytest.importorskip("leo_ros.msg", reason="needs ROS 2 and the built package: use ./leo test")

import queue
import threading
from types import SimpleNamespace

from leo_ros.nodes import pipeline

NODE = SimpleNamespace(explain=str)


def test_items_finish_in_order_and_a_full_pipeline_keeps_the_newest():
    second, rest, done = threading.Event(), threading.Event(), queue.Queue()

    def prepare(item):
        if item == 0:
            assert second.wait(30) and rest.wait(30)
        second.set()
        return item

    line = pipeline.Pipeline(NODE, prepare, done.put)
    for item in range(10):
        line.submit(item)
    rest.set()
    assert [done.get(timeout=30) for _ in range(5)] == [0, 1, 2, 3, 9]


def test_a_failure_in_either_step_costs_only_its_item():
    done = queue.Queue()
    line = pipeline.Pipeline(NODE, lambda item: 1 / item, lambda x: done.put(1 / (x - 1)))
    for item in (0, 1, 2):
        line.submit(item)
    assert done.get(timeout=30) == -2 and line.worker.failures == 2
