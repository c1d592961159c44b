"""Small object maps with exact geometry. The robot is at the origin and looks along x."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from leo_ros.perception.scene import Scene, SceneObject
from leo_ros.perception.vocabulary import vocabulary
from leo_ros.sim.layouts import sample
from leo_ros.sim.shapes import make_mesh

TABLE = -0.5
SIZES = {
    "bowl": (0.14, 0.14, 0.05),
    "square": (0.12, 0.12, 0.001),
    "bottle": (0.06, 0.06, 0.2),
    "tray": (0.3, 0.24, 0.05),
}


def thing(color, label, x, y, z=0.0, size=None):
    """`z` is the height of its underside above the table."""
    size = np.array(size or SIZES.get(label, (0.04, 0.04, 0.04)))
    mesh = make_mesh(label if label in SIZES else "box", size)
    points = sample(*mesh, 1024, np.random.default_rng(0))
    center = np.array([x, y, TABLE + z + size[2] / 2])
    upright = np.array([0.0, 0, 0, 1])
    return SceneObject(0, center, size, upright, (points + center).astype("f"), None, label, color)


def scene_of(recogniser, *things):
    """Numbers the things from 1, and gives each the look of its label."""
    looks = dict(zip(vocabulary().sizes, recogniser.label_embeddings, strict=True))
    return Scene(
        tuple(replace(item, id=i, embedding=looks[item.label]) for i, item in enumerate(things, 1))
    )


def moved(scene, pose):
    """The same scene, given in another frame."""
    turn, shift = Rotation.from_matrix(pose[:3, :3]), pose[:3, 3]
    objects = tuple(
        replace(
            item,
            center=turn.apply(item.center) + shift,
            points=turn.apply(item.points) + shift,
            orientation=(turn * Rotation.from_quat(item.orientation)).as_quat(),
        )
        for item in scene.objects
    )
    return replace(scene, objects=objects, viewpoint=pose @ scene.viewpoint)
