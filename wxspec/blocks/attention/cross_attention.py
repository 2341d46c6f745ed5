"""Attention from one set of levels to another, in each column on its own."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import torch
from einops import einsum, rearrange
from torch import Tensor, nn
from torch.nn import functional

from wxspec.blocks.block import Block, Context, Shape
from wxspec.blocks.field import Field, broadcast
from wxspec.blocks.layers import Linear, head_size, weights_for
from wxspec.blocks.parts import Parts, Reach
from wxspec.blocks.residual import ResidualBlock, ResidualOptions
from wxspec.kernels.attention import attend, attend_in_columns
from wxspec.spec.section import Count, NonNegative, Rate, Section
from wxspec.sphere.domain import Everywhere


class Latents(Block, name="latents", effects=(), reach="point"):
    """Learned levels, the same in every column, as queries for `cross-attention`. Its input is not read."""

    class Options(Section):
        levels: Count
        width: Count | None = None
        """By default as many channels as the input has."""
        std: NonNegative = 0.02
        """The deviation of its first values."""

    def __init__(self, options: Options, x: Shape) -> None:
        super().__init__()
        self.output = Field(Everywhere(), options.width or x.channels, levels=(None,) * options.levels)
        self.weight = nn.Parameter(options.std * torch.randn(options.levels, self.output.channels))

    def forward(self) -> Tensor:
        return self.weight[None, None, :, None]


class CrossAttention(ResidualBlock, name="cross-attention", effects=()):
    """In each column, the levels of the input attend to those of `context`, as in a Perceiver."""

    class Options(ResidualOptions):
        heads: Count
        head_size: Count | None = None
        """By default the input's channels over `heads`."""
        bias: bool = False
        """Whether its four linear maps have biases."""
        attention_dropout: Rate = 0.0
        """On the attention weights."""

    def __init__(
        self, options: Options, x: Field, context: Field, model: Context, condition: Field | None = None
    ) -> None:
        super().__init__()
        self.heads, self.optimize = options.heads, model.optimize
        self.dropout = self.has_dropout(options.attention_dropout)
        self.drawing: Callable[[], AbstractContextManager[None]] = nullcontext
        inner = self.heads * (options.head_size or head_size(x.channels, self.heads))
        self.query = Linear(x.channels, inner, options.bias)
        self.key_value = Linear(context.channels, 2 * inner, options.bias)
        self.out = Linear(inner, x.channels, options.bias)
        self.shares_queries = self.takes(
            model.optimize and x.shape[0] == x.shape[2] == 1,
            "queries that all columns share folded into the keys",
        )
        self.connect(
            options,
            x,
            broadcast([x, replace(context, levels=())]).with_channels(x.channels),
            condition,
            model,
        )

    def narrow_to(self, parts: Parts) -> Reach:
        if self.dropout:
            self.drawing = parts.drawing_apart
        return Reach()

    def branch(self, x: Tensor, context: Tensor) -> Tensor:
        if self.shares_queries and x.shape[0] == 1:
            return self.out(self._with_shared_queries(x[0, 0, :, 0], context))
        batch, times, _, points = torch.broadcast_shapes(x[:, :, :1].shape[:4], context[:, :, :1].shape[:4])
        columns = "b t l s (head d) -> (b t s) head l d"
        query, key, value = (
            rearrange(part.expand(batch, times, -1, points, -1), columns, head=self.heads)
            for part in (
                self.query(x.expand(batch, times, -1, points, -1)),
                *self.key_value(context).chunk(2, -1),
            )
        )
        with self.drawing() if self.training else nullcontext():
            heads = attend.when(self.optimize)(query, key, value, None, self.dropout * self.training, None)
        return self.out(rearrange(heads, "(b t s) head l d -> b t l s (head d)", b=batch, t=times))

    def _with_shared_queries(self, queries: Tensor, context: Tensor) -> Tensor:
        """All columns have the same queries, so these and the keys' weights make one map to the logits."""
        weight, bias = weights_for(self.key_value, context)
        to_keys, to_values = weight.chunk(2)
        query = self.query(queries).unflatten(-1, (self.heads, -1))
        scaled = query * query.shape[-1] ** -0.5
        to_logits = einsum(scaled, to_keys.unflatten(0, (self.heads, -1)), "q head d, head d c -> head q c")
        # The keys' bias adds the same to every logit, which changes nothing.
        values = self.key_value.with_weights(context, to_values, None if bias is None else bias.chunk(2)[1])
        if not (self.dropout and self.training):
            logits = self.key_value.with_weights(context, to_logits.transpose(0, 1).flatten(0, 1))
            return attend_in_columns(logits, values, self.heads)
        logits = self.key_value.with_weights(context, to_logits.flatten(0, 1))
        with self.drawing():
            weights = functional.dropout(logits.softmax(2), self.dropout)
        weights, values = (part.unflatten(-1, (self.heads, -1)) for part in (weights, values))
        return einsum(weights, values, "b t k s head q, b t k s head d -> b t q s head d").flatten(-2)
