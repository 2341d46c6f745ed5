"""Blocks that work on the plane waves of rows and columns, as in Fourier neural operators."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch
from einops import rearrange
from torch import Tensor, nn

from wxspec.blocks.block import Block, Context, Fusing, zero_parameters
from wxspec.blocks.field import Field
from wxspec.blocks.parts import Dealt, Move, Parts, Reach, transposed, unmoved
from wxspec.errors import SpecError
from wxspec.kernels.batched import batched_product
from wxspec.kernels.dispatch import exact
from wxspec.spec.section import Count, NonNegative, Section
from wxspec.sphere.domain import Domain, Indices, in_turn
from wxspec.sphere.harmonics import Spectrum

_MOST_POINTS_BY_PRODUCT = 192
"""Along an axis. The FFT must first move the channels out of its way."""


@dataclass(frozen=True)
class Waves(Domain):
    """(wavenumber across the rows, wavenumber along them from 0, real and imaginary part), flattened."""

    rows: int
    columns: int

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.rows, self.columns, 2

    @property
    def size(self) -> int:
        return self.rows * self.columns * 2

    def parts(self, count: int) -> list[Indices] | None:
        return in_turn(self.shape, count)

    def __str__(self) -> str:
        return f"waves {self.rows}×{self.columns}"


def _between_transforms(parts: Parts, grid: Domain, waves: Domain) -> tuple[Dealt, Dealt]:
    """A rank has some rows for the transform along them, and some wavenumbers for that across them."""
    zonal = [points[points < 2 * waves.shape[1]][::2] // 2 for points in parts.of(waves)]
    return transposed([np.array(rows) for rows in parts.lines(grid)], zonal, (waves.shape[0], waves.shape[1]))


class _Fourier(Block):
    """A transform between a grid and its waves."""

    keeps_float32 = True
    along: Tensor
    across: Tensor

    def prepare(self, waves: Waves, columns: int, is_inverse: bool, context: Context) -> None:
        self.waves, self.columns = waves, columns
        self.transpose: Move = unmoved
        suits = context.optimize and max(waves.rows, columns) <= _MOST_POINTS_BY_PRODUCT
        self.by_product = self.takes(suits, "the waves of a small grid found by matrix products")
        if self.by_product:
            along, across = _dft(columns)[: waves.columns], _dft(waves.rows)
            if is_inverse:  # Each wave stands for its mirror image too, but for the longest and the shortest.
                along = along * np.where(2 * np.arange(waves.columns) % columns, 2, 1)[:, None]
            parts = np.kron(across.real, np.eye(2)) + np.kron(across.imag, [[0, -1], [1, 0]])
            for name, table in ("along", np.concatenate([along.real, along.imag])), ("across", parts):
                self.table(name, (table.T if is_inverse else table)[None], torch.float64)


def _dft(size: int) -> np.ndarray:
    return np.fft.fft(np.eye(size), norm="ortho")


class ToWaves(_Fourier, name="to-waves", effects=()):
    """The orthonormal Fourier transform over rows and columns, which takes both for periodic."""

    class Options(Section):
        zonal: Count | Literal["as-meridional"] | None = None
        """How many wavenumbers to keep along a row, counting from 0. By default all. `as-meridional` keeps no
        higher ones than there are across the rows."""

    def __init__(self, options: Options, x: Field, context: Context) -> None:
        super().__init__()
        rows, columns = x.rows_and_columns()
        most = rows // 2 + 1 if options.zonal == "as-meridional" else options.zonal or columns
        self.prepare(Waves(rows, min(most, columns // 2 + 1)), columns, False, context)
        self.output = replace(x, domain=self.waves, finer=x)

    def narrow_to(self, parts: Parts) -> Reach:
        moved = _between_transforms(parts, self.inputs["x"].domain, self.waves)
        self.transpose, self.by_product = parts.move(*moved), False
        return Reach()

    def forward(self, x: Tensor) -> Tensor:
        x, (rows, kept, _), channels = x.to(exact(x.dtype)), self.waves.shape, x.shape[-1]
        if self.by_product:
            along = batched_product(self.along.to(x.dtype), x.reshape(-1, self.columns, channels))
            waves = batched_product(self.across.to(x.dtype), along.view(-1, 2 * rows, kept * channels))
            return waves.view(*x.shape[:3], rows, 2, kept, channels).transpose(4, 5).flatten(3, 5)
        along = torch.fft.rfft(x.unflatten(3, (-1, self.columns)), dim=4, norm="ortho")
        along = self.transpose(along[:, :, :, :, :kept].flatten(3, 4)).unflatten(3, (rows, -1))
        return torch.view_as_real(torch.fft.fft(along, dim=3, norm="ortho")).mT.flatten(3, 5)


class FromWaves(_Fourier, name="from-waves", effects=()):
    """The field that has the input's waves, on the points that `to-waves` read."""

    has_phase: Tensor

    def __init__(self, options: Block.Options, x: Field, context: Context) -> None:
        super().__init__()
        if not isinstance(x.domain, Waves) or x.finer is None:
            cause = f"it works on plane waves, and its input is on {x.domain}"
            raise SpecError(cause, "Put a `to-waves` node before it.", key="from")
        self.prepare(x.domain, x.finer.domain.shape[1], True, context)
        self.output = replace(x, domain=x.finer.domain, finer=x.finer.finer)
        # cuFFT's result is undefined if the longest or the shortest wave has an imaginary part.
        self.table("has_phase", [[float(0 < 2 * n < self.columns)] for n in range(x.domain.columns)])

    def narrow_to(self, parts: Parts) -> Reach:
        moved = _between_transforms(parts, self.inputs["x"].finer.domain, self.waves)
        self.transpose, self.by_product = parts.move(*reversed(moved)), False
        return Reach()

    def forward(self, x: Tensor) -> Tensor:
        x, (rows, kept, _), channels = x.to(exact(x.dtype)), self.waves.shape, x.shape[-1]
        waves = x.unflatten(3, (rows, -1, 2))
        if self.by_product:
            along = batched_product(
                self.across.to(x.dtype), waves.transpose(4, 5).reshape(-1, 2 * rows, kept * channels)
            )
            points = batched_product(self.along.to(x.dtype), along.view(-1, 2 * kept, channels))
            return points.view(*x.shape[:3], -1, channels)
        along = torch.fft.ifft(torch.complex(*waves.unbind(5)), dim=3, norm="ortho")
        along = self.transpose(along.flatten(3, 4)).unflatten(3, (-1, kept))
        along = torch.complex(along.real, along.imag * self.has_phase)
        return torch.fft.irfft(along, self.columns, dim=4, norm="ortho").flatten(3, 4)


class ComplexLinear(Block, Fusing, name="complex-linear", effects=(), reach="point"):
    """A complex linear map of the channels, the same for all waves or spherical harmonics.

    An `activation` or a `soft-shrink` after it acts on the real and the imaginary part apart.
    """

    class Options(Section):
        width: Count | None = None
        """Output channels. By default as many as the input has."""
        blocks: Count = 1
        """Parts of the channels that are mapped apart, which makes its matrix block-diagonal."""
        bias: bool = True
        std: NonNegative = 0.02
        """The deviation of its first values."""

    def __init__(self, options: Options, x: Field) -> None:
        super().__init__()
        if not isinstance(x.domain, Waves | Spectrum):
            cause = f"it works on complex values, and its input is on {x.domain}"
            raise SpecError(cause, "Put a `to-waves` or `to-spectrum` node before it.", key="from")
        self.output, self.blocks = x.with_channels(width := options.width or x.channels), options.blocks
        if x.channels % self.blocks or width % self.blocks:
            cause = f"{x.channels} and {width} channels do not both divide into {self.blocks} blocks"
            raise SpecError(cause, "Change `blocks` or the widths.", key="blocks")
        sizes = x.channels // self.blocks, width // self.blocks
        self.weight = nn.Parameter(options.std * torch.randn(2, self.blocks, *sizes))
        """(real and imaginary part, block, input channel, output channel)"""
        self.bias = nn.Parameter(options.std * torch.randn(2, width)) if options.bias else None
        for weight in self.parameters():
            weight.is_complex_pair = True  # type: ignore[attr-defined]

    def forward(self, x: Tensor) -> Tensor:
        real, imaginary = self.weight.to(x.dtype)
        matrix = torch.cat([torch.cat([real, imaginary], 2), torch.cat([-imaginary, real], 2)], 1)
        by_block = rearrange(x, "b t l (n part) (k c) -> k (b t l n) (part c)", part=2, k=self.blocks)
        product = batched_product.when(self.is_fused)(by_block, matrix)
        result = rearrange(product, "k n (part c) -> n part (k c)", part=2)
        result = result if self.bias is None else result + self.bias.to(x.dtype)
        return result.reshape(*x.shape[:4], -1)

    def start_at_zero(self) -> None:
        zero_parameters(self)
