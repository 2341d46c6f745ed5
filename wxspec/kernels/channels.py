"""Rearranging the channels of (batch, time, level, point, channel) tensors."""

from collections.abc import Sequence

import torch
from torch import Tensor

from wxspec.kernels.dispatch import Kernel


def joined(parts: Sequence[Tensor], dim: int) -> Tensor:
    """`torch.cat` that broadcasts the other axes."""
    shape = [max(part.shape[axis] for part in parts) for axis in range(5)]
    shape[dim] = -1
    return torch.cat([part.expand(shape) for part in parts], dim)


@Kernel
def join_channels(parts: Sequence[Tensor]) -> Tensor:
    return joined(parts, -1)


@Kernel
def pick_channels(x: Tensor, index: Tensor) -> Tensor:
    """On the CPU, `index_select` along the last axis is several times slower."""
    return x.gather(-1, index.expand(*x.shape[:-1], -1))
