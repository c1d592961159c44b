"""The readers, on small files written in each dataset's format."""

import pickle
import shutil
from dataclasses import replace

import numpy as np
import pytest
from dataset_fixtures import LONG, SCAN, put, room
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from scipy.spatial.transform import Rotation

from leo_ros.errors import InputError
from leo_ros.models.leo import actions, inputs, sequence
from leo_ros.models.leo.config import LeoConfig
from leo_ros.models.shapellm import boxes
from leo_ros_training.datasets import catalog, files, language, scans
from leo_ros_training.datasets.samples import SceneSample, arranged

pytest_plugins = ["dataset_fixtures", "model_fixtures"]
pytestmark = pytest.mark.usefixtures("model_cache")


@pytest.fixture
def read(data_folder):
    return lambda name, split="train", **options: catalog.load(name, data_folder, split, **options)


def ids(sample):
    return [item.id for item in sample.objects]


def test_a_whole_folder_is_ready_and_an_empty_one_says_where_to_get_each_set(
    command, data_folder, tmp_path
):
    code, found = command("data", data_folder)
    assert [x for x in found if x["state"] != "ready"] == [] and code == 0
    assert {x["dataset"] for x in found} == set(catalog.DATASETS)
    code, found = command("data", tmp_path)
    assert code == 1 and all(x["state"] == "missing" and "https://" in x["message"] for x in found)
    assert "Did you mean 'scanqa'" in command("data", tmp_path, "ScanQA")[1]["message"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [("[{", "not valid JSON"), ([{}], "'scene_id' is missing"), ([], "no samples")],
)
def test_a_damaged_index_is_named(tmp_path, content, cause):
    put(tmp_path / "annotations/instruction/scanqa/ScanQA_v1.0_train.json", content)
    finding = next(catalog.check(tmp_path, ["scanqa"]))
    assert finding.state == "unusable" and cause in finding.message


def test_real_scanqa_records_are_read_and_their_scans_missed(shared_data, tmp_path):
    (folder := tmp_path / "annotations/instruction/scanqa").mkdir(parents=True)
    shutil.copy(shared_data / "rooms/scanqa/questions.json", folder / "ScanQA_v1.0_val.json")
    samples = catalog.load("scanqa", tmp_path, "val")
    assert len(samples) == 3278 and samples.rows[0][0].answers == ("dark brown", "brown")
    with pytest.raises(files.Missing, match=r"scene0011_00.pth and 47 more.*alignment.zip"):
        samples.complete()


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("name", ["a.pth", "a.npy", "a.pkl"])
def test_pickled_code_is_never_run(tmp_path, name):
    with pytest.raises(InputError, match="pickled code"):
        files.read_data(put(tmp_path / name, {"xyz": Touches(tmp_path / "ran")}))
    assert not (tmp_path / "ran").exists()


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    arrays.arrays(st.sampled_from(["f2", ">f4", "u1", "i8", "?"]), arrays.array_shapes(min_side=0)),
    st.sampled_from([2, 3, 4, 5, "pth", "npy"]),
)
def test_pickled_arrays_come_back_as_they_were(tmp_path_factory, array, form):
    value, path = {"x": [array.T, np.float32(2)]}, tmp_path_factory.getbasetemp() / f"x.{form}"
    put(path, value) if isinstance(form, str) else path.write_bytes(pickle.dumps(value, form))
    back, number = files.read_data(path)["x"]
    np.testing.assert_array_equal(np.asarray(back), array.T)
    assert number == 2


def test_a_scan_becomes_the_models_input(read):
    sample = pickle.loads(pickle.dumps(read("scanqa")))[0]
    assert (ids(sample), sample.relevant) == ([0, 1, 2, 3], (3,))
    assert sample.answers == ("dark brown", "brown")
    clouds, places = inputs.scene_objects(sample.scene, np.eye(4), LeoConfig())
    assert clouds.shape == (4, 1024, 6) and clouds[0, 0, 3:5].tolist() == [1, -1]
    assert places[3].tolist() == [6.5, 0.5, 0.5, 1, 1, 1]


def test_proposals_take_the_place_of_true_objects(read):
    assert len(read("scan2cap")) == 3
    found, unfound = read("scan2cap", "val", proposals=True)
    assert (found.id, ids(found), found.target) == (f"{SCAN}|1|x", [0, 2, 3], 2)
    assert unfound.target is None


def test_only_the_published_order_looks_at_the_annotation():
    xyz, rgb, instance = room(70)
    objects = scans.segmented(xyz, rgb, ((i, instance == i) for i in range(70)))
    sample, rng = SceneSample("", "", objects=objects, relevant=(69, 5)), np.random.default_rng(0)
    assert ids(arranged(sample, 60, rng)) == list(range(60))
    assert ids(arranged(sample, 60, rng, "published"))[:3] == [69, 5, 0]
    assert 69 in ids(arranged(sample, 60, rng, "train"))
    assert sorted(ids(arranged(replace(sample, action="stop"), 60, rng, "train"))) == [*range(60)]
    captioned = arranged(replace(sample, target=69), 60, rng)
    assert ids(captioned) == list(range(10, 70)) and 138 <= captioned.pose[0] <= 139


def test_the_agent_turns_with_its_scan_and_the_cache_stays_as_it_was(read):
    sample = read("sqa3d")[0]
    assert sample.instruction == "What is behind you ?"
    assert sample.situations[0] == f"{sequence.SITUATED} You are facing your tv ."
    assert sample.pose[:3] == pytest.approx([3.5, 1.5, 0.5])
    assert Rotation.from_quat(sample.pose[3:]).apply([1, 0, 0]) == pytest.approx(
        [0, -1, 0], abs=1e-6
    )

    def seen(x):
        centres = [item.center for item in sorted(x.objects, key=lambda item: item.id)]
        return Rotation.from_quat(x.pose[3:]).inv().apply(centres - x.pose[:3])

    before, rng = seen(sample), np.random.default_rng(0)
    turned = [arranged(read("sqa3d")[0], 60, rng, "train") for _ in range(12)]
    assert len({tuple(x.pose[:2].round()) for x in turned}) == 4
    assert all(np.allclose(seen(x), before, atol=1e-5) for x in [*turned, read("sqa3d")[0]])


def test_captions_dialogues_and_plans(read):
    assert (len(read("cap3d")), len(read("cap3d", "val"))) == (2, 1000)
    assert read("cap3d")[0].answers == ("a cup, red",)
    assert (read("nr3d")[0].target, read("3rscan-objects")[0].target) == (2, 3)
    parts = [x.answers[0] for x in read("scanscribe")]
    assert len(parts) == 2 and max(map(len, parts)) <= language.LONGEST
    assert parts[0] + parts[1].removeprefix("It is a chair.") == LONG
    whole = read("3rscan-scenes", "val")[0]
    assert (whole.answers, whole.relevant, ids(whole)) == ((LONG,), (4, 2), [1, 2, 3, 4])
    assert read("3rscan-questions")[0].relevant == (4,)
    assert read("3rscan-plans")[0].instruction == "Plan for the task: tidy up"
    _, last = read("3rscan-dialogues")
    assert (last.history, last.instruction, last.answers) == ((("0", "1"),), "2", ("3",))


def test_demonstrations_carry_their_history(read):
    step = read("objnav", "val")[1]
    assert step.id.startswith("17DRP5sb8fy") and "find bed" in step.instruction
    assert (step.past, step.action) == (("stop", "stop", "stop", "left"), "forward")
    assert step.image[0, 0].tolist() == [9, 0, 0] and step.objects[1].colors.min() == 255
    # Stored at (1, 2, 3) with y up, and turned to look along +z.
    assert step.pose[:3].tolist() == [1, -3, 2]
    heading = Rotation.from_quat(step.pose[3:]).apply([1, 0, 0])
    assert heading == pytest.approx([0, -1, 0], abs=1e-6)
    first, done = read("cliport")
    assert "000100-" in first.id and first.instruction == done.instruction
    assert np.allclose(first.action, [(0.3, 0.1, 0), (0.5, 0, np.pi / 2)])
    assert done.past[-1] == first.action and done.action == first.past[0] == (actions.NOWHERE,) * 2


def test_cliports_index_follows_its_files(data_folder, tmp_path):
    folder = "annotations/instruction/cliport"
    shutil.copytree(data_folder / folder, tmp_path / folder)
    assert len(catalog.load("cliport", tmp_path)) == 2
    put(tmp_path / folder / "demos/packing/000100-000001.pkl", [{}] * 3)
    assert len(catalog.load("cliport", tmp_path)) == 3


def test_shapes_and_their_teachers(read):
    unnamed, other = read("openshape")
    assert (len(unnamed.image_features), len(other.image_features)) == (13, 12)
    assert [x[:, 0].tolist() for x in unnamed.text_features] == [[2], [3, 4]]
    assert [x[:, 0].tolist() for x in other.text_features] == [[1], [2], [3, 4]]
    assert [x.label for x in read("openshape-lvis", "test")] == [1, 0]
    assert read("openshape-modelnet40", "test")[0].colors[0] == pytest.approx([0.4] * 3)
    assert read("openshape-scanobjectnn", "test")[0].category == "bed"
    assert read("scanobjectnn-hardest")[0].category == "chair"
    ball = read("modelnet40")[1]
    assert (ball.category, ball.colors) == ("ball", None)
    assert np.linalg.norm(ball.points, axis=1).max() == pytest.approx(1)


def test_instructions_and_part_boxes_are_in_the_clouds_frame(read):
    plain, turned = read("shapellm-general")
    assert plain.turns == (("What?", "A ball."),)
    assert turned.points == pytest.approx(plain.points[:, [1, 0, 2]] * (1, -1, 1), abs=1e-6)
    (lid,) = read("gapartnet-assets", "all")
    assert boxes.parse(lid.turns[0][1]) == pytest.approx(lid.boxes, abs=0.006)
    assert lid.boxes[0].max(0) == pytest.approx(lid.points.max(0), abs=0.01)
