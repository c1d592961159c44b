# The outcome of a request.
uint8 OK=0
uint8 INVALID_INPUT=1   # Empty or overlong text, or an unknown object id.
uint8 AMBIGUOUS=2       # Several things fit a phrase that asks for one.
uint8 NOT_FOUND=3       # The thing that was named is not in the scene.
uint8 NO_SCENE=4        # No camera frame has been mapped; /diagnostics says why.
uint8 STALE_SCENE=5     # The newest mapped frame is older than max_scene_age.
uint8 NOT_LABELLED=6    # The objects got no labels within scene_timeout.
uint8 MODEL_ERROR=7     # A model cannot be loaded or run, or was not trained for the task.
uint8 BUSY=8            # Too many requests are waiting.
uint8 CANCELED=9
uint8 INTERNAL_ERROR=10 # A bug; the node's log has the traceback.

uint8 code
string message          # The cause, in words. Empty if OK.
