"""Scripted experts. They read the true state, and drive the same sequence as the agent."""

from __future__ import annotations

import numpy as np
from scipy.spatial.transform import Rotation

from leo_ros.models.leo.query import Phrase, Query
from leo_ros.perception.graph import SceneGraph
from leo_ros.perception.mapping.boxes import upright_box
from leo_ros.perception.scene import Scene, SceneObject
from leo_ros.sim.layouts import sample
from leo_ros.sim.shapes import make_mesh
from leo_ros.sim.tasks import Episode
from leo_ros.sim.world import World
from leo_ros.skills.manipulation import Action, motion


def true_scene(world: World) -> Scene:
    """A faultless map. A thing's id is its index plus 1."""
    rng, objects = np.random.default_rng(0), []
    for index, thing in enumerate(world.things):
        vertices, triangles = thing.scan.mesh if thing.scan else make_mesh(thing.name, thing.size)
        local = sample(vertices, triangles, 1024 if thing.size[0] > 0.015 else 64, rng)
        pose = world.pose(index)
        points = Rotation.from_quat(pose.orientation).apply(local) + pose.position
        box = upright_box(points, np.eye(3))
        objects.append(SceneObject(index + 1, *box, points.astype(np.float32), label=thing.name))
    return Scene(tuple(objects), stamp=world.time, frame_id="world")


def expert_action(episode: Episode, scene: Scene, attempt: int = 0) -> Action | None:
    """The next motion, given the `true_scene`. None if it sees nothing to do."""
    things = np.array(episode.wanted)
    if episode.task == "packing":
        if (text := episode.instruction()) is None:
            return None
        things = things[[episode.instructions.index(text)]]
    query = Query("push" if episode.task == "piles" else "put", Phrase(quantity="all"))
    goals = np.array(episode.goals)
    return motion(query, SceneGraph(scene), things, goals, episode.world.tool, attempt)
