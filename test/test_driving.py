"""Occupancy, routes and twists, on rendered depth and on drawn floors."""

from dataclasses import replace

import numpy as np
import pytest

import leo_ros
from leo_ros.perception.occupancy import BLOCKED, CELL, FREE, UNKNOWN, Floor, Occupancy
from leo_ros.sim.camera import Model, Stage, placed
from leo_ros.sim.house import make_house
from leo_ros.sim.rover import CAMERA, MOUNT, RADIUS
from leo_ros.sim.shapes import make_mesh
from leo_ros.skills import driving
from leo_ros.skills.driving import Driver, Limits
from leo_ros.skills.routes import Route, Routes

LIMITS, TICK = Limits(), 0.05


def slab(x, y, z):
    low, high = np.array([x, y, z]).T
    return Model(placed(make_mesh("box", high - low), (low + high) / 2), (128, 128, 128))


GROUND = slab((-9, 9), (-9, 9), (-0.1, 0))


def see(*models, pose=(0, 0, 0)):
    camera = replace(CAMERA, pose=driving.matrix(np.array(pose)) @ MOUNT)
    return camera.capture(Stage(models, shadows=False))[0]


def mapped(*frames):
    occupancy = Occupancy()
    for frame in frames:
        occupancy.update(frame)
    floor = occupancy.floor()
    return lambda x, y: min(floor.cells[tuple(floor.index(np.array([x, y])))], BLOCKED)


@pytest.mark.parametrize("seed", range(1000, 1003))
def test_the_z_buffer_draws_a_house_as_the_ray_caster_does(seed):
    house = make_house(seed)
    pose = driving.matrix(np.array([*house.rooms[0].mean(axis=0), seed])) @ MOUNT
    camera = replace(CAMERA, pose=pose, noise=0)
    (drawn, index), (cast, expected) = (
        camera.capture(stage) for stage in (house.stage, Stage(house.stage.models, False))
    )
    assert (np.abs(drawn.depth - cast.depth) < 1e-4).mean() > 0.999
    assert (same := index == expected).mean() > 0.99  # Of two flush faces, either may show.
    assert (np.abs(drawn.rgb.astype(int) - cast.rgb)[same] <= 1).mean() > 0.999


def test_depth_gives_free_blocked_and_unknown():
    at = mapped(see(GROUND, slab((2.02, 2.5), (-0.5, 0.5), (0, 1.2))))
    assert [at(1, 0), at(2.02, 0), at(3, 0), at(-1, 0)] == [FREE, BLOCKED, UNKNOWN, UNKNOWN]


def test_a_table_top_blocks_and_a_lintel_does_not():
    top, lintel = slab((1.5, 2.3), (0.2, 1), (0.7, 0.72)), slab((3, 3.1), (-2, 0), (1.7, 2.5))
    at = mapped(*(see(GROUND, top, lintel, pose=(x, 0, 0)) for x in (0, 0.2, 0.4)))
    # Rays graze the top, so it is mapped in stripes. None leaves room for a robot.
    stripes = [x for x in np.arange(1.52, 2.3, CELL) if at(x, 0.6) == BLOCKED]
    assert stripes[0] == 1.52
    assert np.diff([*stripes, 2.3]).max() < RADIUS
    assert at(3.02, -1) == FREE


def test_a_step_down_blocks_at_its_edge():
    at = mapped(see(slab((-9, 1.5), (-9, 9), (-0.1, 0)), slab((1.5, 9), (-9, 9), (-0.3, -0.17))))
    assert (at(1.4, 0), at(1.57, 0)) == (FREE, BLOCKED)


def test_what_was_taken_away_is_cleared_and_what_is_behind_the_robot_is_kept():
    before = see(GROUND, slab((1.52, 1.8), (-0.2, 0.2), (0, 0.3)))
    assert mapped(before, see(GROUND, pose=(0, 0, np.pi)))(1.52, 0) == BLOCKED
    assert mapped(before, see(GROUND))(1.52, 0) == FREE


def test_a_wild_pose_is_refused_and_the_map_kept():
    occupancy, frame = Occupancy(), see(GROUND)
    occupancy.update(frame)
    before = occupancy.floor().cells
    far = driving.matrix(np.array([1e7, 0, 0])) @ MOUNT
    with pytest.raises(leo_ros.InputError, match="400 m"):
        occupancy.update(replace(frame, camera_to_world=far))
    assert np.array_equal(occupancy.floor().cells, before)


def follow(route, floor, pose, ticks=2500):
    driver, poses, twists = Driver(LIMITS), [pose], [(0, 0)]
    while len(poses) < ticks and not driving.arrived(poses[-1], route):
        twists.append(driver.steer(poses[-1], route, floor, TICK))
        poses.append(driving.advance(poses[-1], *(TICK * np.array(twists[-1]))))
    return np.array(poses), np.array(twists), driver


@pytest.mark.parametrize("seed", range(1000, 1008))
def test_any_route_in_any_house_is_driven_within_the_limits_and_touches_nothing(seed):
    house, rng = make_house(seed), np.random.default_rng(seed)
    floor = Floor(np.where(house.clearance[::2, ::2] > 0, FREE, BLOCKED).astype(np.uint8))
    start = floor.spots(rng.choice(np.argwhere(house.clearance[::2, ::2] > 0.5)))
    routes = Routes(floor, start, LIMITS.radius)
    route = routes.to(rng.choice(np.argwhere(routes.roomy)), rng.uniform(0, 9, 2))
    poses, twists, _ = follow(route, floor, np.array([*start, rng.uniform(-3, 3)]))
    assert driving.arrived(poses[-1], route)
    assert min(house.gap(pose[:2]) for pose in poses) > LIMITS.radius
    assert twists[:, 0].min() >= 0
    assert (np.abs(twists) <= (LIMITS.speed, LIMITS.turn_speed)).all()
    most = TICK * np.array([LIMITS.acceleration, LIMITS.turn_acceleration])
    assert (np.abs(np.diff(twists, axis=0)) <= most + 1e-9).all()


@pytest.mark.parametrize("seed", range(1000, 1020))
def test_every_room_of_a_house_can_be_reached(seed):
    house = make_house(seed)
    floor = Floor(np.where(house.clearance[::2, ::2] > 0, FREE, BLOCKED).astype(np.uint8))
    start = floor.spots(np.argwhere(house.clearance[::2, ::2] > 0.5)[0])
    spots = floor.spots(np.argwhere(Routes(floor, start, RADIUS).roomy))
    assert len(house.rooms) >= 3
    assert all(((low < spots) & (spots < high)).all(axis=1).any() for low, high in house.rooms)


def test_a_route_into_an_obstacle_ends_short_of_it():
    cells = np.full((80, 40), FREE, np.uint8)
    cells[40, 22] = BLOCKED
    line = np.column_stack([np.arange(0.5, 3.5, CELL), np.ones(60)])
    poses, twists, driver = follow(Route(line, line[-1]), Floor(cells), np.array([0.5, 1, 0]), 300)
    assert driver.blocked
    assert twists[-1, 0] < 1e-3
    assert LIMITS.radius < np.linalg.norm(poses[-1, :2] - (2.025, 1.125)) < LIMITS.radius + 0.06
