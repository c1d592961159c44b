"""The papers' metrics, and their suites on small checkpoints and small datasets."""

import json
import os
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from dataset_fixtures import blob
from model_fixtures import CUBE
from scipy.spatial.transform import Rotation

from leo_ros.cli.main import main
from leo_ros.models.leo import released as released_leo
from leo_ros.models.shapellm import released as released_shape
from leo_ros_training.datasets.shapes import shape
from leo_ros_training.metrics import objects, shapes, text

pytest_plugins = ["dataset_fixtures", "model_fixtures"]

LOADERS = [
    (released_leo, "load"),
    (released_shape, "load"),
    (shapes, "_encoder"),
    (text, "similarity"),
]


@pytest.fixture(scope="module")
def loaded_once():
    with pytest.MonkeyPatch.context() as patch:
        for module, name in LOADERS:
            patch.setattr(module, name, cache(getattr(module, name)))
        patch.setattr(objects, "NEW_TOKENS", 8)
        yield


@pytest.fixture
def score(command, data_folder, small_profile, model_cache, loaded_once, monkeypatch):
    """Without METEOR, whose Java process takes long to start."""
    monkeypatch.setattr(text, "shutil", SimpleNamespace(which=lambda _: None))

    def run(*words):
        code, figures = command("eval", *words, "--data", data_folder, "--profile", small_profile)
        assert code == 0, figures
        return figures

    return run


@pytest.mark.parametrize(
    ("raw", "clean"),
    [
        ("  The  TV, on the letf. ", "TV, on left"),
        ("2 chairs at 3 o' clock", "two chairs at three o'clock"),
        ("None", "zero"),
        ("a mat2, 21 or 23, backwards", "mat, 21 or twenty-three, backward"),
    ],
)
def test_answers_are_normalised(raw, clean):
    assert text.normalised(raw) == clean


@pytest.mark.parametrize(
    ("answer", "blind", "published"),
    [
        ("dark brown", (True, True), (True, True)),
        ("brown", (True, True), (False, True)),
        ("darkbrown wood", (False, True), (False, True)),
        ("", (False, False), (False, True)),
        ("red", (False, False), (False, False)),
    ],
)
def test_exact_match_has_the_authors_quirks_only_when_asked(answer, blind, published):
    assert text.matches(answer, ["dark brown", "brown"]) == blind
    assert text.matches(answer, ["dark brown", "brown"], published=True) == published


@pytest.mark.skipif(not os.environ.get("LEO_METEOR"), reason="slow: set LEO_METEOR=1, with Java")
def test_meteor_survives_line_breaks_and_empty_answers():
    figures = text.NGrams()(["1. sweep\n2. mop ||| it", ""], [["1. sweep 2. mop it"], ["a bed"]])
    assert 0.3 < figures["meteor"] < 1


def test_leo_answers_each_kind_of_sample(score):
    assert score("sqa3d").keys() >= {"exact", "refined", "refined_what", "refined_paper"}
    figures = score("3rscan-dialogues", "--episodes", 1)
    assert figures["samples"] == 1 and -1 < figures["similarity"] < 0.9


def test_questions_are_scored_beside_the_paper(
    score, monkeypatch, capsys, data_folder, small_profile
):
    first = []

    def answer(_, question, scene, *__):
        first.append(scene.objects[0].id)
        return "Brown." if "colour" in question else "two chairs"

    monkeypatch.setattr(released_leo.ReleasedLeo, "in_scan", answer)
    figures = score("scanqa", "--masks", "truth")
    assert (figures["exact"], figures["refined"], figures["refined_paper"]) == (0.5, 1, 0.366)
    assert score("scanqa", "--masks", "truth", "--protocol", "published")["exact"] == 0
    assert first == [0, 0, 3, 3]
    main(["eval", "scanqa", "--data", str(data_folder), "--profile", str(small_profile)])
    assert capsys.readouterr().out.splitlines()[1].split() == ["refined", "1", "paper", "0.366"]


def test_scan2cap_gives_no_caption_to_an_object_that_no_proposal_found(score, monkeypatch):
    caption = "this is a red chair. it is by the wall."
    monkeypatch.setattr(released_leo.ReleasedLeo, "in_scan", lambda *_: caption)
    figures = score("scan2cap")
    # The first is perfect. The second is "sos eos", with 2 of the reference's 7 words.
    missed = (1 + 1.2**2) * (2 / 7) / (2 / 7 + 1.2**2)
    assert figures["rouge_l"] == pytest.approx((1 + missed) / 2)
    assert figures["cider"] == pytest.approx(5) and figures["cider_paper"] == 0.684
    assert text.similarity()(["a couch"], ["a sofa"]) > text.similarity()(["a tap"], ["a sofa"])


def test_classification(score):
    # One cloud under each of 15 labels: whatever the weights, k of them are in the top k.
    figures = score("zero-shot")
    assert [figures[f"top_{k}"] for k in (1, 3, 5)] == pytest.approx([1 / 15, 3 / 15, 5 / 15])
    assert score("zero-shot", "--variant", "lvis")["top_1_paper"] == 0.537
    assert score("linear-probe") == {"accuracy": 1, "samples": 2}
    figures = score("few-shot", "--episodes", 1)
    assert (figures["10_way_20_shot"], figures["10_way_20_shot_paper"]) == (1, 0.965)


def test_part_boxes(score):
    """The small checkpoint always says CUBE."""
    for protocol in ("blind", "published"):
        figures = score("gapartnet-questions", "--protocol", protocol)
        assert [figures[x] for x in ("box", "toilet", "accuracy", "samples")] == [0.75, 0, 0.375, 3]
    assert objects.box_accuracy(json.dumps(CUBE) * 2, np.array([CUBE])) == 0.5
    assert objects.box_accuracy("[[1, 2", np.array([CUBE])) == 0


def test_mm_vet_averages_the_judges_valid_marks(score, server):
    marks = {"truth 0": iter(["-5", "80", "150", "60.", "70", "70", "**70**"])}
    fixed = {"truth 1": "I cannot say", "truth 2": "10"}

    def reply(content):
        reference = json.loads(content)["reference"]
        return next(marks[reference]) if reference in marks else fixed.get(reference, "100")

    server.reply = reply
    figures = score("mm-vet", "--judge", "mock", "--server", server.url)
    assert [figures[x] for x in ("knowledge", "spatial", "total")] == pytest.approx([0.7, 0.1, 0.4])
    assert (figures["unmarked"], figures["total_paper"]) == (1, 0.474)


def test_the_corruptions_of_mm_vet():
    xyz, rng = blob(1, 2000), np.random.default_rng(0)
    ball = shape("", xyz / np.linalg.norm(xyz, axis=1, keepdims=True), np.ones_like(xyz))
    front, jittered, turned = (objects.corrupted(ball, x, rng) for x in objects.VARIANTS[1:])
    assert 600 < len(front.points) == len(front.colors) and front.points[:, 0].max() < 0.1
    assert np.std(jittered.points - ball.points) == pytest.approx(0.01, rel=0.05)
    turn, error = Rotation.align_vectors(turned.points, ball.points)
    assert error < 0.01 and 0 < np.abs(turn.as_euler("xyz", degrees=True)).max() <= 30


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["scanqa"], "nano has none"),
        (["scanqa", "--protocol", "paper"], "Unknown protocol"),
        (["scanqa", "--profile", "workstation"], "annotations.zip"),
        (["mm-vet"], "needs --judge"),
    ],
)
def test_a_suite_refuses_before_it_loads_a_model(command, tmp_path, words, cause):
    code, failure = command("eval", *words, "--data", tmp_path)
    assert code == 2 and cause in failure["message"]
