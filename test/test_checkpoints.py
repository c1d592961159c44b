"""Loading is strict, names what is wrong, and runs no pickled code."""

import json
import os
import shutil
from dataclasses import replace

import pytest
import safetensors.torch
import torch
from parity_vectors import keys
from transformers import LlamaConfig

from leo_ros.errors import ModelError
from leo_ros.models import catalog, checkpoints, llm, sources
from leo_ros.models.hardware import NotEnoughMemory
from leo_ros.models.leo import loading as leo_loading
from leo_ros.models.shapellm import config as sizes
from leo_ros.models.shapellm import encoder, loading
from leo_ros.models.shapellm.recon import Recon
from leo_ros.profiles import load_profile

pytest_plugins = ["model_fixtures"]

META = llm.Placement(torch.device("meta"), torch.float16, 16)
LEO, SHAPE = keys("leo"), keys("shapellm")["released"]
VICUNA = LlamaConfig()
VICUNA_KEYS = {
    key: shape
    for key, shape in SHAPE["shapellm_7B"]["keys"].items()
    if not key.startswith((loading.PROJECTOR, loading.ENCODER_COPY))
}


def empty(shapes):
    return {key: torch.empty(shape, device="meta") for key, shape in shapes.items()}


def load_leo(trained, source):
    leo_loading.trained_parts(VICUNA, trained, source)
    return leo_loading.merged_llm(VICUNA, empty(VICUNA_KEYS), trained, META, source)


def load_shapellm(name):
    config = LlamaConfig(**SHAPE[name]["config"])
    return lambda stored, source: loading.projector_and_llm(config, stored, META, source)


RELEASED = {
    "align.pth": (LEO["released"]["align.pth"], load_leo),
    "pointnet": (LEO["released"]["pointnetpp_vil3dref.pth"], leo_loading.pointnet),
    "convnext": (LEO["image_backbone"], leo_loading.image_encoder),
    **{name: (SHAPE[name], encoder.recon) for name in ("reconpp_large", "reconpp_base")},
    **{name: (SHAPE[name], load_shapellm(name)) for name in ("shapellm_7B", "shapellm_13B")},
}


@pytest.mark.parametrize("name", RELEASED)
def test_parity_of_released_keys_and_shapes(name):
    """The loaders allow nothing more or less than they expect, so a load proves equality."""
    listed, load = RELEASED[name]
    stored = empty(listed["keys"])
    load(stored, name)
    key = next(key for key in reversed(stored) if not key.startswith("head."))
    with pytest.raises(ModelError, match=f"{name}.* 1 missing"):
        load({k: x for k, x in stored.items() if k != key}, name)
    with pytest.raises(ModelError, match=r"1 unexpected \(surplus.weight"):
        load(stored | empty({"surplus.weight": [1]}), name)
    with pytest.raises(ModelError, match=r"1 of the wrong shape .* is \[3, 3\], not"):
        load(stored | empty({key: [3, 3]}), name)


@pytest.mark.parametrize("config", [sizes.SMALL, sizes.BASE, sizes.LARGE])
def test_recon_size_is_told_from_the_file(config):
    with torch.device("meta"):
        assert encoder.recon(Recon(config).state_dict(), "file").config == config


@pytest.fixture
def root(small_profile, tmp_path, model_cache):
    """The small checkpoints, to break. Replace a file; never write into one."""
    return shutil.copytree(small_profile.parent, tmp_path / "copy", copy_function=os.link)


def rewrite(path, change):
    data = change(path.read_bytes())
    path.unlink()
    path.write_bytes(data)


def load_both(root):
    profile = load_profile(root / "small.yaml")
    return catalog.scene_model(profile), catalog.object_model(profile)


def flip_a_bit(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("sft_noact.pth", lambda data: data[:5000]),
        ("sft_noact.pth", flip_a_bit),
        ("pointnetpp_vil3dref.pth", lambda _: b"version https://git-lfs.github.com/spec/v1\n"),
        ("vicuna/config.json", lambda data: data[:20]),
        ("vicuna/tokenizer.model", lambda data: data[:20]),
        ("vicuna/pytorch_model-00002-of-00002.bin", lambda _: b""),
        ("recon.pth", lambda data: data[:-100]),
    ],
)
def test_a_damaged_file_is_named(root, name, damage):
    rewrite(root / name, damage)
    with pytest.raises(ModelError, match=f"{name} is damaged"):
        load_both(root)


def test_a_missing_shard_is_named(root):
    (root / "vicuna/pytorch_model-00001-of-00002.bin").unlink()
    with pytest.raises(ModelError, match=r"00001-of-00002\.bin does not exist"):
        load_both(root)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"max_position_embeddings": 4096, "rms_norm_eps": 1e-5}, "wrong base model"),
        ({"model_type": "opt"}, "is a 'opt' model"),
        ({"hidden_size": 128}, r"on .*vicuna\) does not fit .* wrong shape"),
    ],
)
def test_a_wrong_base_model_is_named(root, change, message):
    rewrite(root / "vicuna/config.json", lambda x: json.dumps(json.loads(x) | change).encode())
    with pytest.raises(ModelError, match=message):
        load_both(root)


def test_a_later_vicuna_is_known_by_its_name():
    with pytest.raises(ModelError, match="wrong base model"):
        leo_loading.check_base(VICUNA, "hf://lmsys/vicuna-7b-v1.3")
    leo_loading.check_base(VICUNA, "hf://lmsys/vicuna-7b-v1.1")


def test_pickled_code_is_not_run(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    path, code = tmp_path / "weights.pth", r"holds pickled code \(posix\.mkdir\)"
    for zipped, cause in ((True, code), (False, f"({code}|.*from before 1.6)")):
        torch.save({"w": MakesAFolder()}, path, _use_new_zipfile_serialization=zipped)
        with pytest.raises(ModelError, match=rf"weights\.pth {cause}"):
            checkpoints.read(str(path))
    assert not (tmp_path / "ran").exists()


def test_nan_weights_are_named():
    layer = torch.nn.Linear(1, 2)
    with pytest.raises(ModelError, match="file is damaged: bias"):
        checkpoints.fill(layer, layer.state_dict() | {"bias": torch.tensor([0, torch.nan])}, "file")


def test_other_forms_of_the_same_files(small_profile, tmp_path):
    shards = checkpoints.read_folder(str(small_profile.parent / "vicuna"))
    safetensors.torch.save_file(shards, tmp_path / "model.safetensors")
    torch.save(shards, tmp_path / "pytorch_model.bin")
    for read in (checkpoints.read, checkpoints.read_folder):
        torch.testing.assert_close(read(str(tmp_path)), shards)


def test_files_come_from_the_hub_by_name():
    name = "hf://HuggingFaceTB/SmolLM2-135M-Instruct"
    try:
        config = sources.locate(f"{name}/config.json")
    except ModelError as error:
        pytest.skip(str(error))
    assert sources.member(name, "config.json") == config
    stored = checkpoints.read_folder(f"{name}@{config.parent.name}")
    assert llm.load(llm.read_config(name, "llama"), stored, META, name).config.hidden_size == 576


def test_memory_needs_of_vicuna_7b():
    needs = [llm.memory_needed(VICUNA, bits, 2048) / llm.GB for bits in (16, 8, 4)]
    assert needs == pytest.approx([15.6, 9.8, 6.3], abs=0.1)


def test_memory_is_checked_before_weights_are_read(root, monkeypatch):
    (root / "sft_noact.pth").unlink()
    monkeypatch.setattr(llm, "memory_free", lambda device: 1000)
    with pytest.raises(NotEnoughMemory, match=r"vicuna in 32 bits needs .* GB is free.*bits: 4"):
        load_both(root)


def test_models_take_turns_when_only_one_fits():
    loads = []

    class Model:
        count = 0

        def __init__(self, name):
            if Model.count:
                raise NotEnoughMemory("full")
            Model.count, self.name = 1, name
            loads.append(name)

        def __del__(self):
            Model.count -= hasattr(self, "name")

        def answer(self):
            return self.name

    a, b = catalog.Resident("a", lambda: Model("a")), catalog.Resident("b", lambda: Model("b"))
    assert [b.answer(), a.answer(), a.answer()] == ["b", "a", "a"]
    assert loads == ["a", "b", "a"]


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
@pytest.mark.parametrize("name", ["workstation", "jetson"])
def test_a_gpu_profile_stops_before_any_download(name, monkeypatch):
    monkeypatch.setattr(llm, "member", lambda *_: pytest.fail("a file was fetched"))
    profile = load_profile(name)
    for load in (catalog.scene_model, catalog.object_model):
        with pytest.raises(ModelError, match="asks for device 'gpu'"):
            load(profile)
    with pytest.raises(ModelError, match="finds no CUDA device"):
        llm.placement(replace(profile.runtime, device="cuda"), 16, torch.float16)
