# A sensor model for leo_ros. Metres, radians, seconds, pixels and shares.
version: 1
noise: 0.00239
grain: 1.9
quantisation: 0.00289
baseline: 0.021
edge_holes: 4.22
flying_pixels: 0.00122
holes: 0.00211
dark_holes: 0.00362
shiny_holes: 0
gloss: 0.2  # assumed, not measured
color_noise: 1.77
flicker: 0.00553
exposure: 0.15  # assumed, not measured
tint: 0.04  # assumed, not measured
color_shift: 1  # assumed, not measured
depth_scale: 0.003  # assumed, not measured
mount_shift: 0.002  # assumed, not measured
mount_turn: 0.003  # assumed, not measured
delay: 0.02  # assumed, not measured
unit: 0
