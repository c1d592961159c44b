"""ros2 launch leo_ros agent.launch.py camera:=realsense profile:=nano"""

from pathlib import Path

from ament_index_python.packages import get_package_share_directory
from launch import Action, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from leo_ros.nodes.description import ARGUMENTS, describe


def start_nodes(context: LaunchContext) -> list[Action]:
    given = context.launch_configurations
    nodes = describe({name: given[name] for name in ARGUMENTS})
    clock = {"use_sim_time": IfCondition(given["use_sim_time"]).evaluate(context)}
    actions = [
        Node(
            package="leo_ros",
            executable=node.executable,
            namespace=given["namespace"] or None,
            parameters=[
                {k: ParameterValue(v, value_type=type(v)) for k, v in node.parameters.items()},
                clock,
            ],
            output="screen",
        )
        for node in nodes
    ]
    view = Path(get_package_share_directory("leo_ros"), "config", "leo.rviz")
    world = nodes[0].parameters["world_frame"]
    rviz = Node(
        package="rviz2",
        executable="rviz2",
        namespace=given["namespace"] or None,
        arguments=["-d", str(view), *(["-f", world] if world not in ("", "none") else [])],
        parameters=[clock],
        condition=IfCondition(LaunchConfiguration("rviz")),
    )
    return [*actions, rviz]


def generate_launch_description() -> LaunchDescription:
    arguments = [
        DeclareLaunchArgument(
            name,
            default_value=str(item.default),
            description=item.metadata["about"],
            choices=list(item.metadata["choices"]) or None,
        )
        for name, item in ARGUMENTS.items()
    ]
    arguments += [
        DeclareLaunchArgument("namespace", default_value="", description="Of all nodes."),
        DeclareLaunchArgument("use_sim_time", default_value="false", description="Follow /clock."),
        DeclareLaunchArgument("rviz", default_value="false", description="Start RViz too."),
    ]
    return LaunchDescription([*arguments, OpaqueFunction(function=start_nodes)])
