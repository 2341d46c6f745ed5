"""Blocks that give a field more channels."""

from typing import Literal, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from wxspec.blocks.basic.combine import concatenate
from wxspec.blocks.block import Block, Context, Shape
from wxspec.blocks.field import Field
from wxspec.blocks.resizing import on_points
from wxspec.errors import SpecError
from wxspec.spec.section import Count, Section


class LearnedFeatures(Block, name="learned-features", effects=(), reach="point"):
    """Appends channels that are learned for each point or edge, and start at zero."""

    tables_by_point = ("weight",)

    class Options(Section):
        count: Count
        """How many it appends."""

    def __init__(self, options: Options, x: Field) -> None:
        super().__init__()
        self.output = x.with_channels(x.channels + options.count)
        self.weight = nn.Parameter(torch.zeros(x.domain.size, options.count))

    def forward(self, x: Tensor) -> Tensor:
        return concatenate([x, self.at_own_points(self.weight).to(x.dtype)[None, None, None]], -1)

    def resized(self, name: str, weight: Tensor, earlier: Self) -> Tensor:
        return on_points(weight, 0, earlier.inputs["x"].domain, self.inputs["x"].domain)


class PadChannels(Block, name="pad-channels", effects=(), reach="point"):
    """Puts zeros beside the input's channels, until there are as many as `like` has."""

    class Options(Section):
        side: Literal["before", "after"] = "before"

    def __init__(self, options: Options, x: Field, like: Shape) -> None:
        super().__init__()
        zeros, self.output = like.channels - x.channels, x.with_channels(like.channels)
        self.margins = (zeros, 0) if options.side == "before" else (0, zeros)
        if zeros < 0:
            cause = f"it cannot pad {x.channels} channels to {like.channels}"
            raise SpecError(cause, "Make it `like` a wider field.", key="like")

    def forward(self, x: Tensor) -> Tensor:
        return functional.pad(x, self.margins)


class OneHot(Block, name="one-hot", effects=(), reach="point"):
    """Replaces the variables in `classes` by one channel for each class, after the other channels.

    A value's class is its whole part, in physical units. A variable that the data lacks is passed over.
    """

    index: Tensor
    is_class: Tensor
    bounds: Tensor

    class Options(Section):
        classes: dict[str, Count]
        """By variable, how many it has, counting from 0: `{soil_type: 8}`."""

    def __init__(self, options: Options, x: Field, context: Context) -> None:
        super().__init__()
        names, statistics = x.named(), context.statistics_of(x.named())
        resolve = context.table.resolve
        classes = {one: count for name, count in options.classes.items() for one in resolve(name, names)[:1]}
        kept = [place for place, name in enumerate(names) if name not in classes]
        coded = [(place, value) for place, name in enumerate(names) for value in range(classes.get(name, 0))]
        index, values = np.array([*((place, 0) for place in kept), *coded]).T
        # The input is standardised, so a whole number may have been rounded to just below itself.
        bounds = np.stack([values, values + 1]) - 1e-4
        self.table("bounds", (bounds - statistics.mean[index]) / statistics.deviation[index])
        self.table("index", index)
        self.table("is_class", np.arange(len(index)) >= len(kept))
        self.output = x.with_channels(len(index))

    def forward(self, x: Tensor) -> Tensor:
        x = x.index_select(-1, self.index)
        return torch.where(self.is_class, ((x >= self.bounds[0]) & (x < self.bounds[1])).to(x.dtype), x)
