"""Attention along the edges of a graph (Shi et al. 2021)."""

from dataclasses import replace

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional

from wxspec.blocks.basic.combine import concatenate
from wxspec.blocks.block import Context
from wxspec.blocks.field import Field, broadcast
from wxspec.blocks.graph.incidence import Incidence
from wxspec.blocks.layers import Linear, head_size, weights_for
from wxspec.blocks.parts import Parts, Reach
from wxspec.blocks.residual import ResidualBlock, ResidualOptions
from wxspec.kernels.attention import attend
from wxspec.kernels.edges import edge_dots, weighted_sums
from wxspec.spec.section import Count


class GraphAttention(ResidualBlock, name="graph-attention", effects=()):
    """Each of the input's points attends along `edges` to points of `sender`, or to others of its own.

    A linear map of an edge's channels is added to its key and its value, and one of the point itself to what
    it gathers. With `residual: pre-norm`, `sender` has a norm of its own.
    """

    class Options(ResidualOptions):
        heads: Count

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
        source, width, self.heads = sender or x, x.channels, options.heads
        self.incidence = Incidence(edges, source, x, context.optimize)
        self.scale = head_size(width, options.heads) ** -0.5
        is_normed = sender and options.residual == "pre-norm"
        self.sender_norm = options.plain_norm(source.channels) if is_normed else nn.Identity()
        self.query, self.own = Linear(width, width), Linear(width, width)
        self.key, self.value = Linear(source.channels, width), Linear(source.channels, width)
        self.edge, self.out = Linear(edges.channels, width), Linear(width, width)
        pooled_cost = x.domain.size * width + edges.domain.size * options.heads
        self.pools_first = self.takes(
            self.incidence.degree and 2 * pooled_cost < source.domain.size * width,
            "keys and values mapped after pooling",
        )
        self.is_fused = self.takes(
            context.optimize and not self.pools_first, "keys and values read along the edges, with no copies"
        )
        is_narrow = self.is_fused and 2 * options.heads * edges.channels < width
        self.keeps_edges_narrow = self.takes(is_narrow, "edges scored and pooled at their own width")
        result = broadcast([x, *(replace(other, domain=x.domain) for other in (source, edges))])
        self.connect(options, x, result.with_channels(width), condition, context)

    def narrow_to(self, parts: Parts) -> Reach | None:
        return self.incidence.narrow_to(parts)

    def branch(self, x: Tensor, edges: Tensor, sender: Tensor | None = None) -> Tensor:
        source = self.incidence.fetch(x if sender is None else self.sender_norm(sender))
        gather = self._pool_then_project if self.pools_first else self._project_then_pool
        gather = self._along_edges if self.is_fused else gather
        return self.out(gather(self.query(x), source, edges) + self.own(x))

    def _project_then_pool(self, query: Tensor, source: Tensor, edges: Tensor) -> Tensor:
        along, heads = self.incidence, (self.heads, -1)
        of_edge = along.grouped(self.edge(edges))
        key, value = (along.at_senders(layer(source)) + of_edge for layer in (self.key, self.value))
        logits = (along.at_receivers(query * self.scale) * key).unflatten(-1, heads).sum(-1)
        return along.sum((along.softmax(logits)[..., None] * value.unflatten(-1, heads)).flatten(-2))

    def _along_edges(self, query: Tensor, source: Tensor, edges: Tensor) -> Tensor:
        """The senders' and the edges' shares of the logits and of the result are found apart.

        For narrow edges, a query is taken back through their layer, which then follows their weighted mean.
        """
        along, heads = self.incidence, (self.heads, -1)
        weight, bias = (each.unflatten(0, heads) for each in weights_for(self.edge, query))
        if self.keeps_edges_narrow:
            # The edges' bias adds the same to all logits of a point, which changes nothing.
            asked = torch.einsum("...hd,hdc->...hc", query.unflatten(-1, heads), weight).flatten(-2)
            seen = along.grouped(edges)[..., None, :]
        else:
            asked, seen = query, along.grouped(self.edge(edges)).unflatten(-1, heads)
        logits = along.grouped(edge_dots(query, self.key(source), along.ends, self.heads))
        logits = logits + (along.at_receivers(asked).unflatten(-1, heads) * seen).sum(-1)
        weights = along.softmax(logits * self.scale)
        if self.keeps_edges_narrow:
            seen = functional.pad(seen, (0, 1), value=1.0)
        pooled = along.sum((weights.to(seen.dtype)[..., None] * seen).flatten(-2))
        if self.keeps_edges_narrow:
            with_bias = torch.cat([weight, bias[..., None]], dim=-1)
            pooled = torch.einsum("...hc,hdc->...hd", pooled.unflatten(-1, heads), with_bias).flatten(-2)
        return weighted_sums(self.value(source), weights.flatten(3, 4), along.ends) + pooled

    def _pool_then_project(self, query: Tensor, source: Tensor, edges: Tensor) -> Tensor:
        """Where senders far outnumber receivers, the key's and the value's layers act on the receivers.

        A query is taken back through the key's layer, and the value's layer follows the weighted mean.
        """
        along = self.incidence
        seen = [along.at_senders(source).flatten(3, 4), edges, torch.ones_like(edges[..., :1])]
        raw = along.grouped(concatenate([part.to(query.dtype) for part in seen], -1))
        by_head = query.unflatten(-1, (self.heads, -1))
        asked = torch.einsum("...hd,hdc->...hc", by_head, self._with_edge(self.key).to(query.dtype))
        leading = torch.broadcast_shapes(asked.shape[:4], raw.shape[:4])
        asked, raw = (part.expand(*leading, -1, -1).flatten(0, 3)[:, None] for part in (asked, raw))
        pooled = attend(asked, raw, raw, None, 0.0, self.scale)[:, 0].unflatten(0, leading)
        return torch.einsum("...hc,hdc->...hd", pooled, self._with_edge(self.value).to(query.dtype)).flatten(
            -2
        )

    def _with_edge(self, layer: nn.Linear) -> Tensor:
        """(head, head channel, channel): `layer` plus that of the edges, acting on [sender, edge, 1]."""
        joint = torch.cat([layer.weight, self.edge.weight, (layer.bias + self.edge.bias)[:, None]], dim=1)
        return rearrange(joint, "(h d) c -> h d c", h=self.heads)
