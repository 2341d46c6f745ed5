"""Blocks that work on spherical harmonics (Bonev et al. 2023)."""

from dataclasses import replace
from typing import Literal, Self

import torch
from einops import rearrange
from torch import Tensor, nn

from wxspec.blocks.block import Block, Context, Fusing, Shape
from wxspec.blocks.field import Field, mismatch
from wxspec.blocks.parts import Parts, Reach
from wxspec.blocks.spatial.spherical_transform import Analysis, Synthesis
from wxspec.errors import SpecError
from wxspec.kernels.batched import batched_product
from wxspec.spec.section import Count, Positive, Section
from wxspec.sphere.harmonics import Spectrum, gauss_legendre_grid, orders_on
from wxspec.sphere.latlon import LatLonGrid


def _whole_sphere(x: Field) -> LatLonGrid:
    grid = x.on(LatLonGrid, "a global lat-lon grid")
    if not grid.is_global:
        cause = f"spherical harmonics need the whole globe, and its input covers only a {grid}"
        raise SpecError(cause, "Use global data, or a model without spectral blocks.", key="from")
    return grid


def _spectrum(x: Field) -> Spectrum:
    if not isinstance(x.domain, Spectrum):
        cause = f"it works on spherical harmonics, and its input is on {x.domain}"
        raise SpecError(cause, "Put a `to-spectrum` node before it.", key="from")
    return x.domain


class ToSpectrum(Block, name="to-spectrum", effects=()):
    """The spherical harmonic coefficients of a field on a global lat-lon grid, or on patches of one.

    They are exact for a field of no more degrees than half the rows, or all the rows of a Gaussian grid.
    """

    keeps_float32 = True

    class Options(Section):
        degrees: Count | None = None
        """The most to keep, counting from degree 0. There are never more than the grid has rows."""

    def __init__(self, options: Options, x: Field, context: Context) -> None:
        super().__init__()
        grid = _whole_sphere(x)
        degrees = min(options.degrees or grid.shape[0], grid.shape[0])
        spectrum = Spectrum(degrees, min(degrees, orders_on(grid)))
        self.analyse = Analysis(grid, spectrum, context.optimize)
        self.output, self.commutes_on = replace(x, domain=spectrum, finer=x), "x"

    def forward(self, x: Tensor) -> Tensor:
        return self.analyse(x)

    def narrow_to(self, parts: Parts) -> Reach:
        return self.analyse.narrow_to(parts)


class FromSpectrum(Block, name="from-spectrum", effects=()):
    """The field that has the input's spherical harmonic coefficients."""

    keeps_float32 = True

    class Options(Section):
        onto: Literal["same", "gaussian", "original"] = "same"
        """The grid that was analysed; the Gaussian grid with one row for each degree; or the grid that an
        earlier `gaussian` took the place of, if there was one."""

    def __init__(self, options: Options, x: Field, context: Context) -> None:
        super().__init__()
        spectrum, same = _spectrum(x), x.finer
        assert same is not None
        gaussian = gauss_legendre_grid(spectrum.degrees, 2 * spectrum.degrees)
        original = same.finer if same.domain == gaussian and same.finer else same
        coarse = replace(original, domain=gaussian, finer=original)
        target = {"same": same, "gaussian": coarse, "original": original}[options.onto]
        self.synthesise = Synthesis(_whole_sphere(target), spectrum, context.optimize)
        self.commutes_on = "x"
        self.output = replace(x, domain=target.domain, finer=target.finer)

    def forward(self, x: Tensor) -> Tensor:
        return self.synthesise(x)

    def narrow_to(self, parts: Parts) -> Reach:
        return self.synthesise.narrow_to(parts)


class SpectralResample(Block, name="spectral-resample", effects=()):
    """The input on the grid of `like`: itself if it lies there, and else the synthesis of its `spectrum`."""

    keeps_float32 = True

    def __init__(
        self, options: Block.Options, x: Field, spectrum: Field, like: Shape, context: Context
    ) -> None:
        super().__init__()
        if spectrum.channels != x.channels:
            fix = "Give it the input's own coefficients as `spectrum`."
            raise mismatch("differ in their channels", x, spectrum, fix)
        grid, degrees = _whole_sphere(like), _spectrum(spectrum)
        self.synthesise = None if grid == x.domain else Synthesis(grid, degrees, context.optimize)
        self.commutes_on = "spectrum" if self.synthesise else None
        self.output = replace(x, domain=grid, finer=like.finer)

    def forward(self, x: Tensor, spectrum: Tensor) -> Tensor:
        return self.synthesise(spectrum) if self.synthesise else x

    def narrow_to(self, parts: Parts) -> Reach:
        return self.synthesise.narrow_to(parts) if self.synthesise else Reach()


class SpectralMix(Block, Fusing, name="spectral-mix", effects=(), reach="point"):
    """Mixes the channels of spherical harmonics with one complex matrix for each degree."""

    class Options(Section):
        width: Count | None = None
        """Output channels. By default as many as the input has."""
        std: Positive | None = None
        """The deviation of its first values. By default that which keeps the variance."""

    def __init__(self, options: Options, x: Field) -> None:
        super().__init__()
        self.spectrum, self.output = _spectrum(x), x.with_channels(options.width or x.channels)
        weight = torch.empty(self.spectrum.degrees, x.channels, 2, self.output.channels)
        nn.init.normal_(weight, std=options.std or x.channels**-0.5)
        weight[0] *= 2**0.5  # the imaginary part of degree 0 has no effect
        self.weight = nn.Parameter(weight)
        """(degree, input channel, real and imaginary part, output channel)."""
        self.weight.is_complex_pair = True  # type: ignore[attr-defined]

    def forward(self, x: Tensor) -> Tensor:
        degrees, orders = self.spectrum.degrees, x.shape[3] // (2 * self.spectrum.degrees)
        by_degree = rearrange(x, "b t v (l m part) c -> l (part b t v m) c", l=degrees, part=2)
        products = batched_product.when(self.is_fused)(by_degree, self.weight.to(x.dtype).flatten(2))
        products = products.unflatten(2, (2, -1)).unflatten(1, (2, -1))
        (real_real, real_imag), (imag_real, imag_imag) = (part.unbind(2) for part in products.unbind(1))
        result = torch.stack([real_real - imag_imag, real_imag + imag_real], dim=2).unflatten(1, (-1, orders))
        return rearrange(result, "l n m part c -> n (l m part) c").unflatten(0, x.shape[:3])

    def resized(self, name: str, weight: Tensor, earlier: Self) -> Tensor:
        """Degrees that are new start at zero."""
        return nn.functional.pad(weight, (*[0] * 7, self.spectrum.degrees - len(weight)))
