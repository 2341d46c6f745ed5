"""The interaction network (Battaglia et al. 2016), within one grid or from one to another."""

from dataclasses import replace
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor, nn

from wxspec.blocks.basic.combine import concatenate
from wxspec.blocks.block import Block, Context
from wxspec.blocks.field import Field, broadcast
from wxspec.blocks.graph.incidence import Incidence
from wxspec.blocks.hoisting import hoisted, is_hoisted
from wxspec.blocks.layers import (
    Activation,
    AdaptiveNorm,
    Linear,
    NormOptions,
    activation_layer,
    as_kernel,
    layer_norm,
    silence,
    suits_kernels,
    weights_for,
)
from wxspec.blocks.parts import Parts, Reach
from wxspec.errors import SpecError
from wxspec.kernels.dense import BARE, Affine, Ends, dense, linear, summed_messages
from wxspec.kernels.perceptron import ACTIVATIONS, REWRITE, Term
from wxspec.spec.section import Count

_MOST_KEPT = 2**27
"""Values of mapped edges that a rollout keeps from step to step. More would cost gigabytes."""


class NormedMlp(nn.Module):
    """Its owner applies `normed` to what it returns, once it has the condition at the same points."""

    def __init__(
        self,
        channels: int,
        result: Field,
        condition: Field | None,
        options: "MessagePass.Options",
        optimize: bool,
    ) -> None:
        super().__init__()
        width = result.channels
        self.hidden, self.activation = Linear(channels, width), activation_layer(options.activation)
        self.deeper = nn.ModuleList(Linear(width, width) for _ in range(options.depth - 1))
        self.out, self.function = Linear(width, width), options.activation
        self.norm = (
            layer_norm(result, condition, options, optimize) if options.norm == "layer" else nn.Identity()
        )

    def forward(self, parts: list[Tensor]) -> Tensor:
        return self.finish(self.hidden(concatenate(parts, -1)))

    def finish(self, hidden: Tensor) -> Tensor:
        for layer in (*self.deeper, self.out):
            hidden = layer(self.activation(hidden))
        return hidden

    def layers(self, weight: Tensor) -> tuple[Affine, Affine, str]:
        """For a kernel, with some columns of the first one's `weight`."""
        return Affine(weight, self.hidden.bias.to(weight.dtype)), weights_for(self.out, weight), self.function

    @property
    def folds_norm(self) -> bool:
        return isinstance(self.norm, nn.Identity) or suits_kernels(self.norm)

    def ends(self, x: Tensor, condition: Tensor | None, skip: Tensor | None) -> Ends:
        return Ends(
            after=None if isinstance(self.norm, nn.Identity) else as_kernel(self.norm, x, condition),
            skip=skip,
        )

    def normed(self, x: Tensor, condition: Tensor | None) -> Tensor:
        return self.norm(x) if condition is None else self.norm(x, condition)


class MessagePass(Block, name="message-pass", effects=()):
    """One round of messages along `edges` into the input's points, from those of `sender` or its own.

    A message is m = M[edge, sender, receiver], and a point becomes x + M'[x, Σm], where each M is linear
    layers of the input's width and a norm. It returns the points as `x`, and the `edges`. A
    `condition` adapts both norms: a global one, or one on the input's points, which their messages share.
    """

    class Options(NormOptions):
        update_edges: bool = False
        """Whether the edges that it returns have their messages added."""
        activation: Activation = "silu"
        """Between the linear layers."""
        depth: Count = 1
        """Hidden layers of each M."""
        norm: Literal["layer", "none"] = "layer"
        aggregate: Literal["sum", "mean"] = "sum"
        """Of the messages into a point. Both are zero where there are none."""

    def __init__(
        self,
        options: Options,
        x: Field,
        edges: Field,
        context: Context,
        sender: Field | None = None,
        condition: Field | None = None,
    ) -> None:
        super().__init__()
        sender, width = sender or x, x.channels
        self.incidence = Incidence(edges, sender, x, context.optimize)
        if options.update_edges and edges.channels != width:
            cause = f"it cannot add messages of {width} channels to edges of {edges.channels}"
            raise SpecError(cause, f"Bring the edges to width {width} with an `mlp`.", key="update_edges")
        self.widths = [edges.channels, sender.channels, width]
        self.update_edges, self.averages = options.update_edges, options.aggregate == "mean"
        self.is_split = self.takes(
            context.optimize, "the messages' first layer split between edges and points"
        )
        if condition and options.norm == "none":
            raise SpecError("it has a condition and no norm", "Remove `norm: none`.", key="norm")
        result = broadcast([x, *(replace(other, domain=x.domain) for other in (sender, edges))])
        result = result.with_channels(width)
        self.message = NormedMlp(sum(self.widths), result, condition, options, context.optimize)
        self.update = NormedMlp(2 * width, result, condition, options, context.optimize)
        self.adapts_sums = self.takes(
            context.optimize and condition and not options.update_edges, "the condition applied after the sum"
        )
        suits = options.depth == 1 and options.activation in ACTIVATIONS
        self.is_fused = self.takes(context.optimize and suits, REWRITE)
        updated = Field(edges.domain, width, result.times, result.levels)
        self.output = {"x": result, "edges": updated if options.update_edges else edges}

    def forward(
        self, x: Tensor, edges: Tensor, sender: Tensor | None = None, condition: Tensor | None = None
    ) -> dict[str, Tensor]:
        sent = self.incidence.fetch(x if sender is None else sender)
        if self.adapts_sums and condition is not None:
            gathered = self._adapted_sums(self._messages(edges, sent, x), condition)
        elif self.is_fused and self.message.folds_norm:
            ends = self.message.ends(x, condition, edges if self.update_edges else None)
            into = self.incidence.runs("receivers"), self.incidence.degree
            gathered, *updated = summed_messages(*self._as_kernel(edges, sent, x), ends, *into)
            gathered, edges = (
                self.incidence.per_edge(gathered) if self.averages else gathered,
                [edges, *updated][-1],
            )
        else:
            on_edges = None if condition is None else self._on_edges(condition)
            messages = self.message.normed(self._messages(edges, sent, x), on_edges)
            edges = edges + messages.flatten(3, 4) if self.update_edges else edges
            gathered = self._gathered(messages)
        return {"x": self._updated(x, gathered, condition), "edges": edges}

    def narrow_to(self, parts: Parts) -> Reach | None:
        return self.incidence.narrow_to(parts)

    def _gathered(self, messages: Tensor) -> Tensor:
        return self.incidence.mean(messages) if self.averages else self.incidence.sum(messages)

    def _adapted_sums(self, messages: Tensor, condition: Tensor) -> Tensor:
        """All messages into a point have the same gain and shift."""
        norm = self.message.norm
        assert isinstance(norm, AdaptiveNorm)
        shift, gain = norm.shift_and_gain(condition)
        count = self._gathered(torch.ones_like(messages[:1, :1, :1, ..., :1]))
        return torch.addcmul(count * shift, self._gathered(norm.standardised(messages)), gain)

    def _on_edges(self, condition: Tensor) -> Tensor:
        return condition.unsqueeze(4) if condition.shape[3] == 1 else self.incidence.at_receivers(condition)

    def _messages(self, edges: Tensor, sender: Tensor, receiver: Tensor) -> Tensor:
        along = self.incidence
        if not self.is_split:
            ends = [along.at_senders(sender).flatten(3, 4), along.at_receivers(receiver).flatten(3, 4)]
            return along.grouped(self.message([edges, *ends]))
        if self.is_fused:
            return along.grouped(dense(*self._as_kernel(edges, sender, receiver), BARE))
        of_edge, sent, received = self._at_points(edges, sender, receiver)
        own = along.grouped(self._mapped(edges, of_edge))
        return self.message.finish(along.at_senders(sent) + along.at_receivers(received) + own)

    def _at_points(self, edges: Tensor, sender: Tensor, receiver: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The first layer is a sum of three, two of which can act on the points, which are fewer."""
        of_edge, of_sender, of_receiver = self.message.hidden.weight.to(edges.dtype).split(self.widths, dim=1)
        return of_edge, linear(sender, of_sender), linear(receiver, of_receiver)

    def _mapped(self, edges: Tensor, weight: Tensor) -> Tensor:
        """What samples or steps share is mapped once. A gradient may not outlive its call under FSDP."""
        mapped = partial(linear, edges, weight, self.message.hidden.bias.to(edges.dtype))
        return hoisted(self.message.hidden, [edges], mapped) if self._may_keep(edges) else mapped()

    def _may_keep(self, edges: Tensor) -> bool:
        return not torch.is_grad_enabled() and edges.shape[3] * self.widths[2] <= _MOST_KEPT

    def _as_kernel(self, edges: Tensor, sender: Tensor, receiver: Tensor) -> tuple[Any, ...]:
        """The arguments of `dense` for the messages, but for its ends."""
        of_edge, sent, received = self._at_points(edges, sender, receiver)
        terms: list[Term] = [
            (sent, self.incidence.runs("senders")),
            (received, self.incidence.runs("receivers")),
        ]
        if edges.shape[:3] == received.shape[:3] and not (self._may_keep(edges) and is_hoisted(edges)):
            return edges, *self.message.layers(of_edge), terms
        return None, *self.message.layers(of_edge), [(self._mapped(edges, of_edge), None), *terms]

    def _updated(self, x: Tensor, summed: Tensor, condition: Tensor | None) -> Tensor:
        update = self.update
        if not self.is_fused:
            return x + update.normed(update([x, summed]), condition)
        # In two parts, so that no joined copy of both is kept.
        of_own, of_summed = update.hidden.weight.to(x.dtype).chunk(2, dim=1)
        change = partial(dense, summed, *update.layers(of_summed), [(linear(x, of_own), None)])
        return (
            change(update.ends(x, condition, x))
            if update.folds_norm
            else x + update.normed(change(BARE), condition)
        )

    def start_at_zero(self) -> None:
        silence(self.update.out if isinstance(self.update.norm, nn.Identity) else self.update.norm)
