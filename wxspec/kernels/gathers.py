"""Moving the rows of (..., row, channel) tensors. The back ends need no scatter in either direction.

A scatter is slow on the CPU, and on a GPU its sums depend on the order in which threads arrive.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from wxspec.kernels.dispatch import Kernel, exact


class Runs(NamedTuple):
    """A map from many rows to few, both ways round."""

    owners: Tensor
    """For each of the many, one of the few."""
    members: Tensor
    """The many, sorted by their owners."""
    starts: Tensor
    """For each of the few, where its run in `members` begins."""


class Slots(NamedTuple):
    """An arrangement of rows in slots, some of which stay empty."""

    rows: Tensor
    """For each slot, its row, or any row if it is empty."""
    places: Tensor
    """For each row, its slot."""
    empty: Tensor | None


@Kernel
def to_members(x: Tensor, runs: Runs) -> Tensor:
    return x.index_select(-2, runs.owners)


@Kernel
def sum_of_members(x: Tensor, runs: Runs) -> Tensor:
    terms = x.to(exact(x.dtype))
    zeros = terms.new_zeros(*x.shape[:-2], runs.starts.shape[0], x.shape[-1])
    return zeros.index_add(-2, runs.owners, terms).to(x.dtype)


@Kernel
def to_slots(x: Tensor, slots: Slots, filling: Tensor | None) -> Tensor:
    """Empty slots hold `filling`, or else zeros."""
    taken = x.index_select(-2, slots.rows)
    return (
        taken if slots.empty is None else taken.index_copy(-2, slots.empty, _filler(x, filling, slots.empty))
    )


@Kernel
def from_slots(x: Tensor, slots: Slots) -> Tensor:
    return x.index_select(-2, slots.places)


def in_every_sheet(index: Tensor, x: Tensor) -> Tensor:
    """`index` repeated for the leading axes of `x`, since kernels are fastest on two axes."""
    if (sheets := x.shape[:-2].numel()) == 1:
        return index
    return (x.shape[-2] * torch.arange(sheets, device=index.device)[:, None] + index).flatten()


def take(x: Tensor, index: Tensor) -> Tensor:
    rows = x.flatten(0, -2).index_select(0, in_every_sheet(index, x))
    return rows.view(*x.shape[:-2], index.shape[0], x.shape[-1])


def _filler(x: Tensor, filling: Tensor | None, empty: Tensor) -> Tensor:
    row = x.new_zeros(()) if filling is None else filling.to(x.dtype)
    return row.expand(*x.shape[:-2], empty.shape[0], x.shape[-1])


def _fill(x: Tensor, filling: Tensor | None, slots: Slots) -> Tensor:
    result = take(x, slots.rows)
    if slots.empty is not None:
        result.index_copy_(-2, slots.empty, _filler(x, filling, slots.empty))
    return result


@to_slots.backend("gathers", "cpu", "cuda")
def _to_slots(x: Tensor, slots: Slots, filling: Tensor | None) -> Tensor:
    return _ToSlots.apply(x, filling, *slots)


@from_slots.backend("gathers", "cpu", "cuda")
def _from_slots(x: Tensor, slots: Slots) -> Tensor:
    return _FromSlots.apply(x, *slots)


class _ToSlots(torch.autograd.Function):
    @staticmethod
    def forward(
        kept: Any, x: Tensor, filling: Tensor | None, rows: Tensor, places: Tensor, empty: Tensor | None
    ) -> Tensor:
        kept.save_for_backward(places, empty)
        return _fill(x, filling, Slots(rows, places, empty))

    @staticmethod
    def backward(kept: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        places, empty = kept.saved_tensors
        is_filled = kept.needs_input_grad[1] and empty is not None
        of_filling = take(grad, empty).flatten(0, -2).sum(0) if is_filled else None
        return take(grad, places), of_filling, None, None, None


class _FromSlots(torch.autograd.Function):
    @staticmethod
    def forward(kept: Any, x: Tensor, rows: Tensor, places: Tensor, empty: Tensor | None) -> Tensor:
        kept.save_for_backward(rows, places, empty)
        return take(x, places)

    @staticmethod
    def backward(kept: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return _fill(grad, None, Slots(*kept.saved_tensors)), None, None, None
