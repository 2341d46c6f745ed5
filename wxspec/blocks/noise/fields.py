"""Random fields with variance 1 at every point: a linear map in space of independent normal numbers."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from wxspec.blocks.block import TableHolder
from wxspec.blocks.draws import normal_at
from wxspec.blocks.parts import Parts
from wxspec.blocks.spatial.spherical_transform import Synthesis
from wxspec.sphere.domain import EARTH_RADIUS, Domain, Floats, Grid, Indices, unit_vectors
from wxspec.sphere.harmonics import Spectrum, orders_on
from wxspec.sphere.latlon import LatLonGrid

_NEGLIGIBLE = 1e-6
"""A degree with less than this share of the first one's variance is not drawn."""
_AROUND = 4
"""Rows and columns of the centres that reach a point."""


class RandomField(TableHolder):
    """Maps (row, `numbers`, channel) to (row, space, channel). This one leaves the points independent."""

    def __init__(self, domain: Domain, numbers: int | None = None) -> None:
        super().__init__()
        self.domain, self.numbers = domain, numbers or domain.size

    def narrow_to(self, parts: Parts) -> None:
        self.table("needed", parts.own(self.domain))

    def forward(self, drawn: Tensor) -> Tensor:
        return drawn

    def normal(self, key: Tensor, stream: int, sheets: int, channels: int) -> Tensor:
        """(row and sheet, number, channel): those that its points need."""
        shape = sheets, self.numbers, channels
        return normal_at(key, stream, shape, self._buffers.get("needed")).flatten(0, 1)

    def draw(self, key: Tensor, stream: int, channels: int) -> Tensor:
        return self(self.normal(key, stream, 1, channels))


def isotropic(domain: Domain, optimize: bool = True) -> RandomField:
    """With equal power in every degree (Price et al. 2025), or else with independent points.

    The first is for global lat-lon grids, whose points crowd towards the poles.
    """
    if not _has_harmonics(domain):
        return RandomField(domain)
    assert isinstance(domain, LatLonGrid)
    return _Harmonics(domain, 1 / (2 * np.arange(orders_on(domain)) + 1), optimize)


def correlated(grid: Grid, length_km: float, optimize: bool = True) -> RandomField:
    """Points a distance d apart correlate by about exp(-d² / 2 length²), if that is short for the globe."""
    length = 1000 * length_km / EARTH_RADIUS
    if not _has_harmonics(grid):
        return _Bumps(grid, length)
    assert isinstance(grid, LatLonGrid)
    # The spectrum of FourCastNet 3 (Bonev et al. 2025), which has no global mean.
    degree = np.arange(1, orders_on(grid))
    variances = np.exp(-0.5 * length**2 * (degree * (degree + 1) - 2))
    return _Harmonics(grid, np.append(0, variances[variances > _NEGLIGIBLE]), optimize)


def _has_harmonics(domain: Domain) -> bool:
    return isinstance(domain, LatLonGrid) and domain.is_global and orders_on(domain) > 1


class _Harmonics(RandomField):
    deviations: Tensor

    def __init__(self, grid: LatLonGrid, variances: Floats, optimize: bool) -> None:
        """`variances` are those of each degree's coefficients, up to a factor."""
        spectrum, degree = Spectrum(len(variances), len(variances)), np.arange(len(variances))
        super().__init__(spectrum)
        variances = 4 * np.pi * variances / ((2 * degree + 1) * variances).sum()
        # An order above 0 stands for its negative too, and has two parts.
        shares = np.where(degree[:, None] > 0, [0.5, 0.5], [1, 0]) * np.tri(len(degree))[..., None]
        self.table("deviations", np.sqrt(variances[:, None, None] * shares).reshape(-1, 1))
        self.synthesis = Synthesis(grid, spectrum, optimize)

    def narrow_to(self, parts: Parts) -> None:
        super().narrow_to(parts)
        self.cut_table("deviations", parts.own(self.domain))
        self.synthesis.narrow_to(parts)

    def forward(self, drawn: Tensor) -> Tensor:
        return self.synthesis((drawn * self.deviations)[:, None, None])[:, 0, 0]


class _Bumps(RandomField):
    """A sum of Gaussian bumps, one length apart. It costs the same for each point of any grid."""

    index: Tensor
    weight: Tensor

    def __init__(self, grid: Grid, length: float) -> None:
        index, weight = _bumps(grid, length)
        super().__init__(grid, int(index.max()) + 1)
        self.centres = index
        self.table("index", index)
        self.table("weight", weight[..., None])

    def narrow_to(self, parts: Parts) -> None:
        own = parts.own(self.domain)
        needed, index = np.unique(self.centres[:, own], return_inverse=True)
        self.table("needed", needed, torch.int64)
        self.table("index", index.reshape(-1, len(own)))
        self.cut_table("weight", own)

    def forward(self, drawn: Tensor) -> Tensor:
        total = drawn.index_select(1, self.index[0]) * self.weight[0]
        for slot in range(1, _AROUND**2):
            total = total.addcmul(drawn.index_select(1, self.index[slot]), self.weight[slot])
        return total


@lru_cache(maxsize=8)
def _bumps(grid: Grid, length: float) -> tuple[Indices, Floats]:
    """(slot, point): the centres around each point, which lie evenly on circles of latitude, and weights."""
    latitude, longitude = (np.deg2rad(angle) for angle in grid.coordinates)
    rows = max(int(np.ceil(np.pi / length)), _AROUND)
    step, slots = np.pi / rows, np.arange(_AROUND)[:, None]
    first = np.clip(np.ceil((latitude + np.pi / 2) / step - 0.5 - _AROUND / 2), 0, rows - _AROUND)
    numbers, weights = [], []
    for row in first + slots:
        circle = (row + 0.5) * step - np.pi / 2
        count = np.maximum(np.round(2 * rows * np.cos(circle)), _AROUND)
        column = (np.ceil(longitude / (2 * np.pi) * count - _AROUND / 2) + slots) % count
        centres = unit_vectors(np.rad2deg(np.broadcast_to(circle, column.shape)), 360 * column / count)
        weights.append(np.exp(-np.square(centres - grid.unit_vectors).sum(-1) / length**2))
        numbers.append((row * 2 * rows + column).astype(np.int64))
    weight, number = np.concatenate(weights), np.concatenate(numbers)
    index = np.unique(number, return_inverse=True)[1].reshape(number.shape)
    return index.astype(np.int32), (weight / np.linalg.norm(weight, axis=0)).astype(np.float32)
