"""Semi-Lagrangian interpolation, which keeps only its inputs."""

from typing import Any

import torch
from torch import Tensor

from wxspec.kernels.cpu.native.library import operation, suits_native
from wxspec.kernels.departure import Lattice, at_departure

_forward = operation("departure_forward", lambda inputs, *_: [inputs[0].new_empty(inputs[0].shape)])
_backward = operation(
    "departure_backward",
    lambda inputs, *_: [
        inputs[0].new_zeros(inputs[0].shape),
        *(each.new_empty(each.shape) for each in inputs[1:3]),
    ],
)


class _AtDeparture(torch.autograd.Function):
    @staticmethod
    def forward(kept: Any, options: tuple[float, ...], *inputs: Any) -> Tensor:
        kept.save_for_backward(*inputs)
        kept.options = options
        return _forward(inputs, *options)[0]

    @staticmethod
    def backward(kept: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return None, *_backward([*kept.saved_tensors, grad], *kept.options), None, None, None


@at_departure.backend(
    "native", "cpu", suits=lambda x, *others: x.dtype == torch.float32 and suits_native(x, others)
)
def _at_departure(x: Tensor, east: Tensor, north: Tensor, lattice: Lattice, radians: float) -> Tensor:
    tables = [None if each is None else each.expand(x.shape[-3:-1]).contiguous() for each in lattice[:3]]
    fields = [each.flatten(-3, -2).contiguous() for each in (x, east, north)]
    return _AtDeparture.apply((radians, *lattice[3:]), *fields, *tables).view(x.shape)
