"""ROS 2 nodes: convert, call, convert back."""
