import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGES = {"leo_ros": "leo_ros", "training": "leo_ros_training"}


def test_the_wheel_holds_every_source_weight_and_data_file(tmp_path):
    source = tmp_path / "source"
    for folder in PACKAGES:
        shutil.copytree(
            ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__")
        )
    expected = {
        str(Path(name) / path.relative_to(source / folder))
        for folder, name in PACKAGES.items()
        for path in (source / folder).rglob("[!.]*")
        if path.is_file()
    }
    for path in filter(Path.is_file, ROOT.iterdir()):
        shutil.copy(path, source)
    command = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", tmp_path, source]
    subprocess.run(command, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        names = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert names == expected
    assert any(name.endswith(".safetensors") for name in names)
