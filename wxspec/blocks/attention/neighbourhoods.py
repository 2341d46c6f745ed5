"""Attention among nearby points: within some hops (Price et al. 2025), or in a box (Hassani et al. 2023).

Points are cut into compact tiles. A tile attends densely, under a mask, to all that any of its points sees.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from itertools import product

import numpy as np
import torch
from einops import rearrange
from torch import Tensor

from wxspec.blocks.block import TableHolder
from wxspec.blocks.parts import Parts, Reach
from wxspec.kernels.attention import attend
from wxspec.kernels.gathers import Runs, to_members
from wxspec.sphere.cropped import spacing, uncropped
from wxspec.sphere.domain import Domain, Floats, Grid, Indices
from wxspec.sphere.graphs.edges import AdjacentEdges
from wxspec.sphere.mesh import IcosahedralMesh

_SMALLEST_TILE = 32
_ALIGNMENT = 16
"""Of the keys of a tile, as fused kernels want it of a mask."""


class Neighbourhoods(TableHolder):
    queries: Tensor
    places: Tensor
    keys: Tensor
    keys_order: Tensor
    keys_starts: Tensor
    packed_mask: Tensor
    bits: Tensor

    def __init__(self, tiles: "HopTiles | BoxTiles", optimize: bool) -> None:
        super().__init__()
        self.optimize, self.tiles = optimize, tiles
        queries, shape = tiles.queries.ravel(), (*tiles.queries.shape, tiles.keys.shape[1] // 8)
        self._keep_slots(queries, tiles.keys.clip(min=0).ravel())
        self.table("places", self._places, torch.int64, [queries.max() + 1])
        self.table("packed_mask", lambda: tiles.packed_mask, torch.uint8, shape)
        self.table("bits", 2 ** np.arange(7, -1, -1), torch.uint8)

    def _places(self) -> Indices:
        return np.unique(self.tiles.queries, return_index=True)[1]

    def _keep_slots(self, queries: Indices, keys: Indices, tokens: int = 0) -> None:
        self.table("queries", queries)
        self.table("keys", keys)
        self.table("keys_order", lambda: np.argsort(keys, kind="stable"), torch.int64, keys.shape)
        self.table("keys_starts", np.cumsum(counts := np.bincount(keys, minlength=tokens)) - counts)

    def reach_on(self, parts: Parts, domain: Domain) -> Reach:
        """A rank works on the tiles that hold its points, and so on those along its border as well."""
        queries, keys, space = self.tiles.queries, self.tiles.keys, domain.size
        tile, slot = np.divmod(self._places().reshape(-1, space), queries.shape[1])
        chosen = [np.unique(tile[:, points]) for points in parts.of(domain)]
        # A slot that holds no key is masked, and may read any token.
        keys = np.where(keys < 0, queries[:, :1], keys)
        reads = [np.union1d(queries[some] % space, keys[some] % space) for some in chosen]
        own, points = chosen[parts.rank], reads[parts.rank]
        local = (
            each[own] // space * len(points) + np.searchsorted(points, each[own] % space)
            for each in (queries, keys)
        )
        own_queries, own_keys = local
        self._keep_slots(own_queries.ravel(), own_keys.ravel(), len(tile) * len(points))
        among_own = np.searchsorted(own, tile[:, points]).clip(max=len(own) - 1)
        self.table("places", (among_own * queries.shape[1] + slot[:, points]).ravel())
        self.cut_table("packed_mask", own, 0)
        return parts.with_halo(domain, reads)

    def forward(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """On (batch, head, point, head channel)."""
        runs, gather = Runs(self.keys, self.keys_order, self.keys_starts), to_members.when(self.optimize)
        by_tile = query.index_select(2, self.queries), gather(key, runs), gather(value, runs)
        # Tiles take the place of the batch, so that all samples and heads share a mask with no copy.
        parts = (
            rearrange(part, "b head (tile slot) d -> tile (b head) slot d", tile=self.packed_mask.shape[0])
            for part in by_tile
        )
        mask = (self.packed_mask[..., None] & self.bits).flatten(2)[:, None] > 0
        result = attend.when(self.optimize)(*parts, mask, 0.0, None)
        result = rearrange(result, "tile (b head) slot d -> b head (tile slot) d", b=query.shape[0])
        return result.index_select(2, self.places)


@dataclass(frozen=True)
class HopTiles:
    grid: Grid
    hops: int

    @cached_property
    def neighbours(self) -> Indices:
        """(point, slot), filled up with the point itself. On a mesh, those of its finest level."""
        grid = self.grid
        senders, receivers = pairs = AdjacentEdges(grid, grid).pairs
        if isinstance(uncropped(grid), IcosahedralMesh):
            chords = np.linalg.norm(grid.unit_vectors[senders] - grid.unit_vectors[receivers], axis=-1)
            senders, receivers = pairs[:, chords <= 1.001 * spacing(grid)]
        slots = np.arange(len(receivers)) - np.searchsorted(receivers, receivers)
        table = np.repeat(np.arange(grid.size)[:, None], slots.max(initial=0) + 2, axis=1)
        table[receivers, slots] = senders
        return table

    @cached_property
    def queries(self) -> Indices:
        """(tile, slot), of which some repeat a point. A tile has about a quarter of what a point sees."""
        most = max(3 * self.hops**2 // 4, _SMALLEST_TILE)
        tiles = _halved(np.arange(self.grid.size), self.grid.unit_vectors, -(-self.grid.size // most))
        return np.stack([np.resize(tile, max(map(len, tiles))) for tile in tiles])

    @cached_property
    def keys(self) -> Indices:
        """(tile, slot), filled up with -1."""
        seen = [self._reached(np.unique(tile)) for tile in self.queries]
        slots = -(-max(map(len, seen)) // _ALIGNMENT) * _ALIGNMENT
        return np.stack([np.pad(each, (0, slots - len(each)), constant_values=-1) for each in seen])

    def _reached(self, points: Indices) -> Indices:
        front = points
        for _ in range(self.hops):
            front = np.setdiff1d(self.neighbours[front], points)
            if not len(front):
                break
            points = np.concatenate([points, front])
        return np.sort(points)

    @cached_property
    def packed_mask(self) -> np.ndarray:
        """(tile, query, key), with eight keys to a byte."""
        return np.stack([self._mask(*tile) for tile in zip(self.queries, self.keys, strict=True)])

    def _mask(self, queries: Indices, slots: Indices) -> np.ndarray:
        """Each key has a bit for each query, and in each hop takes on those of its neighbours."""
        keys = slots[slots >= 0]
        around = np.searchsorted(keys, self.neighbours[keys]).clip(max=len(keys) - 1)
        around = np.where(keys[around] == self.neighbours[keys], around, np.arange(len(keys))[:, None])
        seen = np.packbits(keys[:, None] == queries, axis=1)
        for _ in range(min(self.hops, len(keys))):
            seen = np.bitwise_or.reduce(seen[around.T], axis=0)
        mask = np.unpackbits(seen, axis=1, count=len(queries)).T
        return np.packbits(np.pad(mask, [(0, 0), (0, len(slots) - len(keys))]), axis=1)


hop_tiles = lru_cache(maxsize=4)(HopTiles)
"""The layers of a model share the work."""


class BoxTiles:
    """Boxes of `sides` in tokens of some `extent`, whose last axis may be `periodic`."""

    def __init__(self, extent: Sequence[int], sides: Sequence[int], periodic: bool) -> None:
        self.queries = keys = np.zeros((1, 1), np.int64)
        self._masks = []
        for axis, (length, side) in enumerate(zip(extent, sides, strict=True), start=1):
            own, seen, mask = _along(length, min(side, length), periodic and axis == len(extent))
            self.queries, keys = (
                rearrange(length * outer[:, None, :, None] + inner[:, None], "t u a b -> (t u) (a b)")
                for outer, inner in ((self.queries, own), (keys, seen))
            )
            self._masks.append(mask)
        self.keys = np.pad(keys, [(0, 0), (0, -keys.shape[1] % _ALIGNMENT)], constant_values=-1)

    @property
    def packed_mask(self) -> np.ndarray:
        spare = [(0, 0), (0, -math.prod(mask.shape[2] for mask in self._masks) % _ALIGNMENT)]
        by_tile = (np.pad(reduce(np.kron, masks), spare) for masks in product(*self._masks))
        return np.stack([np.packbits(mask, axis=1) for mask in by_tile])


def _along(length: int, side: int, periodic: bool) -> tuple[Indices, Indices, np.ndarray]:
    """Queries and keys as (tile, slot), and the (tile, query, key) that see each other."""
    tile = min(side + 1, length)
    queries = np.arange(-(-length // tile) * tile).clip(max=length - 1).reshape(-1, tile)
    firsts, count = queries - side // 2, min(tile + side - 1, length)
    firsts = firsts if periodic else firsts.clip(0, length - side)
    keys = (firsts[:, :1] + np.arange(count)) % length
    return queries, keys, (keys[:, None] - firsts[..., None]) % length < side


def _halved(points: Indices, vectors: Floats, count: int) -> list[Indices]:
    """`count` parts of about equal size, by cuts across the direction in which the points spread most."""
    if count == 1:
        return [points]
    offsets = vectors[points] - vectors[points].mean(axis=0)
    ordered = points[np.argsort(offsets @ np.linalg.eigh(offsets.T @ offsets)[1][:, -1], kind="stable")]
    first, second = np.split(ordered, [len(points) * (count // 2) // count])
    return _halved(first, vectors, count // 2) + _halved(second, vectors, count - count // 2)
