# What the tool holds, and how it would be put back.
std_msgs/Header header       # The arm's frame.
SceneObject object           # As it lay. Its id is 0 if the tool holds nothing.
geometry_msgs/Pose taken_at  # Of the tool's tip.
float64 width                # How far a gripper was open.
float64 height               # Of the tip, when the load clears everything.
float64[] others             # x y z of each other object's centre at that time.
bool jointed                 # A door, drawer or lid, held by its handle. Its id is its furniture's.
