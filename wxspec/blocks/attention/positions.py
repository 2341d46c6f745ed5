"""What tells attention where its tokens lie: rotations of queries and keys, and biases of the logits."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from wxspec.blocks.block import TableHolder
from wxspec.blocks.field import Axis, Field
from wxspec.blocks.layers import Linear
from wxspec.errors import SpecError
from wxspec.sphere.domain import Floats, Grid, Indices, StructuredGrid

BIAS_DEVIATION = 0.02
Position = tuple[np.ndarray, int | None]
"""Of each token along one axis, in steps between neighbours. And the steps around it, if it is a circle."""


def positions_of(x: Field, over: Sequence[Axis]) -> list[Position]:
    """Of the tokens along some axes. Points without rows and columns have their three directions in space."""
    lengths = [n if axis in over else 1 for axis, n in zip(("time", "level", "space"), x.shape, strict=False)]
    time, level, point = np.indices(lengths).reshape(3, -1)
    found: list[Position] = [(each, None) for each in (time, level) if each.any()]
    if isinstance(x.domain, StructuredGrid) and point.any():
        row, column = np.divmod(point, columns := x.domain.shape[1])
        found += [(row, None), (column, columns if x.domain.periodic else None)]
    elif point.any():
        vectors = x.on(Grid, "a grid").unit_vectors
        found += [(each, None) for each in vectors.T[:, point] * math.sqrt(len(vectors) / (4 * math.pi))]
    return found


class Rotary(TableHolder):
    """Su et al. (2021), with the same number of channels for each axis. Any left over are not turned."""

    cos: Tensor
    sin: Tensor

    def __init__(self, positions: Sequence[Position], size: int, base: float) -> None:
        super().__init__()
        if not positions or size < 2 * len(positions):
            cause = f"a head of {size} channels cannot be turned along {len(positions)} axes"
            raise SpecError(cause, "Give it two channels for each axis that it attends along.", key="rotary")
        wavenumbers = base ** -np.linspace(0, 1, size // (2 * len(positions)), endpoint=False)
        angles = []
        for places, circle in positions:
            # Only whole waves around a circle leave no seam.
            waves = np.rint(wavenumbers * (circle or 0) / (2 * math.pi)).clip(min=1)
            angles.append(np.outer(places, 2 * math.pi * waves / circle if circle else wavenumbers))
        self.table("cos", np.cos(np.hstack(angles)))
        self.table("sin", np.sin(np.hstack(angles)))

    def forward(self, x: Tensor) -> Tensor:
        """On (..., token, head channel)."""
        pairs, (cos, sin) = self.cos.shape[1], (each.to(x.dtype) for each in (self.cos, self.sin))
        first, second, rest = x.split([pairs, pairs, x.shape[-1] - 2 * pairs], dim=-1)
        return torch.cat([first * cos - second * sin, first * sin + second * cos, rest], dim=-1)


SharedBias = Literal["relative", "log-spaced", "earth"]


class OffsetBias(TableHolder):
    """(table, head, slot, slot), from fewer numbers: pairs of slots at the same offset share one."""

    index: Tensor
    offsets: Tensor

    def __init__(self, kind: SharedBias, sides: Sequence[int], heads: int, tables: int) -> None:
        super().__init__()
        self.slots = math.prod(sides)
        # An axis of absolute places has an entry for each key and query, and a relative one for each offset.
        is_absolute = [kind == "earth"] * (len(sides) - 1) + [False]
        entries = [n * n if both else 2 * n - 1 for n, both in zip(sides, is_absolute, strict=True)]
        self.table("index", lambda: _entries(sides, is_absolute, entries), torch.int32, [self.slots**2])
        if kind == "log-spaced":
            self.table("offsets", _log_spaced([n for n in sides[:-2] if n > 1] + list(sides[-2:])))
            layers = Linear(self.offsets.shape[1], 512), nn.ReLU(), Linear(512, heads, bias=False)
            self.network: nn.Module | None = nn.Sequential(*layers)
        else:
            self.network = None
            self.weight = nn.Parameter(BIAS_DEVIATION * torch.randn(tables, heads, math.prod(entries)))

    def forward(self, tables: Tensor | None = None) -> Tensor:
        values = 16 * self.network(self.offsets).T[None].sigmoid() if self.network else self.weight
        values = values if tables is None else values.index_select(0, tables)
        return values.index_select(2, self.index).unflatten(2, (self.slots, self.slots))


def _entries(sides: Sequence[int], is_absolute: Sequence[bool], entries: Sequence[int]) -> Indices:
    axes = zip(np.indices(sides).reshape(len(sides), -1), sides, is_absolute, strict=True)
    along = [at[:, None] + (n * at if both else n - 1 - at) for at, n, both in axes]
    return np.ravel_multi_index(along, entries).ravel()


def _log_spaced(sides: Sequence[int]) -> Floats:
    """(offset, axis), as in Swin v2 (Liu et al. 2022)."""
    shares = np.meshgrid(*(np.linspace(-1, 1, 2 * n - 1) * (n > 1) for n in sides), indexing="ij")
    offsets = 8 * np.stack(shares, axis=-1).reshape(-1, len(sides))
    return np.sign(offsets) * np.log2(np.abs(offsets) + 1) / 3
