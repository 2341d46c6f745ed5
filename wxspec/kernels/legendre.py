"""Legendre products on rows that mirror each other about the equator, in about a third of the FLOPs.

A harmonic is even or odd about the equator as its degree less its order is, so one hemisphere is enough.
And it is zero where the order exceeds the degree, so bands of high orders skip the low degrees.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from wxspec.kernels.dispatch import Kernel

_BANDS = 4


class Bands(NamedTuple):
    orders: int
    degrees: int
    rows: int

    @property
    def half(self) -> int:
        """The northern rows, with the equator's."""
        return (self.rows + 1) // 2

    def pieces(self) -> Iterator[tuple[slice, slice, int, tuple[int, int, int]]]:
        """Every other order of a band, every other degree, whether those are odd, and their table's shape."""
        step = 2 * -(-self.orders // (2 * _BANDS))
        for start, shift, is_odd in product(range(0, self.orders, step), (0, 1), (0, 1)):
            orders = range(start + shift, min(start + step, self.orders), 2)
            degrees = range(start + shift + is_odd, self.degrees, 2)
            if len(orders) and len(degrees):
                shape = len(orders), len(degrees), self.half
                yield slice(orders.start, orders.stop, 2), slice(degrees.start, None, 2), is_odd, shape

    @property
    def size(self) -> int:
        return sum(int(np.prod(shape)) for *_, shape in self.pieces())

    def packed(self, table: np.ndarray) -> np.ndarray:
        """From (order, degree, row)."""
        return np.concatenate([table[m, n, : self.half].ravel() for m, n, *_ in self.pieces()])

    def unpacked(self, packed: Tensor) -> Tensor:
        table = packed.new_zeros(self.orders, self.degrees, self.rows)
        for orders, degrees, is_odd, north in self.tables(packed):
            table[orders, degrees, self.rows - self.half :] = -north.flip(2) if is_odd else north.flip(2)
            table[orders, degrees, : self.half] = north
        return table

    def tables(self, packed: Tensor) -> Iterator[tuple[slice, slice, int, Tensor]]:
        start = 0
        for orders, degrees, is_odd, shape in self.pieces():
            end = start + shape[0] * shape[1] * shape[2]
            yield orders, degrees, is_odd, packed[start:end].view(shape)
            start = end


@Kernel
def legendre_product(x: Tensor, packed: Tensor, bands: Bands, analyses: bool) -> Tensor:
    """(order, row, column) to (order, degree, column) if it `analyses`, and else the transpose of that."""
    table = bands.unpacked(packed)
    return (table if analyses else table.mT).to(x.dtype) @ x


@legendre_product.backend("folded", "cpu", "cuda")
def _folded(x: Tensor, packed: Tensor, bands: Bands, analyses: bool) -> Tensor:
    return _Product.apply(x, packed, bands, analyses)


def _to_degrees(x: Tensor, packed: Tensor, bands: Bands) -> Tensor:
    north, south = x[:, : bands.half], x[:, bands.rows - bands.half :].flip(1)
    south[:, bands.rows // 2 :] = 0  # the equator counts once
    parts = north + south, north - south
    result = x.new_zeros(bands.degrees, bands.orders, x.shape[2]).transpose(0, 1)
    for orders, degrees, is_odd, table in bands.tables(packed):
        result[orders, degrees] = torch.bmm(table, parts[is_odd][orders])
    return result


def _to_rows(x: Tensor, packed: Tensor, bands: Bands) -> Tensor:
    parts = [x.new_zeros(bands.orders, bands.half, x.shape[2]) for _ in range(2)]
    for orders, degrees, is_odd, table in bands.tables(packed):
        parts[is_odd][orders] = torch.bmm(table.mT, x[orders, degrees])
    even, odd = parts
    return torch.cat([even + odd, (even - odd)[:, : bands.rows // 2].flip(1)], dim=1)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(kept: Any, x: Tensor, packed: Tensor, bands: Bands, analyses: bool) -> Tensor:
        kept.save_for_backward(packed)
        kept.bands, kept.analyses = bands, analyses
        return (_to_degrees if analyses else _to_rows)(x, packed.to(x.dtype), bands)

    @staticmethod
    def backward(kept: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        packed = kept.saved_tensors[0].to(grad.dtype)
        return (_to_rows if kept.analyses else _to_degrees)(grad, packed, kept.bands), None, None, None
