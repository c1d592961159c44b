# The arm moves only while these keep coming from the agent that has claimed it.
string claim
bool halt     # Ends the motion, and allows this claim no other.
