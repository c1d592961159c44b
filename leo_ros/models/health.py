"""Checks of the machine and of a profile's files. Nothing is downloaded, and no model is loaded.

Each returns what it found, and raises a `LeoError` that says what to do if that is a fault.
"""

from __future__ import annotations

from contextlib import suppress
from importlib import metadata

import torch

from leo_ros.errors import ModelError
from leo_ros.models import checkpoints, clip_text, hardware, llm, runtime, siglip
from leo_ros.models.leo import nano_weights
from leo_ros.models.leo import released as leo
from leo_ros.models.shapellm import released as shapellm
from leo_ros.models.sources import any_member, locate
from leo_ros.models.specs import HUB, LeoSpec, Profile, ShapeSpec


class Notice(ModelError):
    """Not a fault: something that first use will put right, or that is optional."""


def gpu(profile: Profile) -> str:
    place = llm.placement(profile.runtime, 32, torch.float32)
    name = hardware.gpu_name()
    if name and not torch.cuda.is_available() and profile.runtime.device != "cpu":
        raise Notice(f"{name} is idle: torch {torch.__version__} cannot use it")
    free = llm.memory_free(place.device) / llm.GB
    return f"{name or 'none'}; the LLM runs on {place.device.type}, with {free:.1f} GB free"


def providers(profile: Profile) -> str:
    import onnxruntime

    if len(set(metadata.packages_distributions().get("onnxruntime", ()))) > 1:
        raise ModelError(
            "onnxruntime and onnxruntime-gpu overwrite each other. Uninstall both, then install "
            "onnxruntime-gpu alone."
        )
    names = runtime.providers(profile.runtime)
    found = f"ONNX Runtime {onnxruntime.__version__}: {', '.join(names)}"
    if names[0] == runtime.CUDA and profile.runtime.device != "cuda":
        raise Notice(f"{found}; TensorRT 10 was not found")
    return found


def nano(profile: Profile) -> str:
    weights = checkpoints.read(str(profile.acting / nano_weights.FILE))
    return f"{profile.acting}, {len(weights)} tensors"


def sources(profile: Profile) -> dict[str, str]:
    """Each file or folder that the profile names, by its key there."""
    base = nano_weights.NanoConfig()
    found = {
        "SigLIP": f"{HUB}{siglip.NAME}@{siglip.REVISION}/model.safetensors",
        "nano's LLM": f"{HUB}{base.base}@{base.revision}/model.safetensors",
    }
    for part in ("scene_model", "object_model"):
        fields = vars(spec) if (spec := getattr(profile, part)) else {}
        found |= {f"{part}.{key}": x for key, x in fields.items() if isinstance(x, str)}
    return found


def present(source: str) -> str:
    try:
        with suppress(ModelError):
            if (path := locate(source, download=False)).is_file():
                return str(path)
        names = (*checkpoints.FOLDER_FILES, clip_text.FILE)
        if not source.startswith(HUB):
            locate(source)
        path = any_member(source, names, download=False)
        shards = checkpoints.read_json(path).get("weight_map", {}) if path.suffix == ".json" else {}
        return str(locate(source, path.name, *set(shards.values()), download=False))
    except ModelError as error:
        if source.startswith(HUB):
            raise Notice(f"{source} is not here yet; first use downloads it") from error
        raise


def memory(profile: Profile, spec: LeoSpec | ShapeSpec) -> str:
    source = spec.llm if isinstance(spec, LeoSpec) else spec.checkpoint
    place = llm.placement(profile.runtime, spec.bits, torch.float16)
    present(f"{source}/config.json")
    needed = leo.memory_needed(spec) if isinstance(spec, LeoSpec) else shapellm.memory_needed(spec)
    llm.require_memory(source, needed, place)
    return f"needs {needed / llm.GB:.1f} GB in {spec.bits} bits"
