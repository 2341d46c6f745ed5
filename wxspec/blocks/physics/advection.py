"""Carrying fields with a flow. A motion has M eastward channels and then M northward ones, in m/s."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor

from wxspec.blocks.block import Block, Context, Fusing
from wxspec.blocks.field import Field, broadcast, mismatch
from wxspec.blocks.parts import Parts, Reach
from wxspec.blocks.physics import columns
from wxspec.blocks.physics.departure import Departure
from wxspec.blocks.physics.derivatives import Differences, flat_names
from wxspec.kernels.channels import pick_channels
from wxspec.kernels.dense import linear
from wxspec.spec.section import Hours, Positive, Section
from wxspec.spec.signature import channel_name, split_channel

SECONDS_PER_HOUR = 3600


class Wind(Block, Fusing, name="wind", effects=(), reach="point"):
    """A motion for each channel of a state: the wind on its level or at 10 m, or zero if there is none."""

    index: Tensor
    scale: Tensor
    offset: Tensor

    def __init__(self, options: Block.Options, x: Field, context: Context) -> None:
        super().__init__()
        names = flat_names(x)
        statistics = context.statistics_of(names)
        winds = [_wind_on(component, split_channel(name)[1]) for component in "uv" for name in names]
        index = [names.index(wind) if wind in names else 0 for wind in winds]
        is_known = np.isin(winds, names)
        self.table("index", index)
        self.table("scale", statistics.deviation[index] * is_known)
        self.table("offset", statistics.mean[index] * is_known)
        self.output = x.with_channels(
            len(winds), [f"{way}:{name}" for way in ("east", "north") for name in names]
        )

    def forward(self, x: Tensor) -> Tensor:
        picked = pick_channels.when(self.is_fused)(x, self.index)
        return torch.addcmul(self.offset, picked, self.scale)


def _wind_on(component: str, level: float | None) -> str:
    variable = f"{component}_component_of_wind"
    return f"10m_{variable}" if level is None else channel_name(variable, level)


class Advect(Block, Fusing, name="advect", effects=()):
    """The rate of change per hour, −(v·∇x + ω ∂x/∂p), of a field that a `motion` carries.

    Channel c moves with the motion's channel c modulo M, so a motion can carry itself, and one with M = 1
    carries everything. ω follows from continuity, for each variable from its own motion, and is zero at the
    top level.
    """

    keeps_float32 = True
    to_omega: Tensor
    along_pressure: Tensor
    from_above: Tensor
    from_below: Tensor
    thickness: Tensor

    class Options(Section):
        scheme: Literal["centred", "semi-lagrangian"] = "centred"
        """Centred differences, or interpolation at the point that the air left one `step` earlier."""
        step: Hours = 1.0
        """The time step of the solver that uses the rate."""
        courant: Positive | Literal["unlimited"] = 0.5
        """Centred differences explode once the air crosses a cell in a step. This smoothly limits the cells
        crossed, which slows a fast flow. A semi-Lagrangian scheme applies it only between levels."""
        vertical: bool = True

    def __init__(self, options: Options, x: Field, motion: Field, context: Context) -> None:
        super().__init__()
        self.flows = motion.channels // 2
        if motion.channels % 2 or x.channels % self.flows:
            fix = "A motion has two channels, or two for each channel that it carries."
            raise mismatch("do not fit", x, motion, fix)
        self.output = broadcast([x, motion])
        self.differences = Differences(x)
        is_centred = options.scheme == "centred"
        self.departure = None if is_centred else Departure(self.differences.grid, context.optimize)
        self.hours, self.seconds, self.courant = (
            options.step,
            options.step * SECONDS_PER_HOUR,
            options.courant,
        )
        self.is_vertical = options.vertical and self.flows > 1 and bool(columns.columns(flat_names(x)))
        self.reads_pressure = self.is_vertical
        if self.is_vertical:
            names = flat_names(x)[: self.flows]
            self.table("to_omega", -columns.integral(names))
            self.table("along_pressure", columns.derivative(names))
            self.table("from_above", columns.one_sided_derivative(names, above=True))
            self.table("from_below", columns.one_sided_derivative(names, above=False))
            self.table("thickness", columns.thickness(names))

    def narrow_to(self, parts: Parts) -> Reach | None:
        """The air may have come from anywhere, so a semi-Lagrangian scheme needs all points."""
        return None if self.departure else self.differences.narrow_to(parts)

    def forward(self, x: Tensor, motion: Tensor) -> Tensor:
        x, motion = self.differences.as_rows(x), self.differences.as_rows(motion)
        rate = self._centred if self.departure is None else self._semi_lagrangian
        return rate(x, *motion.chunk(2, dim=-1)).flatten(-3, -2)

    def omega(self, east: Tensor, north: Tensor) -> Tensor:
        """In hPa/s, from a motion's two halves as (..., row, column, M)."""
        return self._mixed(self.differences.divergence(east, north), self.to_omega)

    def _centred(self, x: Tensor, east: Tensor, north: Tensor) -> Tensor:
        on_grid = self.differences
        # The small tables are combined first, which saves passes over the large fields.
        right, up = on_grid.along_grid(east, north)
        eastward = self._crossed(right, on_grid.east_step, -1 / (on_grid.east_span * self.hours))
        northward = self._crossed(up, on_grid.north_step, -1 / (on_grid.north_span * self.hours))
        rate = self._by_flow(on_grid.along_rows(x)) * eastward
        rate = rate.addcmul(self._by_flow(on_grid.along_columns(x)), northward)
        if self.is_vertical:
            sinking = self._crossed(self.omega(east, north), self.thickness, -self.thickness / self.hours)
            rate = rate.addcmul(self._mixed(self._by_flow(x), self.along_pressure), sinking)
        return rate.flatten(-2)

    def _semi_lagrangian(self, x: Tensor, east: Tensor, north: Tensor) -> Tensor:
        """Only ever averages, first along the levels and then between them, so no value can grow."""
        assert self.departure is not None
        right, up = self.differences.along_grid(east, north)
        moved = self._by_flow(self.departure(x, right, up, self.seconds))
        if self.is_vertical:
            sunk = self._crossed(self.omega(east, north), self.thickness, self.thickness)
            above, below = (self._mixed(moved, each) for each in (self.from_above, self.from_below))
            down = sunk.relu()  # `where` is slow on the CPU
            moved = moved - (down * above).addcmul(sunk - down, below)
        return (moved.flatten(-2) - x) / self.hours

    def _mixed(self, x: Tensor, between_levels: Tensor) -> Tensor:
        return linear(x, between_levels.T) if self.is_fused else x @ between_levels

    def _by_flow(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, (-1, self.flows))

    def _crossed(self, speed: Tensor, cell: Tensor, factor: Tensor) -> Tensor:
        """`factor` times the cells crossed in a step, within the limit. It broadcasts against `_by_flow`."""
        if self.courant == "unlimited":
            return (speed * (factor * self.seconds / cell)).unsqueeze(-2)
        return (torch.tanh(speed * (self.seconds / self.courant / cell)) * (factor * self.courant)).unsqueeze(
            -2
        )
