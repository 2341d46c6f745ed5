"""Convolutions: circular in longitude, across the faces of HEALPix, and zero-padded elsewhere."""

import math
from dataclasses import replace
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from wxspec.blocks.basic.combine import concatenate
from wxspec.blocks.block import Block, Context, Fusing, Shape, keeps_statistics, output_like
from wxspec.blocks.field import Field
from wxspec.blocks.layers import Activation, GroupNorm, activation_layer, weights_for
from wxspec.blocks.over_space import Standardising, Total
from wxspec.blocks.parts import Dealt, Parts, Reach, on_lines, only
from wxspec.blocks.spatial.images import Images, Rim, by_faces, extent_of
from wxspec.blocks.spatial.patches import coarsened, last_cut, refined, spread
from wxspec.errors import SpecError
from wxspec.kernels.convolution import convolve_frames, convolve_images
from wxspec.spec.section import Count, NonNegative, Rate, Section
from wxspec.sphere.healpix import HealpixGrid
from wxspec.sphere.patches import Band, Pair, Patches, patches_of

Norm = Literal["group", "batch", "none"]


class KernelOptions(Section):
    width: Count | None = None
    """Output channels. By default those of `like`, or as many as the input has."""
    kernel: Count = 3
    """Its side. An even one needs an even stride."""
    dilation: Count = 1
    groups: Count = 1
    """Parts of the channels that are convolved apart. As many as there are channels make it depthwise."""
    wrap: bool = True
    """Whether it is circular in longitude where the grid is, and not padded with zeros."""

    @property
    def span(self) -> int:
        return self.dilation * (self.kernel - 1) + 1

    def margins(self, extent: Pair, stride: Pair) -> tuple[Pair, Pair]:
        """With which a kernel lies on each patch of `stride` points: an odd one on its first point."""
        if self.kernel % 2 == 0 and any((self.span - step) % 2 or step > self.span for step in stride):
            cause = f"a kernel of {self.kernel} has no centre"
            raise SpecError(cause, "Use an odd size, or an even stride up to that.", key="kernel")
        before = [self.span // 2 if self.kernel % 2 else (self.span - step) // 2 for step in stride]
        rows, columns = (
            (first, max((end - 1) // step * step + self.span - end - first, 0))
            for first, end, step in zip(before, extent, stride, strict=True)
        )
        return rows, columns


class ConvolutionOptions(KernelOptions):
    along_time: bool = False
    """Whether the kernel also spans the time axis, if the input has several times."""
    norm_groups: Count | None = None
    """Of a group norm. By default up to 32, with at least four channels in each."""


class Convolving(Block, Fusing):
    """All its layers have one reach, or none."""

    depth = 1
    """Of its layers, the most that follow each other."""
    undone: Patches | None = None
    """The patches that it spreads out."""
    over_ranks: Standardising | None

    def __init__(self, options: KernelOptions, x: Field, context: Context, stride: Pair = (1, 1)) -> None:
        super().__init__()
        self.options, self.stride = options, stride
        self.is_3d = getattr(options, "along_time", False) and len(x.times) > 1
        is_plain = (options.dilation, options.groups, *stride) == (1, 1, 1, 1)
        if self.is_3d and (not is_plain or isinstance(x.domain, HealpixGrid)):
            cause = "`along_time` is for rows and columns, with no stride, dilation or groups"
            raise SpecError(cause, "`fold` the times into the channels instead.", key="along_time")
        self.images = Images(x, self.is_3d)
        self.rim = Rim(x.domain, self.margins(extent_of(x.domain)), options.wrap)
        self.by_times = self.takes(
            context.optimize and self.is_3d, "3D convolutions as a kernel, frame by frame on the CPU"
        )
        self.results, self.over_ranks = self.images, None

    def narrow_to(self, parts: Parts) -> Reach | None:
        """A rank works on some lines of the coarser grid, and is relied on for those that are counted."""
        assert isinstance(self.output, Field)
        source, target = self.inputs["x"].domain, self.output.domain
        patches = self.undone or patches_of(source, self.stride)
        coarse, has_faces = source if self.undone else target, isinstance(source, HealpixGrid)
        if has_faces and not parts.is_split(coarse):
            return None
        lines = (
            by_faces(coarse, parts.count)
            if has_faces
            else (parts.lines(coarse, self._halo), parts.lines(coarse))
        )
        worked, counted = ([Band.of(patches, each) for each in some] for some in lines)

        def points(bands: list[Band], are_fine: bool) -> Dealt:
            domain = patches.fine if are_fine else coarse
            return on_lines(domain, [band.fine_lines if are_fine else band.lines for band in bands])

        is_up, band = bool(self.undone), worked[parts.rank]
        reads, makes = points(worked, not is_up), only(points(worked, is_up), points(counted, is_up))
        self.undone = band if is_up else None
        if has_faces:
            self.rim.narrow_to_faces(parts, reads, only(reads, points(counted, not is_up)))
            self.results.narrow_to_faces(len(makes[parts.rank]))
            self.images.narrow_to_faces(len(reads[parts.rank]))
        else:
            self.rim = Rim(source, self.margins(band.extent), self.options.wrap)
        is_own = makes[parts.rank] >= 0
        own = slice(first := int(is_own.argmax()), first + int(is_own.sum()))
        self.over_ranks = Standardising(Total(parts, coarse), target.size, own)
        return Reach(reads, makes)

    @property
    def _halo(self) -> int:
        """In rows of the coarser grid."""
        span, step = self.options.span, self.stride[0]
        return self.depth * (span // 2) if step == 1 else -(-span // step)

    def normed(self, norm: nn.Module, images: Tensor) -> Tensor:
        if self.over_ranks is None or not (
            isinstance(norm, GroupNorm) or (keeps_statistics(norm) and norm.training)
        ):
            return norm(images)
        last = images.movedim(1, -1)
        by_point = last.reshape(len(last), -1, last.shape[-3] * last.shape[-2], last.shape[-1])
        return self.over_ranks.as_layer(norm, by_point).view(last.shape).movedim(-1, 1)

    def margins(self, extent: Pair) -> tuple[Pair, Pair]:
        return self.options.margins(extent, self.stride)

    def layer(self, channels: int, width: int, bias: bool = True, kind: Any = None) -> nn.Module:
        options = self.options
        if channels % options.groups or width % options.groups:
            cause = f"{channels} and {width} channels do not both divide into {options.groups} groups"
            raise SpecError(cause, "Change `groups` or the widths.", key="groups")
        if self.is_3d:
            padding = options.kernel // 2, *self.rim.padding
            return nn.Conv3d(channels, width, options.kernel, padding=padding, bias=bias)
        shape = options.kernel, self.stride, self.rim.padding
        return (kind or nn.Conv2d)(
            channels, width, *shape, dilation=options.dilation, groups=options.groups, bias=bias
        )

    def norm_layer(self, kind: Norm, channels: int, groups: int | None) -> nn.Module:
        if kind == "group":
            return _group_norm(channels, groups)
        return (
            nn.Identity() if kind == "none" else (nn.BatchNorm3d if self.is_3d else nn.BatchNorm2d)(channels)
        )

    def convolve(self, layer: Any, images: Tensor, is_pointwise: bool = False) -> Tensor:
        images, weights = images if is_pointwise else self.rim(images), weights_for(layer, images)
        if self.is_3d:
            return convolve_frames.when(self.by_times)(images, *weights, layer.padding)
        if {*layer.stride, *layer.dilation, layer.groups} == {1}:
            result = convolve_images.when(self.is_fused)(images, *weights, layer.padding)
        else:
            result = functional.conv2d(
                images, *weights, layer.stride, layer.padding, layer.dilation, layer.groups
            )
        return result if is_pointwise else self.rim.joined(result)


class Convolution(Convolving, name="conv", effects=()):
    """One convolution, the same on every level, and on request a norm and an activation.

    On HEALPix, each face is an image with a rim from its neighbours.
    """

    class Options(ConvolutionOptions):
        stride: Count | tuple[Count, Count] = 1
        """Rows and columns. Above 1, the output lies on patches of that size."""
        up: Literal["transposed", "shuffle"] | None = None
        """Undoes the last stride, `pool` or patches: by a transposed convolution with that stride, or by a
        convolution that gives the values of a whole patch, as before a pixel shuffle."""
        norm: Norm = "none"
        """Batch norm makes results depend on the samples in one pass, and so on the number of devices and on
        accumulation."""
        bias: bool | None = None
        """By default it has one unless it has a norm."""
        activation: Activation | None = None

    def __init__(self, options: Options, x: Field, context: Context, like: Shape | None = None) -> None:
        output = output_like(x, options.width, like)
        stride = (options.stride, options.stride) if isinstance(options.stride, int) else options.stride
        if options.up and (stride != (1, 1) or options.along_time):
            cause = "`up` takes its stride from the patches that it undoes, and treats each time alone"
            raise SpecError(cause, "Remove `stride` and `along_time`.", key="up")
        self.up, self.undone = options.up, last_cut(x) if options.up else None
        if self.undone:
            output = refined(x, output)
            stride = _stride_of(self.undone) if options.up == "transposed" else stride
        elif stride != (1, 1):
            patches = patches_of(x.domain, stride)
            if _stride_of(patches) != stride:
                raise SpecError("a stride on HEALPix is square", "Give one number.", key="stride")
            output = replace(coarsened(x, patches, output.channels), names=output.names)
        super().__init__(options, x, context, stride)
        self.output, self.results = output, Images(output, self.is_3d)
        values = output.channels * (self.undone.size if self.undone and options.up == "shuffle" else 1)
        bias = options.norm == "none" if options.bias is None else options.bias
        self.conv = self.layer(
            x.channels, values, bias, nn.ConvTranspose2d if self.up == "transposed" else None
        )
        self.norm = self.norm_layer(options.norm, output.channels, options.norm_groups)
        self.activation = activation_layer(options.activation) if options.activation else nn.Identity()

    def margins(self, extent: Pair) -> tuple[Pair, Pair]:
        if self.up != "transposed":
            return super().margins(extent)
        axes = zip(super().margins(extent), self.stride, strict=True)
        rows, columns = (
            math.ceil(max(first, self.options.span - step - first) / step) for (first, _), step in axes
        )
        return (rows, rows), (columns, columns)

    def forward(self, x: Tensor) -> Tensor:
        images = self.images.of(x)
        images = self._transposed(images) if self.up == "transposed" else self.convolve(self.conv, images)
        if self.undone and self.up == "shuffle":
            images = self.results.of(spread(self.images.back(images), self.undone))
        return self.results.back(self.activation(self.normed(self.norm, images)))

    def _transposed(self, images: Tensor) -> Tensor:
        """The adjoint of the convolution that has the same options."""
        assert self.undone
        options, rim, fine = self.options, self.rim, self.undone.fine
        extent = extent_of(fine) if isinstance(fine, HealpixGrid) else self.undone.extent
        beyond = [step - 1 for step in self.stride]
        result = functional.conv_transpose2d(
            rim(images),
            *weights_for(self.conv, images),
            self.stride,
            0,
            beyond,
            options.groups,
            options.dilation,
        )
        added = [before - left for (before, _), left in zip(self.margins(extent), rim.padding, strict=True)]
        firsts = [before for before, _ in options.margins(extent, self.stride)]
        for axis in (0, 1):
            # Without a rim, the faces of HEALPix are still one image.
            length = extent[axis] if axis or rim.on_faces else math.prod(self.undone.extent) // extent[1]
            result = result.narrow(2 + axis, added[axis] * self.stride[axis] + firsts[axis], length)
        return rim.joined(result)


def _stride_of(patches: Patches) -> Pair:
    if patches.crop or patches.centred:
        cause = "a transposed convolution undoes only patches that are padded in the south and the east"
        raise SpecError(cause, "Use `up: shuffle` or `patch-recover`.", key="up")
    side = math.isqrt(patches.size)
    return (side, side) if isinstance(patches.fine, HealpixGrid) else patches.shape


class ResidualConvolution(Convolving, name="res-conv", effects=()):
    """Two convolutions, each with a norm and an activation, then dropout, added to the input.

    Where the width changes, the input passes through a 1×1 convolution.
    """

    class Options(ConvolutionOptions):
        norm: Norm = "group"
        """Unlike batch norm, group norm does not depend on the batch size or the number of devices."""
        activation: Activation = "gelu"
        slope: NonNegative = 0.01
        """Of `leaky-relu` below zero."""
        dropout: Rate = 0.0

    def __init__(self, options: Options, x: Field, context: Context, like: Shape | None = None) -> None:
        super().__init__(options, x, context)
        self.output = output = output_like(x, options.width, like)
        self.depth = 2
        width, pointwise = output.channels, nn.Conv3d if self.is_3d else nn.Conv2d
        self.shortcut = None if width == x.channels else pointwise(x.channels, width, 1)
        self.conv = nn.ModuleList(self.layer(channels, width) for channels in (x.channels, width))
        self.norm = nn.ModuleList(self.norm_layer(options.norm, width, options.norm_groups) for _ in range(2))
        self.activation = activation_layer(options.activation, options.slope)
        self.dropout = nn.Dropout(options.dropout)

    def forward(self, x: Tensor) -> Tensor:
        branch = images = self.images.of(x)
        for conv, norm in zip(self.conv, self.norm, strict=True):
            branch = self.activation(self.normed(norm, self.convolve(conv, branch)))
        shortcut = (
            images if self.shortcut is None else self.convolve(self.shortcut, images, is_pointwise=True)
        )
        return self.images.back(shortcut + self.dropout(branch))


class ConvolutionalGru(Convolving, name="conv-gru", effects=()):
    """A gated recurrent unit of two convolutions (Ballas et al. 2016). It returns its state at each time."""

    class Options(KernelOptions):
        carry: bool = True
        """Whether it goes on from its state in the model's last call, as [`carry`](#carry) does, and does not
        start at zero each time."""

    def __init__(self, options: Options, x: Field, context: Context) -> None:
        super().__init__(options, replace(x, times=()), context)
        self.width, self.carries = options.width or x.channels, options.carry
        self.output, self.depth = x.with_channels(self.width), 2 * x.shape[0]
        self.gates = self.layer(x.channels + self.width, 2 * self.width)
        self.candidate = self.layer(x.channels + self.width, self.width)

    def forward(self, x: Tensor, carried: Tensor | None = None) -> Tensor:
        state = x.new_zeros(1, 1, *x.shape[2:4], self.width) if carried is None else carried[:, -1:]
        states = []
        for now in x.split(1, dim=1):
            reset, update = self._of_both(self.gates, now, state).sigmoid().chunk(2, dim=-1)
            offered = self._of_both(self.candidate, now, reset * state).tanh()
            states.append(state := state + update * (offered - state))
        return torch.cat(states, dim=1)

    def _of_both(self, layer: nn.Module, x: Tensor, state: Tensor) -> Tensor:
        return self.images.back(self.convolve(layer, self.images.of(concatenate([x, state], -1))))


def _group_norm(channels: int, groups: int | None) -> GroupNorm:
    if groups and channels % groups:
        cause = f"{channels} channels do not divide into {groups} groups"
        raise SpecError(cause, "Change `norm_groups` or the width.", key="norm_groups")
    most = max(min(32, channels // 4), 1)
    return GroupNorm(groups or max(each for each in range(1, most + 1) if channels % each == 0), channels)
