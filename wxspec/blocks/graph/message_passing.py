"""The interaction network (Battaglia et al. 2016), within one grid or from one to another."""

from dataclasses import replace
from functools import partial
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from wxspec.blocks.basic.combine import concatenate
from wxspec.blocks.block import Block, Context
from wxspec.blocks.field import Field, broadcast
from wxspec.blocks.graph.incidence import Incidence
from wxspec.blocks.hoisting import hoisted
from wxspec.blocks.layers import (
    Activation,
    AdaptiveNorm,
    Linear,
    NormOptions,
    activation_layer,
    layer_norm,
    silence,
    weights_for,
)
from wxspec.blocks.parts import Parts, Reach
from wxspec.errors import SpecError
from wxspec.kernels.perceptron import ACTIVATIONS, REWRITE, Layers, Term, perceptron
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

    def fused(self, x: Tensor | None, weight: Tensor, terms: list[Term]) -> Tensor:
        layers = Layers(weight, self.hidden.bias.to(weight.dtype), *weights_for(self.out, weight))
        return perceptron(x, layers, self.function, terms)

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
        messages = self._messages(edges, self.incidence.fetch(x if sender is None else sender), x)
        if self.adapts_sums and condition is not None:
            gathered = self._adapted_sums(messages, condition)
        else:
            messages = self.message.normed(messages, None if condition is None else self._on_edges(condition))
            edges = edges + messages.flatten(3, 4) if self.update_edges else edges
            gathered = self._gathered(messages)
        return {"x": x + self.update.normed(self._change(x, gathered), condition), "edges": edges}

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
        along, layer = self.incidence, self.message.hidden
        if not self.is_split:
            ends = [along.at_senders(sender).flatten(3, 4), along.at_receivers(receiver).flatten(3, 4)]
            return along.grouped(self.message([edges, *ends]))
        # The first layer is a sum of three, two of which can act on the points, which are fewer.
        weight, bias = weights_for(layer, edges)
        of_edge, of_sender, of_receiver = weight.split(self.widths, dim=1)
        sent, received = functional.linear(sender, of_sender), functional.linear(receiver, of_receiver)
        terms: list[Term] = [(sent, along.runs("senders")), (received, along.runs("receivers"))]
        may_keep = not torch.is_grad_enabled() and edges.shape[3] * len(of_edge) <= _MOST_KEPT
        if self.is_fused and not may_keep and edges.shape[:3] == received.shape[:3]:
            return along.grouped(self.message.fused(edges, of_edge, terms))
        # What samples or steps share is mapped once. A gradient may not outlive its call under FSDP.
        mapped = partial(functional.linear, edges, of_edge, bias)
        own = hoisted(layer, [edges], mapped) if may_keep else mapped()
        if self.is_fused:
            return along.grouped(self.message.fused(None, of_edge, [(own, None), *terms]))
        return self.message.finish(along.at_senders(sent) + along.at_receivers(received) + along.grouped(own))

    def _change(self, x: Tensor, summed: Tensor) -> Tensor:
        if not self.is_fused:
            return self.update([x, summed])
        # In two parts, so that no joined copy of both is kept.
        of_own, of_summed = self.update.hidden.weight.to(x.dtype).chunk(2, dim=1)
        return self.update.fused(summed, of_summed, [(functional.linear(x, of_own), None)])

    def start_at_zero(self) -> None:
        silence(self.update.out if isinstance(self.update.norm, nn.Identity) else self.update.norm)
