"""Each way of saving time, against the plain way."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial import Delaunay
from scipy.spatial.transform import Rotation

from leo_ros.models.leo import encoders, inputs
from leo_ros.models.leo.config import PointNetConfig
from leo_ros.models.leo.folded import FoldedPointNet
from leo_ros.models.leo.pointnet import PointNet
from leo_ros.perception import graph
from leo_ros.perception.graph import SceneGraph
from leo_ros.perception.vocabulary import vocabulary
from leo_ros.sim import layouts
from leo_ros.skills.check import checked, may_pass, needs_wording
from leo_ros.skills.facts import Facts


def test_a_spot_is_surrounded_when_it_lies_in_the_convex_hull():
    rng = np.random.default_rng(0)
    for _ in range(50):
        points, spots = rng.integers(-4, 5, (7, 2)).astype(float), rng.integers(-4, 5, (30, 2))
        expected = Delaunay(points).find_simplex(spots, tol=1e-9) >= 0
        assert [graph.surround(points, *map(float, spot)) for spot in spots] == expected.tolist()


@torch.inference_mode()
def test_the_folded_pointnet_on_cut_balls_is_the_plain_one():
    torch.manual_seed(0)
    config = PointNetConfig(128, (16, 8), (0.3, 0.6), (16, 16), ((8, 24), (8, 8, 16), (16, 8)))
    plain = PointNet(config).eval()
    for norm in (x for x in plain.modules() if isinstance(x, torch.nn.BatchNorm1d)):
        for values in (norm.weight, norm.bias, norm.running_mean):
            values.normal_()

    grouped = inputs.group(torch.rand(5, 128, 6).numpy() * 2 - 1, config)
    expected = plain(*map(torch.from_numpy, grouped))
    cut = encoders.cut_balls(*grouped)
    torch.testing.assert_close(FoldedPointNet(plain)(*map(torch.from_numpy, cut)), expected)
    assert all(balls.shape[2] < 16 for balls in cut[2::2])


def test_only_changed_objects_are_encoded_again(agent, monkeypatch):
    rng, nano = np.random.default_rng(1000), agent.nano
    scene = layouts.imagine(rng, agent.recogniser, list(vocabulary().sizes), 6).scene
    first, *others = scene.objects
    recoloured = replace(scene, objects=(*others, replace(first, colors=255 - first.colors)))
    moved, turned = np.eye(4), np.eye(4)
    moved[:3, 3], turned[:3, :3] = (0.1, 0.2, 0), Rotation.from_euler("z", 1).as_matrix()
    counts, encode = [], nano.encoders.objects
    monkeypatch.setattr(nano.encoders, "objects", lambda x: counts.append(len(x)) or encode(x))
    scenes = [scene, recoloured, *(replace(recoloured, viewpoint=x) for x in (moved, turned))]
    reused = [nano.see(SceneGraph(each), agent.recogniser) for each in scenes]
    assert counts == [6, 1, 0, 6]
    for each, context in zip(scenes, reused, strict=True):
        nano.forget()
        fresh = nano.see(SceneGraph(each), agent.recogniser)
        torch.testing.assert_close(context.tokens, fresh.tokens, atol=1e-4, rtol=0)
        assert context.prompt == fresh.prompt


@pytest.mark.parametrize(
    ("answer", "passes"),
    [
        ("The red bowl is 15 cm away.", True),
        ("A red bowl, not far: 15 cm.", True),
        ("The blue bowl is 15 cm away.", False),
        ("The red bowl is 150 cm away.", False),
    ],
)
def test_only_an_answer_that_the_check_would_replace_is_given_up(answer, passes):
    facts = Facts([], "The red bowl is 15 cm away.")
    assert (checked(answer, facts) == answer) == passes
    assert all(may_pass(answer[:end], facts) for end in range(len(answer) + 1)) == passes


def test_only_a_bare_list_of_claims_needs_no_wording():
    statements = ["red", "2 red bowls, blue mug and green block", "about 15 cm", "I see no mug."]
    assert [needs_wording(Facts([], x)) for x in statements] == [False, False, True, True]
