"""The demo's tabletop, as an episode."""

from __future__ import annotations

from leo_ros.sim.camera import Camera, look_at
from leo_ros.sim.tabletop import COLORS, demo_scene
from leo_ros.sim.tasks import Episode
from leo_ros.sim.world import CUP, Thing, World

CAMERA = Camera(look_at((1.0, 0.0, 0.68), (0.5, 0.0, 0.0)), noise=0.001)


def demo_episode() -> Episode:
    scene = demo_scene()
    things = [
        Thing(b.category, b.size, b.position, b.orientation, COLORS[b.color]) for b in scene.bodies
    ]
    names = [f"{body.color} {body.category}" for body in scene.bodies]
    world = World(things, CUP, scene.table_color)
    world.wait(0.2)
    block, bowl = names.index("red block"), names.index("green bowl")
    text = "put the red block in the green bowl"
    return Episode("bowls", world, [text], 2, [block], [bowl], (CAMERA,))
