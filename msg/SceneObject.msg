# A mapped object, in metres, in the frame of its Scene.
uint32 id                   # Stable for as long as the object is mapped. Never 0.
string label                # "object" until it has been looked at.
string color                # A colour name; empty if the sensor has no colour.
geometry_msgs/Pose pose     # Centre and orientation of the upright box.
geometry_msgs/Vector3 size  # The box's longer side, shorter side and height.
float32[] points            # x y z of each surface point.
uint8[] colors              # r g b of each point, or empty.
float32[] embedding         # Unit SigLIP embedding, or empty.
