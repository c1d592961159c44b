"""The shared-cache beam search against a plain one that recomputes everything."""

import copy
import random

import pytest
import torch
from transformers import LlamaConfig, LlamaForCausalLM

from leo_ros.errors import ModelError
from leo_ros.evaluation import generation
from leo_ros.models.decoder import Decoder
from leo_ros.models.generation import Generator, Search

EOS = 2


def small_llm(seed, heads=2, **sizes):
    """Twelve tokens, so that beams often end early."""
    torch.manual_seed(seed)
    sizes |= {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2}
    config = LlamaConfig(vocab_size=12, num_attention_heads=heads, initializer_range=0.25, **sizes)
    return LlamaForCausalLM(config).eval().requires_grad_(False)


def plain_search(llm, prompt, search):
    open_beams, closed = [(0.0, [])], []
    for step in range(search.max_new_tokens):
        candidates = []
        for total, ids in open_beams:
            embeds = torch.cat([prompt, llm.model.embed_tokens.weight[ids]])
            scores = llm(inputs_embeds=embeds[None], use_cache=False).logits[0, -1].log_softmax(0)
            for token, score in enumerate(scores.tolist()):
                weight = search.repetition_penalty if token in (*search.seen, *ids) else 1
                candidates.append((total + weight * score, [*ids, token]))
        candidates.sort(reverse=True)
        length = len(search.seen) + step
        closed += [
            (x / length, ids[:-1]) for x, ids in candidates[: search.beams] if ids[-1] == EOS
        ]
        if sum(score >= candidates[0][0] / length for score, _ in closed) >= search.beams:
            return max(closed)[1]
        open_beams = [entry for entry in candidates if entry[1][-1] != EOS][: search.beams]
    return max(closed + [(total / (length + 1), ids) for total, ids in open_beams])[1]


@pytest.mark.parametrize("seed", range(4))
def test_any_run_of_prompts_gives_what_a_plain_search_gives(seed):
    llm = small_llm(seed)
    generate, prompt = Generator(copy.deepcopy(llm), EOS, take=seed > 1), torch.randn(9, 32)
    for kept, added in ((9, 0), (9, 0), (5, 6), (11, 2), (3, 0), (0, 4)):
        prompt = torch.cat([prompt[:kept], torch.randn(added, 32)])
        search = Search(1 + (kept + seed) % 5, 7, (1.0, 3.0)[seed % 2], seen=(1,))
        assert generate(prompt, search) == plain_search(llm, prompt, search)


def rows_read(llm):
    """For each layer, the number of rows in each pass through it."""
    seen = [[] for _ in llm.model.layers]
    for layer, rows in zip(llm.model.layers, seen, strict=True):
        layer.mlp.up_proj.register_forward_hook(lambda _, __, y, rows=rows: rows.append(len(y)))
    return seen


def test_a_shared_start_is_read_once():
    llm = small_llm(0)
    generate, scene, rows = Generator(llm, EOS), torch.randn(50, 32), rows_read(llm)
    for _ in range(2):
        generate(torch.cat([scene, torch.randn(3, 32)]), Search(5, 1))
    assert rows == [[53, 3], [53, 3]]


@torch.inference_mode()
def test_upper_layers_run_only_when_asked_and_go_on_from_the_lower():
    llm = small_llm(0)
    decoder, x, rows = Decoder(llm, taps=[1]), torch.randn(12, 32), rows_read(llm)
    decoder.read(x[:9], 1)
    assert rows == [[9], []]
    decoder.read(x)
    assert rows == [[9, 3], [12]]


@pytest.mark.parametrize("take", [False, True])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 0.04)])
@torch.inference_mode()
def test_any_run_of_reads_gives_transformers_own_states(take, dtype, tolerance):
    llm, rng = small_llm(1, num_key_value_heads=2, heads=4), random.Random(0)
    decoder, x = Decoder(copy.deepcopy(llm).to(dtype), [1], take), torch.randn(250, 32)
    for _ in range(16):
        x = torch.cat(
            [x[: rng.choice([None, None, -1, -7, 5])], torch.randn(rng.randint(1, 9), 32)]
        )
        expected = llm(inputs_embeds=x[None], output_hidden_states=True)
        if rng.random() < 0.5:
            ours, theirs = decoder.read(x.to(dtype), 1), expected.hidden_states[1][0]
        else:
            ours, theirs = decoder.logits(decoder.read(x.to(dtype))), expected.logits[0]
        assert (ours - theirs).norm() < tolerance * theirs.norm()


def test_the_benchmark_has_both_models_write_every_token(monkeypatch):
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "vocab_size": 999}
    monkeypatch.setattr(generation, "SMALL", sizes | {"num_attention_heads": 2})
    monkeypatch.setattr(generation, "PROMPTS", {"leo": (9, 3), "shapellm": (30, 3)})
    monkeypatch.setattr(generation, "TOKENS", 4)
    written = set()
    for name in ("our_generate", "plain_generate"):

        def counted(model, prompt, count, beams, name=name, write=getattr(generation, name)):  # noqa: B008
            ids = write(model, prompt, count, beams)
            written.add((name, count, torch.tensor(ids).numel()))

        monkeypatch.setattr(generation, name, counted)
    figures = generation.benchmark(episodes=1)
    assert len(written) == 4 and all(count == length for _, count, length in written)
    assert {"leo_first_token_ratio", "shapellm_tokens_ratio", "leo_further_ratio"} <= set(figures)


def test_overflow_is_reported_and_forgotten():
    check_overflow("cpu")


def check_overflow(device):
    generate, prompt = Generator(small_llm(0).to(device), EOS), torch.randn(5, 32).to(device)
    expected = generate(prompt, Search(2, 4))
    with pytest.raises(ModelError, match="not finite"):
        generate(torch.cat([prompt[:3], prompt.repeat(9, 1) * torch.inf]), Search(2, 4))
    assert generate(prompt, Search(2, 4)) == expected
