"""Cutting a grid into patches, each of which is one point of a coarser grid."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from wxspec.errors import SpecError
from wxspec.sphere.domain import Domain, Grid, StructuredGrid
from wxspec.sphere.healpix import HealpixGrid

Pair = tuple[int, int]


@dataclass(frozen=True)
class Patches:
    """Rectangles of `shape` points, from the north-west corner. HEALPix counts as a single row of pixels."""

    fine: StructuredGrid | HealpixGrid
    shape: Pair
    crop: bool = False
    """Whether points that do not fill a patch are left out, rather than padded to one."""
    centred: bool = False
    """Whether the padding lies on both sides."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def extent(self) -> Pair:
        """The rows and columns of the fine grid."""
        return self.fine.shape if isinstance(self.fine, StructuredGrid) else (1, self.fine.size)

    @property
    def counts(self) -> Pair:
        """The rows and columns of patches."""
        whole = math.floor if self.crop else math.ceil
        return whole(self.extent[0] / self.shape[0]), whole(self.extent[1] / self.shape[1])

    @property
    def offset(self) -> Pair:
        """The rows and columns of padding in the north and the west."""
        rows, columns = (
            -end % side // 2 * self.centred for end, side in zip(self.extent, self.shape, strict=True)
        )
        return rows, columns

    @cached_property
    def coarse(self) -> Grid:
        """Among rows and columns, a patch lies at the mean coordinates of its points."""
        if isinstance(self.fine, HealpixGrid):
            return HealpixGrid(self.fine.nside // math.isqrt(self.size))
        axes = zip(self.extent, self.shape, self.counts, self.offset, strict=True)
        rows, columns = (
            [min(max(side * patch - before, 0), end) for patch in range(count + 1)]
            for end, side, count, before in axes
        )
        return self.fine.merged(rows, columns)


@dataclass(frozen=True)
class Band(Patches):
    """Some `lines` of patches, as the patches of the points that they cover. `coarse` is not theirs."""

    lines: range = range(0)

    @classmethod
    def of(cls, patches: Patches, lines: range) -> "Band":
        return cls(patches.fine, patches.shape, patches.crop, patches.centred, lines)

    @property
    def _axis(self) -> int:
        return int(isinstance(self.fine, HealpixGrid))

    @property
    def _whole(self) -> Patches:
        return Patches(self.fine, self.shape, self.crop, self.centred)

    @property
    def fine_lines(self) -> range:
        """The last band also has the lines that are cropped."""
        whole, axis, lines = self._whole, self._axis, self.lines
        start, stop = (self.shape[axis] * line - whole.offset[axis] for line in (lines.start, lines.stop))
        return range(max(start, 0), whole.extent[axis] if lines.stop == whole.counts[axis] else stop)

    @property
    def extent(self) -> Pair:
        return self._with(self._whole.extent, len(self.fine_lines))

    @property
    def counts(self) -> Pair:
        return self._with(self._whole.counts, len(self.lines))

    @property
    def offset(self) -> Pair:
        return self._with(self._whole.offset, 0) if self.lines.start else self._whole.offset

    def _with(self, pair: Pair, along_lines: int) -> Pair:
        return (pair[0], along_lines) if self._axis else (along_lines, pair[1])


def patches_of(domain: Domain, patch: int | Pair, crop: bool = False, centred: bool = False) -> Patches:
    """`patch` is rows and columns. One number stands for both, or on HEALPix for the pixels in a patch."""
    if isinstance(domain, HealpixGrid):
        return Patches(domain, (1, _nested_pixels(domain, patch)))
    if not isinstance(domain, StructuredGrid):
        fix = "Give it an input on a lat-lon, projected or HEALPix grid, or set `model.grid` to one."
        raise SpecError(f"{domain} cannot be cut into patches", fix, key="from")
    patches = Patches(domain, (patch, patch) if isinstance(patch, int) else patch, crop, centred)
    if 0 in patches.counts:
        cause = "a patch of {}×{} points does not fit into {}".format(*patches.shape, domain)
        raise SpecError(cause, "Use smaller patches, or `edge: pad`.", key="patch")
    return patches


def _nested_pixels(grid: HealpixGrid, patch: int | Sequence[int]) -> int:
    pixels = patch if isinstance(patch, int) else math.prod(patch)
    allowed = [4**order for order in range(grid.nside.bit_length())]
    if grid.nside == 1 and pixels > 1:
        raise SpecError(
            f"there is no coarser grid than {grid}", "Start from a finer one, or merge less often."
        )
    if pixels not in allowed:
        fix = f"A patch is one pixel of a coarser grid: {', '.join(map(str, allowed))} pixels."
        raise SpecError(f"{grid} has no patches of {pixels} pixels", fix, key="patch")
    return pixels
