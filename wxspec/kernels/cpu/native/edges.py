"""The two products of attention along edges."""

import math
from typing import Any

import torch
from torch import Tensor

from wxspec.kernels.cpu.native.library import operation, suits_native
from wxspec.kernels.edges import Ends, edge_dots, weighted_sums
from wxspec.kernels.gathers import Runs


def _leading(inputs: Any) -> torch.Size:
    return torch.broadcast_shapes(inputs[0].shape[:-2], inputs[1].shape[:-2])


_dots = operation(
    "edge_dots",
    lambda inputs, heads: [
        inputs[0].new_empty(*_leading(inputs), len(inputs[2]), int(heads), dtype=torch.float32)
    ],
)
_sums = operation(
    "edge_sums", lambda inputs: [inputs[0].new_empty(*_leading(inputs), len(inputs[4]), inputs[0].shape[-1])]
)


def _dotted(query: Tensor, key: Tensor, ends: Ends, heads: int) -> Tensor:
    return _dots([query, key, ends.receivers.owners, ends.senders.owners], heads)[0]


def _summed(values: Tensor, weights: Tensor, sources: Runs, targets: Runs) -> Tensor:
    return _sums([values, weights.float(), sources.owners, targets.members, targets.starts])[0]


class _Dots(torch.autograd.Function):
    @staticmethod
    def forward(kept: Any, query: Tensor, key: Tensor, ends: Ends, heads: int) -> Tensor:
        kept.save_for_backward(query, key)
        kept.ends = ends
        return _dotted(query, key, ends, heads)

    @staticmethod
    def backward(kept: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (query, key), (senders, receivers, _) = kept.saved_tensors, kept.ends
        of_query, of_key = _summed(key, grad, senders, receivers), _summed(query, grad, receivers, senders)
        return of_query.sum_to_size(query.shape), of_key.sum_to_size(key.shape), None, None


class _Sums(torch.autograd.Function):
    @staticmethod
    def forward(kept: Any, value: Tensor, weights: Tensor, ends: Ends) -> Tensor:
        kept.save_for_backward(value, weights)
        kept.ends = ends
        return _summed(value, weights, ends.senders, ends.receivers)

    @staticmethod
    def backward(kept: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (value, weights), ends = kept.saved_tensors, kept.ends
        of_value = _summed(grad, weights, ends.receivers, ends.senders).sum_to_size(value.shape)
        return of_value, _dotted(grad, value, ends, weights.shape[-1]).sum_to_size(weights.shape), None


def _suits(*arguments: Any) -> bool:
    sheets = math.prod(_leading(arguments))
    return all(math.prod(each.shape[:-2]) in (1, sheets) for each in arguments[:2]) and suits_native(
        arguments
    )


@edge_dots.backend("native", "cpu", suits=_suits)
def _edge_dots(query: Tensor, key: Tensor, ends: Ends, heads: int) -> Tensor:
    return _Dots.apply(query, key, ends, heads)


@weighted_sums.backend("native", "cpu", suits=_suits)
def _weighted_sums(value: Tensor, weights: Tensor, ends: Ends) -> Tensor:
    return _Sums.apply(value, weights, ends)
