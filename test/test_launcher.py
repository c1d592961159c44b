"""The launcher's decisions. A real set-up is what runs these tests."""

import importlib
import os
import re
from pathlib import Path
from types import SimpleNamespace

import pytest

BOOTSTRAP = Path(__file__).parents[1] / "bootstrap"


@pytest.fixture
def launcher(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(BOOTSTRAP)
    module = importlib.import_module("launcher")
    monkeypatch.setattr(module, "ROOT", tmp_path)
    monkeypatch.setattr(module.platform, "machine", lambda: "x86_64")
    for name in ("LEO_ROS_WHEELS", "LEO_PYTHON", "ROS_DISTRO", "AMENT_PREFIX_PATH"):
        monkeypatch.delenv(name, raising=False)
    return module


def prepare(launcher, failing=None, error=KeyboardInterrupt):
    """The steps that a start takes. Only creating the environment runs for real, in part."""
    steps = []

    class Recorded(launcher.Environment):
        def _note(self, name):
            steps.append(name)
            if name == failing:
                raise error

        def _create(self):
            self._clear()
            self._note("create")
            Path(self.python).parent.mkdir(parents=True)
            Path(self.python).touch()

        def _install(self):
            self._note("install")

        def _build(self):
            self._note("build")

    Recorded().prepare()
    return steps


def test_only_what_changed_is_redone(launcher, tmp_path):
    assert prepare(launcher) == ["create", "install", "build"]
    assert prepare(launcher) == []
    (tmp_path / "package.xml").write_text("changed")
    assert prepare(launcher) == ["build"]
    (tmp_path / "pyproject.toml").write_text("changed")
    assert prepare(launcher) == ["install"]


@pytest.mark.parametrize(
    ("failing", "redone"),
    [
        ("create", ["create", "install", "build"]),
        ("install", ["create", "install", "build"]),
        ("build", ["build"]),
    ],
)
def test_an_interrupted_start_recovers(launcher, failing, redone):
    with pytest.raises(KeyboardInterrupt):
        prepare(launcher, failing)
    assert prepare(launcher) == redone


def test_a_failed_download_keeps_what_is_installed(launcher):
    with pytest.raises(launcher.SetupError):
        prepare(launcher, "install", launcher.SetupError)
    assert prepare(launcher) == ["install", "build"]


def test_a_sourced_ros_never_gets_the_wheels(launcher, monkeypatch):
    standalone = launcher.Environment()
    with monkeypatch.context() as nested:
        nested.setattr(os, "environ", standalone.variables())
        assert launcher.Environment().home == standalone.home
    monkeypatch.setenv("ROS_DISTRO", "jazzy")
    monkeypatch.setenv("AMENT_PREFIX_PATH", "/opt/ros/jazzy")
    sourced = launcher.Environment()
    assert standalone.wheels and not sourced.wheels and sourced.home != standalone.home
    assert sourced.variables()["AMENT_PREFIX_PATH"] == f"{sourced.install}:/opt/ros/jazzy"


def test_the_newest_cpu_build_of_torch_is_taken_or_its_lack_is_told(launcher, monkeypatch, capsys):
    environment, asked = launcher.Environment(), []
    monkeypatch.setattr(environment, "_pip", lambda *words: asked.append(words[-1]))
    for versions in ("2.9.0, 2.8.1+cpu.cxx11.abi, 2.8.1+cpu, 2.8.0+cpu", "2.9.0, 2.8.1"):
        listed = SimpleNamespace(stdout=f"torch (2.9.0)\nAvailable versions: {versions}\n")
        monkeypatch.setattr(launcher.subprocess, "run", lambda *_, listed=listed, **__: listed)
        environment._install_cpu_torch()
    assert asked == ["torch==2.8.1+cpu"]
    assert capsys.readouterr().err.count("no CPU build") == 1


def test_a_user_is_told_the_install_line(launcher, monkeypatch):
    system = launcher.system
    monkeypatch.setattr(system.os, "geteuid", lambda: 1000)
    monkeypatch.setitem(system.OPEN3D_LIBRARIES, "libabsent.so.9", "libabsent9")
    missing = system.missing_packages(system.find_python(False), compilers=False, open3d=True)
    with pytest.raises(system.SetupError, match=r"sudo apt-get install .*libabsent9"):
        system.install(missing)


def test_every_ros_wheel_is_pinned_and_hashed():
    text = re.sub(r"#.*\n|\\\n", "", (BOOTSTRAP / "ros-wheels.txt").read_text())
    pinned = r"ros-[\w-]+==[\d.]+(\s+--hash=sha256:[0-9a-f]{64})+"
    assert text and all(re.fullmatch(pinned, line) for line in text.splitlines())
