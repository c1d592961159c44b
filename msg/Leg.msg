# One stretch of a motion.
geometry_msgs/Pose pose  # Where the tool's tip ends.
bool straight            # Else any free path will do.
bool loaded
