"""The one description of the nodes, and that the manual and the build follow it."""

import re
from pathlib import Path

import pytest
import yaml

from leo_ros import InputError
from leo_ros.nodes.description import ARGUMENTS, SETTINGS, describe
from leo_ros.sensors.cameras import PRESETS

ROOT = Path(__file__).parents[1]


def test_text_arguments_become_typed_parameters_of_the_right_nodes():
    perception, agent = describe({"camera": "zed", "slop": "1", "profile": "jetson"})
    assert (perception.executable, agent.executable) == ("perception", "agent")
    assert perception.parameters["profile"] == agent.parameters["profile"] == "jetson"
    assert repr(perception.parameters["slop"]) == "1.0"
    assert describe({"camera": "sim"})[-1].executable == "sim_camera"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"camera": "kinect"}, "must be one of realsense"),
        ({"worldframe": "map"}, "did you mean 'world_frame'"),
        ({"slop": "0,1"}, "slop must be float"),
        ({"max_scene_age": "nan"}, "above 0"),
        ({"play": "absent"}, "no such file"),
    ],
)
def test_wrong_arguments_are_named(arguments, cause):
    with pytest.raises(InputError, match=cause):
        describe(arguments)


def test_every_parameter_is_documented_with_its_default():
    page = (ROOT / "docs" / "ros.md").read_text()
    for name, item in ARGUMENTS.items():
        default = f" `{item.default}` " if item.default != "" else " "
        assert f"| `{name}` |{default}|" in page


def test_every_preset_and_status_code_is_documented():
    assert all(f"`{name}`" in (ROOT / "docs" / "cameras.md").read_text() for name in PRESETS)
    codes = re.findall(r"uint8 (\w+)=", (ROOT / "msg" / "Status.msg").read_text())
    assert codes and all(f"`{code}`" in (ROOT / "docs" / "ros.md").read_text() for code in codes)


def test_every_node_is_installed_as_an_executable():
    installed = re.findall(r"foreach\(node (.*)\)", (ROOT / "CMakeLists.txt").read_text())
    assert set(installed[0].split()) == set(SETTINGS)


def test_rviz_shows_only_topics_that_the_nodes_publish():
    view = yaml.safe_load((ROOT / "config" / "leo.rviz").read_text())
    topics = [
        d["Topic"]["Value"] for d in view["Visualization Manager"]["Displays"] if "Topic" in d
    ]
    source = "".join(path.read_text() for path in (ROOT / "leo_ros" / "nodes").glob("*.py"))
    assert topics and all(re.search(rf'create_publisher\(\w+, "{t}"', source) for t in topics)
