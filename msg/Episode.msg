# The simulator's task, and its true score. No leo_ros node reads this.
std_msgs/Header header
string instruction  # What is asked now; empty once the episode is complete.
uint32 max_steps
float64 reward      # From 0 to 1.
