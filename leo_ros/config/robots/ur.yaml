# A Universal Robots arm with a suction cup. Give tool_offset yourself. See docs/moveit.md.
moveit:
  robot_name: ur
  package: ur_moveit_config
  srdf: srdf/ur.srdf.xacro
  srdf_arguments: {name: ur5e}
  controllers: config/moveit_controllers.yaml
parameters:
  group: ur_manipulator
  base_frame: base_link
  flange: tool0
  tool: suction
  tool_radius: 0.025
  link_radius: 0.2  # The upper arm lies 14 cm beside the line between its joints' frames.
  workspace: 0.25 -0.5 0 0.75 0.5 0.5
  support: -0.5 -1 1.2 1 0
  park: -1.57 -1.57 1.57 -1.57 -1.57 0
  gripper_type: SetBool
  gripper_name: vacuum/switch
  grip_sensor: vacuum/sealed
