"""The closed loop on a scripted arm: what moves, what does not, and how each goal ends."""

import threading
from dataclasses import replace

import numpy as np
import pytest
from scenes import TABLE, scene_of, thing
from test_skills import RECOGNISER, phrase

from leo_ros.models.leo.query import Query
from leo_ros.perception.graph import SceneGraph
from leo_ros.perception.oriented import Pose
from leo_ros.skills.arm import Code, Failure, Workspace
from leo_ros.skills.grounding import Grounder
from leo_ros.skills.loop import Manipulator
from leo_ros.skills.task import Task
from leo_ros.skills.tools import Spatula, Suction

BOWL = phrase("bowl", "green")
QUERIES = {
    "all": Query("put", phrase("blocks", "red", quantity="all"), BOWL),
    "one": Query("put", phrase("block", "red", quantity="any"), BOWL),
    "farthest": Query("put", phrase("block", relation="farthest"), BOWL),
    "pick": Query("pick", phrase("block", "blue")),
    "absent": Query("put", phrase("banana"), BOWL),
    "ambiguous": Query("put", phrase("block"), BOWL),
}
CARRYING = ["attach", "lift", "move", "place", "detach"]


class Cell:
    """An arm, its camera and its planner. Objects go exactly where they are carried."""

    frame_id, tool = "world", Suction()
    workspace = Workspace((0.2, -0.6, TABLE), (1.0, 0.6, 0))

    def __init__(self, **options):
        blocks = [("red", 0.4, 0.3), ("red", 0.8, 0.3), ("blue", 0.4, -0.3)]
        bowl = thing("green", "bowl", 0.6, 0, size=(0.2, 0.2, 0.06))
        scene = scene_of(RECOGNISER, bowl, *(thing(c, "block", x, y) for c, x, y in blocks))
        self.objects = {item.id: item for item in scene.objects}
        self.scene = replace(scene, frame_id="world")
        self.tip, self.held, self.attached, self.load = np.zeros(3), None, None, None
        self.time = self.motions = self.misses = self.age = 0
        self.frozen = self.fault = self.renumber = False
        self.plan, self.travelled = lambda: None, []
        options = {"execute": True} | options
        self.robot = Manipulator(self, self, self.look, lambda: self.time, **options)

    def task(self, text, scene, conversation, tool):
        return Task(QUERIES[text], Grounder(SceneGraph(scene), RECOGNISER), tool)

    def look(self, labelled):
        stamp = 0 if self.frozen else self.time - self.age
        return replace(self.scene, objects=tuple(self.objects.values()), stamp=stamp)

    def shift(self, id, by):
        item = self.objects[id]
        self.objects[id] = replace(item, center=item.center + by, points=item.points + by)

    def pose(self):
        return Pose(self.tip, np.array([1.0, 0, 0, 0]))

    def prepare(self, scene, legs, load):
        self.legs = legs
        self.plan()
        if any(np.hypot(*leg.pose.position[:2]) > 0.9 for leg in legs):
            raise Failure(Code.UNREACHABLE, "too far")

    def move(self, pose, halt, straight=False):
        self.travelled.append((pose, straight, self.attached is not None))
        if self.fault:
            raise Failure(Code.ARM_FAULT, "protective stop")
        if self.held:
            self.shift(self.held, pose.position - self.tip)
        self.tip, self.time, self.motions = pose.position, self.time + 0.1, self.motions + 1

    def slide(self, pose, halt, guarded=False):
        self.move(pose, halt, True)

    def park(self, halt):
        self.motions += 1

    def grasp(self, load):
        self.load = load
        self.misses -= 1
        if self.misses < 0:
            self.held = min(
                self.objects, key=lambda i: np.abs(self.objects[i].center - self.tip).sum()
            )

    def release(self, width):
        if self.held and self.renumber:
            self.objects[self.held + 10] = replace(self.objects.pop(self.held), id=self.held + 10)
        self.held = None

    def holding(self):
        return self.held is not None

    def attach(self):
        self.attached = self.load.item.id

    def detach(self):
        self.attached = self.load = None

    def in_bowl(self):
        inside = (i for i, o in self.objects.items() if np.hypot(*o.center[:2] - (0.6, 0)) < 0.1)
        return sorted(i % 10 for i in inside if i != 1)


def at(stage, do):
    """Feedback that calls `do` the first time that the stage begins."""
    left = [do]
    return lambda feedback: feedback.stage == stage and left and left.pop()()


@pytest.mark.parametrize("renumber", [False, True])
@pytest.mark.parametrize(("text", "ids"), [("all", [2, 3]), ("one", [2]), ("farthest", [3])])
def test_only_what_was_meant_is_moved(text, ids, renumber):
    cell = Cell()
    cell.renumber = renumber
    result = cell.robot.run(text)
    assert (result.code, len(result.actions), cell.in_bowl()) == (Code.DONE, len(ids), ids)


def test_feedback_names_each_stage():
    stages = []
    Cell().robot.run("one", lambda feedback: stages.append(feedback.stage))
    looking = ["look", "decide"]
    assert stages == [*looking, "approach", "grasp", *CARRYING, "retreat", "park", *looking]


@pytest.mark.parametrize(("misses", "code"), [(2, Code.DONE), (3, Code.MISSED)])
def test_a_miss_is_tried_again_at_another_spot(misses, code):
    cell = Cell()
    cell.misses = misses
    result = cell.robot.run("one")
    assert (result.code, result.holding) == (code, None)
    assert len({tuple(action.pick.position) for action in result.actions}) == 3


@pytest.mark.parametrize("stage", ["move", "retreat"])
def test_the_object_that_fell_is_the_one_fetched_again(stage):
    cell = Cell()

    def fall():
        cell.held = None
        cell.shift(2, (0.8, -0.2, TABLE + 0.02) - cell.objects[2].center)
        cell.objects[12] = replace(cell.objects.pop(2), id=12)

    result = cell.robot.run("one", at(stage, fall))
    assert (result.code, len(result.actions), cell.in_bowl()) == (Code.DONE, 2, [2])


@pytest.mark.parametrize(
    ("text", "change", "code"),
    [
        ("absent", lambda cell: None, Code.NOT_FOUND),
        ("ambiguous", lambda cell: None, Code.AMBIGUOUS),
        ("one", lambda cell: setattr(cell, "age", 6), Code.STALE_SCENE),
        ("one", lambda cell: setattr(cell, "age", -6), Code.STALE_SCENE),
        ("one", lambda cell: setattr(cell, "frame_id", "base"), Code.WRONG_FRAME),
        ("one", lambda cell: setattr(cell, "tool", Spatula()), Code.NO_GRIP),
        ("one", lambda cell: setattr(cell, "held", 4), Code.HOLDING),
        ("one", lambda cell: cell.shift(1, np.array([0, 0.7, 0])), Code.OUTSIDE_WORKSPACE),
        ("one", lambda cell: cell.shift(1, np.array([0.35, 0, 0])), Code.UNREACHABLE),
        ("one", lambda cell: cell.robot.stop(), Code.STOPPED),
    ],
)
def test_nothing_moves(text, change, code):
    cell = Cell()
    change(cell)
    result = cell.robot.run(text)
    assert (result.code, result.actions, cell.motions) == (code, (), 0)
    assert result.message


def test_by_default_a_goal_is_only_planned():
    cell = Cell()
    result = Manipulator(cell, cell, cell.look, lambda: cell.time).run("one")
    assert (result.code, len(result.actions), cell.motions) == (Code.PLANNED, 1, 0)


def test_a_view_from_before_the_last_motion_is_stale():
    cell = Cell()
    cell.frozen = True
    result = cell.robot.run("all")
    assert (result.code, len(result.actions)) == (Code.STALE_SCENE, 1)


@pytest.mark.parametrize("text", ["one", "pick"])
def test_the_arm_checks_the_very_legs_that_it_then_travels(text):
    cell = Cell()
    cell.robot.run(text)
    assert cell.travelled == [(leg.pose, leg.straight, leg.loaded) for leg in cell.legs]


@pytest.mark.parametrize(
    ("shifts", "code", "ids"), [(0, Code.DONE, [2]), (1, Code.DONE, [2]), (9, Code.STALE_SCENE, [])]
)
def test_a_plan_that_outlasts_its_view_is_checked_against_a_new_one(shifts, code, ids):
    cell, left = Cell(), [np.array([0, 0.05, 0])] * shifts

    def plan_slowly():
        cell.time += 6
        cell.shift(2, left.pop() if left else 0)

    cell.plan = plan_slowly
    result = cell.robot.run("one")
    assert (result.code, cell.in_bowl(), bool(cell.motions)) == (code, ids, bool(ids))
    for action in result.actions:
        assert action.pick.position[1] == pytest.approx(0.3 + 0.05 * shifts, abs=0.01)


def test_a_destination_that_is_taken_away_ends_the_goal():
    cell = Cell()
    result = cell.robot.run("all", at("park", lambda: cell.objects.pop(1)))
    assert (result.code, len(result.actions)) == (Code.NOT_FOUND, 1)


def test_the_step_limit_holds():
    assert Cell().robot.run("all", max_steps=1).code == Code.STEP_LIMIT


def test_a_second_goal_is_refused_while_one_runs():
    cell, codes = Cell(), []
    cell.robot.run("one", at("lift", lambda: codes.append(cell.robot.run("all").code)))
    assert (codes, cell.in_bowl()) == ([Code.BUSY], [2])


@pytest.mark.parametrize("code", [Code.CANCELLED, Code.STOPPED, Code.ARM_FAULT])
@pytest.mark.parametrize("stage", CARRYING[:-1])
def test_an_interruption_neither_drops_nor_forgets_the_load(stage, code):
    cell, cancel, motions = Cell(), threading.Event(), []
    home = cell.objects[2].center

    def interrupt():
        motions.append(cell.motions)
        cell.fault = code == Code.ARM_FAULT
        {Code.CANCELLED: cancel.set, Code.STOPPED: cell.robot.stop}.get(code, bool)()

    result = cell.robot.run("one", at(stage, interrupt), cancel)
    assert (result.code, result.holding.id, cell.held, cell.attached) == (code, 2, 2, 2)
    cell.fault = False
    cell.robot.resume()
    assert cell.robot.run("all").code == Code.HOLDING
    assert motions == [cell.motions]
    assert cell.robot.put_back().code == Code.DONE
    assert (cell.robot.holding, cell.held, cell.attached) == (None, None, None)
    assert cell.objects[2].center == pytest.approx(home)


def test_a_load_is_not_put_back_on_something_else():
    cell = Cell()
    home = cell.objects[4].center
    assert cell.robot.run("pick").holding.id == 4
    cell.shift(2, home - cell.objects[2].center)
    motions = cell.motions
    assert (cell.robot.put_back().code, cell.held, cell.motions) == (Code.OCCUPIED, 4, motions)


def test_a_load_that_someone_takes_is_forgotten():
    cell = Cell()
    cell.robot.run("pick")
    cell.held = None
    assert cell.robot.run("one").code == Code.DONE


def test_an_object_that_keeps_falling_out_is_given_up():
    cell = Cell()
    home = cell.objects[2].center

    def roll_back(feedback):
        if feedback.stage == "park":
            cell.shift(2, home - cell.objects[2].center)

    result = cell.robot.run("one", roll_back)
    assert (result.code, len(result.actions)) == (Code.NO_PROGRESS, 3)


@pytest.mark.parametrize("tool", [Suction(), Suction(travel=0.012)])
def test_a_cup_is_sent_its_travel_past_the_surface(tool):
    cell = Cell(execute=False)
    cell.tool = tool
    (action,) = cell.robot.run(next(iter(QUERIES))).actions
    assert action.pick.position[2] - cell.legs[1].pose.position[2] == pytest.approx(tool.travel)
