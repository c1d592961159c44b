"""Fixtures that all tests share, and how the tests are shared out among pytest-xdist's workers."""

import gc
import os
from pathlib import Path

import pytest
from hypothesis import is_hypothesis_test, settings

import leo_ros
import leo_ros.models  # Before any test imports onnxruntime, whose telemetry it turns off.

# From Jazzy on, rclpy only checks the types of message fields when asked. Humble always does.
os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"
settings.register_profile("repeatable", derandomize=True, deadline=None)
settings.load_profile("repeatable")

FIRST = ("ros", "properties", "test_training", "test_released", "test_replay", "test_robustness")
"""These groups start first, so that no long one is left for the end."""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if hasattr(config, "workerinput"):
        items.sort(key=lambda item: (*FIRST, group(item)).index(group(item)))
        for item in items:
            item.add_marker(pytest.mark.xdist_group(group(item)))


def pytest_collection_finish():
    gc.freeze()  # Or every full collection would search all that the libraries made on import.


def pytest_unconfigure():
    gc.unfreeze()  # Or Triton's bindings would report as leaked what was never collected.


def group(item):
    """One worker runs a whole group: as a rule a file, whose fixtures are then made once."""
    if hasattr(item.module, "private_domain") or item.get_closest_marker("ros"):
        return "ros"  # One system of nodes at a time. Two would starve each other's watchdogs.
    if is_hypothesis_test(item.function):
        return "properties"  # Its examples depend on the modules that earlier tests have imported.
    return item.path.stem


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public recordings, which is not part of the repository."""
    beside = Path(__file__).resolve().parents[2] / "shared" / "data"
    path = Path(os.environ.get("LEO_DATA", beside))
    if not path.is_dir():
        pytest.skip(f"no public recordings at {path}; set LEO_DATA to their folder")
    return path


@pytest.fixture(scope="session")
def loaded():
    """The default agent, whose models load once. Its map is as the last test left it."""
    return leo_ros.Agent("nano")


@pytest.fixture
def agent(loaded):
    loaded.reset()
    return loaded
