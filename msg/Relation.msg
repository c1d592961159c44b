# An edge of the scene graph: where an object is, told by what holds it or by its nearest neighbour.
uint32 object_id
string relation     # in, on, around, under; or left, right, front, behind, seen from the viewpoint.
uint32 landmark_id
