"""The launch files and the nodes under the real `ros2` command, where that is installed."""

import pytest

pytest.importorskip("leo_ros.msg", reason="needs ROS 2 and the built package: use ./leo test")
pytest.importorskip("ros2launch", reason="needs ros2 launch, which the ROS wheels do not have")

import re
from importlib.util import find_spec
from pathlib import Path

import yaml
from launch import LaunchContext
from launch.actions import OpaqueFunction
from launch.launch_description_sources import get_launch_description_from_python_launch_file
from launch_ros.utilities import evaluate_parameters
from ros_tools import PATIENT, require_packages, ros2, running
from sensor_msgs.msg import Image
from test_files import PLY

from leo_ros.msg import Status
from leo_ros.nodes.client import Client
from leo_ros.nodes.description import ARGUMENTS, ARM_ARGUMENTS, PANDA_ARGUMENTS
from leo_ros.nodes.local import private_domain

LAUNCH = Path(__file__).parents[1] / "launch"
OTHER = {
    "camera": "zed", "sensor": "real", "profile": "jetson", "tool": "spatula", "task": "bowls",
    "tool_offset": "0 0 1 0 0 0", "tool_size": "0.1 0.1 0.1 0.1", "workspace": "0 0 0 1 1 1",
    "support": "0 0 1 1 0", "park": "1", "force_scale": -1.0, "arm": "sim", "base": "twist",
}  # fmt: skip
"""Values for the arguments that do not take just any."""
simulated = pytest.mark.skipif(find_spec("mujoco") is None, reason="needs the extra sim")


def parameters(file, arguments):
    """What launch_ros writes for each node of that launch file."""
    context, found = LaunchContext(), {}
    context.launch_configurations.update(arguments)
    for action in get_launch_description_from_python_launch_file(str(LAUNCH / file)).entities:
        nodes = action.execute(context)
        for node in nodes if isinstance(action, OpaqueFunction) else ():
            *_, found[node.node_executable] = evaluate_parameters(context, node._Node__parameters)
    return found


def another(name, item):
    if name in OTHER:
        return OTHER[name]
    if choices := item.metadata["choices"]:
        return next(choice for choice in choices if choice != item.default)
    return {bool: True, int: 7, float: 0.125, str: "007"}[type(item.default)]


@pytest.mark.parametrize(
    ("file", "arguments", "setups"),
    [
        ("agent.launch.py", ARGUMENTS, [{"arm": "sim"}, {"base": "sim"}, {"base": "nav2"}]),
        ("moveit.launch.py", ARM_ARGUMENTS, [{"robot": "panda"}]),
        ("panda_sim.launch.py", PANDA_ARGUMENTS, [{}]),
    ],
)
def test_every_argument_reaches_a_node_with_its_type(file, arguments, setups, tmp_path):
    if file != "agent.launch.py":
        require_packages("moveit_configs_utils", "moveit_resources_panda_moveit_config")
    (tmp_path / "cloud.ply").write_text(PLY)
    special = {"play": {}, "ending": {"play": str(tmp_path / "cloud.ply")}, "camera": {}}
    special |= {"base": {}, "tool": {"tool_size": "0.05"}}
    for name, item in arguments.items():
        value, got = special["ending"]["play"] if name == "play" else another(name, item), []
        base = setups[0] if "robot" in setups[0] else {}
        for setup in [base | special[name]] if name in special else setups:
            nodes = parameters(file, setup | {name: str(value)})
            if got := [own[name] for own in nodes.values() if name in own]:
                break
        assert got and all(repr(each) == repr(value) for each in got), name


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("agent.launch.py base:=twist base_sped:=0.1", "did you mean 'base_speed'"),
        ("agent.launch.py slop:=soon", "slop must be float"),
        ("moveit.launch.py robot:=kuka", "robot must be panda, ur"),
    ],
)
def test_a_wrong_argument_starts_nothing(arguments, cause):
    with private_domain():
        code, said = ros2(f"launch leo_ros {arguments}")
    assert code and cause in said and not re.search("Traceback|process started", said)


@simulated
def test_a_node_runs_alone_with_a_remapping_and_shows_its_parameters():
    command = "run leo_ros simulator --ros-args -r camera/color/image_raw:=seen -p rate:=1"
    with private_domain(), running(command), Client(timeout=600) as client:
        pictures = []
        client.node.create_subscription(Image, "seen", pictures.append, 1)
        client.until(lambda: pictures, "a picture")
        quiet = "--no-daemon --spin-time 10"
        _, said = ros2(f"topic echo {quiet} --once /leo/sim/episode leo_ros/msg/Episode")
        assert "put the red block in the green bowl" in said
        _, said = ros2(f"param dump {quiet} /leo_simulator")
        assert yaml.safe_load(said)["/leo_simulator"]["ros__parameters"]["rate"] == 1
        assert "read-only" in ros2(f"param set {quiet} /leo_simulator execute true")[1]


@simulated
def test_two_robots_answer_each_about_its_own_table():
    command = f"launch leo_ros agent.launch.py rate:=1 {PATIENT}"
    with (
        private_domain(),
        running(command, "namespace:=r1", "arm:=sim", "sensor:=real") as launch,
        running(command, "namespace:=r2", "camera:=sim", "task:=bowls"),
        Client("r1", timeout=900) as one,
        Client("r2", timeout=900) as two,
    ):
        for client in (one, two):
            assert client.ask("What is on the table?").status.code == Status.OK
        planned = one.manipulate("put the red block in the green bowl")
        assert planned.status.code == Status.PLANNED, planned.status.message
        assert "/r1/leo_perception: camera" in one.diagnostics
        labels = [{thing.label for thing in client.scene.objects} for client in (one, two)]
        assert "bottle" in labels[0] - labels[1]
        followers = one.node.get_subscriptions_info_by_topic("/r1/clock")
        assert {each.node_name for each in followers} == {"leo_perception", "leo_agent"}
        assert launch.log().count("process started") == 3
