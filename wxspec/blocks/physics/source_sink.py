"""A learned correction to a trajectory."""

from dataclasses import replace
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from wxspec.blocks.basic.named import Picker
from wxspec.blocks.block import Block, Body, Context
from wxspec.blocks.field import Field, broadcast
from wxspec.errors import SpecError
from wxspec.spec.section import Section


class SourceSink(Block, name="source-sink", effects=(), reach="point"):
    """Adds to a trajectory what a sub-graph says was gained or lost since the start.

    The sub-graph reads the trajectory as `x` and its valid times as `time`. If it names fewer channels than
    `x` has, only those come out. What it returns is weighted by the share of the lead that has passed, so
    that the hours before the lead are sound although only the last one is trained.
    """

    keeps_float32 = True
    factor: Tensor
    hours: Tensor

    class Options(Section):
        times: Literal["all", "last"] = "all"
        """Whether the sub-graph sees the whole trajectory or, more cheaply, its end."""
        scale: Literal["state", "change"] = "state"
        """It returns deviations of the state, or deviations of the change over the lead."""

    def __init__(self, options: Options, x: Field, time: Field, body: Body, context: Context) -> None:
        super().__init__()
        hours = np.array(x.times if x.times and x.times[0] > 0 else [context.task.lead])
        if len(hours) != x.shape[0]:
            raise SpecError(
                f"its input ({x}) is not a trajectory", "Give it that of an `ode-step`.", key="from"
            )
        self.seen = len(hours) if options.times == "all" else 1
        if time.shape[0] not in (1, self.seen):
            cause = f"its `time` has {time.shape[0]} times, and it counts its hours from one"
            raise SpecError(cause, "Give it the start, `time`.", key="from")
        seen = replace(x, times=x.times[-self.seen :])
        self.body = body({"x": seen, "time": replace(time, times=seen.times)})
        self.port, gain = next(iter(self.body.results.items()))
        self.pick = Picker([x], gain.names, x.levels) if gain and gain.names and x.names else None
        self.output = output = self.pick.output if self.pick else x
        if (
            gain is None
            or gain.channels != output.channels
            or broadcast([output, gain]).shape != output.shape
        ):
            cause = f"its sub-graph returns ({gain or 'nothing'}), which cannot be added to ({x})"
            raise SpecError(cause, "End it with a node that has `like: x` or `like: target`.")
        weight = (hours / hours[-1]).reshape(-1, 1, 1, 1)
        if options.scale == "change":
            statistics = context.statistics_of(output.flat_names or output.named())
            weight = weight * (statistics.change_deviation / statistics.deviation).reshape(
                -1, 1, output.channels
            )
        self.table("factor", weight)
        self.table("hours", hours[-self.seen :].reshape(-1, 1, 1, 1))

    def forward(self, x: Tensor, time: Tensor, captured: dict[str, Tensor]) -> Tensor:
        gain = self.body({**captured, "x": x[:, -self.seen :], "time": time + self.hours})[self.port]
        return torch.addcmul(self.pick([x]) if self.pick else x, gain.to(self.factor.dtype), self.factor)
