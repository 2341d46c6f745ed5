"""Attention in windows, in a sequence and in columns."""

from typing import Any

import torch
from torch import Tensor

from wxspec.kernels.attention import (
    Projected,
    attend_in_columns,
    attend_in_sequence,
    attend_in_windows,
    attend_through_slots,
)
from wxspec.kernels.cpu.native.library import floats, operation, suits_native
from wxspec.kernels.gathers import Slots

_MOST_KEYS = 2048
"""Of a query. Beyond that its logits outgrow the cache, and torch's own kernel is faster."""


def _slot_count(inputs: Any) -> int:
    qkv, tokens = inputs[:2]
    return len(qkv) * (qkv.shape[1] if tokens is None else len(tokens))


def _results(inputs: Any, heads: float, slots: float, reach: float, keeps: float) -> Any:
    qkv = inputs[0]
    shape = _slot_count(inputs) // int(slots) * int(heads), int(slots)
    return qkv.new_empty(*qkv.shape[:2], qkv.shape[2] // 3), qkv.new_empty(
        shape, dtype=torch.float32
    ) if keeps else None


def _gradients(inputs: Any, *options: float) -> Any:
    qkv, _, _, filling, bias = inputs[:5]
    zeros = (
        each.new_zeros(each.shape) if asked else None
        for each, asked in zip((filling, bias), options[3:], strict=True)
    )
    return qkv.new_empty(qkv.shape), *zeros


def _product_flops(inputs: Any, heads: float, slots: float, reach: float, *_: float) -> int:
    return 2 * _slot_count(inputs) * int(min(slots, 2 * reach + 1)) * inputs[0].shape[2] // 3


_forward = operation("attention_forward", _results, lambda *call: 2 * _product_flops(*call))
_backward = operation("attention_backward", _gradients, lambda *call: 5 * _product_flops(*call))


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(kept: Any, options: tuple[int, int, int], *inputs: Any) -> Tensor:
        result, log_sums = _forward(inputs, *options, True)
        kept.save_for_backward(*inputs, log_sums)
        kept.options = options
        return result

    @staticmethod
    def backward(kept: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        *inputs, log_sums = kept.saved_tensors
        of_qkv, of_filling, of_bias = _backward(
            [*inputs, grad, log_sums], *kept.options, *kept.needs_input_grad[4:6]
        )
        return None, of_qkv, None, None, of_filling, of_bias, None, None


def _attend(
    qkv: Tensor,
    options: tuple[int, int, int],
    slots: Slots | None = None,
    filling: Tensor | None = None,
    bias: Tensor | None = None,
    masks: Tensor | None = None,
    kinds: Tensor | None = None,
) -> Tensor:
    """`options` are the heads, the slots of a window and the reach."""
    places = (slots.rows, slots.places) if slots else (None, None)
    inputs = qkv.contiguous(), *places, *floats(filling, bias, masks), kinds
    return (
        _Attention.apply(options, *inputs)
        if torch.is_grad_enabled()
        else _forward(inputs, *options, False)[0]
    )


@attend_in_windows.backend("native", "cpu", suits=suits_native)
def _in_windows(parts: Projected, bias: Any, masks: Any, kinds: Any, _: int) -> Tensor:
    qkv = parts if isinstance(parts, Tensor) else torch.stack(parts, dim=3)
    _, windows, slots, _, heads, size = qkv.shape
    result = _attend(qkv.flatten(3).flatten(1, 2), (heads, slots, slots), None, None, bias, masks, kinds)
    return result.view(-1, windows, slots, heads, size)


@attend_through_slots.backend("native", "cpu", suits=suits_native)
def _through_slots(qkv: Tensor, slots: Slots, filling: Any, heads: int, size: int, *added: Any) -> Tensor:
    return _attend(qkv, (heads, size, size), slots, None if slots.empty is None else filling, *added[:3])


@torch.compiler.assume_constant_result
def _threads() -> int:
    return torch.get_num_threads()


def _suits_sequence(qkv: Tensor, reach: int | None) -> bool:
    """A thread takes a whole head of a sample."""
    batch, tokens, _, heads, _ = qkv.shape
    keys = min(tokens, 2 * (reach or tokens))
    return keys <= _MOST_KEYS and 2 * batch * heads > _threads() and suits_native(qkv)


@attend_in_sequence.backend("native", "cpu", suits=_suits_sequence)
def _in_sequence(qkv: Tensor, reach: int | None) -> Tensor:
    _, tokens, _, heads, _ = qkv.shape
    return _attend(qkv.flatten(2), (heads, tokens, reach or tokens)).unflatten(2, (heads, -1))


def _pooled(inputs: Any, keys: float, heads: float) -> Any:
    logits, values = inputs
    return (values.new_empty(*values.shape[:2], logits.shape[4] // int(heads), *values.shape[3:]),)


def _pooling_flops(inputs: Any, keys: float, heads: float) -> int:
    return 2 * inputs[1].numel() * inputs[0].shape[4] // int(heads)


_pool = operation("columns_forward", _pooled, _pooling_flops)
_unpool = operation(
    "columns_backward",
    lambda inputs, *_: [each.new_empty(each.shape) for each in inputs[:2]],
    lambda *call: 2 * _pooling_flops(*call),
)


class _Columns(torch.autograd.Function):
    @staticmethod
    def forward(kept: Any, logits: Tensor, values: Tensor, heads: int) -> Tensor:
        kept.save_for_backward(logits, values)
        kept.options = logits.shape[2], heads
        return _pool([logits, values], *kept.options)[0]

    @staticmethod
    def backward(kept: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return *_unpool([*kept.saved_tensors, grad], *kept.options), None


@attend_in_columns.backend("native", "cpu", suits=suits_native)
def _in_columns(logits: Tensor, values: Tensor, heads: int) -> Tensor:
    return _Columns.apply(logits, values, heads)
