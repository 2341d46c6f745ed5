"""Blocks that treat each point on its own."""

from itertools import pairwise
from typing import Self

import torch
from torch import Tensor, nn

from wxspec.blocks.block import Block, Context, Shape, output_like
from wxspec.blocks.field import AXES, Axis, Field
from wxspec.blocks.layers import Activation, Linear, NormOptions, activation_layer, layer_norm, weights_for
from wxspec.blocks.over_space import Standardising, Total
from wxspec.blocks.parts import Parts, Reach
from wxspec.blocks.residual import ResidualBlock, ResidualOptions
from wxspec.blocks.resizing import on_levels, on_points
from wxspec.errors import SpecError
from wxspec.kernels.dense import BARE, Ends, dense
from wxspec.kernels.dispatch import exact
from wxspec.kernels.instance_norm import standardise_points
from wxspec.kernels.perceptron import ACTIVATIONS, REWRITE
from wxspec.spec.section import Count, Natural, NonNegative, Positive, Rate, Section


class ChannelMap(Block, name="linear", effects=(), reach="point"):
    """A linear map of the channels."""

    class Options(Section):
        width: Count | None = None
        """Output channels. By default those of `like`, or as many as the input has."""
        bias: bool = True

    def __init__(self, options: Options, x: Field, like: Shape | None = None) -> None:
        super().__init__()
        self.output = output = output_like(x, options.width, like)
        self.linear = Linear(x.channels, output.channels, options.bias)
        self.is_channel_map = not options.bias

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(x)


class Mlp(ResidualBlock, name="mlp", effects=(), reach="point"):
    """Linear maps of the channels, with an activation between them."""

    class Options(ResidualOptions):
        width: Count | None = None
        """Output channels. By default those of `like`, or as many as the input has."""
        hidden: Count | None = None
        """Channels of a hidden layer. By default `ratio` times the output's."""
        ratio: Positive | None = None
        depth: Natural = 1
        """Hidden layers."""
        activation: Activation = "gelu"
        glu: bool = False
        """Whether the last hidden layer is gated: a second linear map multiplies it, as in SwiGLU."""
        dropout: Rate = 0.0

    def __init__(
        self,
        options: Options,
        x: Field,
        context: Context,
        like: Shape | None = None,
        condition: Field | None = None,
    ) -> None:
        super().__init__()
        if options.hidden and options.ratio:
            raise SpecError("both `hidden` and `ratio` set its hidden width", "Keep one.", key="ratio")
        result = output_like(x, options.width, like)
        hidden = options.hidden or max(round((options.ratio or 1) * result.channels), 1)
        widths = [x.channels, *[hidden] * options.depth]
        self.hidden = nn.ModuleList(Linear(*pair) for pair in pairwise(widths))
        if options.glu and not options.depth:
            raise SpecError("it has no hidden layer to gate", "Raise `depth`, or remove `glu`.", key="glu")
        self.gated = Linear(widths[-2], hidden) if options.glu else None
        self.out = Linear(widths[-1], result.channels)
        self.activation, self.dropout = activation_layer(options.activation), nn.Dropout(options.dropout)
        suits = options.depth and not (options.dropout or options.glu) and options.activation in ACTIVATIONS
        self.is_fused, self.function = self.takes(context.optimize and suits, REWRITE), options.activation
        self.takes_ends = self.is_fused and options.depth == 1
        self.connect(options, x, result, condition, context)

    def branch(self, x: Tensor, ends: Ends = BARE) -> Tensor:
        for layer in list(self.hidden)[: -1 if self.is_fused or self.gated else None]:
            x = self.dropout(self.activation(layer(x)))
        if self.gated:
            x = self.dropout(self.activation(self.hidden[-1](x)) * self.gated(x))
        if self.is_fused:
            return dense(
                x, weights_for(self.hidden[-1], x), weights_for(self.out, x), self.function, (), ends
            )
        return self.dropout(self.out(x))


class Norm(Block, name="norm", effects=(), reach="point"):
    """A layer or RMS norm over the channels. A `condition` gives its gain and shift."""

    class Options(NormOptions):
        pass

    def __init__(self, options: Options, x: Field, context: Context, condition: Field | None = None) -> None:
        super().__init__()
        self.output = x.with_channels(x.channels)
        self.norm = layer_norm(x, condition, options, context.optimize)

    def forward(self, x: Tensor, condition: Tensor | None = None) -> Tensor:
        return self.norm(x, condition)


class InstanceNorm(Block, name="instance-norm", effects=()):
    """Standardises each channel of each sample over its points, then applies a learned gain and shift."""

    class Options(Section):
        eps: Positive = 1e-5

    def __init__(self, options: Options, x: Field, context: Context) -> None:
        super().__init__()
        self.is_fused = self.takes(context.optimize, "instance norm in fewer passes")
        self.output, self.eps = x.with_channels(x.channels), options.eps
        self.weight, self.bias = nn.Parameter(torch.ones(x.channels)), nn.Parameter(torch.zeros(x.channels))
        self.over_ranks: Standardising | None = None

    def narrow_to(self, parts: Parts) -> Reach:
        domain = self.inputs["x"].domain
        self.over_ranks = Standardising(Total(parts, domain), domain.size)
        return Reach()

    def forward(self, x: Tensor) -> Tensor:
        gain, shift = (each.to(exact(x.dtype)) for each in (self.weight, self.bias))  # FSDP lowers them.
        return (self.over_ranks or standardise_points.when(self.is_fused))(x, gain, shift, self.eps)


class Activate(Block, name="activation", effects=(), reach="point"):
    """A fixed function of each value."""

    class Options(Section):
        function: Activation = "gelu"

    def __init__(self, options: Options, x: Field) -> None:
        super().__init__()
        self.output, self.function = x, activation_layer(options.function)

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x)


class Shrink(Block, name="soft-shrink", effects=(), reach="point"):
    """Moves each value towards zero by `threshold`, and no further."""

    class Options(Section):
        threshold: NonNegative = 0.01

    def __init__(self, options: Options, x: Field) -> None:
        super().__init__()
        self.output, self.threshold = x, options.threshold

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.softshrink(x, self.threshold)


class Scale(Block, name="scale", effects=(), reach="point"):
    """Multiplies by a number."""

    class Options(Section):
        by: float

    def __init__(self, options: Options, x: Field) -> None:
        super().__init__()
        self.output, self.factor = x, options.by

    def forward(self, x: Tensor) -> Tensor:
        return x * self.factor


class Embedding(Block, name="embedding", effects=(), reach="point"):
    """Adds a learned vector: one for all, or one for each position along the axes in `per`."""

    tables_by_point = ("weight",)

    class Options(Section):
        per: list[Axis] = []
        std: NonNegative = 0.02
        """The deviation of its first values."""

    def __init__(self, options: Options, x: Field) -> None:
        super().__init__()
        self.output = x
        shape = [
            length if axis in options.per else 1 for axis, length in zip(AXES, x.shape[:3], strict=False)
        ]
        self.weight = nn.Parameter(options.std * torch.randn(*shape, x.channels))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.at_own_points(self.weight).to(x.dtype)

    def resized(self, name: str, weight: Tensor, earlier: Self) -> Tensor:
        before, after = earlier.inputs["x"], self.inputs["x"]
        weight = on_levels(weight, 1, before, after) if weight.shape[1] > 1 else weight
        return on_points(weight, 2, before.domain, after.domain) if weight.shape[2] > 1 else weight


class Dropout(Block, name="dropout", effects=(), reach="point"):
    """In training, sets a share of the values to zero, and scales the rest up."""

    class Options(Section):
        rate: Rate

    def __init__(self, options: Options, x: Field) -> None:
        super().__init__()
        self.output, self.dropout = x, nn.Dropout(options.rate)

    def forward(self, x: Tensor) -> Tensor:
        return self.dropout(x)
