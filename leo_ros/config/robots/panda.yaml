# A Panda with its hand, as moveit_resources describes it. See docs/moveit.md.
moveit:
  robot_name: panda
  package: moveit_resources_panda_moveit_config
  srdf: config/panda.srdf
  controllers: config/gripper_moveit_controllers.yaml
parameters:
  group: panda_arm
  base_frame: panda_link0
  flange: panda_link8
  tool: gripper
  tool_offset: 0 0 0.112 0 0 -0.785398
  tool_size: 0.08 0.02 0.012 0.045
  tool_radius: 0.11
  tool_links: panda_hand panda_leftfinger panda_rightfinger
  workspace: 0.25 -0.5 0 0.75 0.5 0.6
  support: -0.5 -1 1.2 1 0
  park: -1.57 -0.785 0 -2.356 0 1.571 0.785
  gripper_type: GripperCommand
  gripper_name: panda_hand_controller/gripper_cmd
  gripper_open: 0.04
  gripper_closed: 0.0
  grip_sensor: panda_finger_joint1
