"""Sines and cosines of a time or a place, at many wavelengths."""

import math
from dataclasses import replace
from functools import cache
from typing import Literal, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from wxspec.blocks.block import Block, Context, Shape
from wxspec.blocks.field import Field
from wxspec.blocks.resizing import on_levels, on_points
from wxspec.errors import SpecError
from wxspec.spec.section import Count, Hours, Positive, Section
from wxspec.sphere.curvilinear.grid import CurvilinearGrid
from wxspec.sphere.domain import EARTH_RADIUS, Everywhere, Grid
from wxspec.sphere.latlon import LatLonGrid
from wxspec.sphere.patches import Patches

RADIUS_KM = EARTH_RADIUS / 1000


class FourierOptions(Section):
    width: Count
    """Channels: all the sines, then all the cosines."""
    wavelengths: tuple[Positive, Positive]
    """The shortest and the longest, in the units of what is encoded. The rest are log-spaced between them."""

    def wavenumbers(self, quantities: int = 1) -> np.ndarray:
        """For each of the `quantities` that share the channels."""
        if self.width % (2 * quantities):
            cause = f"{self.width} channels do not divide into sines and cosines"
            raise SpecError(cause, f"Use a multiple of {2 * quantities}.", key="width")
        return 2 * math.pi / np.geomspace(*self.wavelengths, self.width // (2 * quantities))


def _waves(phases: Tensor) -> Tensor:
    return torch.cat([phases.sin(), phases.cos()], dim=-1)


class FourierTime(Block, name="fourier-time", effects=(), reach="point"):
    """Fourier features of a time in hours, such as `lead`, or `time`, which counts from 1970."""

    reads_time = True
    wavenumbers: Tensor
    one: Tensor
    month_starts: Tensor

    class Options(FourierOptions):
        of: Literal["hours", "hour-of-day", "month"] = "hours"
        """The time itself, its hour in UTC, or the number of its calendar month, from 1 to 12."""

    def __init__(self, options: Options, x: Field, context: Context) -> None:
        super().__init__()
        _check_is_time(x)
        self.of = options.of
        if options.of == "month":
            self.table("month_starts", _month_starts(context.signature.calendar))
        self.output = x.with_channels(options.width)
        # Phases reach millions, and need float64. Kept as its bits, the table survives `model.float()`.
        self.table("wavenumbers", options.wavenumbers().view(np.int64))
        self.table("one", 1.0)

    def forward(self, x: Tensor) -> Tensor:
        if self.of == "hour-of-day":
            x = x % 24
        elif self.of == "month":
            days = (x / 24).floor().long() % self.month_starts[-1]
            x = ((days >= self.month_starts[1:]).sum(-1, keepdim=True) % 12 + 1).to(x.dtype)
        return _waves(x * self.wavenumbers.view(torch.float64)).to(self.one.dtype)


class Duration(Block, name="duration", effects=(), reach="point"):
    """A time in hours, such as `lead`, as one channel."""

    reads_time = True
    per_hour: Tensor

    class Options(Section):
        unit: Hours = 1.0
        """What counts as 1."""

    def __init__(self, options: Options, x: Field) -> None:
        super().__init__()
        _check_is_time(x)
        self.output = x.with_channels(1)
        self.table("per_hour", 1 / options.unit)

    def forward(self, x: Tensor) -> Tensor:
        return x.to(self.per_hour.dtype) * self.per_hour


def _check_is_time(x: Field) -> None:
    if not x.is_time:
        raise SpecError(f"its input ({x}) is not a time", "Give it `from: time` or `from: lead`.", key="from")


@cache
def _month_starts(calendar: str) -> np.ndarray:
    """In days since 1970, over the 400 years after which every calendar repeats."""
    import cftime

    firsts = [cftime.datetime(1970 + n // 12, n % 12 + 1, 1, calendar=calendar) for n in range(4801)]
    return np.array([(first - firsts[0]).days for first in firsts])


class FourierPlace(Block, name="fourier-place", effects=(), reach="point"):
    """Fourier features of where the input's tokens lie. Its values are not read."""

    values: Tensor
    tables_by_point = ("values",)

    class Options(FourierOptions):
        of: Literal["position", "patch-size", "pressure"] = "position"
        """Latitude and then longitude in degrees, with half of the channels each; the size of a token's patch
        in km; or the pressure of each level in hPa."""
        area_factor: Positive = math.pi
        """On a lat-lon grid, a patch's size is the root of its area times this. 1 gives the true size."""

    def __init__(self, options: Options, x: Shape) -> None:
        super().__init__()
        wavenumbers = options.wavenumbers(2 if options.of == "position" else 1)
        patches = x.finer.patches if x.finer else None
        patches = None if patches and any(patches.offset) else patches
        if options.of == "pressure":
            if not x.levels or None in x.levels:
                raise SpecError(f"its input ({x}) has no pressure levels", "Give it `upper`.", key="from")
            self.output = output = Field(Everywhere(), options.width, levels=x.levels)
            self.reads_pressure = True
        else:
            x.on(Grid, "a grid")
            if options.of == "patch-size" and not patches:
                cause = f"its input ({x}) is not made of patches from the north-west corner"
                raise SpecError(cause, "Give it the tokens of a `patch-embed`.", key="from")
            self.output = output = replace(x.with_channels(options.width), times=(), levels=())

        def compute() -> np.ndarray:
            phases = torch.from_numpy(
                _quantities(x, options.of, patches, options.area_factor)[..., None] * wavenumbers
            )
            return _waves(phases).reshape(1, *output.shape).numpy()

        self.table("values", compute, shape=(1, *output.shape))

    def forward(self) -> Tensor:
        return self.values


def _quantities(x: Field, of: str, patches: Patches | None, factor: float) -> np.ndarray:
    """(level or token, quantity)"""
    if of == "pressure":
        return np.array(x.levels, dtype=np.float64)[:, None]
    if patches and isinstance(patches.fine, LatLonGrid):
        return _of_rectangles(patches, of, factor).flatten(1).T.double().numpy()
    if of == "position":
        return np.stack(x.on(Grid, "a grid").coordinates, axis=-1)
    if patches and isinstance(patches.fine, CurvilinearGrid):
        areas = torch.from_numpy(patches.fine.areas).reshape(1, *patches.extent)
        sums = functional.avg_pool2d(areas, patches.shape, ceil_mode=not patches.crop, divisor_override=1)
        return RADIUS_KM * sums.sqrt().reshape(-1, 1).numpy()
    return np.full((x.domain.size, 1), RADIUS_KM * math.sqrt(4 * math.pi / x.domain.size))


def _of_rectangles(patches: Patches, of: str, factor: float) -> Tensor:
    """(quantity, row, column). The short waves encode rounding, so published weights need these very steps.

    They are in float32, and the area is that between a patch's outermost points.
    """
    points = torch.from_numpy(np.array(patches.fine.coordinates, np.float32)).reshape(2, *patches.extent)
    if of == "position":
        return functional.avg_pool2d(points, patches.shape, ceil_mode=not patches.crop)
    (north, east), (south, west) = (
        torch.deg2rad(sign * functional.max_pool2d(sign * points, patches.shape, ceil_mode=not patches.crop))
        for sign in (1, -1)
    )
    return (RADIUS_KM**2 * factor * (north.sin() - south.sin()) * (east - west)).sqrt()[None]


class FourierIndex(Block, name="fourier-index", effects=(), reach="point"):
    """Adds a transformer's fixed sines and cosines of each token's number (Vaswani et al. 2017)."""

    values: Tensor
    tables_by_point = ("values",)

    class Options(Section):
        per: Literal["level", "space"] = "space"
        """Among rows and columns, `space` gives half of the channels to the column and half to the row."""
        learned: bool = False
        """Whether they are only the first values of a learned table."""

    def __init__(self, options: Options, x: Field) -> None:
        super().__init__()
        extent = (x.shape[1],) if options.per == "level" else x.on(Grid, "a grid").shape
        if x.channels % (2 * len(extent)):
            cause = f"{x.channels} channels do not divide into sines and cosines"
            raise SpecError(cause, f"Give it a multiple of {2 * len(extent)}.", key="from")
        wavenumbers = 10_000.0 ** -np.linspace(0, 1, x.channels // (2 * len(extent)), endpoint=False)
        phases = np.indices(extent).reshape(len(extent), -1)[::-1].T[..., None] * wavenumbers
        shape = (-1, 1, x.channels) if options.per == "level" else (-1, x.channels)
        self.output = x.with_channels(x.channels)
        self.table("values", np.concatenate([np.sin(phases), np.cos(phases)], axis=-1).reshape(shape))
        if options.learned:
            self.values = nn.Parameter(self.values)

    def forward(self, x: Tensor) -> Tensor:
        is_learned = isinstance(self.values, nn.Parameter)
        return x + (self.at_own_points(self.values).to(x.dtype) if is_learned else self.values)

    def resized(self, name: str, weight: Tensor, earlier: Self) -> Tensor:
        before, after = earlier.inputs["x"], self.inputs["x"]
        if weight.ndim == 2:
            return on_points(weight, 0, before.domain, after.domain)
        return on_levels(weight, 0, before, after)
