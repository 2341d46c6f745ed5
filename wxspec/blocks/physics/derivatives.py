"""Derivatives in space and time."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from wxspec.blocks.block import Block, Context, Fusing, TableHolder
from wxspec.blocks.field import Field
from wxspec.blocks.parts import Parts, Reach, on_lines
from wxspec.blocks.physics import columns
from wxspec.errors import SpecError
from wxspec.kernels.differences import centred_difference
from wxspec.spec.section import Section
from wxspec.sphere import differences
from wxspec.sphere.domain import EARTH_RADIUS
from wxspec.sphere.padded import PaddedGrid


class Differences(TableHolder, Fusing):
    """Centred differences of (..., row, column, channel), one-sided at a grid's edges and outermost rows.

    Steps and spans are along the grid's own east and north, which on a map are rightward and upward.
    """

    east_step: Tensor
    north_step: Tensor
    east_span: Tensor
    north_span: Tensor
    area: Tensor
    turn: Tensor

    def __init__(self, x: Field) -> None:
        super().__init__()
        self.grid = grid = x.structured()
        if min(grid.shape) < 2:
            raise SpecError(f"the {grid} grid is too small for differences", "Use a larger region.")
        if isinstance(grid, PaddedGrid):
            cause = f"the zeros around the {grid} grid lie nowhere, so it has no derivatives"
            raise SpecError(cause, "Put this node before `pad-points`, or after `crop-points`.", key="from")
        metric = differences.metric(grid)
        self.row_distance, self.is_turned = (
            float(EARTH_RADIUS * np.abs(metric.up).mean()),
            metric.turn is not None,
        )
        # Metres. The step north is negative, since rows run southward.
        self.table("east_step", EARTH_RADIUS * metric.right[..., None])
        self.table("north_step", EARTH_RADIUS * metric.up[..., None])
        self.table("east_span", differences.spans(grid.shape[1], grid.periodic)[:, None])
        self.table("north_span", differences.spans(grid.shape[0], periodic=False)[:, None, None])
        self.table("area", metric.area[..., None])
        if metric.turn is not None:
            self.table("turn", metric.turn[..., None])

    def narrow_to(self, parts: Parts) -> Reach:
        rows = parts.lines(self.grid, halo=1)
        for name, _ in list(self.named_buffers()):
            self.cut_table(name, rows[parts.rank], -3)
        return parts.with_halo(self.grid, on_lines(self.grid, rows))

    def as_rows(self, x: Tensor) -> Tensor:
        """From (..., point, channel), in the precision of the tables."""
        return x.to(self.east_step.dtype).unflatten(-2, (-1, self.grid.shape[1]))

    def along_rows(self, x: Tensor) -> Tensor:
        """The eastern neighbour minus the western one."""
        return centred_difference.when(self.is_fused)(x, -2, self.grid.periodic)

    def along_columns(self, x: Tensor) -> Tensor:
        """The southern neighbour minus the northern one."""
        return centred_difference.when(self.is_fused)(x, -3, False)

    def _rightward(self, x: Tensor, metres: float | Tensor = 1.0) -> Tensor:
        return self.along_rows(x) * (metres / (self.east_span * self.east_step))

    def _upward(self, x: Tensor, metres: float | Tensor = 1.0) -> Tensor:
        return self.along_columns(x) * (metres / (self.north_span * self.north_step))

    def gradient(self, x: Tensor, metres: float = 1.0) -> tuple[Tensor, Tensor]:
        """The derivatives towards true east and true north, times `metres`."""
        slopes = self._rightward(x, metres), self._upward(x, metres)
        return _times(self.turn, *slopes) if self.is_turned else slopes

    def along_grid(self, east: Tensor, north: Tensor) -> tuple[Tensor, Tensor]:
        """A vector's parts along the grid's own directions."""
        return _times(self.turn.transpose(0, 1), east, north) if self.is_turned else (east, north)

    def divergence(self, east: Tensor, north: Tensor) -> Tensor:
        if not self.is_turned:
            return self._rightward(east) + self._upward(north * self.area, 1 / self.area)
        # What leaves through a cell's sides, which holds across a pole too.
        right, up = self.along_grid(east, north)
        sideways = self.along_rows(right * (self.area / self.east_step)) / self.east_span
        return (
            sideways + self.along_columns(up * (self.area / self.north_step)) / self.north_span
        ) / self.area


def _times(matrix: Tensor, first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    return (first * matrix[0, 0]).addcmul(second, matrix[0, 1]), (first * matrix[1, 0]).addcmul(
        second, matrix[1, 1]
    )


class Gradient(Block, name="gradient", effects=()):
    """The derivatives of each channel towards true east, towards true north and along pressure.

    So that they are of order one, they are per mean distance between rows, and per distance between levels.
    """

    keeps_float32 = True  # Differences of nearly equal values do not survive 16 bits.
    along_pressure: Tensor

    class Options(Section):
        vertical: bool = True
        """Whether to add the derivative along pressure, which is zero for a variable without levels."""

    def __init__(self, options: Options, x: Field) -> None:
        super().__init__()
        self.differences, self.vertical = Differences(x), options.vertical
        self.unit = self.differences.row_distance
        axes = ("ddx", "ddy", "ddp") if options.vertical else ("ddx", "ddy")
        names = [f"{axis}:{name}" for axis in axes for name in x.names or ()]
        self.output = x.with_channels(len(axes) * x.channels, names)
        if options.vertical:
            flat = flat_names(x)
            self.reads_pressure = bool(columns.columns(flat))
            self.table("along_pressure", columns.derivative(flat) * columns.thickness(flat))

    def narrow_to(self, parts: Parts) -> Reach:
        return self.differences.narrow_to(parts)

    def forward(self, x: Tensor) -> Tensor:
        x = self.differences.as_rows(x)
        parts = self.differences.gradient(x, self.unit)
        return torch.cat([*parts, x @ self.along_pressure] if self.vertical else parts, -1).flatten(-3, -2)


def flat_names(x: Field) -> tuple[str, ...]:
    """The names of a field that holds its levels in its channels, as vertical operators need."""
    if len(x.levels) > 1 or x.names is None:
        fix = "Give it `state`, or `fold` the levels of `upper`, or set `vertical: false`."
        raise SpecError(
            f"it finds the levels in the channels' names, and its input is ({x})", fix, key="from"
        )
    return x.names


class Tendency(Block, name="tendency", effects=(), reach="point"):
    """The change of physical variables between their last two times, in deviations of their change."""

    keeps_float32 = True
    scale: Tensor

    def __init__(self, options: Block.Options, x: Field, context: Context) -> None:
        super().__init__()
        if len(x.times) < 2:
            raise SpecError(f"its input ({x}) has one time", "Set `task.history` to 2 or more.", key="from")
        statistics = context.statistics_of(x.flat_names or x.named())
        self.table("scale", (statistics.deviation / statistics.change_deviation).reshape(-1, 1, x.channels))
        self.output = replace(x.with_channels(x.channels, [f"ddt:{name}" for name in x.named()]), times=())

    def forward(self, x: Tensor) -> Tensor:
        return (x[:, -1:] - x[:, -2:-1]) * self.scale
