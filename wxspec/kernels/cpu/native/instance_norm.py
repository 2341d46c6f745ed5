"""Instance norm, which keeps only its input."""

from typing import Any

import torch
from torch import Tensor

from wxspec.kernels.cpu.native.library import floats, operation, suits_native
from wxspec.kernels.instance_norm import standardise_points


def _by_sheet(x: Tensor) -> list[Tensor]:
    return [x.new_empty(x.shape[:-2].numel(), x.shape[-1], dtype=torch.float32) for _ in range(2)]


_forward = operation(
    "instance_norm_forward", lambda inputs, _: [inputs[1].new_empty(inputs[0].shape), *_by_sheet(inputs[0])]
)
_backward = operation(
    "instance_norm_backward", lambda inputs: [inputs[0].new_empty(inputs[0].shape), *_by_sheet(inputs[0])]
)


class _StandardisePoints(torch.autograd.Function):
    @staticmethod
    def forward(kept: Any, x: Tensor, gain: Tensor, shift: Tensor, eps: float) -> Tensor:
        result, mean, scale = _forward([x, gain, shift], eps)
        kept.save_for_backward(x, gain, mean, scale)
        return result

    @staticmethod
    def backward(kept: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        of_x, of_gain, of_shift = _backward([*kept.saved_tensors, grad])
        return of_x, of_gain.sum(0), of_shift.sum(0), None


@standardise_points.backend("native", "cpu", suits=suits_native)
def _standardise_points(x: Tensor, gain: Tensor, shift: Tensor, eps: float) -> Tensor:
    return _StandardisePoints.apply(x.contiguous(), *floats(gain, shift), eps)
