"""Fields as the images that torch convolves, with the channels still last in memory."""

from itertools import pairwise

import numpy as np
import torch
from einops import rearrange
from torch import Tensor
from torch.nn import functional

from wxspec.blocks.block import TableHolder
from wxspec.blocks.field import Field
from wxspec.blocks.parts import Dealt, Move, Parts, unmoved
from wxspec.errors import SpecError
from wxspec.sphere.domain import Domain, Indices, StructuredGrid
from wxspec.sphere.faces import FACES, face_order, with_rim
from wxspec.sphere.healpix import HealpixGrid
from wxspec.sphere.patches import Pair


def extent_of(domain: Domain) -> Pair:
    """The rows and columns of one image."""
    if isinstance(domain, HealpixGrid):
        return domain.nside, domain.nside
    if not isinstance(domain, StructuredGrid):
        cause = f"it works on rows and columns or on HEALPix, and its input is on {domain}"
        raise SpecError(cause, "Give it another input, or set `model.grid`.", key="from")
    return domain.shape


def by_faces(domain: Domain, count: int) -> tuple[list[range], list[range]]:
    """The pixels that each rank works on, and its own. One that has no face works on the first."""
    size = domain.size // FACES
    ends = size * np.cumsum([0, *map(len, np.array_split(np.arange(FACES), count))])
    own = [range(start, stop) or range(0) for start, stop in pairwise(ends)]
    return [pixels or range(size) for pixels in own], own


class Images(TableHolder):
    """The faces of HEALPix lie one below another in one image, so that a norm sees them all."""

    order: Tensor
    places: Tensor

    def __init__(self, x: Field, is_3d: bool) -> None:
        super().__init__()
        self.lengths = {"t": x.shape[0], "l": x.shape[1], "w": (side := extent_of(x.domain)[1])}
        self.layout = "(b l) t h w c" if is_3d else "(b t l) h w c"
        self.on_faces = isinstance(x.domain, HealpixGrid)
        if self.on_faces:
            self.table("order", lambda: face_order(side), torch.int64, [x.domain.size])
            self.table("places", lambda: np.argsort(face_order(side)), torch.int64, [x.domain.size])

    def narrow_to_faces(self, pixels: int) -> None:
        """All faces are in the same order."""
        for name in ("order", "places"):
            self.cut_table(name, range(pixels), 0)

    def of(self, x: Tensor) -> Tensor:
        x = x.index_select(3, self.order) if self.on_faces else x
        return rearrange(x, f"b t l (h w) c -> {self.layout}", **self.lengths).movedim(-1, 1)

    def back(self, images: Tensor) -> Tensor:
        x = rearrange(images.movedim(1, -1), f"{self.layout} -> b t l (h w) c", **self.lengths)
        return x.index_select(3, self.places) if self.on_faces else x


class Rim(TableHolder):
    """Gives images their `margins`, before and after the rows and then the columns.

    Of zeros, it leaves to the convolution as many as that can add itself: its `padding`.
    """

    index: Tensor
    pairs: Tensor

    def __init__(self, domain: Domain, margins: tuple[Pair, Pair], wrap: bool) -> None:
        super().__init__()
        (north, south), (west, east) = margins
        self.on_faces = isinstance(domain, HealpixGrid) and any(margins[0])
        self.wrapped = (west, east) if wrap and getattr(domain, "periodic", False) else (0, 0)
        self.padding: Pair = (0, 0) if self.on_faces else (north, west - self.wrapped[0])
        self.zeros = 0, 0 if self.wrapped[1] else max(east - west, 0), 0, max(south - north, 0)
        self.faces, self.margins = FACES, (north, south)
        self.fetch: Move = unmoved
        if self.on_faces:
            self._look_up_faces(domain, north, south, wrap)

    def _look_up_faces(self, domain: Domain, before: int, after: int, wrap: bool) -> None:
        side = extent_of(domain)[0]
        if not wrap:
            raise SpecError("a face of HEALPix always sees its neighbours", "Remove `wrap`.", key="wrap")
        if max(before, after) > side:
            cause = f"it reaches {max(before, after)} pixels far, beyond the next face of {domain}"
            raise SpecError(cause, "Use a smaller kernel or dilation, or a finer grid.", key="kernel")
        self.side = side + before + after
        self._keep_sources(with_rim(side, before, after).reshape(2, -1), domain.size)

    def _keep_sources(self, sources: Indices, pixels: int) -> None:
        first, second = sources
        is_mean = first != second
        self.table("pairs", [first[is_mean], second[is_mean]], torch.int64)
        self.table("index", np.where(is_mean, pixels + is_mean.cumsum() - 1, first))

    def narrow_to_faces(self, parts: Parts, pixels: Dealt, counted: Dealt) -> None:
        """Each rank has the `pixels` of whole faces, and is relied on for those that are `counted`."""
        if self.on_faces:
            side = self.side - sum(self.margins)
            sources = with_rim(side, *self.margins).reshape(2, FACES, -1)
            by_rank = [sources[:, some[:: side**2] // side**2] for some in pixels]
            reads, own = [np.unique(each) for each in by_rank], by_rank[parts.rank]
            self.fetch, self.faces = parts.move(counted, reads), own.shape[1]
            self._keep_sources(np.searchsorted(reads[parts.rank], own).reshape(2, -1), len(reads[parts.rank]))

    def forward(self, images: Tensor) -> Tensor:
        """Each face becomes an image of its own."""
        if self.on_faces:
            pixels = self.fetch(images.movedim(1, -1).flatten(1, 2))
            means = (pixels.index_select(1, self.pairs[0]) + pixels.index_select(1, self.pairs[1])) / 2
            faces = torch.cat([pixels, means], dim=1).index_select(1, self.index)
            return faces.view(-1, self.side, self.side, faces.shape[-1]).movedim(-1, 1)
        if any(self.wrapped):
            images, (west, east) = images.movedim(1, -1), self.wrapped
            turns = -(-max(west, east) // images.shape[-2])
            around = images if turns == 1 else torch.cat([images] * turns, dim=-2)
            sides = around[..., around.shape[-2] - west :, :], around[..., :east, :]
            images = torch.cat([sides[0], images, sides[1]], dim=-2).movedim(-1, 1)
        return functional.pad(images, self.zeros) if any(self.zeros) else images

    def joined(self, images: Tensor) -> Tensor:
        """Puts the faces together again."""
        if not self.on_faces:
            return images
        return rearrange(images, "(n face) c h w -> n (face h) w c", face=self.faces).movedim(-1, 1)
