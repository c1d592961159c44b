"""`leo replay` on a simulated tabletop, from the command line to the browser."""

import io
import json
import os
import re
import shutil
import subprocess
import tracemalloc
from contextlib import redirect_stdout
from dataclasses import replace
from html import unescape
from xml.etree import ElementTree

import numpy as np
import pytest
import sensor_messages as build
import yaml
from safetensors.numpy import load_file

import leo_ros.agent
from leo_ros.cli.main import main
from leo_ros.evaluation.replay.exhibits import Exhibits
from leo_ros.evaluation.replay.report import Curve, page
from leo_ros.evaluation.replay.session import Session
from leo_ros.evaluation.replay.tasks import TasksFile, load_tasks
from leo_ros.perception.graph import SceneGraph
from leo_ros.sensors.playback import Playback
from leo_ros.sensors.recorder import Recorder
from leo_ros.sim.camera import Camera
from leo_ros.sim.house import make_house
from leo_ros.sim.tabletop import demo_scene
from leo_ros_training import readings, recordings, tuning

BODIES = {f"{body.color} {body.category}": body for body in demo_scene().bodies}
MARKUP = """</script><b id="planted">"&amp;'<img src=x onerror=document.title='planted'>{{ 6*7 }}"""
PUT = "Put the red block in the green bowl."


def near(name):
    return {"center": BODIES[name].position[:2].tolist(), "radius": 0.04}


PASSING = [
    {"object": "red block", "region": near("red block"), "at": 0},
    {"object": "red block", "count": 0},
    {"question": "Is there a red block?", "answers": ["yes"], "at": 0.9},
    {"question": "Is there a red block?", "answers": ["no"], "at": 2},
    {"instruction": PUT, "pick": near("red block"), "place": near("green bowl"), "at": 0.5},
    {"instruction": PUT, "outcome": "refused"},
]
FAILING = [
    {"object": "red bowl", "region": near("green bowl")},
    {"instruction": PUT, "pick": near("red block"), "place": near("red block"), "at": 0.6},
    {"question": f"Is there a {MARKUP}\x01?", "answers": [MARKUP]},
    {"object": "bowl", "at": 60},
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """In the bag, the red block is taken away after one second of two."""
    folder, scene = tmp_path_factory.mktemp("replay"), demo_scene()
    later = replace(scene, bodies=[b for b in scene.bodies if b.id != BODIES["red block"].id])
    frames = [Camera().render(each)[0] for each in (scene, later)]
    depth, color = f"/{MARKUP}/depth/image", f"/{MARKUP}/color/image"
    records = [
        (f"{t[:-5]}camera_info", build.info(frames[0].K, (480, 640)), 9) for t in (depth, color)
    ]
    pose = frames[0].camera_to_world
    turn = build.Rotation.from_matrix(pose[:3, :3]).as_rotvec()
    records.append(("/tf_static", build.tf("world", "optical", pose[:3, 3], turn), 9))
    for n in range(11):
        frame, t = frames[n >= 5], 9 + n / 5
        records.append((color, build.image(frame.rgb, "rgb8", t), t))
        records.append((depth, build.image(frame.depth, "32FC1", t), t))
    build.write_bag(folder / "bag", records)
    for name, content in {
        "all": {"tasks": PASSING + FAILING},
        "lenient": {"tasks": PASSING + FAILING, "thresholds": {"overall": 0.6}},
    }.items():
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(content))
    return folder


@pytest.fixture(scope="module")
def leo(folder, loaded):
    """Runs a command in the folder. The models are loaded once, for all the runs."""

    def run(words):
        loaded.reset()
        with pytest.MonkeyPatch.context() as patch, redirect_stdout(io.StringIO()) as output:
            patch.setattr(leo_ros.agent, "Agent", lambda profile: loaded)
            patch.setattr(tuning, "Agent", lambda profile: loaded)
            patch.setattr(loaded, "recogniser", loaded.recogniser)  # Tuning replaces it.
            patch.chdir(folder)
            return main([*words.split(), "--json"]), json.loads(output.getvalue())

    return run


@pytest.fixture(scope="module")
def first(leo):
    outputs = "--report r.html --results r.json --junit r.xml --samples samples"
    return leo(f"replay bag --tasks all.yaml {outputs}")


def test_each_task_is_judged_at_its_time(first, folder):
    code, results = first
    assert [task["status"] for task in results["tasks"]] == ["passed"] * 6 + ["failed"] * 4
    assert [task["frame_time"] for task in results["tasks"][:4]] == [0, 2, 0.8, 2]
    assert "holds the green bowl" in results["tasks"][6]["got"]
    assert results["tasks"][9]["got"] == "the recording ends at 2.0 s"
    assert code == 1 and results == json.loads((folder / "r.json").read_text())
    cases = ElementTree.parse(folder / "r.xml").findall("testsuite/testcase")
    assert [case.find("failure") is None for case in cases] == [True] * 6 + [False] * 4
    assert MARKUP in cases[8].get("name")


def test_a_second_run_gives_the_same_and_thresholds_set_the_status(first, leo):
    code, results = leo("replay bag --tasks lenient.yaml --baseline r.json")
    assert code == 0 and results["comparison"]["changes"] == []
    assert all(results[key] == first[1][key] for key in ("tasks", "objects", "frames"))


def test_a_regression_fails_a_run_that_meets_its_thresholds(first, leo, folder):
    better = json.loads((folder / "r.json").read_text())
    better["tasks"][6]["status"] = "passed"
    (folder / "better.json").write_text(json.dumps(better))
    code, results = leo("replay bag --tasks lenient.yaml --baseline better.json")
    assert (code, results["scores"]["overall"]["met"]) == (1, True)
    for files, expected in (("better.json r.json", "regressed"), ("r.json better.json", "fixed")):
        code, comparison = leo(f"compare {files}")
        assert [(x["name"], x["change"]) for x in comparison["changes"]] == [("red bowl", expected)]
        assert code == (expected == "regressed")


def test_a_starting_file_passes_and_keeps_the_part_that_was_played(leo, folder):
    assert leo("replay bag --end 0.3 --write-tasks start.yaml")[0] == 0
    code, results = leo("replay bag --tasks start.yaml")
    assert code == 0 and results["scores"].keys() == {
        "overall",
        "object",
        "question",
        "instruction",
    }
    assert {task["text"] for task in results["tasks"] if task["kind"] == "object"} == {*BODIES}
    uncommented = re.sub(r"(?m)^# (?=-| )", "", (folder / "start.yaml").read_text())
    (folder / "start.yaml").write_text(uncommented)
    assert {"part", "goal"} < {task.kind for task in load_tasks(folder / "start.yaml").tasks}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("replay bag --write-tasks all.yaml", "exists"),
        ("replay bag --tasks all.yaml --baseline r.json --results r.json", "replace the baseline"),
        ("replay bag --tasks all.yaml --publish", "scores nothing"),
        ("replay bag --junit j.xml", "needs --tasks"),
        ("replay bag --start 5", "2.0 s long"),
        ("replay bag --tasks early.yaml --start 1.9", "no task lies"),
        ("replay bag --tasks early.yaml --world-frame none", "in the frame 'world', the map in"),
        ("compare all.yaml r.json", "does not hold"),
    ],
)
def test_what_would_mislead_or_overwrite_is_refused(leo, folder, words, cause):
    (folder / "early.yaml").write_text("frame: world\ntasks: [{object: bowl, at: 0}]")
    code, failure = leo(words)
    assert code == 2 and cause in failure["message"]


def test_a_recorded_drive_gives_goals(leo, folder, capsys):
    words = ["simulate", "house", "--seed", "1001", "--json", "--bag", str(folder / "drive")]
    assert main(words) == 0
    drive = json.loads(capsys.readouterr().out)
    beds = [body for body in make_house(1001).bodies if body.category == "bed"]
    reached = min(beds, key=lambda body: body.distance(np.array(drive["pose"][:2])))
    bed = {"center": reached.bounds.mean(axis=0)[:2].tolist(), "radius": 0.5}
    tasks = [
        {"goal": "Go to the bed.", "target": bed, "stop": bed | {"radius": 2.5}},
        {"goal": "Go to the giraffe.", "outcome": "refused"},
        {"goal": "Go to the bed.", "target": bed, "stop": bed},
        {"goal": "Go to the bed.", "target": bed, "at": 0},
    ]
    (folder / "goals.yaml").write_text(yaml.safe_dump({"tasks": tasks}))
    _, results = leo("replay drive --tasks goals.yaml")
    assert [task["status"] for task in results["tasks"]] == ["passed"] * 2 + ["failed"] * 2


def test_samples_teach_only_readings_that_pass(first, folder, agent):
    samples = list(recordings.load(folder / "samples", agent))
    assert {task for task, _ in samples} == {*load_tasks(folder / "all.yaml").tasks[:9]}
    right, wrong = ((t, SceneGraph(s)) for t, s in samples if t.text == PUT and not t.outcome)
    assert readings.explain(*wrong, agent) is None
    task, graph = right
    odd = replace(task, instruction="Paint the green bowl with the red block")
    with pytest.raises(leo_ros.InputError):
        agent.act(odd.text, graph.scene)
    query = readings.explain(odd, graph, agent).sentence.query
    assert (query.intent, str(query.thing.terms[0])) == ("put", "red block")


def test_tuning_starts_from_the_shipped_weights(first, folder, agent, leo):
    assert leo("train nano-tune --samples samples --steps 1 --out tuned")[0] == 0
    before, after = (
        load_file(at / "nano.safetensors") for at in (agent.profile.acting, folder / "tuned")
    )
    moved = {name: float(abs(after[name].astype("f") - before[name]).max()) for name in before}
    assert 0 < max(moved.values()) < 0.01
    assert not any(change for name, change in moved.items() if "pointnet" in name)


def test_a_bag_ten_times_as_long_needs_no_more_memory(tmp_path, agent):
    frame, peaks = Camera(width=160, height=120).render(demo_scene())[0], []
    for count in (2, 30, 300):
        with Recorder(bag := tmp_path / str(len(peaks))) as recorder:
            for n in range(count):
                recorder.write(replace(frame, stamp=n / 10))
        agent.reset()
        tracemalloc.start()
        with Playback(bag, rate=0.5) as playback:
            Session(agent, playback, TasksFile(), [Exhibits(())]).run()
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 1.5e6  # Its frames would take 26 MB more.


PROBE = """<script>
const picture = () => (draw(), canvas.toDataURL());
const send = (type, x, y) => {
  const { left, top } = canvas.getBoundingClientRect();
  canvas.dispatchEvent(new PointerEvent(type, { clientX: left + x, clientY: top + y, buttons: 1 }));
};
const start = picture();
send("pointerdown", 200, 200), send("pointermove", 260, 200), send("pointerup", 260, 200);
const turned = picture() !== start;
document.querySelector("#task-5 button").click(), $("top").click(), draw();
const [u, v] = project(state.objects.find((thing) => thing.title === "red block").center, 0);
send("pointerdown", u, v), send("pointerup", u, v);
onload = () => document.body.dataset.found = JSON.stringify({
  turned, clicked: $("readout").value, title: document.title, text: document.body.innerText,
  planted: document.querySelectorAll("#planted, img[src=x]").length,
  pictures: [...document.images].map((image) => image.naturalWidth),
  order: [...document.querySelectorAll(".task .badge")].map((badge) => badge.textContent),
  fetched: performance.getEntriesByType("resource").length,
});
</script>"""


def test_the_report_in_a_browser(first, folder, tmp_path):
    browser = next(filter(None, map(shutil.which, ["chromium", "google-chrome"])), None)
    if not browser:
        pytest.skip("neither chromium nor google-chrome is installed")
    (file := tmp_path / "moved.html").write_text(
        (folder / "r.html").read_text("utf-8") + PROBE, "utf-8"
    )
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync --window-size=1280,900 --dump-dom"
    ) + " --no-sandbox" * (os.geteuid() == 0)
    command = [browser, *flags.split(), f"--user-data-dir={tmp_path}/profile", file.as_uri()]
    dom = subprocess.run(command, capture_output=True, timeout=300, encoding="utf-8").stdout
    found = json.loads(unescape(re.search('<body data-found="(.*?)"', dom)[1]))
    assert (found["planted"], found["fetched"], found["title"]) == (0, 0, "bag · leo_ros")
    assert f"/{MARKUP}/depth/image" in found["text"] and f"Is there a {MARKUP}" in found["text"]
    assert found["order"] == ["failed"] * 4 + ["passed"] * 6
    assert found["pictures"] == [640] * 10 and found["turned"]
    clicked = yaml.safe_load(found["clicked"])["center"]
    assert np.linalg.norm(clicked - BODIES["red block"].position) < 0.035


def test_markup_is_escaped_without_a_browser_too(first, folder):
    curves = [Curve(MARKUP, MARKUP, np.array([0, 1]), [1, 0.5], MARKUP)]
    for html in ((folder / "r.html").read_text("utf-8"), page(MARKUP, curves, {MARKUP: MARKUP})):
        assert "<b id" not in html and "<img src=x" not in html and MARKUP in unescape(html)
