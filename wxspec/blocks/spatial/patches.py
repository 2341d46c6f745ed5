"""Between the points of a grid and tokens that each stand for a patch of them."""

import math
from dataclasses import replace
from typing import Literal

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional

from wxspec.blocks.block import Block, Context, Shape, zero_parameters
from wxspec.blocks.field import Field
from wxspec.blocks.layers import LayerNorm, Linear
from wxspec.blocks.parts import Parts, Reach, on_lines
from wxspec.errors import SpecError
from wxspec.spec.section import Count, Section
from wxspec.sphere.domain import Domain, Everywhere
from wxspec.sphere.patches import Band, Patches, patches_of


def cut(x: Tensor, patches: Patches, levels: int = 1, padding: float = 0.0) -> Tensor:
    """Moves each patch's values into the channels, as (level, row, column, channel)."""
    (rows, columns), (height, width) = patches.counts, patches.shape
    x = x.unflatten(3, patches.extent)
    north, west = patches.offset
    south, east = rows * height - x.shape[3] - north, columns * width - x.shape[4] - west
    margins = (0, 0, west, east, north, south, 0, -x.shape[2] % levels)
    x = functional.pad(x, margins, value=padding) if any(margins) else x
    return rearrange(x, "b t (l d) (y h) (x w) c -> b t l (y x) (d h w c)", d=levels, h=height, w=width)


def spread(x: Tensor, patches: Patches, stretches: bool = False) -> Tensor:
    """Undoes `cut` in space. A point that was cropped copies the nearest one, unless it `stretches` all."""
    sizes = {"y": patches.counts[0], "h": patches.shape[0], "w": patches.shape[1]}
    x = rearrange(x, "b t l (y x) (h w c) -> b t l (y h) (x w) c", **sizes)
    for axis, length in enumerate(patches.extent, start=3):
        if x.shape[axis] < length and stretches:
            x = _stretched(x, axis, length)
        elif x.shape[axis] < length:
            x = torch.cat([x, *[x.narrow(axis, -1, 1)] * (length - x.shape[axis])], axis)
        elif x.shape[axis] > length:
            x = x.narrow(axis, patches.offset[axis - 3], length)
    return x.flatten(3, 4)


def _stretched(x: Tensor, axis: int, length: int) -> Tensor:
    """As `interpolate` does, whose gradient is not reproducible on a GPU."""
    last, cells = x.shape[axis] - 1, torch.arange(length, device=x.device, dtype=torch.float64)
    places = ((cells + 0.5) * x.shape[axis] / length - 0.5).clamp(0, last)
    before, after = (x.index_select(axis, (places.long() + step).clamp(max=last)) for step in (0, 1))
    return before.lerp(after, places.frac().to(x.dtype).view(-1, *[1] * (x.ndim - axis - 1)))


def coarsened(x: Field, patches: Patches, width: int) -> Field:
    return replace(x.with_channels(width), domain=patches.coarse, finer=replace(x, patches=patches))


def last_cut(x: Field) -> Patches:
    if x.finer is None or x.finer.patches is None:
        cause = f"its input ({x}) is not made of patches"
        raise SpecError(cause, "Put a `patch-merge`, or a `pool` with a `patch`, before it.", key="from")
    return x.finer.patches


def refined(x: Field, result: Field) -> Field:
    """`result` on the points that `x` was cut from."""
    assert x.finer
    return replace(result, domain=x.finer.domain, finer=x.finer.finer)


class Cutting(Block):
    """A rank makes its own patches, from the points that they cover."""

    patches: Patches

    def narrow_to(self, parts: Parts) -> Reach | None:
        bands = [Band.of(self.patches, lines) for lines in parts.lines(self.patches.coarse)]
        self.patches = bands[parts.rank]
        return Reach(reads=on_lines(self.patches.fine, [band.fine_lines for band in bands]))


class Spreading(Cutting):
    """A rank makes the points that its own patches cover."""

    def narrow_to(self, parts: Parts) -> Reach | None:
        cutting = super().narrow_to(parts)
        return cutting and Reach(makes=cutting.reads)


class PatchEmbed(Cutting, name="patch-embed", effects=()):
    """Maps the values in each patch linearly to one token. Times stay apart, unless a `fold` comes first."""

    class Options(Section):
        patch: Count | tuple[Count, Count]
        """Rows and columns. One number stands for both, or on HEALPix for the pixels: 4, 16, 64 and so on."""
        width: Count
        levels: Count = 1
        """The most levels in a patch. The last patch is padded with zeros."""
        edge: Literal["pad", "crop", "centre"] = "pad"
        """Southern rows and eastern columns that do not fill a patch are padded with zeros, or left out.
        `centre` pads both sides."""

    def __init__(self, options: Options, x: Field) -> None:
        super().__init__()
        self.patches = patches_of(x.domain, options.patch, options.edge == "crop", options.edge == "centre")
        layers = math.ceil(x.shape[1] / options.levels)
        self.levels = math.ceil(x.shape[1] / layers)
        self.linear = Linear(self.levels * self.patches.size * x.channels, options.width)
        levels = x.levels if self.levels == 1 else (None,) * layers
        self.output = replace(coarsened(x, self.patches, options.width), levels=levels)

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(cut(x, self.patches, self.levels))


class ChannelEmbed(Cutting, name="channel-embed", effects=()):
    """Maps each channel's patches to tokens by a linear map of its own. The channels become the levels."""

    class Options(Section):
        patch: Count | tuple[Count, Count]
        """As in `patch-embed`."""
        width: Count

    def __init__(self, options: Options, x: Field) -> None:
        super().__init__()
        if x.shape[1] > 1:
            raise SpecError(f"its input ({x}) has levels", "`fold` them into the channels.", key="from")
        self.patches = patches_of(x.domain, options.patch)
        self.linear = nn.ModuleList(Linear(self.patches.size, options.width) for _ in range(x.channels))
        self.output = replace(coarsened(x, self.patches, options.width), levels=(None,) * x.channels)

    def forward(self, x: Tensor) -> Tensor:
        by_channel = cut(x, self.patches).unflatten(-1, (self.patches.size, -1)).unbind(-1)
        return torch.cat([linear(part) for linear, part in zip(self.linear, by_channel, strict=True)], dim=2)


class PatchMerge(Cutting, name="patch-merge", effects=()):
    """Joins four neighbouring tokens into one: a layer norm, then a linear map. Odd extents are padded."""

    class Options(Section):
        width: Count | None = None
        """Output channels. By default twice the input's."""

    def __init__(self, options: Options, x: Field) -> None:
        super().__init__()
        self.patches = patches_of(x.domain, (2, 2))
        self.output = output = coarsened(x, self.patches, options.width or 2 * x.channels)
        self.norm = LayerNorm(4 * x.channels)
        self.linear = Linear(4 * x.channels, output.channels, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(self.norm(cut(x, self.patches)))


class PatchSplit(Spreading, name="patch-split", effects=()):
    """Undoes the last `patch-merge`: a linear map to the finer tokens, a layer norm and a linear map."""

    class Options(Section):
        width: Count | None = None
        """Output channels. By default half the input's."""

    def __init__(self, options: Options, x: Field) -> None:
        super().__init__()
        self.patches, width = last_cut(x), options.width or max(x.channels // 2, 1)
        self.output = refined(x, x.with_channels(width))
        self.expand = Linear(x.channels, self.patches.size * width, bias=False)
        self.norm = LayerNorm(width)
        self.linear = Linear(width, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(self.norm(spread(self.expand(x), self.patches)))


class PatchRecover(Block, name="patch-recover", effects=()):
    """Maps each token linearly to its patch, which gives the points, levels and channels of `like`.

    The patch of a global vector, such as `pool` makes, is the whole grid.
    """

    class Options(Section):
        bias: Literal["per-value", "per-channel", "none"] = "per-value"
        """One for each value in a patch, or one for each channel, as a transposed convolution has."""
        cropped: Literal["copy", "stretch"] = "copy"
        """Points that `edge: crop` left out copy the nearest, or the field is resized bilinearly to all."""
        channels: list[str] = []
        """Only these of the channels of `like`, such as `[tas]`, so that each can have its own head."""

    def __init__(self, options: Options, x: Field, like: Shape, context: Context) -> None:
        super().__init__()
        if names := [context.channel(name, like.named()) for name in options.channels]:
            like = like.with_channels(len(names), names)
        self.points = like.domain.size if x.domain == Everywhere() else 1
        self.steps = [] if x.domain == Everywhere() else patches_between(x, like.domain)
        self.all_levels, layers = like.shape[1], x.shape[1]
        self.levels = math.ceil(self.all_levels / layers)
        if math.ceil(self.all_levels / self.levels) != layers:
            cause = f"the levels of its input ({x}) are not patches of those of `like` ({like})"
            raise SpecError(cause, "Pick their tokens with `take-levels`, or `fold` the levels.", key="like")
        values = self.levels * self.points * math.prod(step.size for step in self.steps) * like.channels
        self.linear = Linear(x.channels, values, bias=options.bias == "per-value")
        self.bias = nn.Parameter(torch.zeros(like.channels)) if options.bias == "per-channel" else None
        self.output, self.stretches = replace(like, times=x.times), options.cropped == "stretch"

    def forward(self, x: Tensor) -> Tensor:
        x = self.linear(x)
        if self.levels > 1:
            x = rearrange(x, "b t l s (d c) -> b t (l d) s c", d=self.levels)[:, :, : self.all_levels]
        if self.points > 1:
            x = x[:, :, :, 0].unflatten(-1, (self.points, -1))
        for patches in self.steps:
            x = spread(x, patches, self.stretches)
        return x if self.bias is None else x + self.bias.to(x.dtype)

    def narrow_to(self, parts: Parts) -> Reach | None:
        if not self.steps:
            return Reach() if self.points == 1 else None
        if self.stretches and any(step.crop for step in self.steps):
            return None
        lines = parts.lines(self.steps[0].coarse)
        for place, step in enumerate(self.steps):
            bands = [Band.of(step, each) for each in lines]
            self.steps[place], lines = bands[parts.rank], [band.fine_lines for band in bands]
        return Reach(makes=on_lines(self.steps[-1].fine, lines))

    def start_at_zero(self) -> None:
        zero_parameters(self)


def patches_between(x: Field, domain: Domain) -> list[Patches]:
    """The cuts that led from `domain` to the points of `x`, the last one first."""
    steps, field = [], x
    while field.domain != domain:
        if field.finer is None or field.finer.patches is None:
            cause = f"its input, on {x.domain}, is not made of patches of {domain}"
            raise SpecError(cause, "Give `like` a field on the grid that `patch-embed` read.", key="like")
        steps.append(field.finer.patches)
        field = field.finer
    return steps
