"""What the robot does with a grounded instruction."""
