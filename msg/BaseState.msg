# What the base node says about itself, at each change and ten times a second.
std_msgs/Header header   # The odometry's frame and newest stamp.
geometry_msgs/Pose pose
float64 radius
bool execute             # Else it does not move.
bool stopped
bool driving             # From a goal's first route until it is at rest.
string claim             # The newest,
Status status            # and why it has ended; OK while it lasts.
uint32 reached           # The route at whose end Nav2 says that the base is; else 0.
