"""Both models' beam search beside `transformers.generate`, on the same LLM with random weights.

On a GPU the LLM is Vicuna-7B's size, in fp16. On the CPU it is a LLaMA of 50 million parameters.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from transformers import AutoModelForCausalLM, LlamaConfig

from leo_ros.evaluation.timing import race
from leo_ros.models import hardware, llm
from leo_ros.models.generation import Generator, Search
from leo_ros.profiles import load_profile

PROMPTS = {"leo": (150, 20), "shapellm": (1172, 20)}
"""Tokens up to the end of the scene or the points, and tokens of the question."""
SEARCH = Search(beams=5, max_new_tokens=32)
SMALL: dict[str, Any] = {
    "hidden_size": 512,
    "intermediate_size": 1376,
    "num_hidden_layers": 6,
    "num_attention_heads": 8,
}


def benchmark(episodes: int = 3, profile: str = "nano") -> dict[str, float]:
    """For each model: a first question, a further one, the peer, and on a GPU their peak memory."""
    torch.set_num_threads(hardware.cpu_threads())
    torch.manual_seed(0)
    place = llm.placement(load_profile(profile).runtime, 16, torch.float16)
    on_gpu = place.device.type == "cuda"
    config = LlamaConfig() if on_gpu else LlamaConfig(**SMALL)
    # The peer caches the prompt for each beam, and copies that cache at every step.
    tokens = SEARCH.beams * (max(map(sum, PROMPTS.values())) + SEARCH.max_new_tokens)
    llm.require_memory("The benchmark's LLM", llm.memory_needed(config, 16, tokens), place)
    with place.device:
        dtype = place.dtype if on_gpu else torch.float32
        model = AutoModelForCausalLM.from_config(config, dtype=dtype).eval()
    figures = {"llm_parameters": float(model.num_parameters())}
    for name, (scene, question) in PROMPTS.items():
        measured = _compare(model, scene, question, episodes)
        figures |= {f"{name}_{key}": value for key, value in measured.items()}
    return figures


@torch.inference_mode()
def _compare(model: Any, scene: int, question: int, rounds: int) -> dict[str, float]:
    generate = Generator(model, eos=-1)
    prompt, other = (
        generate.embed(torch.randint(3, 999, (n,)).tolist()) for n in (scene + question, question)
    )

    def first() -> object:
        generate.forget()
        return generate(prompt, SEARCH)

    def peer() -> object:
        generate.forget()
        length = SEARCH.max_new_tokens
        limits = {"min_new_tokens": length, "max_new_tokens": length, "pad_token_id": 0}
        return model.generate(inputs_embeds=prompt[None], num_beams=SEARCH.beams, **limits).tolist()

    def further() -> object:
        return generate(torch.cat([prompt[:scene], other]), SEARCH)

    figures = race({"ms": first, "further_ms": further, "generate_ms": peer}, rounds)
    figures["ratio"] = figures["generate_ms"] / figures["ms"]
    figures["further_ratio"] = figures["generate_ms"] / figures["further_ms"]
    if model.device.type == "cuda":
        figures |= {"peak_gb": _peak(first), "generate_peak_gb": _peak(peer)}
    return figures


def _peak(run: Callable[[], object]) -> float:
    torch.cuda.reset_peak_memory_stats()
    run()
    return torch.cuda.max_memory_allocated() / llm.GB
