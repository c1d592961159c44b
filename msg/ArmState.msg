# What an arm node says about itself, at each change and five times a second.
std_msgs/Header header               # The arm's frame, z up, which everything here is in.
bool execute                         # Else it only plans.
bool stopped
bool moving                          # From a goal's first motion until it parks or the goal ends,
                                     # and while it holds a handle.
builtin_interfaces/Time still_since  # Earlier camera frames may show things in motion.
string tool                          # suction, spatula or gripper.
float64[] tool_size                  # The fields of that class in leo_ros.skills.tools.
geometry_msgs/Point workspace_low
geometry_msgs/Point workspace_high
float64[] body                       # Capsules round the arm and its load: x y z, x y z, radius.
