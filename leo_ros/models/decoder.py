"""A LLaMA's forward pass for inference, on one sequence, with a cache that outlives a call.

transformers' own spends most of a short pass outside the matrix products. This one joins the
products that share an input, writes keys and values in place, and runs only the rows and layers
that no earlier call has run.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from leo_ros.errors import ModelError

_GROWTH = 256
"""The cache grows by this many rows at a time."""


class Decoder:
    """Not thread-safe. Call it in `torch.inference_mode`."""

    def __init__(self, llm: Any, taps: Sequence[int] = (), take: bool = False) -> None:
        """`read` can stop after each of `taps` layers.

        With `take`, each layer is rearranged for speed on first use, and removed from `llm`.
        """
        if llm.config.model_type != "llama":
            raise ModelError(f"The LLM is a '{llm.config.model_type}' model, not a LLaMA.")
        self._llm, self._model, self._take = llm, llm.get_decoder(), take
        self._stops = sorted({*taps, len(self._model.layers)})
        self._layers: list[_Layer] = []
        self.forget()

    def forget(self) -> None:
        self._embeds = self._model.embed_tokens.weight[:0]
        self._states = dict.fromkeys(self._stops, self._embeds)

    def read(self, embeds: Tensor, depth: int | None = None) -> Tensor:
        """The states of (T, width) `embeds` after `depth` layers, or after all."""
        shared = min(len(self._embeds), len(embeds))
        shared = int((self._embeds[:shared] == embeds[:shared]).all(-1).cumprod(0).sum())
        self._states = {stop: states[:shared] for stop, states in self._states.items()}
        # An overflow spoils the rows before it too, so nothing counts as read until the end.
        self._embeds, x, first = embeds[:0], embeds, 0
        for stop in self._stops:
            if (start := len(self._states[stop])) < len(x):
                rows = torch.arange(len(x), device=x.device)
                visible = rows <= rows[start:, None] if start else None
                added = self._run(x[start:], range(first, stop), rows[start:], visible)
                self._states[stop] = torch.cat([self._states[stop], added])
            x, first = self._states[stop], stop
            if stop == depth:
                break
        if x[-1].isfinite().all():
            self._embeds = embeds.clone()
        return x

    def branch(self, embeds: Tensor, position: int, visible: Tensor) -> Tensor:
        """The last states of rival tokens for one `position` after what was read.

        `visible` has a column for each row so far, and ends with one for each of these.
        """
        positions = torch.full((len(embeds),), position, device=embeds.device)
        return self._run(embeds, range(self._stops[-1]), positions, visible)

    def logits(self, states: Tensor) -> Tensor:
        return self._head(self._model.norm(states)).float()

    @cached_property
    def _head(self) -> Callable[[Tensor], Tensor]:
        return _product([self._llm.get_output_embeddings()], self._take)

    def _run(self, x: Tensor, layers: range, positions: Tensor, visible: Tensor | None) -> Tensor:
        """Without `visible`, `x` starts the sequence."""
        for index in range(len(self._layers), layers.stop):
            self._layers.append(_Layer(self._model.layers[index], self._take))
            if self._take:
                self._model.layers[index] = None
                torch.cuda.empty_cache()
        cos, sin = (table[0, :, None] for table in self._model.rotary_emb(x, positions[None]))
        sin[..., : sin.shape[-1] // 2] *= -1
        end, mask = len(x), None
        if visible is not None:
            end = visible.shape[1]
            if len(x) > 1:
                mask = x.new_zeros(visible.shape).masked_fill(~visible, -torch.inf)
        for index in layers:
            x = self._layers[index](x, cos, sin, end, mask)
        return x


class _Layer:
    def __init__(self, source: Any, fuse: bool) -> None:
        attention, mlp, config = source.self_attn, source.mlp, source.self_attn.config
        self.heads, self.groups = config.num_attention_heads, config.num_key_value_heads
        self.size, self.activation = attention.head_dim, mlp.act_fn.forward
        self.qkv = _product([attention.q_proj, attention.k_proj, attention.v_proj], fuse)
        self.gate_up = _product([mlp.gate_proj, mlp.up_proj], fuse)
        self.out, self.down = (_product([each], fuse) for each in (attention.o_proj, mlp.down_proj))
        self.norms = [
            partial(F.rms_norm, normalized_shape=x.shape, weight=x, eps=config.rms_norm_eps)
            for x in (source.input_layernorm.weight, source.post_attention_layernorm.weight)
        ]
        self.cache = source.input_layernorm.weight.new_empty(1, 2 * self.groups, 0, self.size)

    def __call__(
        self, x: Tensor, cos: Tensor, sin: Tensor, end: int, mask: Tensor | None
    ) -> Tensor:
        """The rows of `x` take the cache's places just before `end`."""
        count = x.shape[0]
        if end > self.cache.shape[2]:
            self.cache = F.pad(self.cache, (0, 0, 0, end + -end % _GROWTH - self.cache.shape[2]))
        qkv = self.qkv(self.norms[0](x)).view(1, count, -1, self.size)
        turning = qkv[:, :, : self.heads + self.groups]
        swapped = turning.roll(self.size // 2, -1)
        turning.mul_(cos).addcmul_(swapped, sin)
        q, kv = qkv.transpose(1, 2).split_with_sizes((self.heads, 2 * self.groups), 1)
        self.cache[:, :, end - count : end] = kv
        k, v = self.cache[:, :, :end].chunk(2, 1)
        if count == 1:  # The heads that share keys pass for several queries of one head.
            mixed = F.scaled_dot_product_attention(q.view(1, self.groups, -1, self.size), k, v)
        else:
            mixed = F.scaled_dot_product_attention(
                q, k, v, mask, is_causal=mask is None, enable_gqa=self.groups < self.heads
            ).transpose(1, 2)
        x = self.out(mixed.reshape(count, -1)).add_(x)
        gate, up = self.gate_up(self.norms[1](x)).chunk(2, -1)
        return self.down(self.activation(gate).mul_(up)).add_(x)


def _product(layers: Sequence[Any], fuse: bool) -> Callable[[Tensor], Tensor]:
    """The outputs of linear `layers`, side by side. Quantised or adapted ones run as they are."""
    if not fuse or any(type(each) is not nn.Linear or each.bias is not None for each in layers):
        return lambda x: torch.cat([each(x) for each in layers], -1) if layers[1:] else layers[0](x)
    weight = torch.cat([each.weight for each in layers]) if layers[1:] else layers[0].weight
    if not _packs(weight):
        return partial(F.linear, weight=weight)
    # As torch.compile does it. F.linear would rearrange the weight at every call.
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, 32)
    return lambda x: torch.ops.mkldnn._linear_pointwise.default(x, packed, None, "none", [], "")


def _packs(weight: Tensor) -> bool:
    """Whether oneDNN has x86 kernels for it."""
    level = torch.backends.cpu.get_cpu_capability() if weight.is_cpu else ""
    return (weight.dtype, level) in (
        (torch.float32, "AVX2"),
        (torch.float32, "AVX512"),
        (torch.bfloat16, "AVX512"),
    )
