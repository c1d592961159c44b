# Nano with the papers' action and box tokens, for comparison in the simulator. Not for a real arm.
version: 1
head: tokens
