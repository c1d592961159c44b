"""The faults of `leo eval faults`, over real processes.

Those that restart nodes take several minutes, and need LEO_ALL_FAULTS=1.
"""

import os

import pytest

pytest.importorskip("leo_ros.msg", reason="needs ROS 2 and the built package: use ./leo test")

from leo_ros.nodes import faults
from leo_ros.nodes.faults import sensing
from leo_ros.nodes.faults.rigs import CameraRig

pytestmark = pytest.mark.ros
QUICK = [*(fault.__name__ for fault in sensing.FAULTS), "full_disk"]


def test_faults_of_the_camera_clock_clients_and_disk_are_survived(monkeypatch):
    def misjudged(rig):
        """The check must be able to fail: here it expects the block where it is not."""
        rig.camera.block = rig.camera.block + 0.1

    monkeypatch.setitem(faults.FAULTS, "control", (CameraRig, misjudged))
    harm = faults.run([*QUICK, "control"])
    assert "off the block" in harm.pop("control")
    assert harm == dict.fromkeys(QUICK, "")


@pytest.mark.skipif(not os.environ.get("LEO_ALL_FAULTS"), reason="slow: set LEO_ALL_FAULTS=1")
def test_the_other_faults_are_survived():
    others = [name for name in faults.FAULTS if name not in QUICK]
    assert faults.run(others) == dict.fromkeys(others, "")
