"""Which object a name means when the labels alone do not say, on rendered scans."""

from dataclasses import replace

import numpy as np
import pytest
from scenes import thing
from test_skills import RECOGNISER, grounder, phrase

from leo_ros import NotFound, segment
from leo_ros.evaluation.segmentation import overlap
from leo_ros.models.leo.query import Query
from leo_ros.perception.colors import name_color
from leo_ros.perception.graph import SceneGraph
from leo_ros.perception.object_map import ObjectMap
from leo_ros.sim.camera import Camera, Model, Texture, placed
from leo_ros.sim.scans import load_scan
from leo_ros.sim.shapes import make_mesh
from leo_ros.sim.tabletop import Tabletop, make_body
from leo_ros.skills.grounding import Grounder
from leo_ros.skills.manipulation import next_action

pytest.importorskip("open3d")

SCANS = ("rubiks_cube", "gelatin_box", "fork", "a_lego_duplo", "power_drill")
CLOSE = Camera(field_of_view=0.9)


def looked_at(frame):
    objects = ObjectMap()
    objects.update(frame)
    return Grounder(SceneGraph(RECOGNISER.label(objects.scene())), RECOGNISER)


@pytest.fixture(scope="module")
def shot(shared_data):
    models = []
    for k, key in enumerate(SCANS):
        scan = load_scan(shared_data / "meshes/ycb" / key / "textured.obj", 0.18)
        spot = (0.4 + 0.2 * (k % 2), 0.11 * (k - 2), scan.size[2] / 2)
        models.append(Model(placed(scan.mesh, spot), scan.texture))
    return CLOSE.shoot(models, (50, 50, 50))


@pytest.fixture(scope="module")
def scans(shot):
    return looked_at(shot[0])


def test_a_fork_is_one_with_its_handle(shot):
    frame, truth = shot
    fork = truth == 1 + SCANS.index("fork")
    assert overlap(segment(frame) * fork, fork.astype(int))[0] > 0.9


@pytest.mark.parametrize(
    ("asked", "key"),
    [
        (phrase("rubiks cube"), "rubiks_cube"),
        (phrase("gelatin box"), "gelatin_box"),
        (phrase("lego duplo"), "a_lego_duplo"),
        (phrase("drill", "cordless"), "power_drill"),
        (phrase("fork", "red"), "fork"),
        (phrase("frok"), "fork"),
        (phrase("dril"), "power_drill"),
    ],
)
def test_a_name_finds_its_best_match(scans, asked, key):
    places = [scans.graph.objects[i].center[1] for i in scans.find(asked)]
    assert places == pytest.approx([0.11 * (SCANS.index(key) - 2)] * len(places), abs=0.07)


@pytest.mark.parametrize(
    "asked", [*map(phrase, ("stapler", "black fedora", "tennis ball")), phrase("fork", "green")]
)
def test_the_best_match_is_not_enough(scans, asked):
    with pytest.raises(NotFound):
        scans.find(asked)


def test_a_colour_word_may_be_a_name_or_part_of_one():
    table = grounder(
        thing("orange", "block", 0.4, 0),
        thing("orange", "orange", 0.5, 0, size=(0.07,) * 3),
        thing("white", "mustard bottle", 0.7, 0, size=(0.08, 0.05, 0.19)),
    )
    assert table.find(phrase("", "orange")).tolist() == [1]
    assert table.find(phrase("one", "orange")).tolist() == [0, 1]
    assert table.find(phrase("bottle", "mustard")).tolist() == [2]


def test_a_thing_of_two_colours_may_be_called_by_the_lesser(scans):
    scene = scans.graph.scene
    darker = replace(scene, objects=tuple(replace(o, color="black") for o in scene.objects))
    found = Grounder(SceneGraph(darker), RECOGNISER).find(phrase("fork", "red"))
    assert found.tolist() == scans.find(phrase("fork")).tolist()


def test_look_alike_vessels_get_their_own_labels():
    bodies = (
        make_body(1, "mug", "blue", (0.115, 0.083, 0.095), (0.45, 0.25), 1.5),
        make_body(2, "cup", "red", (0.07, 0.07, 0.09), (0.45, 0.08)),
        make_body(3, "tray", "yellow", (0.2, 0.16, 0.048), (0.5, -0.2), 0.4),
    )
    seen = looked_at(Camera(noise=0.001).render(Tabletop(bodies))[0]).graph.objects
    assert {f"{o.color} {o.label}" for o in seen} == {"blue mug", "red cup", "yellow tray"}


def test_white_in_half_light_is_not_gray():
    names = [name_color(np.full((9, 3), level, np.uint8)) for level in (190, 135)]
    assert names == ["white", "gray"]


def test_print_finer_than_a_pixel_blends():
    box = placed(make_mesh("box", (0.2, 0.2, 0.02)), (0.47, 0, 0.01))
    noise = np.random.default_rng(0).choice([0, 255], (2000, 2000, 1)).astype("u1").repeat(3, 2)
    model = Model(box, Texture(box.vertices[:, :2] * 4, noise))
    frame, ids = replace(CLOSE, width=160, height=120).shoot([model], (50, 50, 50))
    assert frame.rgb[ids == 1].std() < 0.6 * frame.rgb[ids == 1].mean()


def test_a_colour_that_stands_alone_means_the_same_as_a_name():
    table = grounder(thing("red", "block", 0.5, 0.3), thing("blue", "block", 0.5, 0))
    assert table.find(phrase("blue")).tolist() == table.find(phrase("", "blue")).tolist() == [1]


def test_a_tray_is_a_box_to_pack_even_if_its_hollow_does_not_show():
    full = replace(thing("brown", "box", 0.6, 0, size=(0.3, 0.24, 0.05)), label="tray")
    table = grounder(thing("red", "block", 0.5, 0.3), full)
    assert next_action(Query("put", phrase("block"), phrase("box")), table).destination_id == 2
