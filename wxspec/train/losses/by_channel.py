"""Trading a rank's points for some of the channels, for a loss that needs whole fields."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from wxspec.blocks.block import TableHolder
from wxspec.compiler.passes.exchange import Group
from wxspec.sphere.domain import Domain


class ByChannel(TableHolder):
    """Each rank gets as many channels. The last is repeated to fill them up, with no weight."""

    order: Tensor

    def __init__(self, group: Group, domain: Domain, channels: int) -> None:
        super().__init__()
        self.group, self.channels, self.width = group, channels, -(-channels // group.count)
        self.sizes = [len(points) for points in group.of(domain)]
        self.table("order", lambda: np.argsort(np.concatenate(group.of(domain))), torch.int64, [domain.size])

    @torch.compiler.disable
    def forward(self, x: Tensor) -> Tensor:
        """(..., own point, channel or 1) to (..., point, own channel)."""
        count, x = self.group.count, x.expand(*x.shape[:-1], self.channels)
        x = torch.cat([x, x[..., -1:].expand(*x.shape[:-1], count * self.width - self.channels)], -1)
        rows = x.unflatten(-1, (count, -1)).movedim((-2, -3), (0, 1)).flatten(0, 1)
        received = _AllToAll.apply(rows, self.group, [x.shape[-2]] * count, self.sizes)
        return received.index_select(0, self.order).movedim(0, -2)

    def among_all(self, losses: Tensor) -> Tensor:
        """(batch, own channel) to (batch, channel), with zeros in those of other ranks."""
        before, after = self.group.rank, self.group.count - 1 - self.group.rank
        return functional.pad(losses, (before * self.width, after * self.width))[:, : self.channels]


class _AllToAll(torch.autograd.Function):
    @staticmethod
    def forward(kept: Any, rows: Tensor, group: Group, sending: list[int], receiving: list[int]) -> Tensor:
        kept.group, kept.back = group, (receiving, sending)
        return group.all_to_all(rows, sending, receiving)

    @staticmethod
    def backward(kept: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return kept.group.all_to_all(grad, *kept.back), None, None, None
