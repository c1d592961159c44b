"""On a CUDA device: the same results as on the CPU, and the 7B models at full size."""

import copy
import gc
import json
import os
import shutil
from dataclasses import replace

import pytest
import safetensors.torch
import torch
from model_fixtures import LLAMA, small_scene
from parity_vectors import keys, weights
from test_generation import EOS, check_overflow, plain_search, small_llm

from leo_ros import Agent
from leo_ros.evaluation.timing import race
from leo_ros.models.generation import Generator, Search
from leo_ros.models.leo import released as released_leo
from leo_ros.models.runtime import RuntimeSettings
from leo_ros.models.shapellm import released as released_shape
from leo_ros.models.shapellm.nano.runner import ShapeRunner
from leo_ros.perception.graph import SceneGraph
from leo_ros.profiles import load_profile

pytest_plugins = ["model_fixtures"]
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

AUTO, CPU = RuntimeSettings("auto"), RuntimeSettings("cpu")
SCENE = small_scene()
MODELS = {
    "scene_model": (released_leo, (SCENE,)),
    "object_model": (released_shape, (SCENE.objects[0].points, SCENE.objects[0].colors)),
}


@pytest.mark.parametrize("seed", range(4))
@torch.inference_mode()
def test_beam_search_gives_what_a_plain_search_gives_as_the_cache_grows(seed):
    llm = small_llm(seed, heads=4, num_key_value_heads=(4, 2)[seed % 2])
    generate, prompt = Generator(copy.deepcopy(llm).cuda(), EOS, take=True), torch.randn(9, 32)
    for beams, kept, added in (
        (5, 9, 0),
        (1, 9, 0),
        (5, 5, 240),
        (1, 245, 8),
        (5, 3, 0),
        (2, 0, 600),
    ):
        prompt = torch.cat([prompt[:kept], torch.randn(added, 32)])
        search = Search(beams, 7, (1.0, 3.0)[seed % 2], seen=(1,))
        assert generate(prompt.cuda(), search) == plain_search(llm, prompt, search)


def test_an_overflow_leaves_nothing_in_the_cache():
    check_overflow("cuda")


@pytest.mark.parametrize("bits", [32, 16, 8, 4])
@pytest.mark.parametrize("kind", MODELS)
def test_the_released_layouts_answer(small_profile, model_cache, kind, bits):
    if bits < 16:
        pytest.importorskip("bitsandbytes")
    (package, seen), spec = MODELS[kind], getattr(load_profile(small_profile), kind)
    model = package.load(replace(spec, bits=bits), AUTO)
    reply = model.answer("What is this?", *seen)
    assert model.generate.llm.device.type == "cuda" and getattr(reply, "text", reply)
    if bits == 32 or kind == "object_model":  # That one is wired to give a box.
        expected = package.load(spec, CPU).answer("What is this?", *seen)
        assert getattr(reply, "text", reply) == getattr(expected, "text", expected)


@torch.inference_mode()
def test_nano_reads_speaks_and_acts_as_on_the_cpu(monkeypatch):
    monkeypatch.setattr("leo_ros.models.speaker.cpu_dtype", lambda: torch.float32)
    graph, said, results = SceneGraph(SCENE), ["put", "the", "block", "in", "the", "bowl"], []
    for settings in (AUTO, CPU):
        agent = Agent(replace(load_profile("nano"), runtime=settings))
        nano = agent.nano
        context = nano.see(graph, agent.recogniser)
        glimpsed = SceneGraph(replace(SCENE, glimpse=torch.zeros(24, 32, 4).numpy()))
        results.append(
            (
                replace(nano.read(context, said), confidence=1),
                nano.say(context, said, [0], "the block", lambda start: len(start) < 40),
                nano.write_step(graph, context, said, [0, 1], []),
                nano.choose_move(glimpsed, context, said, 0, []),
            )
        )
        assert nano.device.type == ("cuda" if settings is AUTO else "cpu")
    assert results[0] == results[1]


def test_the_part_model_reads_and_speaks_as_on_the_cpu(monkeypatch):
    monkeypatch.setattr("leo_ros.models.speaker.cpu_dtype", lambda: torch.float32)
    item, results = SCENE.objects[0], []
    for settings in (AUTO, CPU):
        runner = ShapeRunner(load_profile("nano").parts, settings)
        request = runner.read(["where", "is", "the", "handle"])
        name = runner.name(runner.cloud(item.points, item.colors, None))
        results.append((replace(request, confidence=1), name[:20]))
    assert results[0] == results[1]


@pytest.fixture(scope="module")
def full_size(small_profile, tmp_path_factory):
    """Random weights in the released layouts, at the released sizes: 15 GB."""
    root, shape = tmp_path_factory.mktemp("full"), keys("shapellm")["released"]
    listed, sizes = shape["shapellm_7B"]["keys"], shape["shapellm_7B"]["config"]
    shards = {"llama.safetensors": {}, "projector.safetensors": {}}
    for key, size in listed.items():
        if not key.startswith("model.vision_tower."):
            x = torch.randn(size, device="cuda") * 0.02 + (key.endswith("norm.weight"))
            shards[list(shards)["mm_projector" in key]][key] = x.half().cpu()
    for name, tensors in shards.items():
        safetensors.torch.save_file(tensors, root / name)
    old = {key: LLAMA[key] for key in ("pad_token_id", "transformers_version")}
    configs = {"vicuna": old | {"model_type": "llama"}, "general": sizes | {"model_type": "llava"}}
    for count, (name, config) in enumerate(configs.items(), 1):
        (folder := root / name).mkdir()
        index = {key: shard for shard in list(shards)[:count] for key in shards[shard]}
        for shard in set(index.values()):
            (folder / shard).hardlink_to(root / shard)
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": index}))
        (folder / "config.json").write_text(json.dumps(config))
        shutil.copy(small_profile.parent / "vicuna/tokenizer.model", folder)
    del shards
    torch.save(weights(keys("leo")["released"]["align.pth"]["keys"]), root / "sft_noact.pth")
    recon = weights(shape["reconpp_large"]["keys"])
    torch.save({"base_model": {f"module.{k}": x for k, x in recon.items()}}, root / "recon.pth")
    shutil.copy(small_profile.parent / "pointnetpp_vil3dref.pth", root)
    text = small_profile.read_text().replace("gapartnet", "general").replace(": 8\n", ": 32\n")
    (root / "full.yaml").write_text(text)
    yield load_profile(root / "full.yaml")
    shutil.rmtree(root)


@pytest.mark.skipif("LEO_FULL_SIZE" not in os.environ, reason="takes 20 GB; set LEO_FULL_SIZE=1")
@pytest.mark.parametrize("bits", [16, 8, 4])
@pytest.mark.parametrize("kind", MODELS)
def test_a_full_size_model_stays_within_its_estimate(
    full_size, model_cache, monkeypatch, kind, bits
):
    if bits < 16:
        pytest.importorskip("bitsandbytes")
    # The small tokenizer knows only the first ids.
    monkeypatch.setattr("leo_ros.models.tokenizer.Tokenizer.decode", lambda _, ids: "x" * len(ids))
    (package, seen), spec = MODELS[kind], replace(getattr(full_size, kind), bits=bits)
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    before, model, replies = torch.cuda.memory_reserved(), package.load(spec, AUTO), []
    times = race({"ms": lambda: replies.append(model.answer("What is this?", *seen))}, 2)
    peak = torch.cuda.max_memory_reserved() - before
    print(kind, bits, times, f"{peak / 1e9:.1f} GB of {package.memory_needed(spec) / 1e9:.1f}")
    model = None  # A failure would keep it on the GPU for the next case.
    assert len({getattr(reply, "text", reply) for reply in replies} - {""}) == 1
    assert peak < package.memory_needed(spec)
