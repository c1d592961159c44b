"""The ego image's encoder: ConvNeXt, averaged to one vector."""

from __future__ import annotations

from torch import Tensor, nn

from leo_ros.models.leo.config import ImageConfig


class ImageEncoder(nn.Module):
    def __init__(self, config: ImageConfig) -> None:
        from transformers import ConvNextConfig, ConvNextModel

        super().__init__()
        sizes = ConvNextConfig(
            num_stages=len(config.depths),
            depths=list(config.depths),
            hidden_sizes=list(config.widths),
        )
        self.width = config.widths[-1]
        backbone = ConvNextModel(sizes)
        self.embeddings, self.encoder = backbone.embeddings, backbone.encoder

    def forward(self, images: Tensor) -> Tensor:
        """(B, 3, 224, 224), from `inputs.ego_image`, to (B, widths[-1])."""
        return self.encoder(self.embeddings(images)).last_hidden_state.mean((2, 3))
