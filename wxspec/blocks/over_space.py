"""Sums and norms over the points of a sample that is split."""

from typing import Any

import torch
from torch import Tensor, nn

from wxspec.blocks.parts import Parts, sum_over_points
from wxspec.kernels.dispatch import exact
from wxspec.sphere.domain import Domain


class Total(nn.Module):
    """`sum_over_points` of all ranks' points. Each adds up the parts in the same order, and so agrees."""

    def __init__(self, parts: Parts, domain: Domain) -> None:
        super().__init__()
        self.from_each = parts.from_each(domain)

    def forward(self, x: Tensor) -> Tensor:
        return sum_over_points(self.from_each(x.sum(-2, keepdim=True, dtype=exact(x.dtype))))


class Standardising(nn.Module):
    """By the statistics of `points` points in all, of which this rank counts those in `own`."""

    def __init__(self, total: Total, points: int, own: slice = slice(None)) -> None:
        super().__init__()
        self.total, self.points, self.own = total, points, own

    def forward(self, x: Tensor, gain: Tensor, shift: Tensor, eps: float) -> Tensor:
        """Each channel of (..., point, channel) alone."""
        centred, _, variance = self._centred(x, lambda means: means)
        return torch.addcmul(shift, centred, gain * torch.rsqrt(variance + eps))

    def as_layer(self, layer: Any, x: Tensor) -> Tensor:
        """What a group or a batch norm makes of (sample, time, point, channel)."""
        if isinstance(layer, nn.GroupNorm):
            centred, _, variance = self._centred(x, lambda means: _by_group(means, layer.num_groups))
        else:
            centred, mean, variance = self._centred(x, lambda means: means.mean((0, 1), keepdim=True))
            _track(layer, mean.detach(), variance.detach(), x.shape[:2].numel() * self.points)
        return torch.addcmul(layer.bias, centred, layer.weight * torch.rsqrt(variance + layer.eps)).to(
            x.dtype
        )

    def _centred(self, x: Tensor, pooled: Any) -> tuple[Tensor, Tensor, Tensor]:
        mean = pooled(self.total(x[..., self.own, :]) / self.points)
        centred = x - mean
        return centred, mean, pooled(self.total(centred[..., self.own, :].square()) / self.points)


def _by_group(means: Tensor, groups: int) -> Tensor:
    by_group = means.unflatten(-1, (groups, -1))
    return by_group.mean((1, 4), keepdim=True).expand_as(by_group[:, :1]).flatten(-2)


def _track(layer: Any, mean: Tensor, variance: Tensor, count: int) -> None:
    layer.num_batches_tracked += 1
    layer.running_mean.lerp_(mean.flatten(), layer.momentum)
    layer.running_var.lerp_(variance.flatten() * count / (count - 1), layer.momentum)
