"""The manual's links resolve, its commands parse, and its Python examples run."""

import ast
import re
import shlex
from pathlib import Path
from urllib.parse import unquote

import pytest
import yaml
from markdown_it import MarkdownIt

import leo_ros
from leo_ros.cli.main import _parse
from leo_ros.evaluation.replay.tasks import load_tasks
from leo_ros.nodes.description import describe, describe_arm, describe_panda
from leo_ros.profiles import load_profile
from leo_ros.sensors.recorder import Recorder
from leo_ros.sim.camera import Camera
from leo_ros.sim.openings import chest
from leo_ros.sim.tabletop import demo_scene
from leo_ros_training import recipes
from leo_ros_training.papers.overrides import resolve

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
LAUNCH_ONLY = ("namespace", "use_sim_time", "rviz", "enclaves")
NOT_RUN = {"models.md": "7B weights", "datasets.md": "the datasets", "ros.md": "running nodes"}
"""What these pages' examples need. Only their imports are run."""
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def tokens(page, *kinds):
    blocks = MarkdownIt().enable("table").parse(page.read_text())
    return [x for block in blocks for x in (block, *(block.children or ())) if x.type in kinds]


def fenced(page, language):
    return [block.content for block in tokens(page, "fence") if block.info == language]


def anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)", re.sub(r"(?s)```.*?```", "", page.read_text()))
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def commands(page, *start):
    """The words after `start` of each command, and whether it is whole, as those in a block are."""
    blocks = "".join(fenced(page, "sh")).replace("\\\n", " ")
    lines = [(line, True) for line in re.split(r"\n|;|&&", blocks)]
    for line, whole in lines + [(x.content, False) for x in tokens(page, "code_inline")]:
        if found := re.search(
            rf"(?:^\s*|\./|-m |run ){' '.join(start)}(?:_ros\.cli)? (.*?)(?: [>|] |$)", line
        ):
            yield [word for word in shlex.split(found[1], comments=True) if word != "..."], whole


@each_page
def test_links_resolve(page):
    for link in tokens(page, "link_open", "image"):
        address = unquote(link.attrs.get("href") or link.attrs["src"])
        if not re.match(r"https?:", address):
            name, _, anchor = address.partition("#")
            assert (target := page.parent / name if name else page).exists(), address
            assert not anchor or anchor in anchors(target), address


def test_every_page_is_linked_to():
    linked = {
        x.attrs["href"].partition("#")[0] for page in PAGES for x in tokens(page, "link_open")
    }
    assert {page.name for page in ROOT.glob("docs/*.md")} <= {Path(x).name for x in linked}


def parsed(words, whole, capsys):
    """A command that is named in a sentence may leave out what it needs."""
    try:
        return _parse(words)
    except SystemExit:
        complaint = capsys.readouterr().err.splitlines()[-1]
    assert not whole and re.search("are required|expected .*argument", complaint), words
    return parsed([*words, "1"], whole, capsys) if re.search("required: [A-Z]", complaint) else None


@each_page
def test_leo_commands_parse(page, capsys):
    for words, whole in commands(page, "leo"):
        if not whole and re.search(r"SUITE|RECIPE|TASK|COMMAND|\[", " ".join(words)):
            continue
        if not whole and words[1:] in ([], ["--help"]):
            with pytest.raises(SystemExit, match="0"):
                _parse([words[0], "--help"])
            continue
        args = parsed([re.sub("^[NS]$", "1", word) for word in words], whole, capsys)
        if getattr(args, "recipe", None) and recipes.known(args.recipe) in recipes.RECIPES:
            named = ",".join(getattr(args, "with") or ()).replace(",", " ").split()
            resolve(args.recipe, None, named, None, args.set or ())


@each_page
def test_launch_commands_describe_nodes(page):
    for (file, *words), whole in commands(page, "ros2 launch leo_ros"):
        assert (ROOT / "launch" / file).exists()
        given = dict(word.split(":=") for word in words)
        given = {name: value for name, value in given.items() if name not in LAUNCH_ONLY}
        given |= {"sensor": "real"} if "sensor" in given else {}  # In place of the reader's file.
        if file == "agent.launch.py":
            assert describe(given)
        elif file == "panda_sim.launch.py":
            assert describe_panda(given)
        elif whole:
            assert describe_arm(given.pop("robot"), given)


@each_page
def test_requests_have_their_interfaces_fields(page):
    source = "".join(path.read_text() for path in ROOT.glob("leo_ros/nodes/*.py"))
    for words, _ in [
        *commands(page, "ros2 service call"),
        *commands(page, "ros2 action send_goal"),
    ]:
        name, kind, *request = (word for word in words if word != "--feedback")
        package, folder, interface = kind.split("/")
        if package == "leo_ros":
            assert f'{interface}, "{name[name.index("leo/") :]}"' in source
            fields = (ROOT / folder / f"{interface}.{folder}").read_text().partition("---")[0]
            for field in yaml.safe_load(request[0]) if request else ():
                assert re.search(rf"(?m)^\S+ {field}\b", fields)


@pytest.mark.parametrize(("name", "load"), [("replay", load_tasks), ("profiles", load_profile)])
def test_example_files_load(name, load, tmp_path):
    (file := tmp_path / "example.yaml").write_text(fenced(ROOT / "docs" / f"{name}.md", "yaml")[0])
    assert load(file)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """A folder in which `recording` is a bag of the demo's table."""
    with Recorder((folder := tmp_path_factory.mktemp("manual")) / "recording") as recorder:
        recorder.write(Camera().render(demo_scene())[0])
    return folder


@pytest.mark.parametrize("page", [x for x in PAGES if fenced(x, "python")], ids=lambda x: x.name)
def test_python_examples_run(page, agent, recorded, monkeypatch, tmp_path):
    """Each `Agent` is the shared one. It is shown a chest of drawers before it looks for parts."""
    monkeypatch.setattr(leo_ros, "Agent", lambda profile="nano": agent.reset() or agent)
    monkeypatch.chdir(tmp_path)
    Path("recording").symlink_to(recorded / "recording")
    names = {"agent": agent}
    for statement in ast.parse("".join(fenced(page, "python"))).body:
        source = ast.unparse(statement)
        if page.name in NOT_RUN and not isinstance(statement, ast.Import | ast.ImportFrom):
            continue
        if "leo_ros.nodes" in source:
            pytest.importorskip("leo_ros.msg", reason="needs ROS, and the built messages")
        if "agent.ground(" in source:
            agent.reset()
            episode = chest()
            agent.observe(episode.world.render(episode.camera)[0])
        exec(source, names)
