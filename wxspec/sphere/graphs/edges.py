"""Directed edges from the points of one grid to those of another, or of the same one."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from wxspec.errors import SpecError
from wxspec.sphere.cropped import CroppedGrid, spacing, uncropped
from wxspec.sphere.domain import Domain, Grid, Indices, StructuredGrid
from wxspec.sphere.healpix import HealpixGrid
from wxspec.sphere.mesh import IcosahedralMesh
from wxspec.sphere.stored import stored

_SCALE = 3
"""Each scale of a multi-scale mesh keeps every third row and column of the last."""


@dataclass(frozen=True)
class Edges(Domain):
    """The edges that a rule draws, sorted by receiver and then by sender. Each subclass is one rule."""

    sender: Grid
    receiver: Grid

    @abstractmethod
    def _connect(self) -> Indices:
        """(2, edge): senders and receivers, in any order."""

    @cached_property
    def pairs(self) -> Indices:
        """(2, edge): the index of each edge's sender and of its receiver."""

        def in_order() -> np.ndarray:
            senders, receivers = self._connect().astype(np.int64)
            flat = np.sort(receivers * self.sender.size + senders)
            flat = flat[np.diff(flat, prepend=-1) > 0]
            return np.stack([flat % self.sender.size, flat // self.sender.size]).astype("<i4")

        return stored(self, in_order).astype(np.int64)

    @property
    def size(self) -> int:
        return self.pairs.shape[1]

    @property
    def degree(self) -> int | None:
        """The number of edges into a receiver, if that is the same for all."""
        counts = np.bincount(self.pairs[1], minlength=self.receiver.size)
        return int(counts[0]) if counts.min() == counts.max() else None

    def parts(self, count: int) -> list[Indices] | None:
        """An edge lies with its receiver, so sums and softmaxes over a point's edges stay on one rank."""
        ranks = np.full(self.receiver.size, -1)
        for rank, points in enumerate(self.receiver.parts(count) or ()):
            ranks[points] = rank
        owners = ranks[self.pairs[1]]
        parts = [np.flatnonzero(owners == rank) for rank in range(count)]
        return parts if all(map(len, parts)) else None

    def __str__(self) -> str:
        return f"{self.sender} → {self.receiver}"


@dataclass(frozen=True)
class RadiusEdges(Edges):
    """From the senders within `radius` spacings of the receivers' grid, or the `most` nearest of those."""

    radius: float
    most: int | None = None

    def _connect(self) -> Indices:
        from scipy.spatial import KDTree

        chord = self.radius * spacing(self.receiver)
        if self.most is not None:
            return _nearest(self.sender, self.receiver, self.most, chord)
        senders, receivers = (
            KDTree(grid.unit_vectors, balanced_tree=False) for grid in (self.sender, self.receiver)
        )
        near = senders.sparse_distance_matrix(receivers, chord, output_type="ndarray")
        return np.stack([near["i"], near["j"]])


@dataclass(frozen=True)
class NearestEdges(Edges):
    """From the `count` senders nearest to each receiver."""

    count: int

    @property
    def degree(self) -> int:
        return min(self.count, self.sender.size)

    @property
    def size(self) -> int:
        return self.degree * self.receiver.size

    def _connect(self) -> Indices:
        return _nearest(self.sender, self.receiver, self.count, np.inf)


@dataclass(frozen=True)
class TriangleEdges(Edges):
    """From the corners of the mesh's triangle that holds each receiver."""

    def _connect(self) -> Indices:
        mesh = uncropped(self.sender)
        if not isinstance(mesh, IcosahedralMesh):
            raise SpecError(f"{self.sender} has no triangles", "Send from a mesh, or use the nearest points.")
        corners = mesh.faces[mesh.face_under(self.receiver.unit_vectors)]
        return _from_table(_renumbered(self.sender, corners))


@dataclass(frozen=True)
class AdjacentEdges(Edges):
    """Within one grid: a mesh's edges of every level, or from the up to eight cells around each cell."""

    def _connect(self) -> Indices:
        if self.sender != self.receiver:
            raise SpecError(
                f"points of {self.sender} are not adjacent to points of {self.receiver}",
                "Join two grids by a radius or by the nearest points.",
            )
        pairs = _renumbered(self.sender, _adjacent(uncropped(self.sender)))
        return pairs[:, (pairs >= 0).all(axis=0) & (pairs[0] != pairs[1])]


@dataclass(frozen=True)
class MultiscaleEdges(AdjacentEdges):
    """Also between the neighbours among every third row and column, every ninth, and so on."""

    scales: int

    def _connect(self) -> Indices:
        grid, pairs = self.sender, [super()._connect()]
        if not isinstance(grid, StructuredGrid):
            raise SpecError(
                f"{grid} has no rows and columns to skip", "Use a mesh of `kind: lattice`.", key="scales"
            )
        number = np.arange(grid.size).reshape(grid.shape)
        while len(pairs) < self.scales and max(number.shape) > _SCALE:
            top, left = ((length - 1) % _SCALE // 2 for length in number.shape)
            number = number[top::_SCALE, left::_SCALE]
            among = _around(*number.shape, grid.periodic)
            pairs.append(number.ravel()[among[:, among[0] != among[1]]])
        return np.concatenate(pairs, axis=1)


@dataclass(frozen=True)
class CoveringEdges(Edges):
    """Those of a `rule`, and for each sender or receiver that it leaves out, one with the nearest point."""

    rule: Edges

    def _connect(self) -> Indices:
        pairs, grids = [self.rule._connect()], (self.sender, self.receiver)
        for end in range(2):
            alone = np.flatnonzero(np.bincount(pairs[0][end], minlength=grids[end].size) == 0)
            if len(alone):
                from scipy.spatial import KDTree

                nearest = KDTree(grids[1 - end].unit_vectors).query(grids[end].unit_vectors[alone])[1]
                pairs.append(np.stack([nearest, alone] if end else [alone, nearest]))
        return np.concatenate(pairs, axis=1)


def _adjacent(grid: Grid) -> Indices:
    if isinstance(grid, IcosahedralMesh):
        return grid.edges
    if isinstance(grid, HealpixGrid):
        import healpy

        return _from_table(healpy.get_all_neighbours(grid.nside, np.arange(grid.size), nest=True).T)
    if not isinstance(grid, StructuredGrid):
        raise SpecError(f"the cells of {grid} have no fixed neighbours", "Use the nearest points.")
    return _around(*grid.shape, grid.periodic)


def _around(rows: int, columns: int, periodic: bool) -> Indices:
    number = np.pad(np.arange(rows * columns).reshape(rows, columns), [(1, 1), (0, 0)], constant_values=-1)
    number = np.pad(number, [(0, 0), (1, 1)], mode="wrap")
    if not periodic:
        number[:, [0, -1]] = -1
    around = [number[i : i + rows, j : j + columns].ravel() for i, j in product(range(3), repeat=2)]
    return _from_table(np.stack(around, axis=1))


def _nearest(sender: Grid, receiver: Grid, count: int, chord: float) -> Indices:
    from scipy.spatial import KDTree

    tree, ranks = KDTree(sender.unit_vectors), range(1, min(count, sender.size) + 1)
    distance, table = tree.query(receiver.unit_vectors, k=ranks, distance_upper_bound=chord)
    return _from_table(np.where(np.isfinite(distance), table, -1))


def _from_table(senders: Indices) -> Indices:
    """Pairs from a (receiver, slot) table of senders, in which -1 marks an empty slot."""
    return np.stack([senders[senders >= 0], np.nonzero(senders >= 0)[0]])


def _renumbered(grid: Grid, index: Indices) -> Indices:
    """Points of the uncropped grid as points of `grid`, or -1 where it lacks them."""
    if not isinstance(grid, CroppedGrid):
        return index
    number = np.full(grid.whole.size, -1)
    number[grid.kept] = np.arange(grid.size)
    return number[index]
