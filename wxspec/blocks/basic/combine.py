"""Blocks that make one field from several."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import torch
from torch import Tensor

from wxspec.blocks.block import Block, Context
from wxspec.blocks.field import AXES, Field, broadcast, mismatch
from wxspec.kernels.channels import join_channels, joined


def concatenate(tensors: Sequence[Tensor], dim: int) -> Tensor:
    return tensors[0] if len(tensors) == 1 else joined(tensors, dim)


def _require_equal_channels(fields: Sequence[Field]) -> None:
    for other in fields[1:]:
        if other.channels != fields[0].channels:
            raise mismatch("differ in their channels", fields[0], other, "Give both the same width.")


class Concat(Block, name="concat", effects=(), reach="point"):
    """Joins the channels of its inputs. One that lacks an axis is repeated along it."""

    def __init__(self, options: Block.Options, x: list[Field], context: Context) -> None:
        super().__init__()
        self.optimize = context.optimize and len(x) > 1
        names = [name for part in x for name in part.names or ()]
        channels = sum(part.channels for part in x)
        self.output = broadcast(x).with_channels(channels, names if len(set(names)) == channels else None)

    def forward(self, x: list[Tensor]) -> Tensor:
        return join_channels(x) if self.optimize else concatenate(x, AXES["channel"])


class Add(Block, name="add", effects=(), reach="point"):
    """The sum of its inputs. One that lacks an axis is repeated along it."""

    def __init__(self, options: Block.Options, x: list[Field]) -> None:
        super().__init__()
        _require_equal_channels(x)
        self.output = broadcast(x)

    def forward(self, x: list[Tensor]) -> Tensor:
        return sum(x[1:], x[0])


class Multiply(Block, name="multiply", effects=(), reach="point"):
    """The product of its inputs, value by value. One that lacks an axis or has one channel is repeated."""

    def __init__(self, options: Block.Options, x: list[Field]) -> None:
        super().__init__()
        wide = [part for part in x if part.channels > 1] or x
        _require_equal_channels(wide)
        self.output = broadcast(x).with_channels(wide[0].channels, wide[0].names)

    def forward(self, x: list[Tensor]) -> Tensor:
        return reduce(torch.mul, x)


class Stack(Block, name="stack", effects=(), reach="point"):
    """Joins its inputs along the levels, such as surface tokens onto upper-air ones."""

    needs_first = False

    def __init__(self, options: Block.Options, x: list[Field]) -> None:
        super().__init__()
        _require_equal_channels(x)
        names = x[0].names if all(part.names == x[0].names for part in x) else None
        levels = tuple(level for part in x for level in part.levels or (None,))
        self.output = replace(broadcast([replace(part, levels=()) for part in x]), levels=levels, names=names)

    def forward(self, x: list[Tensor]) -> Tensor:
        return concatenate(x, AXES["level"])


class Products(Block, name="products", effects=(), reach="point"):
    """Every channel of the first input times every channel of the second, and so on."""

    def __init__(self, options: Block.Options, x: list[Field]) -> None:
        super().__init__()
        self.output = broadcast(x).with_channels(math.prod(part.channels for part in x))

    def forward(self, x: list[Tensor]) -> Tensor:
        return reduce(lambda left, right: (left[..., :, None] * right[..., None, :]).flatten(-2), x)
