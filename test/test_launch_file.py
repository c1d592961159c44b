"""The launch file under the real `ros2 launch`, where that is installed."""

import pytest

pytest.importorskip("leo_ros.msg", reason="needs ROS 2 and the built package: use ./leo test")
pytest.importorskip("ros2launch", reason="needs ros2 launch, which the ROS wheels do not have")

import signal
import subprocess

import psutil

from leo_ros.msg import Status
from leo_ros.nodes.client import Client
from leo_ros.nodes.local import private_domain


def test_a_namespaced_launch_answers_and_ends_cleanly_on_ctrl_c(tmp_path):
    command = "ros2 launch leo_ros agent.launch.py arm:=sim profile:=nano namespace:=r1"
    log = tmp_path / "log"
    with private_domain(), log.open("w") as output, Client("r1", timeout=600) as client:
        launch = subprocess.Popen(
            [*command.split(), "scene_timeout:=600", "max_scene_age:=8"],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
        try:
            client.until(lambda: client.scene.objects or launch.poll() is not None, "a scene")
            assert client.scene.header.frame_id == "world", log.read_text()
            assert client.ask("What is on the table?").status.code == Status.OK
            planned = client.manipulate("put the red block in the green bowl")
            assert planned.status.code == Status.PLANNED, planned.status.message
            assert "/r1/leo_perception: camera" in client.diagnostics
            nodes = psutil.Process(launch.pid).children()
        finally:
            launch.send_signal(signal.SIGINT)
            launch.wait(30)
    assert len(nodes) == log.read_text().count("process has finished cleanly") == 3
    assert "Traceback" not in log.read_text()
