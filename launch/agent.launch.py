"""ros2 launch leo_ros agent.launch.py camera:=realsense profile:=nano"""

from pathlib import Path

from ament_index_python.packages import get_package_share_directory
from launch import Action, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node

from leo_ros.nodes import launching
from leo_ros.nodes.description import ARGUMENTS, SIMULATORS, describe


def start_nodes(context: LaunchContext) -> list[Action]:
    given = launching.given(context, ARGUMENTS, __file__, "rviz")
    nodes = describe(given, launching.uses_sim_time(context))
    view = Path(get_package_share_directory("leo_ros"), "config", "leo.rviz")
    world = nodes[0].parameters["world_frame"]
    rviz = Node(
        package="rviz2",
        executable="rviz2",
        namespace=context.launch_configurations["namespace"] or None,
        arguments=["-d", str(view), *(["-f", world] if world not in ("", "none") else [])],
        parameters=[{"use_sim_time": nodes[0].parameters["use_sim_time"]}],
        condition=IfCondition(LaunchConfiguration("rviz")),
    )
    simulated = any(node.executable in SIMULATORS for node in nodes)
    return [*(launching.start(context, node, own_clock=simulated) for node in nodes), rviz]


def generate_launch_description() -> LaunchDescription:
    rviz = DeclareLaunchArgument("rviz", default_value="false", description="Start RViz too.")
    return LaunchDescription(
        [*launching.declare(ARGUMENTS), rviz, OpaqueFunction(function=start_nodes)]
    )
