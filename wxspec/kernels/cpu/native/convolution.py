"""`convolve_images` with a weight gradient of its own. On AVX2, torch's takes twice the forward pass."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from wxspec.kernels.convolution import convolve_images
from wxspec.kernels.cpu.native.library import operation, suits_native

PAYS = torch.backends.cpu.get_cpu_capability() == "AVX2"
_LEAST_CHANNELS = 24


def _result(inputs: Any, rows: float, span_rows: float, span_columns: float, *_: float) -> list[Tensor]:
    images, grad = inputs
    return [grad.new_empty(grad.shape[-1], int(span_rows * span_columns) * images.shape[-1])]


def _flops(inputs: Any, rows: float, span_rows: float, span_columns: float, *_: float) -> int:
    images, grad = inputs
    return 2 * grad.numel() * int(span_rows * span_columns) * images.shape[-1]


_weight_backward = operation("convolution_weight_backward", _result, _flops)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(kept: Any, images: Tensor, weight: Tensor, bias: Tensor | None, padding: Any) -> Tensor:
        kept.save_for_backward(images, weight)
        kept.padding = padding
        return functional.conv2d(images, weight, bias, padding=padding)

    @staticmethod
    def backward(kept: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (images, weight), (needs_images, _, needs_bias, _) = kept.saved_tensors, kept.needs_input_grad
        by_point, of_images = grad.movedim(1, -1).contiguous(), None
        if needs_images:
            geometry = [1, 1], kept.padding, [1, 1], False, [0, 0], 1
            of_images = torch.ops.aten.convolution_backward(
                by_point.movedim(-1, 1), images, weight, None, *geometry, [True, False, False]
            )[0]
        span = weight.shape[2:]
        (of_weight,) = _weight_backward(
            [images.movedim(1, -1), by_point], images.shape[2], *span, *kept.padding
        )
        of_weight = of_weight.unflatten(1, (*span, -1)).movedim(-1, 1)
        return of_images, of_weight, by_point.sum((0, 1, 2)) if needs_bias else None, None


def _suits(images: Tensor, weight: Tensor, *_: Any) -> bool:
    trains = torch.is_grad_enabled() and weight.requires_grad
    is_wide = min(weight.shape[:2]) >= _LEAST_CHANNELS and weight.shape[2] * weight.shape[3] > 1
    return (
        PAYS and trains and is_wide and images.dtype == weight.dtype == torch.float32 and suits_native(images)
    )


@convolve_images.backend("native", "cpu", suits=_suits)
def _convolve_images(images: Tensor, weight: Tensor, bias: Tensor | None, padding: tuple[int, ...]) -> Tensor:
    return _Convolution.apply(images, weight, bias, padding)
