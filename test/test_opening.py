"""Opening and closing, with true parts that are made wrong on purpose, in MuJoCo."""

import threading
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from test_loop import at

from leo_ros.perception.oriented import Box, Pose, rigid, transform
from leo_ros.perception.overlay import draw
from leo_ros.perception.parts import PANELS, Joint
from leo_ros.perception.scene import Scene, SceneObject
from leo_ros.perception.sketches import sketch
from leo_ros.sensors.frame import Frame
from leo_ros.sim.arm import SimArm
from leo_ros.sim.articulated import KINDS, ajar, fittings, make, scans, storage
from leo_ros.sim.articulated.builder import FRONT, Builder
from leo_ros.sim.furnished import Furnished
from leo_ros.sim.openings import make_opening
from leo_ros.skills import geometry, holds, strokes, yielding
from leo_ros.skills.arm import Code
from leo_ros.skills.grips import NoGrip
from leo_ros.skills.loop import Manipulator
from leo_ros.skills.opening import Opening
from leo_ros.skills.surroundings import Surroundings
from leo_ros.skills.tools import Gripper, Suction

UP = np.array([0, 0, 1.0])
DRAWER, DOOR = 0, 2
"""Indices of the cupboard's parts. Each is followed by its handle."""


def cupboard(side="left", distance=0.85):
    b = Builder(np.random.default_rng(0))
    style = fittings.Style("bar", 0.4, 0.014, 0.04, 0.04, 0.5, True, 0.018, "flat")
    storage.carcass(b, (-0.2, 0.2), (0, 0.66), 0.4, 0.02)
    fittings.drawer(b, FRONT, (-0.19, 0.19), (0.48, 0.64), 0.35, style)
    fittings.door(b, FRONT, (-0.19, 0.19), (0.1, 0.47), side, style)
    return b.finish("cabinet").moved(rigid(np.eye(3), np.array([distance, 0, 0])))


def parts_of(piece, mistake=lambda part: part):
    parts = []
    for part, on in zip(piece.parts, piece.parents, strict=True):
        parts.append(mistake(replace(part, object_id=1, parent=parts[on] if on >= 0 else None)))
    return parts


def mapped(id, points):
    box = Box.around(points, np.eye(3))
    return SceneObject(id, box.center, box.size, box.pose.orientation, points)


class Rig:
    """The arm is simulated. The eyes and the reading of the sentence are the truth's."""

    def __init__(self, piece=None, mistake=lambda part: part, drag=10.0, execute=True):
        self.world = Furnished(piece or cupboard(), drag=drag)
        self.arm, self.mistake, self.clutter, self.forces = SimArm(self.world), mistake, (), [0]
        self.world.on_step = lambda: self.forces.append(np.linalg.norm(self.arm.force()))
        self.robot = Manipulator(self, self.arm, self.look, self.now, execute=execute)

    def now(self):
        return self.world.time

    def parts(self, since=None):
        return parts_of(self.world.piece(), self.mistake)

    def look(self, labelled=True):
        points = scans.surface(self.world.piece(), np.random.default_rng(0), 1024)[0]
        return Scene((mapped(1, points), *self.clutter), stamp=self.now(), frame_id="world")

    def task(self, text, scene, conversation, tool):
        verb, index = text.split()
        parts = self.parts()
        return Opening(verb, parts[int(index)], parts, self.parts, tool)

    def opened(self, index):
        return self.world.piece().parts[index].joint.opened

    def peak(self):
        """Sustained for five steps: a contact that changes can spike for one."""
        return np.lib.stride_tricks.sliding_window_view(self.forces * 5, 5).min(axis=1).max()


def on_panels(**changes):
    def mistake(part):
        new = {name: change(getattr(part, name)) for name, change in changes.items()}
        return replace(part, **new) if part.label in PANELS else part

    return mistake


def on_handles(**changes):
    return lambda part: replace(part, **changes) if part.label == "handle" else part


def askew(joint):
    turn = Rotation.from_rotvec([4, 4, 6], degrees=True)
    return replace(
        joint, axis=turn.apply(joint.axis), pivot=joint.pivot + np.array([0.015, 0.02, 0])
    )


@pytest.mark.parametrize("kind", KINDS)
def test_a_grasp_lies_on_its_part_and_moves_with_it(kind):
    rng = np.random.default_rng(KINDS.index(kind))
    motion = rigid(Rotation.from_euler("z", rng.uniform(0, 6)).as_matrix(), rng.normal(size=3))
    for part in ajar(make(rng, kind), rng).parts:
        pose, other = holds.grasp(part), holds.grasp(part.moved(motion))
        assert (pose is None) == (other is None)
        if pose is not None:
            assert part.box.contains(pose.position, 1e-6)
            assert other.position == pytest.approx(transform(motion, pose.position))
            towards = Rotation.from_quat(pose.orientation).apply(UP)
            if part.label not in PANELS:
                assert towards == pytest.approx(-part.box.axes[:, 2])
            if part.label not in ("button", "drawer"):
                assert holds.span(part, pose) < Gripper().opening
        assert all(np.isfinite(x).all() for x, _ in sketch(replace(part, grasp=pose)).values())


@pytest.mark.parametrize(("index", "side"), [(DRAWER, "left"), (DOOR, "left"), (DOOR, "right")])
def test_a_path_keeps_to_the_handle_as_the_part_moves(index, side):
    piece = cupboard(side)
    parts = parts_of(piece)
    stroke = strokes.plan("open", parts[index], parts, Gripper())
    assert (stroke.pick, stroke.place) == (stroke.path[0], stroke.path[-1])
    for each in stroke.variants(Gripper()):
        for pose, amount in list(zip(each.path, each.amounts, strict=True))[::5]:
            handle = piece.opened([0, amount, amount]).parts[index + 1]
            assert handle.box.contains(pose.position, 0.004)


@pytest.mark.parametrize(("index", "side"), [(DRAWER, "left"), (DOOR, "left"), (DOOR, "right")])
def test_it_opens_and_closes_gently_by_a_wrong_axis(index, side):
    rig, stages = Rig(cupboard(side), on_panels(joint=askew)), []
    result = rig.robot.run(f"open {index}", lambda news: stages.append(news.stage))
    assert (result.code, len(result.actions), result.holding) == (Code.DONE, 1, None)
    assert stages[2:] == [
        "approach",
        "grasp",
        "open",
        "detach",
        "retreat",
        "park",
        "look",
        "decide",
    ]
    assert rig.opened(index) > (0.15 if index == DRAWER else np.radians(45))
    assert rig.peak() < 2 * yielding.LIMIT
    assert rig.robot.run(f"open {index}").actions == ()
    assert rig.robot.run(f"close {index}").code == Code.DONE
    assert rig.world.opened() == pytest.approx(0, abs=0.005)
    assert rig.peak() < 3 * yielding.LIMIT
    assert rig.robot.run(f"close {index}").actions == ()


def test_giving_way_takes_the_load_off_the_joint():
    yielded, stiff = (Rig(mistake=on_panels(joint=askew), drag=4) for _ in range(2))
    stiff.arm.follow = lambda path, halt: [stiff.arm.slide(pose, halt) for pose in path[1:]]
    for rig in (yielded, stiff):
        rig.robot.run(f"open {DRAWER}", max_steps=1)
    loads = [np.median([force for force in rig.forces if force]) for rig in (yielded, stiff)]
    assert loads[0] < 15 and loads[1] > 30


def test_a_locked_drawer_is_pulled_at_once_and_let_go():
    rig = Rig(drag=500)
    result = rig.robot.run(f"open {DRAWER}")
    assert (result.code, len(result.actions), result.holding) == (Code.JAMMED, 1, None)
    assert rig.peak() < 2 * yielding.LIMIT and not rig.arm.holding()


def test_a_door_taken_for_a_drawer_is_given_up():
    def deep(box):
        return Box(np.add(box.center, (0.25, 0, 0)), box.axes, np.add(box.size, (0, 0, 0.5)))

    slides = Joint("slide", np.array([-1.0, 0, 0]))
    rig = Rig(
        mistake=on_panels(joint=lambda _: slides, category=lambda _: "slider_drawer", box=deep)
    )
    assert rig.robot.run(f"open {DOOR}").code != Code.DONE
    assert rig.peak() < 3 * yielding.LIMIT and not rig.arm.holding()


def test_a_drawer_that_shuts_itself_is_not_reported_open():
    rig = Rig()

    def shut(news):
        if news.stage == "look":
            rig.world.data.joint("link1").qpos[0] = 0

    result = rig.robot.run(f"open {DRAWER}", shut)
    assert (result.code, len(result.actions)) == (Code.NO_PROGRESS, 3)


def test_a_cancelled_pull_keeps_the_handle_until_it_is_put_back():
    rig, cancel = Rig(), threading.Event()
    rig.world.on_step = lambda: rig.world.opened()[1] > 0.05 and cancel.set()
    result = rig.robot.run(f"open {DRAWER}", cancel=cancel)
    assert (result.code, result.holding.id) == (Code.CANCELLED, 1) and rig.arm.holding()
    assert rig.robot.run(f"open {DOOR}").code == Code.HOLDING
    assert rig.robot.put_back().code == Code.DONE and not rig.arm.holding()
    assert rig.opened(DRAWER) == pytest.approx(0.05, abs=0.005)


def test_a_stop_before_the_grasp_moves_nothing():
    rig = Rig()
    assert rig.robot.run(f"open {DOOR}", at("grasp", rig.robot.stop)).code == Code.STOPPED
    assert rig.world.opened() == pytest.approx(0, abs=1e-4) and not rig.arm.holding()


def other_side(joint):
    return replace(joint, axis=-joint.axis, pivot=joint.pivot * (1, -1, 1))


@pytest.mark.parametrize(
    ("index", "mistake", "code"),
    [
        (DRAWER, on_handles(parent=None), Code.NO_GRIP),
        (DOOR, on_handles(category="hinge_handle"), Code.NO_GRIP),
        (DRAWER, on_handles(score=0.3), Code.DOUBTFUL),
        (DRAWER, on_panels(score=lambda _: 0.3), Code.DOUBTFUL),
        (DRAWER, on_panels(joint=lambda _: Joint("slide", np.array([0, 1.0, 0]))), Code.DOUBTFUL),
        (DOOR, on_panels(joint=other_side), Code.DOUBTFUL),
        (DOOR, on_panels(joint=lambda joint: replace(joint, axis=-joint.axis)), Code.DOUBTFUL),
    ],
)
def test_what_cannot_be_held_or_trusted_is_refused_without_motion(index, mistake, code):
    rig = Rig(mistake=mistake)
    result = rig.robot.run(f"open {index}")
    assert (result.code, result.actions, rig.now()) == (code, (), 0)


@pytest.mark.parametrize("missed", [False, True])
def test_a_shut_part_beside_an_open_one_is_not_called_closed(missed):
    def faint(part):
        if missed and part.label == "drawer":
            return replace(part, score=0.2)
        return replace(part, parent=None) if missed else part

    rig = Rig(cupboard().opened([0, 0.15, 0]), faint)
    assert (rig.robot.run(f"close {DOOR}").code, rig.now()) == (Code.DOUBTFUL, 0)


def test_a_drawer_that_is_farther_out_than_it_looks_is_pushed_to_its_stop():
    def short(joint):
        return replace(joint, opened=max(joint.opened - 0.09, 0))

    rig = Rig(cupboard().opened([0, 0.15, 0]), on_panels(joint=short))
    assert rig.robot.run(f"close {DRAWER}").code == Code.DONE
    assert rig.opened(DRAWER) < 0.005


def test_what_is_out_of_reach_blocked_or_only_planned_moves_nothing():
    far, high, blocked, planned = (
        Rig(cupboard(distance=1.4)),
        Rig(cupboard(distance=1.0).moved(rigid(np.eye(3), 0.3 * UP))),
        Rig(),
        Rig(execute=False),
    )
    vase = np.random.default_rng(0).uniform((0.68, -0.03, 0), (0.74, 0.03, 0.6), (300, 3))
    blocked.clutter = (mapped(2, vase),)
    codes = [rig.robot.run(f"open {DRAWER}").code for rig in (far, high, blocked, planned)]
    assert codes == [Code.OUTSIDE_WORKSPACE, Code.UNREACHABLE, Code.OCCUPIED, Code.PLANNED]
    assert not any(rig.now() for rig in (far, high, blocked, planned))
    with pytest.raises(NoGrip, match="Only a gripper"):
        planned.task(f"open {DRAWER}", planned.look(), None, Suction())


def test_a_lid_that_lifts_off_is_refused():
    pots = (make(np.random.default_rng(seed), "pot") for seed in range(20))
    parts = next(p for p in map(parts_of, pots) if len(p) > 1 and p[0].category == "slider_lid")
    with pytest.raises(NoGrip, match="would fall"):
        strokes.plan("open", parts[0], parts, Gripper())


def test_furniture_is_no_obstacle_to_its_handle_but_stays_one():
    rig = Rig(cupboard().opened([0, 0.2, 0]))
    scene, parts = rig.look(), rig.parts()
    stroke = strokes.plan("open", parts[DOOR], parts, Gripper())
    around = Surroundings(stroke, scene)
    before = stroke.pick.backed_off(0.09).position
    assert geometry.Box.of(scene.objects[0]).distance(before) == 0
    others = [geometry.Box.of(x) for x in around.scene.objects if x is not around.item]
    assert min(box.distance(before) for box in others) > 0.05
    for inside in (np.array([1.1, 0, 0.3]), parts[DRAWER].corners[4:].mean(0)):
        assert min(box.distance(inside) for box in others) < 1e-6
    ids = [item.id for item in around.scene.objects]
    assert len(set(ids)) == len(ids) and around.item.id == 1


@pytest.mark.parametrize("label", ["drawer", "door"])
def test_an_episode_is_rewarded_for_the_named_part_alone(label):
    episode = make_opening(1001, label)
    assert episode.reward() == 0 and episode.instruction().endswith(label)
    link = episode.world.piece().links[episode.wanted[0]]
    episode.world.data.joint(f"link{episode.wanted[0]}").qpos[0] = link.travel
    assert episode.reward() == 1 and episode.instruction() is None
    assert make_opening(1001, label, "close").reward() == 0


@pytest.mark.parametrize("view", ["depth", "organised", "cloud"])
def test_a_picture_shows_a_box_where_its_part_is(view):
    piece = cupboard()
    red = (255, 0, 0)
    piece = replace(
        piece,
        solids=tuple(
            s._replace(color=red if s.part == DOOR + 1 else (90, 90, 90)) for s in piece.solids
        ),
    )
    rng = np.random.default_rng(0)
    frame = scans.photograph(piece, scans.facing(piece, rng), rng)[0]
    if view == "organised":
        frame = Frame.from_cloud(frame.xyz, frame.rgb, frame.camera_to_world)
    elif view == "cloud":
        frame = Frame.from_cloud(*scans.surface(piece, rng, 100_000)[:2])
    handle = replace(piece.parts[DOOR + 1], joint=Joint())
    wider = replace(handle, box=replace(handle.box, size=handle.size + 0.03))
    r, g, b = draw(frame, np.zeros(frame.shape, int), parts=[wider]).astype(int).transpose(2, 0, 1)
    painted, drawn = (
        np.argwhere((r > 100) & (g < 30)),
        np.argwhere((g > 120) & (b < g - 80) & (r > g)),
    )
    assert (drawn.min(0) < painted.min(0)).all() and (drawn.max(0) > painted.max(0)).all()
    assert np.abs(drawn.mean(0) - painted.mean(0)).max() < 10


def test_parts_keep_their_parents_and_grasps_in_another_frame():
    parts = parts_of(cupboard(), lambda part: replace(part, grasp=holds.grasp(part)))
    motion = geometry.offset_matrix(np.array([1, 2, 3, 0, 0, 0.7]))
    drawer, handle = geometry.transformed_parts(parts, motion)[:2]
    assert handle.parent is drawer and drawer.grasp is None
    assert isinstance(handle.grasp, Pose)
    assert handle.grasp.position == pytest.approx(holds.grasp(handle).position)
