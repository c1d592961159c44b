# The object map.
std_msgs/Header header        # Stamp of the newest mapped camera frame, and the frame of the map.
uint64 frames                 # Camera frames mapped since the start or the last reset.
geometry_msgs/Pose viewpoint  # At the sensor, levelled: x where it looks, z up.
SceneObject[] objects
Relation[] relations
uint8[] glimpse               # nano's ego image: the newest frame as 24 x 32 x 4 bytes; or empty.
uint32[] unlabelled           # Ids of the objects that still wait for their label.
string label_error            # Why labelling fails, if it does.
