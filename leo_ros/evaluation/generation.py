"""Both models' beam search beside `transformers.generate`, on the same LLM with random weights.

On a GPU the LLM is Vicuna-7B's size, in bf16. On the CPU it is a LLaMA of 50 million parameters.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, LlamaConfig

from leo_ros.evaluation.timing import Call, Timing, measure, versus
from leo_ros.models import hardware, llm
from leo_ros.models.generation import Generator, Search
from leo_ros.models.speaker import cpu_dtype
from leo_ros.profiles import load_profile

PROMPTS = {"leo": (150, 20), "shapellm": (1172, 20)}
"""Tokens up to the end of the scene or the points, and tokens of the question."""
BEAMS, TOKENS = 5, 32
SMALL: dict[str, Any] = {
    "hidden_size": 512,
    "intermediate_size": 1376,
    "num_hidden_layers": 6,
    "num_attention_heads": 8,
}
Writer = Callable[[Tensor, int], object]
"""Writes that many tokens after a prompt, and waits for them."""


@torch.inference_mode()
def benchmark(episodes: int = 3, profile: str = "nano") -> dict[str, float]:
    """For each model: the first token, tokens a second after it, an answer and a further one."""
    torch.set_num_threads(hardware.cpu_threads())
    torch.manual_seed(0)
    llm.avoid_cudnn_attention()  # As loading a model does, and for the peer too.
    place = llm.placement(load_profile(profile).runtime, 16, torch.bfloat16)
    on_gpu = place.device.type == "cuda"
    config = LlamaConfig() if on_gpu else LlamaConfig(**SMALL)
    # The peer caches the prompt for each beam, and copies that cache at every step.
    tokens = BEAMS * (max(map(sum, PROMPTS.values())) + TOKENS)
    llm.require_memory("The benchmark's LLM", llm.memory_needed(config, 16, tokens), place)
    with place.device:
        dtype = place.dtype if on_gpu else cpu_dtype()
        model = AutoModelForCausalLM.from_config(config, dtype=dtype).eval()
    figures = {"llm_parameters": float(model.num_parameters())}
    generate = Generator(model, eos=-1, take=True)

    def prompt(length: int) -> Tensor:
        return generate.embed(torch.randint(3, 999, (length,)).tolist())

    prompts = {name: prompt(sum(lengths)) for name, lengths in PROMPTS.items()}
    # One 7B model serves both, so the peer goes first: our first call takes its layers.
    peers = {}
    for name, asked in prompts.items():
        write = partial(plain_generate, model, beams=BEAMS)
        peers[name] = timed(write, asked, TOKENS, episodes)
        figures |= _peak(f"{name}_peer", partial(write, asked, TOKENS), on_gpu)
    for name, (scene, question) in PROMPTS.items():
        write, asked = partial(our_generate, generate, beams=BEAMS), prompts[name]
        ours, peer = timed(write, asked, TOKENS, episodes, generate.decoder.forget), peers[name]
        figures |= compared(name, ours, peer, TOKENS)
        again = partial(write, torch.cat([asked[:scene], prompt(question)]), TOKENS)
        (further,) = measure({"further": again}, episodes, partial(write, asked, 1)).values()
        figures |= versus(f"{name}_further", further, peer[1])
        generate.decoder.forget()
        figures |= _peak(name, partial(write, asked, TOKENS), on_gpu)
    return figures


def plain_generate(model: Any, prompt: Tensor, count: int, beams: int = 1) -> object:
    limits = {"min_new_tokens": count, "max_new_tokens": count, "pad_token_id": 0}
    return model.generate(inputs_embeds=prompt[None], num_beams=beams, **limits).tolist()


def our_generate(generate: Generator, prompt: Tensor, count: int, beams: int = 1) -> object:
    return generate(prompt, Search(beams, count))


def timed(
    write: Writer, prompt: Tensor, count: int, rounds: int, before: Call | None = None
) -> tuple[Timing, ...]:
    """To the first token, and to the last of `count`."""
    calls = {"first": partial(write, prompt, 1), "all": partial(write, prompt, count)}
    return tuple(measure(calls, rounds, before).values())


def compared(
    name: str, ours: tuple[Timing, ...], peer: tuple[Timing, ...], count: int
) -> dict[str, float]:
    """Two results of `timed`, as figures."""
    rates = [1000 * (count - 1) / (whole.ms - first.ms) for first, whole in (ours, peer)]
    figures = versus(f"{name}_first_token", ours[0], peer[0]) | versus(name, ours[1], peer[1])
    figures |= {f"{name}_tokens_per_s": rates[0], f"{name}_peer_tokens_per_s": rates[1]}
    return figures | {f"{name}_tokens_ratio": rates[0] / rates[1]}


def _peak(name: str, run: Call, on_gpu: bool) -> dict[str, float]:
    if not on_gpu:
        return {}
    torch.cuda.reset_peak_memory_stats()
    run()
    return {f"{name}_peak_gb": torch.cuda.max_memory_allocated() / llm.GB}
