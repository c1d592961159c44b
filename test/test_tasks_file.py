"""Tasks files as people write them, and what counts as passing."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from leo_ros import InputError
from leo_ros.evaluation.replay.judge import accepts, judge
from leo_ros.evaluation.replay.regions import Region
from leo_ros.evaluation.replay.tasks import Thresholds, load_tasks, parse_task
from leo_ros.perception.parts import Part
from leo_ros.perception.scene import Scene

MINE = """\
thresholds:
  question: 0.9
tasks:
  - question: Is there a mug?
    at: 10
    answers: [no]
  - object: red mug
    region: {center: [0.5, -0.1, 0], radius: 0.05}
  - instruction: Put the mug in the box.
    pick: {center: [0.5, -0.1], size: [0.1, 0.1]}
  - part: the handle
    box: {center: [1, 0, 1], size: [0.02, 0.1, 0.02]}
  - goal: Find a bed.
    outcome: refused
"""


def load(folder, content):
    (folder / "mine.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_tasks(folder / "mine.yaml")


@pytest.mark.parametrize(
    "saved",
    [
        MINE.replace("\n", " \r\n").encode("utf-8-sig"),
        MINE.encode("utf-16"),
        MINE.replace(" ", "\xa0"),
        MINE.replace("0.9", "90 %").replace("10", "010").replace("0.05", "5e-2"),
        MINE.replace("[no]", "no").replace("-0.1", "\u22120.1").replace("refused", "Refused"),
    ],
)
def test_a_file_means_the_same_however_it_is_typed(tmp_path, saved):
    clean = load(tmp_path, MINE)
    assert (clean.tasks[0].answers, clean.tasks[0].at) == (("no",), 10)
    assert load(tmp_path, saved) == clean


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("answers", "anwsers", r"task 1 \(line 4\): Unknown key 'anwsers'. Did you mean 'answers'"),
        ("- object", "- objekt", r"task 2 \(line 7\).*Did you mean 'object'"),
        ("radius", "raduis", r"Did you mean 'region\.radius'"),
        ("thresholds", "treshold", "Did you mean 'thresholds'"),
        ("tasks", "task", "Did you mean 'tasks'"),
        ("question: 0.9", "questions: 0.9", r"Did you mean 'thresholds\.question'"),
        ("0.9", "90", "from 0 to 1, not '90'"),
        ("at: 10", "at: 1,5", "decimals with a point"),
        ("at: 10", "at: .nan", "'at' must be a number"),
        ("at: 10", "at:", "'at' is empty"),
        ("[0.5, -0.1, 0]", "[0,5, -0,1, 0]", "not 5 numbers"),
        (", radius: 0.05", "", "either 'radius' or 'size'"),
        ("    answers: [no]\n", "", "checks nothing"),
        ("  - object", "    object", "both 'question' and 'object'"),
        ("refused", "refused\n    stop: {center: [0, 0], radius: 1}", "exclude each other"),
        ("size: [0.02, 0.1, 0.02]", "radius: 1", "'box' needs"),
        ("Find a bed.", "x" * 2000, "the limit is 1000"),
        ("thresholds", "version: 2\nthresholds", "version '2'"),
        ("    at", "\tat", "line 5 is not valid YAML.*not tabs"),
        (MINE, "tasks: []", "needs a list"),
        (MINE, "tasks: " + "[" * 5000, "nested too deeply"),
        (MINE, "#" * 1_100_000, "larger than"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_is_named(tmp_path, old, new, message):
    with pytest.raises(InputError, match=rf"mine\.yaml.*{message}"):
        load(tmp_path, MINE.replace(old, new))


def test_like_tasks_get_names_of_their_own(tmp_path):
    tasks = load(tmp_path, "tasks: [object: mug, object: mug, {object: mug, at: 2}]").tasks
    assert [task.name for task in tasks] == ["mug", "mug (2)", "mug @ 2 s"]


def test_what_no_threshold_covers_must_pass():
    assert [Thresholds(question=0.5).of(kind) for kind in ("question", "goal")] == [0.5, 1]
    assert [Thresholds(overall=0.5).of(kind) for kind in ("overall", "goal")] == [0.5, None]


@pytest.mark.parametrize(
    ("expected", "answer", "right"),
    [
        ({"answers": ["three", "4"]}, "3", True),
        ({"answers": "The grey mug."}, "gray mug", True),
        ({"answers": "3"}, "13", False),
        ({"answers": "no"}, "I cannot tell, no.", False),
        ({"mentions": ["red block", "left"]}, "The red block is left of it.", True),
        ({"mentions": "cup"}, "I see a cupboard.", False),
    ],
)
def test_which_answers_are_accepted(expected, answer, right):
    assert accepts(parse_task({"question": "What?", **expected}), answer) == right


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(0, 10**6))
def test_a_point_misses_a_turned_box_by_its_distance(seed):
    rng = np.random.default_rng(seed)
    turn, center, size = Rotation.random(None, rng), rng.normal(size=3), rng.uniform(0.1, 1, 3)
    region = Region(tuple(center), None, tuple(size), tuple(turn.as_quat()))
    inside = rng.uniform(-0.5, 0.5, 3) * size
    assert region.miss(center + turn.apply(inside)) == 0
    inside[1] = size[1] / 2 + 0.25
    assert region.miss(center + turn.apply(inside)) == pytest.approx(0.25)
    assert Region(tuple(center[:2]), 0.1).miss(np.add(center, (0.3, 0, 9))) == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("heights", "right"),
    [((2, 1), True), ((1.05, 2), True), ((1.08, 2), False), ((1, 2, 3), False)],
)
def test_each_box_needs_one_part(heights, right):
    boxes = [{"center": [0, 0, z], "size": [0.1] * 3} for z in (1, 2)]
    parts = [Part("hinge_knob", Region((0, 0, z), None, (0.1,) * 3).box) for z in heights]
    task, agent = (
        parse_task({"part": "knobs", "box": boxes}),
        SimpleNamespace(ground=lambda _: parts),
    )
    assert judge(task, agent, Scene()).passed == right
