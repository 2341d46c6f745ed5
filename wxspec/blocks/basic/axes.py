"""Blocks that rearrange the time, level and channel axes."""

from dataclasses import replace
from typing import Literal

from einops import rearrange
from torch import Tensor

from wxspec.blocks.block import Block, Context, Shape
from wxspec.blocks.field import AXES, Field
from wxspec.errors import SpecError
from wxspec.spec.section import Count, Natural, Section


class Fold(Block, name="fold", effects=(), reach="point"):
    """Moves the times or the levels into the channels, which then run (time or level, channel)."""

    class Options(Section):
        axis: Literal["time", "level"] = "time"

    def __init__(self, options: Options, x: Field) -> None:
        super().__init__()
        times, levels, _, channels = x.shape
        if options.axis == "time":
            self.pattern = "b t l s c -> b 1 l s (t c)"
            self.output = replace(
                x.with_channels(times * channels, x.names if times == 1 else None), times=()
            )
        else:
            self.pattern = "b t l s c -> b t 1 s (l c)"
            names = x.flat_names if len(set(x.flat_names)) == levels * channels else None
            self.output = replace(x.with_channels(levels * channels, names), levels=())

    def forward(self, x: Tensor) -> Tensor:
        return rearrange(x, self.pattern)


class Unfold(Block, name="unfold", effects=(), reach="point"):
    """Undoes `fold`: parts the channels into the times or the levels of `like`."""

    class Options(Fold.Options):
        pass

    def __init__(self, options: Options, x: Field, like: Shape) -> None:
        super().__init__()
        self.axis, name = AXES[options.axis], f"{options.axis}s"
        self.count = like.shape[self.axis - 1]
        if x.shape[self.axis - 1] > 1 or x.channels % self.count:
            cause = f"its input ({x}) does not hold the {self.count} {name} of `like` in its channels"
            raise SpecError(cause, f"Give it no {name}, and a multiple of {self.count} channels.", key="like")
        self.output = replace(x.with_channels(x.channels // self.count), **{name: getattr(like, name)})

    def forward(self, x: Tensor) -> Tensor:
        return x.squeeze(self.axis).unflatten(-1, (self.count, -1)).movedim(-2, self.axis)


class TakeChannels(Block, name="take-channels", effects=(), reach="point"):
    """One of several equal parts of the channels, such as the half that is to gate the other."""

    class Options(Section):
        part: Natural
        """From 0."""
        of: Count = 2
        interleaved: bool = False
        """Whether channels go to the parts in turn, and not in runs."""

    def __init__(self, options: Options, x: Field) -> None:
        super().__init__()
        size, spare = divmod(x.channels, options.of)
        if spare or options.part >= options.of:
            cause = f"{x.channels} channels have no part {options.part} of {options.of} equal ones"
            raise SpecError(cause, "Let `of` divide the channels, and count `part` from 0.", key="part")
        first = options.part * size
        self.taken = (
            slice(options.part, None, options.of) if options.interleaved else slice(first, first + size)
        )
        self.output = x.with_channels(size, x.names and x.names[self.taken])

    def forward(self, x: Tensor) -> Tensor:
        return x[..., self.taken]


class AtTime(Block, name="at-time", effects=(), reach="point"):
    """One time of a field, without the time axis."""

    is_latest: Tensor

    class Options(Section):
        index: int = -1
        """0 is the earliest time and -1 the latest."""
        latest: list[str] = []
        """Channels that are taken at the latest time instead, such as a forcing of the coming step."""

    def __init__(self, options: Options, x: Field, context: Context) -> None:
        super().__init__()
        times = x.shape[0]
        if not -times <= options.index < times:
            cause = f"its input ({x}) has no time {options.index}"
            raise SpecError(cause, "Raise `task.history`, or change `index`.", key="index")
        self.index, self.output = options.index % times, replace(x, times=())
        self.mixes = bool(options.latest)
        if self.mixes:
            latest = [context.channel(name, x.named()) for name in options.latest]
            self.table("is_latest", [name in latest for name in x.named()])

    def forward(self, x: Tensor) -> Tensor:
        taken = x[:, self.index : self.index + 1]
        return x[:, -1:].where(self.is_latest, taken) if self.mixes else taken


class TakeTimes(Block, name="take-times", effects=(), reach="point"):
    """The first times of a field, as many as `like` has, such as the forcings at the input times."""

    def __init__(self, options: Block.Options, x: Field, like: Shape) -> None:
        super().__init__()
        self.count = like.shape[0]
        if self.count > x.shape[0]:
            raise SpecError(f"it cannot take {self.count} times from ({x})", "Check `like`.", key="like")
        self.output = replace(x, times=x.times[: self.count])

    def forward(self, x: Tensor) -> Tensor:
        return x[:, : self.count]


class TakeLevels(Block, name="take-levels", effects=(), reach="point"):
    """The first or last levels of a field, as many as `like` has, which undoes a `stack`."""

    class Options(Section):
        end: Literal["first", "last"] = "first"

    def __init__(self, options: Options, x: Field, like: Shape) -> None:
        super().__init__()
        self.count, available = like.shape[1], x.shape[1]
        if self.count > available:
            raise SpecError(f"it cannot take {self.count} levels from ({x})", "Check `like`.", key="like")
        self.start = 0 if options.end == "first" else available - self.count
        self.output = replace(x, levels=like.levels, finer=like.finer if like.domain == x.domain else x.finer)

    def forward(self, x: Tensor) -> Tensor:
        return x[:, :, self.start : self.start + self.count]
