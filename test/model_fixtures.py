"""Small checkpoints in the released file layouts. Their weights are seeded, not trained.

PYTEST_DONT_REWRITE
"""

import json
import re
import shutil

import numpy as np
import pytest
import safetensors.torch
import sentencepiece
import torch
from parity_vectors import keys, seeded, weights

from leo_ros.models.leo import sequence
from leo_ros.models.shapellm.released import OPENING
from leo_ros.perception.scene import Scene, SceneObject

VOCABULARY = 960
CUBE = [[x, y, z] for z in (0.5, -0.5) for x, y in ((-0.5, 0.5), (0.5, 0.5), (0.5, 0), (-0.5, 0))]
BOX = json.dumps(CUBE, separators=(",", ":"))
"""One token of the small vocabulary, and all that the small GAPartNet checkpoint says."""
LLAMA = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "vocab_size": VOCABULARY,
    "pad_token_id": -1,
    "torch_dtype": "float16",
    "transformers_version": "4.28.1",
}
SHRUNK = {4096: 64, 11008: 128, 32000: VOCABULARY}


def write_tokenizer(folder):
    """Trained as LLaMA's was: byte fallback, and rare characters at the vocabulary's end."""
    words = f"{sequence.ROLE} {OPENING} What is this? Where is the handle? ASSISTANT:"
    rare = [chr(0x4E00 + i) for i in range(540)]
    with (folder / "tokenizer.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter([words] * 50 + rare),
            model_writer=file,
            model_type="bpe",
            vocab_size=VOCABULARY,
            byte_fallback=True,
            character_coverage=1.0,
            normalization_rule_name="identity",
            remove_extra_whitespaces=False,
            user_defined_symbols=[BOX],
            minloglevel=2,
        )
    return sentencepiece.SentencePieceProcessor(model_file=str(folder / "tokenizer.model"))


def shrunk(shapes, sizes=SHRUNK):
    """Seeded tensors with the released names, for the first two layers, at small sizes."""
    later = re.compile(r"(\.layers|blocks)\.([2-9]|\d\d)\.")
    return weights(
        {k: [sizes.get(n, n) for n in shape] for k, shape in shapes.items() if not later.search(k)}
    )


def write_llm(folder, tensors, config):
    """A transformers 4.x folder: fp16, in two pickled shards."""
    names = {key: f"pytorch_model-0000{i % 2 + 1}-of-00002.bin" for i, key in enumerate(tensors)}
    for shard in set(names.values()):
        torch.save({k: x.half() for k, x in tensors.items() if names[k] == shard}, folder / shard)
    (folder / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": names}))
    (folder / "config.json").write_text(json.dumps(LLAMA | config))


def write_checkpoints(root):
    leo, shape = keys("leo")["released"], keys("shapellm")["released"]
    vicuna, general, parts = (root / name for name in ("vicuna", "general", "gapartnet"))
    for folder in (vicuna, general, parts):
        folder.mkdir()
    tokenizer = write_tokenizer(vicuna)
    listed = shape["shapellm_7B"]["keys"]
    own = ("model.vision_tower.", "model.mm_projector.")
    llama = shrunk({key: size for key, size in listed.items() if not key.startswith(own)})
    write_llm(vicuna, llama, {"model_type": "llama"})
    for name in ("sft_noact.pth", "align.pth"):
        torch.save(shrunk(leo["align.pth"]["keys"]), root / name)
    torch.save(weights(leo["pointnetpp_vil3dref.pth"]["keys"]), root / "pointnetpp_vil3dref.pth")
    convnext = {
        key: [size // 32 if size >= 128 else size for size in shape]
        for key, shape in keys("leo")["image_backbone"]["keys"].items()
        if "blocks" not in key or "blocks.0." in key
    }
    safetensors.torch.save_file(weights(convnext), root / "convnext.safetensors")

    recon = shrunk(shape["reconpp_large"]["keys"], {1024: 64, 2048: 128, 3072: 192, 4096: 256})
    stored = {f"module.{key}": tensor for key, tensor in recon.items()}
    torch.save(
        {"base_model": stored, "epoch": 3, "metrics": {"acc": np.float64(1)}}, root / "recon.pth"
    )
    projector = shrunk({key: size for key, size in listed.items() if key.startswith(own[1])})
    projector |= {key: seeded(key, (1024, 64)) for key in projector if key.endswith(".0.weight")}
    tensors = llama | projector | {f"{own[0]}vision_tower.{key}": x for key, x in recon.items()}
    config = shape["shapellm_7B"]["config"] | LLAMA | {"model_type": "llava", "mm_hidden_size": 64}
    write_llm(general, tensors, config)

    # Three large embeddings, wired to the output, make it say the box and stop.
    chain = [tokenizer.encode("ASSISTANT:")[-1], tokenizer.piece_to_id(BOX), tokenizer.eos_id()]
    for i in range(2):
        tensors["model.embed_tokens.weight"][chain[i], i] = 100
        tensors["lm_head.weight"][chain[i + 1], i] = 5
    write_llm(parts, tensors, config)
    for folder in (general, parts):
        shutil.copy(vicuna / "tokenizer.model", folder)
    (root / "small.yaml").write_text(
        "runtime:\n  device: cpu\n"
        "scene_model:\n  checkpoint: sft_noact.pth\n  pointnet: pointnetpp_vil3dref.pth\n"
        "  llm: vicuna\n  bits: 32\n  max_new_tokens: 8\n"
        "object_model:\n  checkpoint: gapartnet\n  encoder: recon.pth\n"
        "  bits: 32\n  max_new_tokens: 8\n"
    )


def small_scene(count=3, seed=0):
    rng, objects = np.random.default_rng(seed), []
    for i in range(count):
        center, size = rng.uniform((0.3, -0.4, 0.1), (0.7, 0.4, 0.2)), rng.uniform(0.05, 0.2, 3)
        points = (center + size * rng.uniform(-0.5, 0.5, (600, 3))).astype(np.float32)
        colors = rng.integers(0, 256, (600, 3), np.uint8)
        objects.append(SceneObject(i + 1, center, size, np.array([0, 0, 0, 1.0]), points, colors))
    return Scene(tuple(objects))


@pytest.fixture(scope="session")
def small_profile(tmp_path_factory):
    """The path of a profile that names the small checkpoints, which lie beside it."""
    root = tmp_path_factory.mktemp("released")
    write_checkpoints(root)
    return root / "small.yaml"


@pytest.fixture(scope="module")
def model_cache(tmp_path_factory):
    """Keeps exports of test weights out of the user's cache."""
    folder = tmp_path_factory.getbasetemp() / "model-cache"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LEO_CACHE", str(folder))
        yield folder
