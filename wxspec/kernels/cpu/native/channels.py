"""`join_channels`, whose gradients are views, and `pick_channels`."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from wxspec.kernels.channels import join_channels, pick_channels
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


def _with_width(inputs: Any, width: float) -> list[Tensor]:
    return [inputs[0].new_empty(*inputs[0].shape[:-1], int(width))]


_pick, _unpick = operation("pick_channels", _with_width), operation("unpick_channels", _with_width)


class _Pick(torch.autograd.Function):
    @staticmethod
    def forward(kept: Any, x: Tensor, index: Tensor) -> Tensor:
        kept.save_for_backward(index)
        kept.width = x.shape[-1]
        return _pick([x, index], index.shape[0])[0]

    @staticmethod
    def backward(kept: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return _unpick([grad, *kept.saved_tensors], kept.width)[0], None


def _suits_picking(x: Tensor, index: Tensor) -> bool:
    is_large = x.numel() >= _LEAST_VALUES and index.numel() > 0
    return is_large and x.dtype == torch.float32 and x.is_contiguous() and suits_native(x)


@pick_channels.backend("native", "cpu", suits=_suits_picking)
def _pick_channels(x: Tensor, index: Tensor) -> Tensor:
    return _Pick.apply(x, index)
