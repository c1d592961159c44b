# The outcome of a request.
uint8 OK=0
uint8 INVALID_INPUT=1      # Empty or overlong text, or no clear instruction.
uint8 AMBIGUOUS=2          # Several things fit a phrase that asks for one.
uint8 NOT_FOUND=3          # The thing that was named is not in the scene.
uint8 NO_SCENE=4           # No camera frame has been mapped; /diagnostics says why.
uint8 STALE_SCENE=5        # The newest mapped frame is too old, or predates the last motion.
uint8 NOT_LABELLED=6       # The objects got no labels within scene_timeout.
uint8 MODEL_ERROR=7        # A model cannot be loaded or run, or was not trained for the task.
uint8 BUSY=8               # Too many requests are waiting, or the robot has another goal.
uint8 CANCELED=9
uint8 INTERNAL_ERROR=10    # A bug; the node's log has the traceback.
uint8 PLANNED=11           # The first motion is planned, but execute is off.
uint8 STOPPED=12           # By leo/stop, until leo/resume.
uint8 NO_ARM=13            # No arm node answers.
uint8 WRONG_FRAME=14       # No transform takes the map, level, into the arm's or the base's frame.
uint8 OUTSIDE_WORKSPACE=15
uint8 UNREACHABLE=16
uint8 NO_GRIP=17           # The tool cannot take the object where it lies.
uint8 HOLDING=18           # The tool is not empty; see leo/put_back.
uint8 OCCUPIED=19          # Something lies where the load would be put back, or in a part's way.
uint8 MISSED=20            # The third try closed on nothing,
uint8 DROPPED=21           # lost the object,
uint8 NO_PROGRESS=22       # or left it out of place.
uint8 STEP_LIMIT=23
uint8 ARM_FAULT=24
uint8 NO_BASE=25           # No base node answers, or nothing would obey it.
uint8 STALE_SENSOR=26      # The base has no usable depth or odometry.
uint8 BLOCKED=27           # The base got no further for blocked_timeout.
uint8 TIMEOUT=28
uint8 BASE_FAULT=29
uint8 JAMMED=30            # A door, drawer or lid resists, or does not move as it seemed to.
uint8 DOUBTFUL=31          # A part, its handle or its joint is too uncertain to move for.

uint8 code
string message             # The cause, in words. Mostly empty if OK.
