"""What the launch files share."""

from __future__ import annotations

import sys
from collections.abc import Collection, Mapping
from dataclasses import Field
from itertools import pairwise
from pathlib import Path
from typing import Any

from launch import LaunchContext
from launch.actions import DeclareLaunchArgument
from launch.conditions import IfCondition
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from leo_ros.nodes.description import NodeDescription, require_known


def declare(
    arguments: Mapping[str, Field[Any]], defaults: bool = True, namespace: str = ""
) -> list[Any]:
    """Those arguments, and the three that every node takes. Without `defaults` they start empty."""
    declared = [
        DeclareLaunchArgument(
            name,
            default_value=str(item.default) if defaults else "",
            description=item.metadata["about"],
            choices=list(item.metadata["choices"]) or None if defaults else None,
        )
        for name, item in arguments.items()
    ]
    return [
        *declared,
        DeclareLaunchArgument("namespace", default_value=namespace, description="Of all nodes."),
        DeclareLaunchArgument("use_sim_time", default_value="false", description="Follow /clock."),
        DeclareLaunchArgument(
            "enclaves", default_value="", description="For SROS 2: each node's lies under this."
        ),
    ]


def given(context: LaunchContext, names: Collection[str], file: str, *own: str) -> dict[str, str]:
    """Those of `names` that have a value. `own` are the other arguments of the launch file."""
    # Launch ignores a misspelt argument. Where another file includes ours, it may be that file's.
    if ("leo_ros", Path(file).name) in pairwise(sys.argv):
        typed = dict.fromkeys(word.partition(":=")[0] for word in sys.argv if ":=" in word)
        require_known(typed, [*names, *own, "namespace", "use_sim_time", "enclaves"])
    return {name: value for name in names if (value := context.launch_configurations[name])}


def uses_sim_time(context: LaunchContext) -> bool:
    return bool(IfCondition(context.launch_configurations["use_sim_time"]).evaluate(context))


def start(
    context: LaunchContext, node: NodeDescription, *more: Mapping[str, Any], own_clock: bool = False
) -> Node:
    """With `own_clock`, it follows the simulator in its namespace and no other."""
    # Typed, or launch would read a text such as "1" or "none" as YAML.
    own = {
        name: value if isinstance(value, list) else ParameterValue(value, value_type=type(value))
        for name, value in node.parameters.items()
    }
    # A variable, as the context of MoveIt's nodes never sees this node's arguments.
    enclaves = context.launch_configurations["enclaves"]
    enclave = {"ROS_SECURITY_ENCLAVE_OVERRIDE": f"{enclaves.rstrip('/')}/{node.executable}"}
    return Node(
        package="leo_ros",
        executable=node.executable,
        namespace=context.launch_configurations["namespace"] or None,
        parameters=[*more, own],
        remappings=[("/clock", "clock")] if own_clock and node.parameters["use_sim_time"] else [],
        additional_env=enclave if enclaves else None,
        output="screen",
    )


def start_arm(context: LaunchContext, node: NodeDescription, files: Mapping[str, Any]) -> Node:
    """With the MoveIt configuration that `files` names."""
    from moveit_configs_utils import MoveItConfigsBuilder

    configuration = (
        MoveItConfigsBuilder(files["robot_name"], package_name=files["package"])
        .robot_description_semantic(files.get("srdf"), files.get("srdf_arguments"))
        .trajectory_execution(files.get("controllers"), moveit_manage_controllers=False)
        .planning_pipelines(pipelines=["ompl"])
        .to_moveit_configs()
        .to_dict()
    )
    configuration.pop("robot_description", None)  # The driver's has the arm's own calibration.
    del configuration["planning_pipelines"]  # move_group's list; MoveItPy has a mapping there.
    return start(context, node, configuration)
