"""Fixtures that all tests share."""

import os
from pathlib import Path

import pytest

# From Jazzy on, rclpy only checks the types of message fields when asked. Humble always does.
os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public recordings, which is not part of the repository."""
    beside = Path(__file__).resolve().parents[2] / "shared" / "data"
    path = Path(os.environ.get("LEO_DATA", beside))
    if not path.is_dir():
        pytest.skip(f"no public recordings at {path}; set LEO_DATA to their folder")
    return path
