"""`batched_product` through oneDNN, where torch would take MKL."""

from typing import Any

import torch
from torch import Tensor

from wxspec.kernels.batched import batched_product
from wxspec.kernels.cpu.native.library import operation, suits_native

_LEAST_FLOPS, _LEAST_SHEETS = 2**18, 4
"""A thread takes whole columns of a sheet."""


def _result(inputs: Any, left_is_turned: float, right_is_turned: float) -> list[Tensor]:
    left, right = inputs
    rows, columns = left.shape[2 if left_is_turned else 1], right.shape[1 if right_is_turned else 2]
    return [right.new_empty(right.shape[0], rows, columns)]


def _flops(inputs: Any, left_is_turned: float, _: float) -> int:
    return 2 * inputs[0].shape[2 if left_is_turned else 1] * inputs[1].numel()


_multiply = operation("batched_product", _result, _flops)


def _product(*factors: Tensor) -> Tensor:
    turned = [not each.is_contiguous() and each.mT.is_contiguous() for each in factors]
    return _multiply([x.mT if is_so else x for x, is_so in zip(factors, turned, strict=True)], *turned)[0]


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(kept: Any, left: Tensor, right: Tensor) -> Tensor:
        of_left, of_right = kept.needs_input_grad
        kept.save_for_backward(left if of_right else None, right if of_left else None)
        kept.sheets = left.shape[0]
        return _product(left, right)

    @staticmethod
    def backward(kept: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (left, right), grad = kept.saved_tensors, grad.contiguous()
        of_left = None if right is None else _product(grad, right.mT)
        if of_left is not None:
            of_left = of_left.sum_to_size(kept.sheets, *of_left.shape[1:])
        return of_left, None if left is None else _product(left.mT, grad)


def _suits(left: Tensor, right: Tensor) -> bool:
    is_wide = right.shape[0] * -(-right.shape[2] // 64) >= _LEAST_SHEETS
    is_large = is_wide and _flops((left, right), False, False) >= _LEAST_FLOPS
    return is_large and left.dtype == right.dtype == torch.float32 and suits_native(left)


@batched_product.backend("native", "cpu", suits=_suits)
def _batched_product(left: Tensor, right: Tensor) -> Tensor:
    return _Product.apply(left, right)
