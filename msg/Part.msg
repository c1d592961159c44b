# A part that moves or is held, in metres and radians, in the frame of the reply that it is in.
string FIXED="fixed"
string SLIDE="slide"
string HINGE="hinge"

string label                    # door, drawer, lid, handle, knob or button.
string category                 # One of GAPartNet's nine classes.
string color                    # A colour name; empty if the sensor has no colour.
float32 score                   # From 0 to 1.
uint32 object_id                # The mapped object that it belongs to, or 0.
int32 parent -1                 # Index in the same list of what it is on; -1 if that is not listed.

geometry_msgs/Point[8] corners  # 0 to 3 circle the back face; i + 4 lies across from i.
geometry_msgs/Pose pose         # Of the same box: its centre, with z out of the furniture.
geometry_msgs/Vector3 size      # Along that pose's axes.
geometry_msgs/Vector3 up        # Against gravity, also in a sensor's frame.

string motion                   # One of the above. A fixed handle has that of what it is on.
geometry_msgs/Vector3 axis      # It opens along this, or round it by the right-hand rule.
geometry_msgs/Point pivot       # For HINGE: a point on the axis.
float64 opened                  # How far from shut it is.

bool has_grasp
geometry_msgs/Pose grasp        # Of a gripper's tip: z towards the part, fingers closing along y.
