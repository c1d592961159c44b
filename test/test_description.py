"""The one description of the nodes, and that the manual and the build follow it."""

import re
from pathlib import Path

import pytest
import yaml

from leo_ros import InputError
from leo_ros.nodes.description import (
    ARGUMENTS,
    ARM_ARGUMENTS,
    ROBOTS,
    SETTINGS,
    describe,
    describe_arm,
)
from leo_ros.sensors.cameras import PRESETS

ROOT = Path(__file__).parents[1]


def test_text_arguments_become_typed_parameters_of_the_right_nodes():
    perception, agent = describe({"camera": "zed", "slop": "1", "profile": "jetson"})
    assert (perception.executable, agent.executable) == ("perception", "agent")
    assert perception.parameters["profile"] == agent.parameters["profile"] == "jetson"
    assert repr(perception.parameters["slop"]) == "1.0"


@pytest.mark.parametrize("arguments", [{"camera": "sim"}, {"arm": "sim"}])
def test_the_simulator_is_the_clock_and_its_arm_only_plans(arguments):
    *others, simulator = describe(arguments)
    assert (simulator.executable, simulator.parameters["execute"]) == ("simulator", False)
    assert [node.parameters["use_sim_time"] for node in (*others, simulator)] == [True, True, False]


@pytest.mark.parametrize(("text", "value"), [("true", True), ("False", False)])
def test_execute_is_read_as_written(text, value):
    assert describe({"arm": "sim", "execute": text})[-1].parameters["execute"] is value
    assert describe_arm("panda", {"execute": text})[0].parameters["execute"] is value


def test_there_is_no_base_unless_asked_for_and_then_it_only_plans():
    assert describe({})[1].parameters["base"] == "none"
    *_, drive = describe({"base": "twist", "camera": "zed"})
    assert (drive.executable, drive.parameters["execute"]) == ("drive", False)
    assert (drive.parameters["camera"], drive.parameters["use_sim_time"]) == ("zed", False)
    clocks = {x.executable: x.parameters["use_sim_time"] for x in describe({"base": "sim"})}
    assert clocks == {"perception": True, "agent": True, "drive": True, "house": False}


def test_a_robot_only_plans_and_arguments_override_its_file():
    node, files = describe_arm("ur", {"tool_offset": "0 0 0.1 0 0 0", "velocity_scale": "0.3"})
    assert (node.parameters["execute"], node.parameters["group"]) == (False, "ur_manipulator")
    assert node.parameters["plan_request_params.max_velocity_scaling_factor"] == 0.3
    assert files["package"] == "ur_moveit_config"


@pytest.mark.parametrize(
    ("robot", "arguments", "cause"),
    [
        ("kuka", {}, "robot must be panda, ur or a file"),
        ("ur", {}, "set tool_offset"),
        ("panda", {"tool_offset": "0.1"}, "tool_offset must be 6 numbers"),
        ("panda", {"workspace": "0 0 -0.1 1 1 1"}, "below the support"),
        ("panda", {"workspace": "1 0 0 0 1 1"}, "least corner first"),
        ("panda", {"tool": "suction"}, "needs the gripper_type SetBool"),
        ("panda", {"tool_size": "0 1 1 1"}, "above 0"),
        ("panda", {"velocity_scale": "2"}, "at most 1"),
        ("panda", {"gripper": "x"}, "did you mean 'gripper_"),
    ],
)
def test_a_wrong_robot_is_named(robot, arguments, cause):
    with pytest.raises(InputError, match=cause):
        describe_arm(robot, arguments)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [("  group:", "  flange: x\n  group:", "repeats 'flange'"), ("  srdf:", "  sdrf:", "set srdf")],
)
def test_a_slip_in_a_robot_file_is_named(tmp_path, old, new, cause):
    (tmp_path / "own.yaml").write_text((ROBOTS / "panda.yaml").read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        describe_arm(str(tmp_path / "own.yaml"), {})


def test_a_value_left_blank_in_a_robot_file_is_the_default(tmp_path):
    (tmp_path / "own.yaml").write_text((ROBOTS / "panda.yaml").read_text() + "  force_topic:\n")
    assert describe_arm(str(tmp_path / "own.yaml"), {}) == describe_arm("panda", {})


def test_a_file_cannot_switch_execution_on(tmp_path):
    (tmp_path / "own.yaml").write_text((ROBOTS / "panda.yaml").read_text() + "  execute: true\n")
    with pytest.raises(InputError, match="at each launch"):
        describe_arm(str(tmp_path / "own.yaml"), {})


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"camera": "kinect"}, "must be one of realsense"),
        ({"worldframe": "map"}, "did you mean 'world_frame'"),
        ({"slop": "0,1"}, "slop must be float"),
        ({"max_scene_age": "nan"}, "above 0"),
        ({"play": "absent"}, "no such file"),
        ({"arm": "sim", "execute": "maybe"}, "execute must be bool"),
        ({"arm": "moveit", "execute": "true"}, "takes it from moveit.launch.py"),
        ({"arm": "moveit", "camera": "sim"}, "MoveIt cannot join"),
        ({"arm": "sim", "task": "packing"}, "needs meshes"),
        ({"base": "twist", "camera": "sim"}, "real base cannot drive by a simulated"),
        ({"base": "nav2", "play": "absent"}, "cannot drive by a recording"),
        ({"base": "sim", "arm": "moveit"}, "has no arm"),
        ({"base": "twist", "world_frame": "none"}, "needs a world_frame"),
        ({"base": "twist", "base_speed": "-1"}, "above 0"),
        ({"arm": "sim", "seed": "-1"}, "must not be negative"),
    ],
)
def test_wrong_arguments_are_named(arguments, cause):
    with pytest.raises(InputError, match=cause):
        describe(arguments)


@pytest.mark.parametrize(("file", "arguments"), [("ros", ARGUMENTS), ("moveit", ARM_ARGUMENTS)])
def test_every_parameter_is_documented_with_its_default(file, arguments):
    page = (ROOT / "docs" / f"{file}.md").read_text()
    for name, item in arguments.items():
        text = str(item.default).lower() if isinstance(item.default, bool) else item.default
        default = f" `{text}` " if text != "" else " "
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
