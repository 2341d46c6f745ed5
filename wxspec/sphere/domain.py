"""Where the values of a field lie."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

EARTH_RADIUS = 6_371_000.0
"""Metres."""

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]


class Domain(ABC):
    """What the space axis of a field runs over. Domains are immutable and compare by value."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The length of the space axis."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The space axis as users see it: (latitude, longitude), or (cell,)."""
        return (self.size,)

    def parts(self, count: int) -> list[Indices] | None:
        """Its points, ascending, for each of `count` ranks. None if it cannot give each of them some."""
        return None

    @abstractmethod
    def __str__(self) -> str:
        """A short name for tables and messages."""


@dataclass(frozen=True)
class Everywhere(Domain):
    """One value for the whole sphere, such as the time. It broadcasts against any other domain."""

    @property
    def size(self) -> int:
        return 1

    def __str__(self) -> str:
        return "global"


class Grid(Domain):
    """Points on the sphere, each standing for an area."""

    @property
    def is_global(self) -> bool:
        return True

    @property
    @abstractmethod
    def coordinates(self) -> tuple[Floats, Floats]:
        """Latitude and longitude of every point, in degrees."""

    @property
    @abstractmethod
    def area_weights(self) -> Floats:
        """The area of every point's cell, scaled to a mean of 1."""

    @cached_property
    def unit_vectors(self) -> Floats:
        """(size, 3), with z towards the north pole and x towards longitude 0."""
        return unit_vectors(*self.coordinates)

    def parts(self, count: int) -> list[Indices] | None:
        """Bands from north to south, so that most neighbours on any grid lie on the same rank."""
        return evenly(np.argsort(-self.coordinates[0].round(9), kind="stable"), count)


class StructuredGrid(Grid):
    """Rows by columns, flattened with the columns fastest. As on a map: top down, and left to right."""

    periodic: bool
    """Whether the last column is the first one's neighbour."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]: ...

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    def parts(self, count: int) -> list[Indices] | None:
        return evenly(np.arange(self.size).reshape(self.shape), count)

    @abstractmethod
    def at(self, row: Floats, column: Floats) -> Floats:
        """Unit vectors at places between the points, or up to a step beyond the outermost."""

    @abstractmethod
    def merged(self, rows: Sequence[int], columns: Sequence[int]) -> "StructuredGrid":
        """One point in the middle of each block of points. Blocks end where the next begin: [0, 3, 6, 8]."""


def evenly(points: Indices, count: int) -> list[Indices] | None:
    """Runs along the first axis, the longer ones first."""
    return [np.sort(run, None) for run in np.array_split(points, count)] if len(points) >= count else None


def in_turn(shape: tuple[int, int, int], count: int) -> list[Indices] | None:
    """Every `count`-th along the second axis. Long and short waves then spread evenly over the ranks."""
    points = np.arange(np.prod(shape)).reshape(shape)
    return [points[:, first::count].ravel() for first in range(count)] if shape[1] >= count else None


def values_at(axis: Sequence[float], places: Floats) -> Floats:
    """Between the values of an axis, or up to a step beyond its ends."""
    return np.interp(places, np.arange(-1, len(axis) + 1), np.pad(axis, 1, "reflect", reflect_type="odd"))


def means_between(axis: Sequence[float], bounds: Sequence[int]) -> tuple[float, ...]:
    return tuple(float(np.mean(axis[start:end])) for start, end in pairwise(bounds))


def unit_vectors(latitude: Floats, longitude: Floats) -> Floats:
    """Positions given in degrees as (..., 3) vectors on the unit sphere."""
    lat, lon = np.deg2rad(latitude), np.deg2rad(longitude)
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=-1)


def angles(points: Floats) -> tuple[Floats, Floats]:
    """The inverse of `unit_vectors`, with longitudes within ±180°."""
    x, y, z = np.moveaxis(points, -1, 0)
    return np.rad2deg(np.arctan2(z, np.hypot(x, y))), np.rad2deg(np.arctan2(y, x))


def east_and_north(grid: Grid) -> tuple[Floats, Floats]:
    """(size, 3) each. On a pole they are those of the point's own longitude."""
    longitude = np.deg2rad(grid.coordinates[1])
    east = np.column_stack([-np.sin(longitude), np.cos(longitude), np.zeros(grid.size)])
    return east, np.cross(grid.unit_vectors, east)


def polygon_areas(corners: Floats) -> Floats:
    """From (cell, corner, 3) unit vectors, in either direction, to steradians. A corner may be repeated."""
    a, b, c = corners[:, :1], corners[:, 1:-1], corners[:, 2:]
    halves = np.arctan2(np.vecdot(a, np.cross(b - a, c - a)), 1 + np.sum(a * b + b * c + c * a, axis=-1))
    return 2 * np.abs(halves.sum(axis=1))
