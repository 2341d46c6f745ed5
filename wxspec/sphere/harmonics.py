"""Tables for spherical harmonic transforms on global lat-lon grids."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import DTypeLike

from wxspec.sphere.domain import Domain, Floats, Indices, in_turn
from wxspec.sphere.latlon import LatLonGrid


@dataclass(frozen=True)
class Spectrum(Domain):
    """Coefficients of the orthonormal harmonics, as (degree, order, real and imaginary part), flattened.

    Orders are not negative, since fields are real. Those above their degree hold zero.
    """

    degrees: int
    orders: int

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.degrees, self.orders, 2

    @property
    def size(self) -> int:
        return self.degrees * self.orders * 2

    def parts(self, count: int) -> list[Indices] | None:
        return in_turn(self.shape, count)

    def __str__(self) -> str:
        return f"spectrum {self.degrees}×{self.orders}"


def orders_on(grid: LatLonGrid) -> int:
    """How many orders the columns resolve. The wave of two columns has no phase, and does not count."""
    return (len(grid.longitude) + 1) // 2


@lru_cache(maxsize=16)
def gauss_legendre_grid(rows: int, columns: int) -> LatLonGrid:
    """The grid on which transforms of degrees below `rows` are exact."""
    latitude = -np.rad2deg(np.arcsin(np.polynomial.legendre.leggauss(rows)[0]))
    return LatLonGrid.from_coordinates(latitude, 360 / columns * np.arange(columns))


def quadrature(grid: LatLonGrid) -> Floats:
    """Row weights, summing to 2, that integrate polynomials in sin(latitude) of degree below the row count.

    They are Gauss's on Gaussian rows, Clenshaw and Curtis's on even rows with poles, and Fejér's on even rows
    without. Rows so uneven that a weight would be negative are weighted by their areas.
    """
    degree = np.arange(len(grid.latitude))
    integrals = np.zeros(len(degree))
    integrals[::2] = 2 / (1 - degree[::2] ** 2)
    chebyshev = np.cos(np.outer(degree, np.deg2rad(90 - np.array(grid.latitude))))
    weights = np.linalg.solve(chebyshev, integrals)
    return weights if weights.min() > -1e-9 else -np.diff(np.sin(np.deg2rad(grid.row_edges)))


def legendre(grid: LatLonGrid, spectrum: Spectrum, dtype: DTypeLike = np.float64) -> np.ndarray:
    """(order, degree, row): the harmonics at longitude 0, with the Condon-Shortley sign."""
    latitude = np.deg2rad(grid.latitude)
    table = np.zeros((spectrum.orders, spectrum.degrees, len(latitude)), dtype)
    # The recurrence in the degree runs in float64 whatever the table holds.
    last, before = np.zeros((2, spectrum.orders, len(latitude)))
    diagonal = np.full(len(latitude), (4 * np.pi) ** -0.5)
    for degree in range(spectrum.degrees):
        below = min(degree, spectrum.orders)
        order = np.arange(below)[:, None]
        step, back = (np.sqrt((n**2 - order**2) / (4 * n**2 - 1)) for n in (degree, degree - 1))
        before[:below] = (np.sin(latitude) * last[:below] - back * before[:below]) / step
        last, before = before, last
        if degree < spectrum.orders:
            last[degree] = diagonal
            diagonal = -np.sqrt((2 * degree + 3) / (2 * degree + 2)) * np.cos(latitude) * diagonal
        table[:, degree] = last
    return table
