"""ReCon++'s two pretraining losses."""

from __future__ import annotations

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn import functional as F


def reconstruction(rebuilt: Tensor, truth: Tensor) -> Tensor:
    """Chamfer distances, squared and plain, and the colour error, on (patches, size, 6)."""
    squared = (rebuilt[:, :, None, :3] - truth[:, None, :, :3]).square().sum(-1)
    (forward, nearest), backward = squared.min(2), squared.amin(1)
    chamfer = sum(d.mean() + d.clamp(min=1e-12).sqrt().mean() / 2 for d in (forward, backward))
    colors = truth[..., 3:].take_along_dim(nearest[..., None], 1)
    return chamfer + F.smooth_l1_loss(rebuilt[..., 3:], colors)


def distillation(embeddings: Tensor, teacher: Tensor) -> Tensor:
    """Each sample's queries against its teacher's views, paired by Hungarian matching.

    Rows of zeros in (B, views, width) `teacher` are views that a sample lacks.
    """
    losses = [embeddings.new_zeros(())]
    for queries, views in zip(embeddings, teacher, strict=True):
        if len(views := F.normalize(views[views.any(-1)], dim=-1)):
            similarity = (queries @ views.T).detach().float().cpu().numpy()
            rows, columns = linear_sum_assignment(similarity, maximize=True)
            losses.append(F.smooth_l1_loss(queries[rows], views[columns]))
    return 5 * torch.stack(losses).sum()
