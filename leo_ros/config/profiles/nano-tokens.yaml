# Nano with the paper's action tokens, for comparison in the simulator. Not for a real arm.
version: 1
head: tokens
