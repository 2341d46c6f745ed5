"""Dividing tokens into the windows of shifted-window attention (Liu et al. 2021)."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, reduce
from typing import Literal

import numpy as np

from wxspec.errors import SpecError
from wxspec.sphere.domain import Domain, Indices, StructuredGrid
from wxspec.sphere.healpix import HealpixGrid
from wxspec.sphere.patches import Pair

Padding = Literal["end", "centre", "around"]
Wrap = Literal["longitude", "none", "all"]
Shift = bool | int | Pair


@dataclass(frozen=True, eq=False)
class Windows:
    """Every token lies in one slot of one window."""

    tokens: int
    index: Indices
    """(window, slot): the token there, or `tokens` for padding."""
    labels: Indices
    """(window, slot): only slots with the same label attend to each other."""
    is_shifted: bool = False
    per_band: int = 1
    """How many windows in a row lie along one circle of latitude."""
    sides: tuple[int, ...] = ()
    """Of a window along each axis, of which the last runs fastest."""

    @cached_property
    def places(self) -> Indices:
        """For each token, its place among the slots of all windows."""
        places = np.empty(self.tokens + 1, np.int64)
        places[self.index.ravel()] = np.arange(self.index.size)
        return places[:-1]

    @cached_property
    def is_masked(self) -> bool:
        return bool((self.labels != self.labels[:, :1]).any())

    @cached_property
    def bands_share_labels(self) -> bool:
        by_band = self.labels.reshape(-1, self.per_band, self.labels.shape[1])
        return bool((by_band == by_band[:, :1]).all())

    @cached_property
    def is_in_order(self) -> bool:
        return np.array_equal(self.index.ravel(), np.arange(self.tokens))

    def masks(self, tokens_at_a_time: int | None = None) -> tuple[np.ndarray, Indices]:
        """(kind, query, key): who may attend to whom, in kind 0 all to all. And each window's kind.

        Given how many tokens each time has, none attends to a later time.
        """
        times = self.index // tokens_at_a_time if tokens_at_a_time else np.zeros_like(self.index)
        rows = np.stack([self.labels - self.labels[:, :1], times], axis=1)
        known = {np.zeros_like(rows[0]).tobytes(): 0}
        kinds = np.array([known.setdefault(row.tobytes(), len(known)) for row in rows])
        labels, times = np.frombuffer(b"".join(known), rows.dtype).reshape(-1, *rows.shape[1:]).swapaxes(0, 1)
        return (labels[:, :, None] == labels[:, None]) & (times[:, :, None] >= times[:, None]), kinds

    def among(self, chosen: Indices, points: Indices, space: int) -> "Windows":
        """The `chosen` windows, for tokens that have only these of all `space` points."""
        tokens, (sheet, point) = self.tokens // space * len(points), np.divmod(self.index[chosen], space)
        index = np.minimum(sheet * len(points) + np.searchsorted(points, point), tokens)
        return replace(self, tokens=tokens, index=index, labels=self.labels[chosen])

    def times(self, inner: "Windows") -> "Windows":
        """The windows of two axes together, with `inner` running faster in tokens, windows and slots."""

        def pairs(outer: Indices, step: int, within: Indices) -> Indices:
            sums = step * outer[:, None, :, None] + within[None, :, None, :]
            return sums.reshape(len(outer) * len(within), -1)

        tokens = self.tokens * inner.tokens
        real = np.where(inner.index < inner.tokens, inner.index, tokens)
        index = np.minimum(pairs(self.index, inner.tokens, real), tokens)
        labels = pairs(self.labels, inner.labels.max() + 1, inner.labels)
        is_shifted = self.is_shifted or inner.is_shifted
        return Windows(tokens, index, labels, is_shifted, inner.per_band, self.sides + inner.sides)


@lru_cache(maxsize=16, typed=True)  # a shift of `true` is not one of 1
def windows_of(
    domain: Domain,
    levels: int,
    window: int | Pair,
    window_levels: int,
    shift: Shift,
    padding: Padding,
    wrap: Wrap = "longitude",
) -> Windows:
    """The windows of (level, space) tokens. Where `shift` moves them, the levels move by half a window."""
    moves = any(shift) if isinstance(shift, tuple) else bool(shift)
    axes = [_along(levels, window_levels, window_levels // 2 * moves, padding)]
    steps = None if shift is True else shift
    if isinstance(domain, HealpixGrid):
        axes.append(_on_healpix(domain, window, steps))
    elif isinstance(domain, StructuredGrid):
        axes += _on_rows(domain, window, steps, padding, domain.periodic and wrap == "longitude")
    else:
        fix = "Give it an input on a lat-lon, projected or HEALPix grid, or set `model.grid` to one."
        raise SpecError(f"{domain} cannot be divided into windows", fix, key="from")
    windows = reduce(Windows.times, axes)
    if wrap == "all":
        windows = replace(windows, labels=np.zeros_like(windows.labels))
    if padding == "centre" and windows.is_shifted:
        return replace(windows, labels=np.where(windows.index < windows.tokens, windows.labels, -1))
    return windows


def through_time(windows: Windows, times: int, window: int, shifts: bool) -> Windows:
    """`windows` that also span so many times. Shifted, they roll by half of that, even if they span all."""
    window = min(window, times)
    if times % window:
        cause = f"windows of {window} times do not divide the {times} of its input"
        raise SpecError(cause, "Change `times` or `task.sequence`.", key="times")
    shift = window // 2 * shifts
    index, wrapped = np.roll(np.arange(times), -shift), np.arange(times) >= times - shift
    along = Windows(times, index.reshape(-1, window), wrapped.astype(int).reshape(-1, window), shift > 0)
    return replace(along, sides=(window,)).times(windows)


def _on_rows(
    grid: StructuredGrid, window: int | Pair, shift: int | Pair | None, padding: Padding, periodic: bool
) -> list[Windows]:
    height, width = (window, window) if isinstance(window, int) else window
    shift = (height // 2, width // 2) if shift is None else shift
    south, east = (int(shift), int(shift)) if isinstance(shift, int) else shift
    _check_shift(south, height)
    _check_shift(east, width)
    columns = _along(grid.shape[1], width, east, padding, periodic)
    return [_along(grid.shape[0], height, south, padding), replace(columns, per_band=len(columns.index))]


def _along(extent: int, window: int, shift: int, padding: Padding, periodic: bool = False) -> Windows:
    """One axis. A window that spans it shrinks to it, and does not move."""
    window, shift = (extent, 0) if extent <= window else (window, shift)
    spare, tokens = -extent % window, np.arange(extent)
    margins = (0, spare) if padding == "end" else (spare // 2, spare - spare // 2)
    if padding == "centre":
        index = np.pad(np.roll(tokens, -shift), margins, constant_values=extent)
        labels = np.pad(_bands(extent, window, shift, periodic), margins, mode="edge")
    elif periodic:
        # Rolled east and before padding, the two ends meet inside the first window whatever the extent.
        index = np.pad(np.roll(tokens, -shift % window), margins, constant_values=extent)
        labels = np.zeros_like(index)
    else:
        index = np.roll(np.pad(tokens, margins, constant_values=extent), -shift)
        labels = _bands(len(index), window, shift)
    return Windows(extent, index.reshape(-1, window), labels.reshape(-1, window), shift > 0, sides=(window,))


def _bands(extent: int, window: int, shift: int, periodic: bool = False) -> Indices:
    """Swin's labels of a rolled axis: 1 in the last window's length, and 2 for what came round the end."""
    edges = [extent - window, extent if periodic else extent - shift] if shift else []
    return np.searchsorted(edges, np.arange(extent), side="right")


def _on_healpix(grid: HealpixGrid, window: int | Pair, shift: int | Pair | None) -> Windows:
    """Runs of NESTED pixels, after a roll in RING order, which moves pixels along circles of latitude."""
    pixels = window if isinstance(window, int) else math.prod(window)
    if isinstance(shift, tuple):
        raise SpecError("a shift on HEALPix is along the rings", "Give one number, or true.", key="shift")
    shift = math.isqrt(pixels) // 2 if shift is None else int(shift)
    _check_shift(shift, pixels)
    if pixels < grid.size and grid.size % pixels:
        cause = f"windows of {pixels} pixels do not divide the {grid.size:,} of {grid}"
        raise SpecError(cause, "Use a power of 4, such as 16 or 64.", key="window")
    if pixels >= grid.size or not shift:
        return _along(grid.size, pixels, 0, "end")
    import healpy

    ring = healpy.nest2ring(grid.nside, np.arange(grid.size)).reshape(-1, pixels)
    index = healpy.ring2nest(grid.nside, (ring + shift) % grid.size)
    return Windows(grid.size, index, _bands(grid.size, pixels, shift)[ring], is_shifted=True)


def _check_shift(shift: int, window: int) -> None:
    if shift >= window:
        cause = f"a shift of {shift} is not less than the window's {window}"
        raise SpecError(cause, "Write `shift: true` for half a window.", key="shift")
