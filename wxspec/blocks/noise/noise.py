"""The block by which the members of a trained ensemble differ."""

import math
from dataclasses import replace
from typing import Annotated, Any, Literal

import torch
from pydantic import Field as Constraint
from torch import Tensor, nn

from wxspec.blocks.block import Block, Context, Shape
from wxspec.blocks.field import Field
from wxspec.blocks.noise.fields import RandomField, correlated
from wxspec.blocks.parts import Parts, Reach
from wxspec.errors import SpecError
from wxspec.spec.section import Count, Hours, NonNegative, Section
from wxspec.sphere.domain import Everywhere, Grid

_FORGOTTEN = 5
"""Memories, after which a draw has less than a ten-thousandth of the variance that it brought."""
_MOST_STEPS = 20
"""Of a memory. Each call draws again for all the steps that it remembers."""


class Noise(Block, name="noise", effects=()):
    """Normal noise: one vector for the whole globe, or one at each point of `like`. Its input is not read.

    It is new for each sample, member and step, and decided by them and the seed. No two nodes share any.
    """

    keeps_float32 = gives_way = True
    factor: Tensor

    class Options(Section):
        width: Count = 1
        """Channels, or with `lengths`, channels for each of those."""
        lengths: list[Annotated[float, Constraint(ge=1e-3, le=40_000)]] = []
        """In km: points a distance d apart correlate by about exp(-d² / 2 length²). By default they are
        independent."""
        memory: Hours | None = None
        """Steps a time t apart correlate by exp(-t / memory). By default they are independent."""
        per: list[Literal["time", "level"]] = []
        """Axes of `like` along which it differs too."""
        deviation: NonNegative = 1.0
        """With 0 there is no noise: the model is deterministic, and has the same weights."""

    def __init__(self, options: Options, x: Shape, context: Context, like: Shape | None = None) -> None:
        super().__init__()
        if like is None and (options.lengths or options.per):
            key = "lengths" if options.lengths else "per"
            raise SpecError(f"`{key}` is for noise at points", "Say which, as in `like: state`.", key=key)
        like = like or Field(Everywhere(), 1)
        self.output = self.field = replace(
            like.with_channels(options.width * (len(options.lengths) or 1)),
            times=like.times if "time" in options.per else (),
            levels=like.levels if "level" in options.per else (),
        )
        fields = [correlated(like.on(Grid, "a grid"), km, context.optimize) for km in options.lengths]
        fields = fields or [RandomField(like.domain)]
        self.fields: Any = nn.ModuleList(fields)
        self.points = like.domain.size
        self.width, self.shares = options.width, _shares(options.memory, context)
        self.effects = ("keyed",) if options.deviation else ()
        self.table("factor", options.deviation)

    def narrow_to(self, parts: Parts) -> Reach:
        for field in self.fields:
            field.narrow_to(parts)
        self.points = len(parts.own(self.field.domain))
        return Reach()

    def forward(self, key: Tensor | None = None) -> Tensor:
        times, levels, _, channels = self.field.shape
        if key is None:
            return self.factor.expand(1, times, levels, self.points, channels)
        parts = []
        for place, field in enumerate(self.fields):
            form = self.stream ^ place, times * levels, self.width
            # An autoregression is a sum over earlier steps, whose keys are known. So none is carried along.
            drawn = field.normal(key, *form) * self.shares[0]
            for age, share in enumerate(self.shares[1:], start=1):
                drawn = drawn.add(field.normal(key - age, *form), alpha=share)
            parts.append(field(drawn.to(self.factor.dtype)))
        return (torch.cat(parts, -1) * self.factor).unflatten(0, (-1, times, levels))


def _shares(memory: float | None, context: Context) -> list[float]:
    """Of this step's draw and of each earlier one's. Their squares sum to 1."""
    if memory is None:
        return [1.0]
    if not context.signature.state:
        raise SpecError("an emulator takes no steps to remember", "Remove `memory`.", key="memory")
    steps = memory / context.task.lead
    if steps > _MOST_STEPS:
        fix = f"Use at most {_MOST_STEPS * context.task.lead:g}h."
        raise SpecError(f"a memory of {steps:g} steps is too long", fix, key="memory")
    shares = [math.exp(-age / steps) for age in range(math.ceil(_FORGOTTEN * steps))]
    return [share / math.hypot(*shares) for share in shares]
