# The workstation's models in 4 bits, for a Jetson Orin with 16 GB or more.
version: 1
base: workstation
scene_model:
  bits: 4
object_model:
  bits: 4
  beams: 1
