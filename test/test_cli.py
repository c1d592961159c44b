import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from leo_ros import InputError
from leo_ros.cli import bench, suites
from leo_ros.cli.main import COMMANDS, main
from leo_ros.sim.camera import Camera
from leo_ros.sim.tabletop import demo_scene

LEO = [sys.executable, "-m", "leo_ros.cli"]
BODIES = {f"{body.color} {body.category}": body for body in demo_scene().bodies}


@pytest.fixture(scope="module")
def tabletop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("frame")
    frame, _ = Camera(noise=0.001).render(demo_scene())
    Image.fromarray(frame.rgb).save(folder / "color.png")
    Image.fromarray(np.rint(frame.depth * 1000).astype(np.uint16)).save(folder / "depth.png")
    (fx, _, cx), (_, fy, cy), _ = frame.K.tolist()
    pose = frame.camera_to_world.tolist()
    meta = {"fx": fx, "fy": fy, "cx": cx, "cy": cy, "camera_to_world": pose}
    (folder / "frame.json").write_text(json.dumps(meta))
    return folder


@pytest.fixture
def leo(capsys):
    """Runs a command with --json, and gives its exit code and its value."""

    def run(*words):
        code = main([*map(str, words), "--json"])
        return code, json.loads(capsys.readouterr().out)

    return run


def test_no_help_text_imports_a_heavy_library():
    code = f"""
import contextlib, sys
from leo_ros.cli.main import main
for words in [[], *([name] for name in {list(COMMANDS)})]:
    with contextlib.suppress(SystemExit):
        main([*words, "--help"])
assert not {{"numpy", "torch", "rclpy"}} & set(sys.modules)
"""
    output = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True).stdout
    assert output.count(b"usage: leo") == len(COMMANDS) + 1


def test_the_manual_lists_exactly_the_commands():
    page = (Path(__file__).parents[1] / "docs" / "cli.md").read_text()
    assert set(re.findall(r"^\| `leo (\w+)", page, re.MULTILINE)) == set(COMMANDS)


def test_run_passes_words_and_the_exit_code_through():
    command = [*LEO, "run", "sh", "-c", 'printf "%s|" "$@"; exit 7', "sh", "--json", "$HOME b"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (7, "--json|$HOME b|")


def test_segment(leo, tabletop, tmp_path):
    code, value = leo("segment", tabletop, "--out", tmp_path / "objects.png")
    assert (code, value["frame_id"]) == (0, "world")
    centres = np.array([thing["center"] for thing in value["objects"]])
    for body in BODIES.values():
        assert np.linalg.norm(centres - body.position, axis=1).min() < 0.03
    assert Image.open(tmp_path / "objects.png").size == (640, 480)


def test_act(leo, tabletop):
    code, action = leo("act", tabletop, "put the red block in the green bowl")
    assert (code, action["primitive"]) == (0, "pick_place")
    for pose, name in ((action["pick"], "red block"), (action["place"], "green bowl")):
        assert pose["position"][:2] == pytest.approx(BODIES[name].position[:2], abs=0.04)
    code, failure = leo("act", tabletop, "put the banana in the green bowl")
    assert (code, failure["error"]) == (3, "NotFound")


def test_ask_and_chat_agree_and_a_bad_line_does_not_end_the_chat(leo, tabletop, monkeypatch):
    question = "How many bowls are there?"
    code, answer = leo("ask", tabletop, question)
    assert (code, len(answer["object_ids"])) == (0, 2)
    (tabletop / "lines").write_text(f"{'x' * 100_000}\r\n\r\n{question}\r\n", "utf-8-sig")
    with (tabletop / "lines").open() as lines:
        monkeypatch.setattr(sys, "stdin", lines)
        code, (refused, answered) = leo("chat", tabletop)
    assert (code, refused["error"], answered) == (0, "InputError", {"question": question, **answer})


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["segment", "absent.pcd"], "no such file"),
        (["ask", ".", " "], "empty"),
        (["eval", "echo", "--seed", "1"], "echo takes no --seed"),
        (["eval", "echo", "--data", "absent"], "no such folder"),
    ],
)
def test_unusable_input_exits_with_2(leo, monkeypatch, words, cause):
    monkeypatch.setitem(suites.EVALS, "echo", f"{__name__}:echo")
    code, failure = leo(*words)
    assert (code, failure["error"]) == (2, "InputError")
    assert cause in failure["message"]


def echo(data, episodes=1):
    print("progress")
    return {"episodes": np.float32(episodes), "files": len(list(data.iterdir())), "none": np.nan}


def test_eval_passes_its_options_and_prints_strict_json(leo, monkeypatch, tmp_path):
    monkeypatch.setitem(suites.EVALS, "echo", f"{__name__}:echo")
    monkeypatch.setenv("LEO_DATA", str(tmp_path))
    assert leo("eval", "echo", "--episodes", 3) == (0, {"episodes": 3, "files": 0, "none": None})


def absent():
    raise InputError("it needs ROS")


def crash():
    os._exit(1)


def other(data=None, seed=0):
    os.write(1, b"a library's chatter")
    return {"seed": seed, "has_data": data is not None}


@pytest.mark.parametrize(("bad", "status"), [("absent", 0), ("crash", 1)])
def test_a_benchmark_that_cannot_run_stops_no_other(monkeypatch, capfd, tmp_path, bad, status):
    rows = {name: f"{Path(__file__).stem}:{name}" for name in (bad, "echo", "other")}
    monkeypatch.setattr(bench, "BENCHES", rows | {"slow": "never:imported"})
    monkeypatch.setattr(bench, "ON_REQUEST", ("slow",))
    monkeypatch.setenv("LEO_DATA", str(tmp_path / "nowhere"))
    assert main(["bench", "--json", "--seed", "7"]) == status
    out, err = capfd.readouterr()
    assert json.loads(out) == {"seed": 7, "has_data": 0}
    assert f"{bad} is left out" in err and "echo needs the public recordings" in err


def test_every_suite_names_a_function():
    for row in (suites.EVALS | suites.BENCHES).values():
        module, name = row.replace("leo_ros_training", "training").split(":")
        source = Path(__file__).parents[1].joinpath(*module.split("."))
        source = source / "__init__.py" if source.is_dir() else source.with_suffix(".py")
        assert re.search(rf"^(def {name}\(|{name} = partial\()", source.read_text(), re.MULTILINE)


@pytest.mark.ros
def test_demo(leo, tmp_path):
    pytest.importorskip("leo_ros.msg", reason="needs ROS 2 and the built package: use ./leo test")
    code, value = leo("demo", "--out", tmp_path / "demo.png")
    assert code == 0, value
    names = {thing["id"]: f"{thing['color']} {thing['label']}" for thing in value["objects"]}
    assert {names[id] for id in value["answer"]["object_ids"]} == {"green bowl", "yellow bowl"}
    assert names[value["action"]["destination_id"]] == "green bowl"
    assert Image.open(tmp_path / "demo.png").height > 480
    assert (value["steps"], Image.open(tmp_path / "demo.gif").n_frames > 30) == (1, True)
