"""One sample on several ranks, as blocks see it: which points each rank holds, and which it needs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np
from torch import Tensor

from wxspec.sphere.domain import Domain, Indices, StructuredGrid

Dealt = Sequence[Indices]
"""For each rank, some points of a domain, each at most once. -1 stands for a place that holds none."""
Move = Callable[[Tensor], Tensor]
"""Along the second last axis, which is that of the points."""


def unmoved(x: Tensor) -> Tensor:
    return x


def sum_over_points(x: Tensor) -> Tensor:
    return x.sum(-2, keepdim=True)


class Reach(NamedTuple):
    """Where a block works, if not at each rank's own points. The compiler moves values there and back."""

    reads: Dealt | None = None
    """The points that it is to be given, of any input that has points."""
    makes: Dealt | None = None
    """The points that it then returns."""


class Parts(ABC):
    """A domain that is too small to split is held whole by every rank."""

    def __init__(self, rank: int, count: int) -> None:
        self.rank, self.count = rank, count
        self._dealt: dict[Domain, Dealt] = {}

    @abstractmethod
    def move(self, held: Dealt, wanted: Dealt) -> Move:
        """The ranks hold different points, or all the same ones."""

    @abstractmethod
    def drawing_apart(self) -> AbstractContextManager[None]:
        """For random numbers at a rank's own points. Outside it, all ranks draw the same ones."""

    def of(self, domain: Domain) -> Dealt:
        if domain not in self._dealt:
            self._dealt[domain] = domain.parts(self.count) or [np.arange(domain.size)] * self.count
        return self._dealt[domain]

    def own(self, domain: Domain) -> Indices:
        return self.of(domain)[self.rank]

    def is_split(self, domain: Domain) -> bool:
        return len(self.own(domain)) < domain.size

    def fetch(self, domain: Domain, wanted: Dealt) -> Move:
        return self.move(self.of(domain), wanted)

    def gather(self, domain: Domain) -> Move:
        return self.fetch(domain, [np.arange(domain.size)] * self.count)

    def from_each(self, domain: Domain) -> Move:
        """From one value of each rank's part, such as its sum, to those of all parts."""
        ranks = np.arange(self.count)
        return self.move(list(ranks[:, None]), [ranks] * self.count) if self.is_split(domain) else unmoved

    def lines(self, domain: Domain, halo: int = 0) -> list[range]:
        """Each rank's rows, with up to `halo` more on each side. On HEALPix, its pixels."""
        width = _width(domain)
        ends = ((points[0] // width - halo, points[-1] // width + 1 + halo) for points in self.of(domain))
        return [range(max(start, 0), min(stop, domain.size // width)) for start, stop in ends]

    def with_halo(self, domain: Domain, reads: Dealt) -> Reach:
        """For a block that works on all that it `reads`, and is right at each rank's own points."""
        return Reach(reads, only(reads, self.of(domain)))


def on_lines(domain: Domain, lines: Sequence[range]) -> Dealt:
    return [np.arange(each.start * _width(domain), each.stop * _width(domain)) for each in lines]


def only(points: Dealt, kept: Dealt) -> Dealt:
    return [np.where(np.isin(each, own), each, -1) for each, own in zip(points, kept, strict=True)]


def transposed(rows: Dealt, columns: Dealt, shape: tuple[int, int]) -> tuple[Dealt, Dealt]:
    """The cells of a table that ranks hold if they have some `rows`, and if they have some `columns`."""
    cells = np.pad(np.arange(shape[0] * shape[1]).reshape(shape), [(0, 1), (0, 1)], constant_values=-1)
    return [cells[some, :-1].ravel() for some in rows], [cells[:-1, some].ravel() for some in columns]


def _width(domain: Domain) -> int:
    return domain.shape[1] if isinstance(domain, StructuredGrid) else 1
