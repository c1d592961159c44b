"""Tokens a second of nano's base LLM on the CPU: ours, `transformers.generate` and llama.cpp."""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch

from leo_ros.errors import ModelError
from leo_ros.evaluation.generation import compared, our_generate, plain_generate, timed
from leo_ros.evaluation.limits import floor_ms
from leo_ros.models import packs
from leo_ros.models.cache import cache_root
from leo_ros.models.generation import Generator
from leo_ros.models.hardware import cpu_threads
from leo_ros.models.leo.nano import NanoConfig
from leo_ros.models.speaker import cpu_dtype

PROMPT, TOKENS = 64, 32
FORMS = {"f16": gguf.GGMLQuantizationType.F16, "q8": gguf.GGMLQuantizationType.Q8_0}


@torch.inference_mode()
def benchmark(episodes: int = 3) -> dict[str, float]:
    """Greedy, a token a pass, with no draft."""
    torch.set_num_threads(cpu_threads())
    model, _ = packs.base_model(NanoConfig(), cpu_dtype())
    figures = {"nano_token_floor_ms": floor_ms(sum(x.nbytes for x in model.parameters()))}
    if program := shutil.which("llama-bench"):
        for name, form in FORMS.items():
            read, written = _llama_bench(program, model, form, episodes)
            figures[f"llama_cpp_{name}_first_token_ms"] = 1000 * PROMPT / read
            figures[f"llama_cpp_{name}_tokens_per_s"] = written
    else:
        print("leo: llama.cpp is left out, as llama-bench is not on PATH", file=sys.stderr)
    generate = Generator(model, eos=-1, take=True)
    prompt = generate.embed(range(1000, 1000 + PROMPT))
    peer = timed(partial(plain_generate, model), prompt, TOKENS, episodes)
    ours = timed(partial(our_generate, generate), prompt, TOKENS, episodes, generate.decoder.forget)
    return figures | compared("nano", ours, peer, TOKENS)


def _llama_bench(program: str, model: Any, form: Any, rounds: int) -> list[float]:
    """Tokens a second in reading the prompt, and in writing."""
    cache_root().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache_root()) as folder:
        _write_gguf(model, form, path := Path(folder, "model.gguf"))
        options = f"-p {PROMPT} -n {TOKENS} -t {cpu_threads()} -r {rounds} -ngl 0 -fa 0,1 -o json"
        done = subprocess.run(
            [program, "-m", path, *options.split()], capture_output=True, text=True
        )
    if done.returncode:
        raise ModelError(f"llama-bench failed: {done.stderr.strip()[-300:]}")
    rows = json.loads(done.stdout)  # With and without flash attention; the better one counts.
    return [
        max(float(np.median(row["samples_ts"])) for row in rows if row[key])
        for key in ("n_prompt", "n_gen")
    ]


def _write_gguf(model: Any, form: Any, path: Path) -> None:
    """For timing only: it has no tokenizer, and its rotary channels are in transformers' order."""
    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for key, weight in model.named_parameters():
        kind = form if weight.dim() == 2 else gguf.GGMLQuantizationType.F32
        values = gguf.quantize(weight.float().numpy(), kind)
        writer.add_tensor(f"{names[key.removesuffix('.weight')]}.weight", values, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
