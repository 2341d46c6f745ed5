"""Fields that are read by the number of their row."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from zlib_ng.zlib_ng import crc32

from wxspec.data.formats.piece import Fields
from wxspec.sphere.domain import Indices

FLOAT = np.dtype("<f4")
TILE_VALUES = 2**19


class Rows(ABC):
    """They can be pickled for another process that sees the same files."""

    shape: tuple[int, int, int]
    """(row, space, channel), of float32."""

    def empty(self, shape: tuple[int, ...]) -> Fields | None:
        """Memory for `take` to fill, if it has better than new."""
        return None

    @abstractmethod
    def take(self, rows: Indices, out: Fields) -> None:
        """Copies whole rows into (*rows.shape, space, leading channels). The rows must exist."""

    def take_at(self, rows: Indices, points: Indices, out: Fields) -> None:
        """`take` at some points, which ascend. It reads from the first to the last, a row at a time."""
        span = slice(int(points[0]), int(points[-1]) + 1)
        among = slice(None) if span.stop - span.start == len(points) else points - span.start
        for place, row in np.ndenumerate(rows):
            out[place] = self.read(np.array([row]), span)[0, among, : out.shape[-1]]

    @abstractmethod
    def read(self, rows: Indices, points: slice) -> Fields:
        """(row, point, channel). Nothing is kept, so that a pass over all rows holds no memory."""

    @abstractmethod
    def checksum(self, row: int, start: int = 0) -> int:
        """The CRC-32 of a row, going on from `start`."""

    @abstractmethod
    def release(self) -> None:
        """Lets go of what `take` has kept, which a single pass would see pile up as its memory."""

    def bands(self, values: int = TILE_VALUES) -> Iterator[slice]:
        """Runs of points that hold at most so many values of a row."""
        _, space, channels = self.shape
        size = max(1, values // channels)
        return (slice(first, min(first + size, space)) for first in range(0, space, size))

    def runs(self, count: int, points: slice) -> Iterator[slice]:
        """Cuts `count` rows into runs that fill a tile with these points."""
        size = max(1, TILE_VALUES // ((points.stop - points.start) * self.shape[2]))
        return (slice(first, first + size) for first in range(0, count, size))


class RowFile(Rows):
    """One row after the other, with nothing around them.

    It stays readable if the file is deleted, as it is when a changed source replaces its store.
    """

    def __init__(self, path: Path, rows: int, space: int, channels: int) -> None:
        self.path, self.shape = path, (rows, space, channels)
        self._file = path.open("rb")

    def __reduce__(self) -> tuple:
        return type(self), (self.path, *self.shape)

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()

    @cached_property
    def _mapped(self) -> NDArray:
        if not all(self.shape):
            return np.empty(self.shape, FLOAT)
        return np.memmap(self._file, FLOAT, "r", shape=self.shape).view(np.ndarray)

    def take(self, rows: Indices, out: Fields) -> None:
        if out.shape[-1] == self.shape[-1]:
            # Only this mode writes straight into `out`.
            self._mapped.take(rows, axis=0, out=out, mode="clip")
        else:
            for place, row in np.ndenumerate(rows):
                out[place] = self._mapped[row, :, : out.shape[-1]]

    def checksum(self, row: int, start: int = 0) -> int:
        size, piece = FLOAT.itemsize * self.shape[1] * self.shape[2], FLOAT.itemsize * TILE_VALUES
        for first in range(0, size, piece):
            start = crc32(os.pread(self._file.fileno(), min(piece, size - first), row * size + first), start)
        return start

    def release(self) -> None:
        vars(self).pop("_mapped", None)

    def read(self, rows: Indices, points: slice) -> Fields:
        _, space, channels = self.shape
        first, last, _ = points.indices(space)
        values = np.empty((len(rows), last - first, channels), FLOAT)
        for row, into in zip(rows.tolist(), values, strict=True):
            os.preadv(self._file.fileno(), [into.data], FLOAT.itemsize * channels * (row * space + first))
        return values
