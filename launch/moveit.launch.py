"""ros2 launch leo_ros moveit.launch.py robot:=panda

The arm node alone, on the robot's machine. The driver must run already: the robot's description
comes from its topic robot_description.
"""

from launch import Action, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction

from leo_ros.nodes import launching
from leo_ros.nodes.description import ARM_ARGUMENTS, describe_arm


def start_arm(context: LaunchContext) -> list[Action]:
    given = launching.given(context, ARM_ARGUMENTS, __file__, "robot")
    robot = context.launch_configurations["robot"]
    arm = describe_arm(robot, given, launching.uses_sim_time(context))
    return [launching.start_arm(context, *arm)]


def generate_launch_description() -> LaunchDescription:
    robot = DeclareLaunchArgument("robot", description="panda, ur, or a file like theirs.")
    arguments = launching.declare(ARM_ARGUMENTS, defaults=False)
    return LaunchDescription([robot, *arguments, OpaqueFunction(function=start_arm)])
