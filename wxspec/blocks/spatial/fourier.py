"""Blocks that work on the plane waves of rows and columns, as in Fourier neural operators."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch
from einops import rearrange
from torch import Tensor, nn

from wxspec.blocks.block import Block, zero_parameters
from wxspec.blocks.field import Field
from wxspec.blocks.parts import Dealt, Move, Parts, Reach, transposed, unmoved
from wxspec.errors import SpecError
from wxspec.kernels.dispatch import exact
from wxspec.spec.section import Count, NonNegative, Section
from wxspec.sphere.domain import Domain, Indices, in_turn
from wxspec.sphere.harmonics import Spectrum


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


class ToWaves(Block, name="to-waves", effects=()):
    """The orthonormal Fourier transform over rows and columns, which takes both for periodic."""

    keeps_float32 = True

    class Options(Section):
        zonal: Count | Literal["as-meridional"] | None = None
        """How many wavenumbers to keep along a row, counting from 0. By default all. `as-meridional` keeps no
        higher ones than there are across the rows."""

    def __init__(self, options: Options, x: Field) -> None:
        super().__init__()
        self.shape = rows, columns = x.rows_and_columns()
        most = rows // 2 + 1 if options.zonal == "as-meridional" else options.zonal or columns
        self.kept = min(most, columns // 2 + 1)
        self.output = replace(x, domain=Waves(rows, self.kept), finer=x)
        self.transpose: Move = unmoved

    def narrow_to(self, parts: Parts) -> Reach:
        waves = Waves(self.shape[0], self.kept)
        self.transpose = parts.move(*_between_transforms(parts, self.inputs["x"].domain, waves))
        return Reach()

    def forward(self, x: Tensor) -> Tensor:
        along = torch.fft.rfft(x.to(exact(x.dtype)).unflatten(3, (-1, self.shape[1])), dim=4, norm="ortho")
        along = self.transpose(along[:, :, :, :, : self.kept].flatten(3, 4)).unflatten(3, (self.shape[0], -1))
        waves = torch.fft.fft(along, dim=3, norm="ortho")
        return torch.view_as_real(waves).mT.flatten(3, 5)


class FromWaves(Block, name="from-waves", effects=()):
    """The field that has the input's waves, on the points that `to-waves` read."""

    keeps_float32 = True
    has_phase: Tensor

    def __init__(self, options: Block.Options, x: Field) -> None:
        super().__init__()
        if not isinstance(x.domain, Waves) or x.finer is None:
            cause = f"it works on plane waves, and its input is on {x.domain}"
            raise SpecError(cause, "Put a `to-waves` node before it.", key="from")
        self.shape, self.columns = x.domain.shape, x.finer.domain.shape[1]
        self.output = replace(x, domain=x.finer.domain, finer=x.finer.finer)
        # cuFFT's result is undefined if the longest or the shortest wave has an imaginary part.
        self.table("has_phase", [[float(0 < 2 * n < self.columns)] for n in range(x.domain.columns)])
        self.transpose: Move = unmoved

    def narrow_to(self, parts: Parts) -> Reach:
        x = self.inputs["x"]
        self.transpose = parts.move(*reversed(_between_transforms(parts, x.finer.domain, x.domain)))
        return Reach()

    def forward(self, x: Tensor) -> Tensor:
        waves = torch.complex(*x.to(exact(x.dtype)).unflatten(3, (self.shape[0], -1, 2)).unbind(5))
        along = torch.fft.ifft(waves, dim=3, norm="ortho")
        along = self.transpose(along.flatten(3, 4)).unflatten(3, (-1, self.shape[1]))
        along = torch.complex(along.real, along.imag * self.has_phase)
        return torch.fft.irfft(along, self.columns, dim=4, norm="ortho").flatten(3, 4)


class ComplexLinear(Block, name="complex-linear", effects=(), reach="point"):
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
        result = rearrange(by_block @ matrix, "k n (part c) -> n part (k c)", part=2)
        result = result if self.bias is None else result + self.bias.to(x.dtype)
        return result.reshape(*x.shape[:4], -1)

    def start_at_zero(self) -> None:
        zero_parameters(self)
