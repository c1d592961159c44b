"""ros2 launch leo_ros panda_sim.launch.py execute:=true

A simulated Panda under MoveIt, with perception and the agent. They keep to a namespace, so that a
real robot's driver takes none of their commands.
"""

from launch import Action, LaunchContext, LaunchDescription
from launch.actions import OpaqueFunction

from leo_ros.nodes import launching
from leo_ros.nodes.description import PANDA_ARGUMENTS, describe_panda


def start_nodes(context: LaunchContext) -> list[Action]:
    given = launching.given(context, PANDA_ARGUMENTS, __file__)
    nodes, arm = describe_panda(given, launching.uses_sim_time(context))
    return [*(launching.start(context, node) for node in nodes), launching.start_arm(context, *arm)]


def generate_launch_description() -> LaunchDescription:
    arguments = launching.declare(PANDA_ARGUMENTS, defaults=False, namespace="sim")
    return LaunchDescription([*arguments, OpaqueFunction(function=start_nodes)])
