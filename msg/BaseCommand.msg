# The agent's heartbeat, which carries its route. The base drives only while these keep coming.
string claim        # From leo/base/claim.
bool halt           # Slows to a halt, and ends the claim.
uint32 route        # Counts the routes of this claim; 0 before the first.
string frame_id     # The odometry's.
float64[] points    # x y of each point. A single one means a turn on the spot.
float64[2] facing   # The spot to turn to at the end.
