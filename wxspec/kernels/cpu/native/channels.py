"""`join_channels`, whose gradients are views."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from wxspec.kernels.channels import join_channels
from wxspec.kernels.cpu.native.library import operation, suits_native

_MOST_PARTS, _LEAST_VALUES = 8, 2**15


def _shape(parts: Sequence[Any]) -> list[int]:
    shapes = [part.shape for part in parts if part is not None]
    return [*(max(shape[axis] for shape in shapes) for axis in range(4)), sum(shape[4] for shape in shapes)]


_join = operation("join_channels", lambda parts, *_: [parts[0].new_empty(_shape(parts))])


class _Join(torch.autograd.Function):
    @staticmethod
    def forward(kept: Any, *parts: Tensor | None) -> Tensor:
        kept.shapes, steps = [part.shape for part in parts if part is not None], []
        for samples, times, levels, _, _ in kept.shapes:
            steps += [times * levels * (samples > 1), levels * (times > 1), int(levels > 1)]
        return _join(parts, *_shape(parts)[:3], *steps)[0]

    @staticmethod
    def backward(kept: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        pieces = grad.split([shape[4] for shape in kept.shapes], -1)
        return tuple(
            pieces[at].sum_to_size(kept.shapes[at]) if is_asked else None
            for at, is_asked in enumerate(kept.needs_input_grad)
        )


def _suits(parts: Sequence[Tensor]) -> bool:
    is_large = len(parts) <= _MOST_PARTS and math.prod(_shape(parts)) >= _LEAST_VALUES
    return is_large and all(each.dtype == torch.float32 for each in parts) and suits_native(parts)


@join_channels.backend("native", "cpu", suits=_suits)
def _join_channels(parts: Sequence[Tensor]) -> Tensor:
    """Always with as many arguments: given just two, `torch.compile` takes the first for `kept`."""
    return _Join.apply(*parts, *[None] * (_MOST_PARTS - len(parts)))
