"""Centred differences along an axis."""

from typing import Any

import torch
from torch import Tensor

from wxspec.kernels.dispatch import Kernel


def _neighbours(x: Tensor, dim: int, periodic: bool, is_odd: bool = False) -> tuple[Tensor, Tensor]:
    """Those before and those after. Beyond an edge lies the edge again, or its negative."""
    length = x.shape[dim]
    first, last = x.narrow(dim, 0, 1), x.narrow(dim, length - 1, 1)
    before, after = (last, first) if periodic else (-first, -last) if is_odd else (first, last)
    padded = torch.cat([before, x, after], dim)
    return padded.narrow(dim, 0, length), padded.narrow(dim, 2, length)


@Kernel
def centred_difference(x: Tensor, dim: int, periodic: bool) -> Tensor:
    """The next value less the one before, and one-sided at an edge."""
    before, after = _neighbours(x, dim, periodic)
    return after - before


class _Difference(torch.autograd.Function):
    """Its adjoint is a difference too, where autograd would pad and add four slices."""

    @staticmethod
    def forward(kept: Any, x: Tensor, dim: int, periodic: bool) -> Tensor:
        kept.axis = dim, periodic
        return centred_difference.reference.run(x, dim, periodic)

    @staticmethod
    def backward(kept: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        before, after = _neighbours(grad, *kept.axis, is_odd=True)  # type: ignore[misc]
        return before - after, None, None


@centred_difference.backend("adjoint", "cpu", "cuda")
def _with_adjoint(x: Tensor, dim: int, periodic: bool) -> Tensor:
    return _Difference.apply(x, dim, periodic)
