"""Moving values between the points of a graph and its edges."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from wxspec.blocks.block import TableHolder
from wxspec.blocks.field import Field
from wxspec.blocks.parts import Move, Parts, Reach, unmoved
from wxspec.errors import SpecError
from wxspec.kernels.edges import Ends
from wxspec.kernels.gathers import Runs, sum_of_members, to_members
from wxspec.sphere.domain import Indices
from wxspec.sphere.graphs.edges import Edges

_SPACE = 3


class Incidence(TableHolder):
    """On edges, the space axis is split in two.

    Where every receiver has as many edges, those are (receiver, slot), so that receivers broadcast and sums
    need no scatter. Otherwise, and in the plain form, they are (edge, 1).
    """

    senders: Tensor
    receivers: Tensor

    def __init__(self, edges: Field, sender: Field, receiver: Field, optimize: bool) -> None:
        super().__init__()
        domain = _joining(edges, sender, receiver)
        self.degree, self.receiver_count = domain.degree if optimize else None, domain.receiver.size
        self.takes(self.degree, "equally many edges into each point, summed along an axis")
        self.is_sorted = self.takes(optimize, "sorted segment sums in place of scatters")
        self._keep_end("senders", lambda: domain.pairs[0], domain.size, domain.sender.size)
        self._keep_end("receivers", lambda: domain.pairs[1], domain.size, domain.receiver.size)
        self.domain = domain
        self.fetch: Move = unmoved
        """From the senders' field to those of its points that the edges read."""

    def narrow_to(self, parts: Parts) -> Reach | None:
        edges, (senders, receivers) = self.domain, self.domain.pairs
        if parts.is_split(edges) != parts.is_split(edges.receiver):  # Some rank would have no edge.
            return None
        reads, own = [np.unique(senders[some]) for some in parts.of(edges)], parts.own(edges)
        self.fetch, self.receiver_count = parts.fetch(edges.sender, reads), len(parts.own(edges.receiver))
        ends = {"senders": (reads[parts.rank], senders), "receivers": (parts.own(edges.receiver), receivers)}
        for name, (points, owners) in ends.items():
            self._keep_end(name, np.searchsorted(points, owners[own]).copy, len(own), len(points))
        return Reach()

    def _keep_end(self, name: str, owners: Callable[[], Indices], edges: int, points: int) -> None:
        def starts() -> Indices:
            counts = np.bincount(owners(), minlength=points)
            return np.cumsum(counts) - counts

        self.table(name, owners, torch.int64, shape=[edges])
        self.table(f"{name}_order", lambda: np.argsort(owners(), kind="stable"), torch.int64, shape=[edges])
        self.table(f"{name}_starts", starts, torch.int64, shape=[points])

    def runs(self, name: str) -> Runs:
        """Between the edges and their `senders` or `receivers`."""
        return Runs(*(getattr(self, name + part) for part in ("", "_order", "_starts")))

    @property
    def ends(self) -> Ends:
        return Ends(self.runs("senders"), self.runs("receivers"), self.degree)

    def _gather(self, x: Tensor, end: str) -> Tensor:
        return to_members.when(self.is_sorted)(x, self.runs(end))

    def grouped(self, on_edges: Tensor) -> Tensor:
        return on_edges.unflatten(_SPACE, (-1, self.degree or 1))

    def at_senders(self, x: Tensor) -> Tensor:
        return self.grouped(self._gather(x, "senders"))

    def at_receivers(self, x: Tensor) -> Tensor:
        return (x if self.degree else self._gather(x, "receivers")).unsqueeze(_SPACE + 1)

    def sum(self, values: Tensor) -> Tensor:
        """Over the edges into each receiver."""
        if self.degree:
            return values.sum(_SPACE + 1)
        return sum_of_members.when(self.is_sorted)(values.squeeze(_SPACE + 1), self.runs("receivers"))

    def mean(self, values: Tensor) -> Tensor:
        return self.per_edge(self.sum(values))

    def per_edge(self, sums: Tensor) -> Tensor:
        starts = self.runs("receivers").starts
        return sums / starts.diff(append=starts.new_full([1], len(self.receivers))).clamp(min=1)[:, None]

    def softmax(self, logits: Tensor) -> Tensor:
        """Over the edges into each receiver, of (..., head) logits."""
        if self.degree:
            return logits.softmax(_SPACE + 1)
        flat = logits.detach().squeeze(_SPACE + 1)
        index = self.receivers[:, None].expand_as(flat)
        largest = self._per_receiver(flat).scatter_reduce(_SPACE, index, flat, "amax", include_self=False)
        weights = (logits - self.at_receivers(largest)).exp()
        return weights / self.at_receivers(self.sum(weights))

    def _per_receiver(self, on_edges: Tensor) -> Tensor:
        return on_edges.new_zeros(*on_edges.shape[:_SPACE], self.receiver_count, on_edges.shape[-1])


def _joining(edges: Field, sender: Field, receiver: Field) -> Edges:
    domain = edges.domain
    if not isinstance(domain, Edges):
        fix = "Give it an `edges` node, or a node that follows one."
        raise SpecError(f"its port 'edges' is given values on {domain}, not on edges", fix, key="from")
    if (domain.sender, domain.receiver) != (sender.domain, receiver.domain):
        cause = f"its edges run {domain}, and its inputs lie on {sender.domain} → {receiver.domain}"
        fix = "Give it the field that receives as `x`, and the one that sends as `sender`."
        raise SpecError(cause, fix, key="from")
    return domain
