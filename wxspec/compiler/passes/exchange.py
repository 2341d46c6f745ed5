"""The one way in which the ranks of a sample talk: an uneven all-to-all between two gathers.

A value that several ranks hold has a part of its gradient on each, and the gradient is their sum. So the
backward pass of any exchange returns each part to the rank that the value came from, which adds them.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from wxspec.blocks.block import TableHolder
from wxspec.blocks.parts import Dealt, Move, Parts, unmoved


class Group(Parts):
    """The ranks that share a sample. On the meta device it needs no `process_group`, and only counts."""

    def __init__(
        self, rank: int, count: int, process_group: Any = None, device: torch.device | None = None
    ) -> None:
        super().__init__(rank, count)
        self.process_group, self.gpu = process_group, device if device and device.type == "cuda" else None
        self.bytes_received = 0

    def __deepcopy__(self, _: object) -> "Group":
        return self

    def move(self, held: Dealt, wanted: Dealt) -> Move:
        return unmoved if all(map(np.array_equal, held, wanted)) else Exchange(self, held, wanted)

    def all_to_all(self, sent: Tensor, sending: list[int], receiving: list[int]) -> Tensor:
        """So many rows go to each rank, and come from each."""
        received = sent.new_empty(sum(receiving), *sent.shape[1:])
        self.bytes_received += (
            (sum(receiving) - receiving[self.rank]) * sent.shape[1:].numel() * sent.itemsize
        )
        if not sent.is_meta:
            into, out_of = (
                torch.view_as_real(x) if x.is_complex() else x for x in (received, sent.contiguous())
            )
            dist.all_to_all_single(into, out_of, receiving, sending, self.process_group)
        return received

    @contextmanager
    def drawing_apart(self) -> Iterator[None]:
        """How far a draw moves the generator may depend on its size, so the shared one takes a fixed step."""
        gpu = self.gpu
        generator = torch.cuda.default_generators[gpu.index] if gpu else torch.default_generator
        state = generator.get_state()
        seed = hashlib.blake2b(state.numpy().data, digest_size=7, salt=self.rank.to_bytes(8)).digest()
        generator.manual_seed(int.from_bytes(seed))
        try:
            yield
        finally:
            generator.set_state(state)
            torch.nn.functional.dropout(torch.ones(1, device=gpu or "cpu"))


class Exchange(TableHolder):
    """From the points that each rank has `held` to those that it has `wanted`, along the second last axis."""

    taken: Tensor
    """For each wanted point, its place among those held, or any place if it comes from another rank."""
    returned: Tensor
    unread: Tensor
    """For each held point, its place among those wanted. And those that have none."""
    arriving: Tensor
    leaving: Tensor
    """By rank: the wanted places that it fills, and the held ones that it is sent."""

    def __init__(self, group: Group, held: Dealt, wanted: Dealt) -> None:
        super().__init__()
        self.group, rank, own = group, group.rank, held[group.rank]
        size = 2 + max(int(each.max(initial=0)) for each in (*held, *wanted))  # The last stands for -1.
        owners, places = np.full(size, rank, np.int32), np.zeros(size, np.int64)
        places[own] = np.arange(len(own))
        self.is_local = all(np.array_equal(each, own) for each in held)
        for other, points in enumerate(() if self.is_local else held):
            owners[points[points >= 0]] = other
        leaving, is_sent = [], False
        for other, points in enumerate(wanted):
            points = points[:0] if self.is_local else points[points >= 0]
            is_sent |= bool((owners[points] != other).any())
            leaving.append(places[points[owners[points] == rank] if other != rank else points[:0]])
        self.is_local = not is_sent
        sources = owners[wanted[rank]]
        arriving = [
            np.flatnonzero(sources == other)[: 0 if other == rank else None] for other in range(group.count)
        ]
        self.sending, self.receiving = [*map(len, leaving)], [*map(len, arriving)]
        self.table("taken", places[wanted[rank]])
        kept, returned = np.flatnonzero((sources == rank) & (wanted[rank] >= 0)), np.full(len(own), -1)
        returned[places[wanted[rank][kept]]] = kept
        self.table("returned", returned.clip(min=0))
        self.table("unread", np.flatnonzero(returned < 0))
        self.table("arriving", np.concatenate(arriving))
        self.table("leaving", np.concatenate(leaving))

    @torch.compiler.disable
    def forward(self, x: Tensor) -> Tensor:
        return _Exchanged.apply(x, self)

    def send(self, x: Tensor, places: Tensor, sending: list[int], receiving: list[int]) -> Tensor:
        rows = x.index_select(-2, places).movedim(-2, 0)
        return self.group.all_to_all(rows, sending, receiving).movedim(0, -2)


class _Exchanged(torch.autograd.Function):
    @staticmethod
    def forward(kept: Any, x: Tensor, plan: Exchange) -> Tensor:
        # Saved, so that a recomputation reaches this point on every rank, and comes before the way back.
        kept.save_for_backward(plan.returned)
        kept.plan, result = plan, x.index_select(-2, plan.taken)
        if not plan.is_local:
            result.index_copy_(-2, plan.arriving, plan.send(x, plan.leaving, plan.sending, plan.receiving))
        return result

    @staticmethod
    def backward(kept: Any, grad: Tensor) -> tuple[Tensor, None]:
        (back,), plan = kept.saved_tensors, kept.plan
        result = grad.index_select(-2, back).index_fill_(-2, plan.unread, 0)
        if not plan.is_local:
            returned = plan.send(grad, plan.arriving, plan.receiving, plan.sending)
            # Rank by rank, since a GPU adds at repeated places in any order.
            for places, values in zip(
                plan.leaving.split(plan.sending), returned.split(plan.sending, -2), strict=True
            ):
                if len(places):
                    result.index_add_(-2, places, values)
        return result, None
