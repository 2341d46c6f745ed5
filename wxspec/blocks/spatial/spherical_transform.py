"""Spherical harmonic transforms: a Fourier transform along each row, then a matrix product for each order."""

from functools import cache, partial

import numpy as np
import torch
from einops import rearrange
from torch import Tensor

from wxspec.blocks.block import Fusing, TableHolder
from wxspec.blocks.parts import Move, Parts, Reach, transposed, unmoved
from wxspec.kernels.batched import batched_product
from wxspec.kernels.dispatch import exact
from wxspec.kernels.legendre import Bands, legendre_product
from wxspec.sphere.harmonics import Spectrum, legendre, orders_on, quadrature
from wxspec.sphere.latlon import LatLonGrid

_MOST_ORDERS_BY_PRODUCT = 96
"""Up to here a matrix product beats the FFT, which must first move the channels out of its way."""
_LEAST_DEGREES_FOLDED = 48


class _Transform(TableHolder, Fusing):
    legendre: Tensor
    turn: Tensor
    waves: Tensor

    def __init__(self, grid: LatLonGrid, spectrum: Spectrum, is_analysis: bool, optimize: bool) -> None:
        super().__init__()
        (self.rows, self.columns), self.spectrum = grid.shape, spectrum
        self.orders = min(spectrum.orders, orders_on(grid))
        self.grid, self.is_analysis, self.is_narrowed = grid, is_analysis, False
        self.transpose: Move = unmoved

        @cache
        def table() -> np.ndarray:
            """(order, degree, row)"""
            values = legendre(grid, Spectrum(spectrum.degrees, self.orders), np.float32)
            return values * (2 * np.pi * quadrature(grid)).astype(np.float32) if is_analysis else values

        is_mirrored = np.allclose(grid.latitude, -np.array(grid.latitude[::-1]), rtol=0, atol=1e-9)
        folds = optimize and is_mirrored and spectrum.degrees >= _LEAST_DEGREES_FOLDED
        self.bands = None
        if self.takes(folds, "Legendre products folded at the equator and cut to a triangle"):
            self.bands = bands = Bands(self.orders, spectrum.degrees, self.rows)
            self.table("legendre", lambda: bands.packed(table()), shape=[bands.size])
        else:
            self.table("legendre", table, shape=(self.orders, spectrum.degrees, self.rows))

        # Phases count from longitude 0, wherever the first column is.
        angle = np.deg2rad(grid.longitude[0]) * np.arange(self.orders) * (-1 if is_analysis else 1)
        self.is_turned = bool(angle.any())
        self.table("turn", np.stack([np.cos(angle), np.sin(angle)], axis=-1)[:, None])
        by_product = optimize and self.orders <= _MOST_ORDERS_BY_PRODUCT
        self.by_product = self.takes(by_product, "the few orders that are kept found by a matrix product")
        if self.by_product:
            self.table(
                "waves", partial(self._waves, grid, is_analysis), shape=(2 * self.orders, self.columns)
            )

    def narrow_to(self, parts: Parts) -> Reach:
        """A rank has some rows for the Fourier transform, and some orders for the Legendre product."""
        rows, first_degree = [np.array(each) for each in parts.lines(self.grid)], 2 * self.spectrum.orders
        orders = [points[points < first_degree][::2] // 2 for points in parts.of(self.spectrum)]
        # A rank works on its first order even if the grid lacks that, so that it has something to do.
        orders = [some[some < self.orders] if some[0] < self.orders else np.array([-1]) for some in orders]
        by_orders, by_rows = transposed(orders, rows, (self.orders, self.rows))
        self.transpose = parts.move(*((by_rows, by_orders) if self.is_analysis else (by_orders, by_rows)))
        if self.bands:  # which fold only all orders together
            self.legendre, self.bands = self.bands.unpacked(self.legendre), None
        self.cut_table("legendre", orders[parts.rank].clip(min=0), 0)
        self.rows, self.is_narrowed = len(rows[parts.rank]), True
        return Reach()

    def _waves(self, grid: LatLonGrid, is_analysis: bool) -> np.ndarray:
        """(order and part, column)"""
        order = np.arange(self.orders)[:, None]
        angle = order * (np.deg2rad(grid.longitude[0]) + 2 * np.pi * np.arange(self.columns) / self.columns)
        weight = 1 / self.columns if is_analysis else np.where(order > 0, 2, 1)
        return np.stack([weight * np.cos(angle), -weight * np.sin(angle)], axis=1).reshape(-1, self.columns)

    def _turned(self, waves: Tensor) -> Tensor:
        """Complex (..., order, channel) amplitudes."""
        return waves * torch.view_as_complex(self.turn) if self.is_turned else waves

    def _product(self, by_order: Tensor, analyses: bool) -> Tensor:
        if self.bands:
            return legendre_product(by_order, self.legendre, self.bands, analyses)
        if not self.is_narrowed:
            return self._times(self.legendre if analyses else self.legendre.mT, by_order)
        if analyses:
            own = self.transpose(by_order.flatten(0, 1)).unflatten(0, (len(self.legendre), -1))
            return self._times(self.legendre, own)
        by_row = self._times(self.legendre.mT, by_order[: len(self.legendre)])
        return self.transpose(by_row.flatten(0, 1)).unflatten(0, (self.orders, -1))

    def _times(self, table: Tensor, x: Tensor) -> Tensor:
        return batched_product.when(self.is_fused)(table, x)


class Analysis(_Transform):
    """(batch, time, level, point, channel) to the same with the coefficients of `spectrum` for points."""

    def __init__(self, grid: LatLonGrid, spectrum: Spectrum, optimize: bool = False) -> None:
        super().__init__(grid, spectrum, True, optimize)

    def forward(self, x: Tensor) -> Tensor:
        rows = x.to(exact(x.dtype)).reshape(-1, self.columns, x.shape[-1])
        if self.by_product:
            waves = self._times(self.waves[None], rows).unflatten(1, (-1, 2))
        else:
            amplitudes = torch.fft.rfft(rows, dim=1, norm="forward")[:, : self.orders]
            waves = torch.view_as_real(self._turned(amplitudes)).mT
        by_order = rearrange(waves, "(n row) m part c -> m row (n part c)", row=self.rows)
        result = self._product(by_order, True)
        result = rearrange(result, "m l (n part c) -> n (l m part) c", part=2, c=x.shape[-1])
        return result.unflatten(0, x.shape[:3])


class Synthesis(_Transform):
    """The reverse. Orders that `grid` has too few columns for are left out."""

    has_phase: Tensor

    def __init__(self, grid: LatLonGrid, spectrum: Spectrum, optimize: bool = False) -> None:
        super().__init__(grid, spectrum, False, optimize)
        # cuFFT's result is undefined if order 0 has an imaginary part. The Nyquist order is never kept.
        self.table("has_phase", np.arange(self.orders, dtype=float).clip(max=1)[:, None])

    def forward(self, x: Tensor) -> Tensor:
        coefficients = x.flatten(0, 2).unflatten(1, (self.spectrum.degrees, -1, 2))[:, :, : self.orders]
        by_order = rearrange(coefficients, "n l m part c -> m l (n part c)")
        result = self._product(by_order.to(exact(x.dtype)), False)
        waves = rearrange(result, "m row (n part c) -> (n row) m part c", part=2, c=x.shape[-1])
        if self.by_product:
            rows = self._times(self.waves.T[None], waves.flatten(1, 2))
        else:
            real, imaginary = waves.to(exact(waves.dtype)).unbind(2)
            amplitudes = self._turned(torch.complex(real, imaginary * self.has_phase))
            rows = torch.fft.irfft(amplitudes, self.columns, dim=1, norm="forward")
        return rows.reshape(*x.shape[:3], -1, x.shape[-1]).contiguous()
