"""ReCon++ (Qi et al., 2024): ShapeLLM's point encoder. Parameter names are the released file's."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from leo_ros.models.shapellm.blocks import PatchEmbedding, position_embedding, stack
from leo_ros.models.shapellm.config import ReconConfig


def chained(hidden: Tensor) -> Tensor:
    """Causal attention: a patch sees itself, and those before it but for the (..., N) `hidden`."""
    place = torch.arange(hidden.shape[-1], device=hidden.device)
    return (place[:, None] == place) | ((place[:, None] > place) & ~hidden[..., None, :])


class Encoder(nn.Module):
    """Local blocks over the patches; after each, a global block lets the queries read them."""

    def __init__(self, config: ReconConfig) -> None:
        super().__init__()
        sizes = (config.width, config.heads, config.depth, config.drop_path)
        self.blocks = nn.ModuleDict(
            {"local_blocks": stack(*sizes, cross=False), "global_blocks": stack(*sizes, cross=True)}
        )
        self.ln_f1, self.ln_f2 = nn.LayerNorm(config.width), nn.LayerNorm(config.width)
        self.stop_gradient, self.causal = config.stop_gradient, config.causal

    def forward(
        self, x: Tensor, position: Tensor, queries: Tensor, allowed: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        if self.causal and allowed is None:
            allowed = chained(x.new_zeros(x.shape[1], dtype=torch.bool))
        for local, read in zip(*(s.children() for s in self.blocks.values()), strict=True):
            x = local(x + position, None, allowed)
            queries = read(queries, x.detach() if self.stop_gradient else x)
        return self.ln_f1(x), self.ln_f2(queries)


class Decoder(nn.Module):
    """Rebuilds hidden patches. Only pretraining uses it."""

    def __init__(self, config: ReconConfig) -> None:
        super().__init__()
        self.mask_token = nn.Parameter(torch.zeros(1, 1, config.width))
        self.blocks = stack(
            config.width, config.heads, config.decoder_depth, config.drop_path, False
        )
        self.ln_f = nn.LayerNorm(config.width)
        self.increase_dim = nn.Sequential(nn.Conv1d(config.width, 6 * config.group_size, 1))

    def forward(self, visible: Tensor, position: Tensor) -> Tensor:
        """(B * hidden, group_size, 6). `position` lists the visible patches first."""
        hidden = position.shape[1] - visible.shape[1]
        x = torch.cat([visible, self.mask_token.expand(len(visible), hidden, -1)], 1)
        return self.patches(x, position, hidden)

    def patches(
        self, x: Tensor, position: Tensor, count: int, allowed: Tensor | None = None
    ) -> Tensor:
        """(B * count, group_size, 6), from the last `count` tokens."""
        for block in self.blocks:
            x = block(x + position, None, allowed)
        rebuilt = self.increase_dim(self.ln_f(x[:, -count:]).transpose(1, 2)).transpose(1, 2)
        return rebuilt.reshape(len(x) * count, -1, 6)


class Backbone(nn.Module):
    def __init__(self, config: ReconConfig) -> None:
        super().__init__()
        queries = config.image_queries + config.text_queries
        self.global_query = nn.Parameter(0.02 * torch.randn(1, queries, config.width))
        self.embed = PatchEmbedding(config.width, config.patch_width)
        self.pos_embed = position_embedding(config.width)
        self.decoder_pos_embed = position_embedding(config.width)
        self.encoder, self.decoder = Encoder(config), Decoder(config)
        self.norm = nn.LayerNorm(config.width)  # In the released files, and never applied.

    def forward(
        self, tokens: Tensor, centres: Tensor, allowed: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        position = self.pos_embed(centres)
        queries = self.global_query.expand(tokens.shape[0], -1, -1)
        return position, *self.encoder(tokens, position, queries, allowed)


class Recon(nn.Module):
    def __init__(self, config: ReconConfig) -> None:
        super().__init__()
        self.config = config
        self.model = Backbone(config)
        self.img_proj = nn.Linear(config.width, config.teacher_width)
        self.text_proj = nn.Linear(config.width, config.teacher_width)

    def forward(
        self, patches: Tensor, centres: Tensor, allowed: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        """From `inputs.group`: position, local and global features, image and text embeddings."""
        position, local, queries = self.model(self.model.embed(patches), centres, allowed)
        return position, local, queries, *self._embeddings(queries)

    def masked(self, patches: Tensor, centres: Tensor, hidden: Tensor) -> tuple[Tensor, ...]:
        """Pretraining: the rebuilt `hidden` patches, and the embeddings from the others.

        `hidden` is (B, groups) and hides the same number in each row.
        """
        order = hidden.byte().argsort(dim=1, stable=True)[..., None]
        shown = hidden.shape[1] - int(hidden[0].sum())
        tokens, centres = (x.take_along_dim(order, 1) for x in (self.model.embed(patches), centres))
        _, local, queries = self.model(tokens[:, :shown], centres[:, :shown])
        rebuilt = self.model.decoder(local, self.model.decoder_pos_embed(centres))
        return rebuilt, *self._embeddings(queries)

    def _embeddings(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        image = self.img_proj(queries[:, : self.config.image_queries])
        text = self.text_proj(queries[:, self.config.image_queries :])
        return F.normalize(image, dim=-1), F.normalize(text, dim=-1)
