"""Profiles as people write them."""

import pytest

from leo_ros.errors import InputError
from leo_ros.profiles import load_profile, shipped

MINE = """\
base: jetson
acting: runs/tuned
runtime:
  device: cuda
scene_model:
  llm: /models/vicuna
  beams: 1
object_model: null
"""


def test_shipped_profiles():
    assert shipped() == ["jetson", "nano", "nano-tokens", "workstation"]
    jetson, nano, _, workstation = map(load_profile, shipped())
    assert nano.scene_model is nano.object_model is None
    assert (jetson.scene_model.bits, workstation.scene_model.bits) == (4, 16)
    assert jetson.object_model.encoder == workstation.object_model.encoder
    assert jetson.runtime.device == "gpu" and jetson.acting == nano.acting


@pytest.mark.parametrize(
    "saved",
    [
        MINE.encode(),
        MINE.replace("\n", " \r\n").encode("utf-8-sig"),
        MINE.encode("utf-16"),
        MINE.replace("cuda", "CUDA").replace(": 1", ': "1"').encode(),
    ],
)
def test_a_file_changes_its_base(tmp_path, saved):
    (tmp_path / "mine.yaml").write_bytes(saved)
    profile = load_profile(tmp_path / "mine.yaml")
    assert (profile.name, profile.acting) == ("mine", tmp_path / "runs/tuned")
    assert (profile.runtime.device, profile.object_model) == ("cuda", None)
    leo = profile.scene_model
    assert (leo.llm, leo.beams, leo.bits) == ("/models/vicuna", 1, 4)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("beams", "beam", r"'scene_model\.beam'\. Did you mean 'scene_model\.beams'"),
        ("runtime", "runtimes", "Did you mean 'runtime'"),
        ("cuda", "cdua", r"runtime\.device 'cdua'\. Did you mean 'cuda'"),
        ("jetson", "jetsn", "Did you mean 'jetson'"),
        ("beams: 1", "beams: 0", "whole number"),
        ("beams: 1", "bits: 3", "Choose from: 32, 16, 8, 4"),
        ("beams: 1", "tasks: [answer, fly]", "tasks 'fly'"),
        ("beams: 1", "llm: other", "line 7 repeats 'llm'"),
        ("base: jetson", "version: 2", "version '2'"),
        ("base: jetson\n", "", r"'scene_model\.checkpoint' is missing"),
        ("  device", "\tdevice", "line 4"),
        ("device: cuda", "device:cuda", "'runtime' needs indented"),
        ("runs/tuned", "!!python/name:os.getcwd", "line 2"),
        ("runs/tuned", "", "'acting' is empty"),
        (MINE, "", "key: value"),
        (MINE, "#" * 200_000, "larger than"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_is_named(tmp_path, old, new, message):
    (tmp_path / "mine.yaml").write_text(MINE.replace(old, new))
    with pytest.raises(InputError, match=rf"(?s)mine\.yaml.*{message}"):
        load_profile(str(tmp_path / "mine.yaml"))


def test_an_unknown_name_gets_the_nearest():
    with pytest.raises(InputError, match="Did you mean 'workstation'"):
        load_profile("Workstaton")
