"""A grid's geometry for semi-Lagrangian advection."""

from torch import Tensor

from wxspec.blocks.block import TableHolder
from wxspec.kernels.departure import Lattice, at_departure
from wxspec.sphere import differences
from wxspec.sphere.domain import EARTH_RADIUS, StructuredGrid
from wxspec.sphere.latlon import LatLonGrid


class Departure(TableHolder):
    """Interpolates (..., row, column, channel) bilinearly, a given way back."""

    latitude: Tensor
    row_step: Tensor
    column_step: Tensor

    def __init__(self, grid: StructuredGrid, optimize: bool = False) -> None:
        super().__init__()
        self.grid, self.has_parallels = grid, isinstance(grid, LatLonGrid)
        self.is_fused = self.takes(optimize, "points of departure found and read in one kernel")
        column_step, row_step, *_ = differences.metric(grid)
        if isinstance(grid, LatLonGrid):
            column_step = differences.steps(grid)[1]
            self.table("latitude", differences.row_latitudes(grid)[:, None])
        self.table("row_step", row_step)
        self.table("column_step", column_step)

    def forward(self, x: Tensor, east: Tensor, north: Tensor, seconds: float = 1.0) -> Tensor:
        """`east` and `north` are the wind along the grid for so many `seconds`, as (..., row, column, M)."""
        leading, grid = map(max, x.shape[:-3], east.shape[:-3]), self.grid
        shape, latitude = (*leading, -1, -1, -1), self.latitude if self.has_parallels else None
        lattice = Lattice(
            self.row_step, self.column_step, latitude, grid.periodic, self.has_parallels and grid.is_global
        )
        parts = (part.expand(shape) for part in (x, east, north))
        return at_departure.when(self.is_fused)(*parts, lattice, seconds / EARTH_RADIUS)
