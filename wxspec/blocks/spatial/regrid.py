"""Moving a field to another grid."""

from dataclasses import replace
from functools import cache
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from wxspec.blocks.block import Block, Shape, TableHolder
from wxspec.blocks.field import Field
from wxspec.blocks.parts import Move, Parts, Reach, unmoved
from wxspec.errors import SpecError
from wxspec.spec.section import Section
from wxspec.spec.sections.grid import GridSection
from wxspec.sphere.domain import Grid
from wxspec.sphere.regrid import bilinear_stencil


class Interpolation(TableHolder):
    """Bilinear, along the second last axis."""

    index: Tensor
    weight: Tensor

    def __init__(self, source: Grid, target: Grid, extends: bool = False) -> None:
        super().__init__()
        stencil = cache(lambda: bilinear_stencil(source, target, extends))
        if not source.is_global and not extends:
            stencil()  # also when only checking, since a region may not cover the target
        self.table("index", lambda: stencil()[0].T, torch.int64, shape=(4, target.size))
        self.table("weight", lambda: stencil()[1].T[..., None], shape=(4, target.size, 1))
        self.source, self.target, self.extends = source, target, extends
        self.fetch: Move = unmoved

    def narrow_to(self, parts: Parts) -> Reach:
        corners, own = bilinear_stencil(self.source, self.target, self.extends)[0], parts.own(self.target)
        reads = [np.unique(corners[points]) for points in parts.of(self.target)]
        self.fetch = parts.fetch(self.source, reads)
        self.table("index", np.searchsorted(reads[parts.rank], corners[own].T))
        self.cut_table("weight", own)
        return Reach()

    def forward(self, x: Tensor) -> Tensor:
        x = self.fetch(x)
        result = x.index_select(-2, self.index[0]) * self.weight[0]
        for corner in range(1, 4):
            result = torch.addcmul(result, x.index_select(-2, self.index[corner]), self.weight[corner])
        return result


class Regrid(Block, name="regrid", effects=()):
    """Interpolates bilinearly to `grid`, or to the grid of `like`."""

    class Options(Section):
        grid: GridSection | None = None
        outside: Literal["refuse", "nearest"] = "refuse"
        """Points beyond the rim of a regional input are an error, or take the values at the rim."""

    def __init__(self, options: Options, x: Field, like: Shape | None = None) -> None:
        super().__init__()
        if like and not options.grid:
            target = like.on(Grid, "a grid")
        elif options.grid and not like:
            target = options.grid.build()
        else:
            raise SpecError("it is not clear where to regrid to", "Give one of `grid` and `like`.")
        self.interpolate = Interpolation(x.on(Grid, "a grid"), target, options.outside == "nearest")
        self.output = replace(x, domain=target, finer=like.finer if like else None)

    def narrow_to(self, parts: Parts) -> Reach:
        return self.interpolate.narrow_to(parts)

    def forward(self, x: Tensor) -> Tensor:
        return self.interpolate(x)
