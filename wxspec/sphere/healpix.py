"""The HEALPix grid of equal-area pixels (Górski et al. 2005)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wxspec.sphere.domain import Floats, Grid, Indices, evenly


@dataclass(frozen=True)
class HealpixGrid(Grid):
    """12·nside² pixels in NESTED order, so that every run of 4^k pixels is one coarser pixel."""

    nside: int

    @property
    def size(self) -> int:
        return 12 * self.nside**2

    @cached_property
    def coordinates(self) -> tuple[Floats, Floats]:
        import healpy

        longitude, latitude = healpy.pix2ang(self.nside, np.arange(self.size), nest=True, lonlat=True)
        return latitude, longitude

    @property
    def area_weights(self) -> Floats:
        return np.ones(self.size)

    def parts(self, count: int) -> list[Indices] | None:
        return evenly(np.arange(self.size), count)

    def __str__(self) -> str:
        return f"HEALPix {self.nside}"
