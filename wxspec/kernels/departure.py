"""Where the air came from: the heart of semi-Lagrangian advection."""

from typing import NamedTuple

import torch
from einops import rearrange
from torch import Tensor
from torch.nn import functional

from wxspec.kernels.dispatch import Kernel


class Lattice(NamedTuple):
    """Rows and columns. Its tables are in radians, and broadcast to (row, column)."""

    row_step: Tensor
    column_step: Tensor
    latitude: Tensor | None
    """On a lat-lon grid, where the way back is a great circle. On others it is straight on the grid's map."""
    periodic: bool
    crosses_poles: bool


@Kernel
def at_departure(x: Tensor, east: Tensor, north: Tensor, lattice: Lattice, radians: float) -> Tensor:
    """Interpolates (..., row, column, channel) bilinearly, a way back. Channel c takes way c modulo M.

    `east` and `north` are (..., row, column, M), in units of so many `radians`. All have the same first axes.
    """
    ways = (rearrange(part, "... h w m -> (... m) h w") * radians for part in (east, north))
    places = _places(lattice, *ways)
    images = rearrange(x, "... h w (c m) -> (... m) c h w", m=east.shape[-1])
    if lattice.crosses_poles:  # beyond a pole lies the outermost row again, half a turn away
        beyond = torch.cat([images[:, :, :1], images[:, :, -1:]], dim=2).roll(images.shape[-1] // 2, -1)
        images = torch.cat([beyond[:, :, :1], images, beyond[:, :, 1:]], dim=2)
    if lattice.periodic:
        images = torch.cat([images, images[..., :1]], dim=-1)
    sampled = functional.grid_sample(images, places, padding_mode="border", align_corners=True)
    return rearrange(sampled.unflatten(0, (*x.shape[:-3], -1)), "... m c h w -> ... h w (c m)")


def _places(lattice: Lattice, east: Tensor, north: Tensor) -> Tensor:
    """Where the air left from, as (column, row) from -1 to 1."""
    if (latitude := lattice.latitude) is not None:
        cos, sin = latitude.cos(), latitude.sin()
        # The point of departure in space, turned about the Earth's axis to put arrival at longitude 0.
        outward, upward = cos + north * sin, sin - north * cos
        north = latitude - torch.atan2(upward, torch.hypot(outward, east))
        east = torch.atan2(east, outward)
    rows, columns = east.shape[1:]
    row = torch.arange(rows, device=east.device)[:, None] - north / lattice.row_step
    column = torch.arange(columns, device=east.device) - east / lattice.column_step
    across = (column % columns) / columns if lattice.periodic else column / (columns - 1)
    down = (row + 1) / (rows + 1) if lattice.crosses_poles else row / (rows - 1)
    return 2 * torch.stack([across, down], dim=-1) - 1
