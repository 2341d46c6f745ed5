"""Coarsening a field and refining it again, without weights."""

from dataclasses import replace
from typing import Literal

import torch
from torch import Tensor

from wxspec.blocks.block import Block
from wxspec.blocks.field import Field
from wxspec.blocks.over_space import Total
from wxspec.blocks.parts import Parts, Reach
from wxspec.blocks.spatial.patches import Cutting, Spreading, coarsened, cut, last_cut, refined, spread
from wxspec.errors import SpecError
from wxspec.spec.section import Count, Section
from wxspec.sphere.domain import Everywhere, Grid
from wxspec.sphere.patches import patches_of


class Pool(Cutting, name="pool", effects=()):
    """The mean or the largest value of each channel over each patch."""

    shares: Tensor
    total: Total | None

    class Options(Section):
        patch: Count | tuple[Count, Count] | None = None
        """As in `patch-embed`. By default the whole grid, which gives a global vector."""
        function: Literal["mean", "max"] = "mean"
        weights: Literal["equal", "area"] = "equal"
        """Of the points in a mean: all the same, or as the areas of their cells."""

    def __init__(self, options: Options, x: Field) -> None:
        super().__init__()
        self.is_global, self.total = not options.patch, None
        self.function, self.by_area = options.function, options.weights == "area"
        if self.by_area:
            if options.function == "max":
                raise SpecError("a largest value has no weights", "Remove `weights`.", key="weights")
            grid = x.on(Grid, "a grid")
            self.table("shares", lambda: grid.area_weights[:, None], shape=(grid.size, 1))
        if options.patch:
            self.patches = patches_of(x.domain, options.patch)
            self.output = replace(coarsened(x, self.patches, x.channels), names=x.names)
        else:
            self.output = replace(x, domain=Everywhere(), finer=None)

    def narrow_to(self, parts: Parts) -> Reach | None:
        domain = self.inputs["x"].domain
        reach = Reach(parts.of(domain)) if self.is_global else super().narrow_to(parts)
        assert reach and reach.reads
        if self.by_area:
            self.cut_table("shares", reach.reads[parts.rank])
        self.total = Total(parts, domain) if self.is_global else None
        return reach

    def _over_ranks(self, x: Tensor, total: Total) -> Tensor:
        if self.function == "mean":
            return (total(x) / self.inputs["x"].domain.size).to(x.dtype)
        # Equal values share the gradient, whichever ranks hold them.
        largest = total.from_each(x.detach().amax(3, keepdim=True)).amax(3, keepdim=True)
        is_largest = ~(x < largest)
        return (total(x.where(is_largest, 0.0)) / total(is_largest.to(x.dtype))).to(x.dtype)

    def forward(self, x: Tensor) -> Tensor:
        if self.by_area:
            x = x * self.shares
        if self.total:
            return self._over_ranks(x, self.total)
        if self.is_global:
            return x.mean(3, keepdim=True) if self.function == "mean" else x.amax(3, keepdim=True)
        size = (self.patches.size, -1)
        if self.function == "max":
            return cut(x, self.patches, padding=-torch.inf).unflatten(-1, size).max(-2).values
        weights = self.shares[None, None, None] if self.by_area else torch.ones_like(x[:1, :1, :1, :, :1])
        points = cut(weights, self.patches).sum(-1, keepdim=True)
        return cut(x, self.patches).unflatten(-1, size).sum(-2) / points


class Unpool(Spreading, name="unpool", effects=()):
    """Undoes the last `pool` or `patch-merge`, by copying each token to the points of its patch."""

    def __init__(self, options: Block.Options, x: Field) -> None:
        super().__init__()
        self.patches, self.output = last_cut(x), refined(x, x)

    def forward(self, x: Tensor) -> Tensor:
        return spread(torch.cat([x] * self.patches.size, dim=-1), self.patches)
