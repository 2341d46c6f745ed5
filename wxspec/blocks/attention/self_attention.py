"""Attention among all tokens along some axes."""

from functools import partial

import numpy as np
from einops import rearrange
from pydantic import Field as Constraint
from torch import Tensor, nn

from wxspec.blocks.attention.heads import HeadOptions, SelfAttention
from wxspec.blocks.attention.neighbourhoods import BoxTiles, Neighbourhoods, hop_tiles
from wxspec.blocks.attention.positions import positions_of
from wxspec.blocks.block import Context
from wxspec.blocks.field import Axis, Field
from wxspec.blocks.layers import Linear
from wxspec.blocks.parts import Move, Parts, Reach, only
from wxspec.errors import SpecError
from wxspec.kernels.attention import attend, attend_in_sequence, attend_nearby, in_bands
from wxspec.kernels.dense import BARE, Ends
from wxspec.spec.section import Count, Rate
from wxspec.sphere.domain import Grid


class Attention(SelfAttention, name="attention", effects=()):
    """Multi-head self-attention along the axes in `over`, separately at each position of the others."""

    class Options(HeadOptions):
        over: list[Axis] = Constraint(["space"], min_length=1)
        reach: Count | None = None
        """A sliding window: a token sees this many on each side, in their order. By default it sees all."""
        hops: Count | None = None
        """A point sees those within this many steps from neighbour to neighbour, on a mesh's finest level."""
        neighbourhood: tuple[Count, Count] | tuple[Count, Count, Count] | None = None
        """A token sees a box of this many rows and columns around itself, or with `over: [level, space]` of
        levels, rows and columns. The box wraps in longitude, and moves inwards at other edges."""
        dropout: Rate = 0.0
        """On the output."""

    def __init__(self, options: Options, x: Field, context: Context, condition: Field | None = None) -> None:
        super().__init__()
        lengths = dict(zip(("time", "level", "space"), x.shape, strict=False))
        within = " ".join(axis for axis in lengths if axis in options.over)
        across = " ".join(axis for axis in lengths if axis not in options.over)
        self.within, self.reach = within.split(), options.reach
        self.gather: Move | None = None
        self.optimize = context.optimize
        self.to_heads = f"b time level space (part head d) -> (b {across}) ({within}) part head d"
        self.from_heads = f"(b {across}) ({within}) head d -> b time level space (head d)"
        self.near = None
        if len(limits := [key for key in ("reach", "hops", "neighbourhood") if getattr(options, key)]) > 1:
            cause = f"both `{limits[0]}` and `{limits[1]}` say what a token sees"
            raise SpecError(cause, "Keep one.", key=limits[1])
        if options.hops:
            if within != "space":
                raise SpecError("`hops` is for attention over space alone", "Remove `over`.", key="hops")
            self.near = Neighbourhoods(hop_tiles(x.on(Grid, "a grid"), options.hops), context.optimize)
        elif box := options.neighbourhood:
            if within != ("space", "level space")[len(box) - 2] or not all(side % 2 for side in box):
                cause = "a `neighbourhood` has an odd side for the rows, the columns and any levels in `over`"
                raise SpecError(
                    cause, "Write [7, 7], or [3, 7, 7] with `over: [level, space]`.", key="neighbourhood"
                )
            extent = (x.shape[1], *x.rows_and_columns())[-len(box) :]
            self.near = Neighbourhoods(BoxTiles(extent, box, x.structured().periodic), context.optimize)
        self.make_heads(options, x.channels, partial(positions_of, x, options.over))
        self.out = Linear(x.channels, x.channels)
        self.dropout = nn.Dropout(options.dropout)
        self.takes_ends = not options.dropout
        self.connect(options, x, x.with_channels(x.channels), condition, context)

    def narrow_to(self, parts: Parts) -> Reach | None:
        domain = self.inputs["x"].domain
        if "space" not in self.within:
            return Reach()
        if self.near:
            reach = self.near.reach_on(parts, domain)
        elif not self.reach:  # Each rank's queries attend to the keys of all.
            reach, self.gather = Reach(parts.of(domain)), parts.gather(domain)
        elif self.within == ["space"]:
            runs, band = np.array_split(np.arange(domain.size), parts.count), self.reach
            reads = [np.arange(max(run[0] - band, 0), min(run[-1] + 1 + band, domain.size)) for run in runs]
            reach = Reach(reads, only(reads, runs))
        else:
            return None
        if self.rotary and reach.reads:
            tokens = np.arange(len(self.rotary.cos)).reshape(-1, domain.size)[:, reach.reads[parts.rank]]
            for name in ("cos", "sin"):
                self.rotary.cut_table(name, tokens.ravel())
        return reach

    def branch(self, x: Tensor, ends: Ends = BARE) -> Tensor:
        qkv = self.qkv.with_weights(x, *self.qkv_weights(x), ends.opening)
        lengths = dict(zip(("time", "level", "space"), x.shape[1:4], strict=True))
        heads = self._attend(rearrange(qkv, self.to_heads, part=3, head=self.heads), x.shape[3])
        return self.dropout(self.out(rearrange(heads, self.from_heads, **lengths), ends.closing))

    def _attend(self, qkv: Tensor, points: int) -> Tensor:
        if self.optimize and not (self.near or self.gather or self.changes_heads):
            return attend_in_sequence(qkv, self.reach)
        query, key, value = qkv.permute(2, 0, 3, 1, 4).unbind()
        query, key = self.prepared(query, key)
        if self.gather:
            key, value = (self.gather(each.unflatten(2, (-1, points))).flatten(2, 3) for each in (key, value))
        if self.near:
            result = self.near(query, key, value)
        elif self.reach:
            nearby = attend_nearby if self.optimize else partial(in_bands, attend.reference.run)
            result = nearby(query, key, value, self.reach)
        else:
            result = attend.when(self.optimize)(query, key, value, None, 0.0, None)
        return result.transpose(1, 2)
