"""leo export [ENCODER...]"""

from __future__ import annotations

import argparse
import shutil
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from leo_ros.cli.common import Output, add_profile
from leo_ros.errors import InputError, ModelError

if TYPE_CHECKING:
    from leo_ros.models.export import Graph
    from leo_ros.models.runtime import RuntimeSettings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", metavar="ENCODER", nargs="*", help="default: all of the profile's")
    add_profile(parser)
    parser.add_argument(
        "--out", type=Path, default=Path("leo-onnx"), metavar="DIR", help="default: leo-onnx"
    )
    parser.add_argument("--convnext", metavar="FILE", help="also export this timm ConvNeXt")
    parser.add_argument("--recon", metavar="FILE", help="also export this ReCon++")


def run(args: argparse.Namespace) -> Output:
    from leo_ros.models.graphs import graphs
    from leo_ros.profiles import load_profile

    profile = load_profile(args.profile)
    loaders = graphs(profile, args.convnext, args.recon)
    folders = {name: args.out.expanduser() / name for name in args.names or loaders}
    for name, folder in folders.items():
        if name not in loaders:
            raise InputError(f"no encoder {name!r}; this profile has {', '.join(loaders)}")
        if folder.exists() and not (folder / "graph.json").is_file():
            raise InputError(f"{folder} exists and is not an export; choose another --out")
    results = {}
    for name, folder in folders.items():
        print(f"Exporting {name}", file=sys.stderr)
        results[name] = _export(loaders[name](), folder, profile.runtime)
    rows = [
        f"{name:14} error {r['error']:.1e} on {r['provider']} {r['precision']}  {r['path']}"
        for name, r in results.items()
    ]
    return Output(results, "\n".join(rows))


def _export(graph: Graph, folder: Path, settings: RuntimeSettings) -> dict[str, Any]:
    """Also runs it on the profile's device, which leaves a TensorRT engine for the nodes."""
    from leo_ros.models import export, runtime

    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".draft-") as draft:
        error = export.write(graph, Path(draft))
        shutil.copytree(draft, folder, copy_function=shutil.move, dirs_exist_ok=True)
    folder.chmod(folder.parent.stat().st_mode)
    result = {"path": str(folder / "model.onnx"), "provider": runtime.CPU, "precision": "fp32"}
    try:
        on_gpu = runtime.providers(settings)[0] != runtime.CPU
    except ModelError as lacking:
        print(f"Checked on the CPU only. {lacking}", file=sys.stderr)
        on_gpu = False
    if on_gpu:
        session = runtime.Session(folder, settings)
        result |= {"provider": session.provider, "precision": session.precision}
        if (error := session.error()) > runtime.FP16_TOLERANCE:
            raise ModelError(f"{folder} differs from torch by {error:.2g} on {session.provider}.")
    return result | {"error": error}
