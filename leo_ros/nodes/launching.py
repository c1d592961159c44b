"""What the launch files share."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import Field
from typing import Any

from launch import LaunchContext
from launch.actions import DeclareLaunchArgument
from launch.conditions import IfCondition
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from leo_ros.nodes.description import NodeDescription


def declare(arguments: Mapping[str, Field[Any]], defaults: bool = True) -> list[Any]:
    """Those arguments, and the two that every node takes. Without `defaults` they start empty."""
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
        DeclareLaunchArgument("namespace", default_value="", description="Of all nodes."),
        DeclareLaunchArgument("use_sim_time", default_value="false", description="Follow /clock."),
    ]


def uses_sim_time(context: LaunchContext) -> bool:
    return bool(IfCondition(context.launch_configurations["use_sim_time"]).evaluate(context))


def start(context: LaunchContext, node: NodeDescription, *more: Mapping[str, Any]) -> Node:
    # Typed, or launch would read a text such as "1" or "none" as YAML.
    own = {
        name: value if isinstance(value, list) else ParameterValue(value, value_type=type(value))
        for name, value in node.parameters.items()
    }
    return Node(
        package="leo_ros",
        executable=node.executable,
        namespace=context.launch_configurations["namespace"] or None,
        parameters=[*more, own],
        output="screen",
    )
