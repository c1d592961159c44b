"""ros2 launch leo_ros moveit.launch.py robot:=panda

The arm node alone, on the robot's machine. The driver must run already: the robot's description
comes from its topic robot_description.
"""

from launch import Action, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from moveit_configs_utils import MoveItConfigsBuilder

from leo_ros.nodes import launching
from leo_ros.nodes.description import ARM_ARGUMENTS, describe_arm


def start_arm(context: LaunchContext) -> list[Action]:
    given = context.launch_configurations
    chosen = {name: given[name] for name in ARM_ARGUMENTS if given[name]}
    node, files = describe_arm(given["robot"], chosen, launching.uses_sim_time(context))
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
    return [launching.start(context, node, configuration)]


def generate_launch_description() -> LaunchDescription:
    robot = DeclareLaunchArgument("robot", description="panda, ur, or a file like theirs.")
    arguments = launching.declare(ARM_ARGUMENTS, defaults=False)
    return LaunchDescription([robot, *arguments, OpaqueFunction(function=start_arm)])
