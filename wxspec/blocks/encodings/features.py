"""Features of time and place alone. They lie on the points of their input, and do not read it."""

import math
from dataclasses import replace
from typing import Literal

import numpy as np
import torch
from pydantic import Field as Constraint
from torch import Tensor

from wxspec.blocks.block import Block, Context, Shape
from wxspec.blocks.field import Field
from wxspec.spec.section import Count, Section
from wxspec.sphere import sunlight
from wxspec.sphere.domain import Everywhere, Grid

PlaceFeature = Literal[
    "sin-lat",
    "cos-lat",
    "sin-lon",
    "cos-lon",
    "sin-lat-cos-lon",
    "sin-lat-sin-lon",
    "x",
    "y",
    "row",
    "column",
]

_PLACE_FEATURES = {
    "sin-lat": lambda lat, lon: np.sin(lat),
    "cos-lat": lambda lat, lon: np.cos(lat),
    "sin-lon": lambda lat, lon: np.sin(lon),
    "cos-lon": lambda lat, lon: np.cos(lon),
    "sin-lat-cos-lon": lambda lat, lon: np.sin(lat) * np.cos(lon),
    "sin-lat-sin-lon": lambda lat, lon: np.sin(lat) * np.sin(lon),
    "x": lambda lat, lon: np.cos(lat) * np.cos(lon),
    "y": lambda lat, lon: np.cos(lat) * np.sin(lon),
}


def _on_points_of(x: Field, channels: int, times: tuple[float, ...] = ()) -> Field:
    return replace(x.with_channels(channels), times=times, levels=())


class Coordinates(Block, name="coordinates", effects=(), reach="point"):
    """Functions of latitude and longitude. `x`, `y` and `sin-lat` are the position on the unit sphere.

    `row` and `column` run from -1 to 1 across a grid, and so tell places apart in a region however small.
    """

    values: Tensor
    tables_by_point = ("values",)

    class Options(Section):
        features: list[PlaceFeature] = Constraint(["sin-lat", "cos-lat", "sin-lon", "cos-lon"], min_length=1)
        frequencies: Count = 1
        """The features are repeated for the angles times 1, 2 and so on up to this."""

    def __init__(self, options: Options, x: Shape) -> None:
        super().__init__()
        grid = x.on(Grid, "a grid")
        self.output = output = _on_points_of(x, options.frequencies * len(options.features))

        shape = x.rows_and_columns() if {"row", "column"} & set(options.features) else None

        def compute() -> np.ndarray:
            multiples = np.arange(1, options.frequencies + 1)
            lat, lon = np.deg2rad(grid.coordinates)[..., None] * multiples
            found = {
                name: place(lat, lon) for name, place in _PLACE_FEATURES.items() if name in options.features
            }
            if shape:
                across = np.meshgrid(*((2 * np.arange(n) + 1) / n - 1 for n in shape), indexing="ij")
                # Chebyshev's polynomials are to an interval what multiples of an angle are to a circle.
                found["row"], found["column"] = np.cos(np.arccos(across).reshape(2, -1, 1) * multiples)
            values = np.stack([found[name] for name in options.features], axis=-1)
            return values.reshape(1, *output.shape)

        self.table("values", compute, shape=(1, *output.shape))

    def forward(self) -> Tensor:
        return self.values


Cycle = Literal["day", "half-day", "year"]


class Clock(Block, name="clock", effects=(), reach="point"):
    """The sine and cosine of the phase of each cycle, at each of the times on the `time` port."""

    offset: Tensor
    tables_by_point = ("offset",)

    class Options(Section):
        cycles: list[Cycle] = Constraint(["day", "year"], min_length=1)
        local: bool = False
        """Whether the day is the local solar one at each point, rather than UTC's for all."""

    def __init__(self, options: Options, x: Shape, time: Field, context: Context) -> None:
        super().__init__()
        hours = {"day": 24.0, "half-day": 12.0, "year": 24 * context.signature.days_per_year}
        self.periods = [hours[cycle] for cycle in options.cycles]
        channels = 2 * len(options.cycles)
        self.output = (
            _on_points_of(x, channels, time.times) if options.local else time.with_channels(channels)
        )
        longitude = np.deg2rad(x.on(Grid, "a grid").coordinates[1]) if options.local else np.zeros(1)
        turns = [{"day": 1, "half-day": 2, "year": 0}[cycle] for cycle in options.cycles]
        # A cosine is the sine of a quarter turn more.
        self.table("offset", (np.outer(longitude, turns)[..., None] + [0, math.pi / 2]).reshape(-1, channels))

    def forward(self, time: Tensor) -> Tensor:
        phases = torch.cat([time / period % 1 for period in self.periods for _ in range(2)], dim=-1)
        return torch.sin(2 * math.pi * phases.to(self.offset.dtype) + self.offset)


class Sunlight(Block, name="sunlight", effects=(), reach="point"):
    """Sunlight at the top of the atmosphere over the solar constant, at the times on the `time` port."""

    place: Tensor
    tables_by_point = ("place",)

    class Options(Section):
        quantity: Literal["irradiance", "cos-zenith"] = "irradiance"
        """`cos-zenith` leaves out the changing distance of the sun."""

    def __init__(self, options: Options, x: Shape, time: Field, context: Context) -> None:
        super().__init__()
        grid = x.on(Grid, "a grid")
        self.output = _on_points_of(x, 1, time.times)
        self.quantity, self.days = options.quantity, context.signature.days_per_year
        self.table("place", lambda: np.array(grid.coordinates)[..., None], shape=(2, grid.size, 1))

    def forward(self, time: Tensor) -> Tensor:
        if self.quantity == "cos-zenith":
            return sunlight.cos_zenith(time, self.place[0], self.place[1], self.days, torch).to(
                self.place.dtype
            )
        power = sunlight.irradiance(time, self.place[0], self.place[1], self.days, torch)
        return (power / sunlight.SOLAR_CONSTANT).to(self.place.dtype)


class Constant(Block, name="constant", effects=(), reach="point"):
    """One channel that has the same value everywhere."""

    value: Tensor

    class Options(Section):
        value: float

    def __init__(self, options: Options, x: Shape) -> None:
        super().__init__()
        self.output = Field(Everywhere(), 1)
        self.table("value", np.full((1, 1, 1, 1, 1), options.value))

    def forward(self) -> Tensor:
        return self.value
