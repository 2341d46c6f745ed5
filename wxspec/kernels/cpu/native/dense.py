"""`dense` and `summed_messages`."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from wxspec.kernels.cpu.native.library import Arrays, floats, operation, suits_native
from wxspec.kernels.cpu.segments import segment_sums
from wxspec.kernels.dense import Affine, Ends, Norm, dense, summed_messages
from wxspec.kernels.gathers import Runs
from wxspec.kernels.perceptron import Term, hidden_shape

_MOST_TERMS, _LEAST_ROWS = 3, 48
"""Fewer rows do not repay packing the weights."""
_NARROW, _WIDE = 4, 1024
"""A hidden layer this many times as wide as its input is computed again, and not kept. But not one so
wide that the products take all the time."""


class Inputs(NamedTuple):
    """The first members of those in dense.h. All have gradients."""

    x: Any
    gain_before: Any
    shift_before: Any
    hidden_weight: Any
    hidden_bias: Any
    weight: Any
    bias: Any
    gain_after: Any
    shift_after: Any
    skip: Any


class Options(NamedTuple):
    eps: float
    is_silu: float
    norms_after: float
    adds_input: float
    sheets: float
    rows: float


_COUNT, _OPTIONS = len(Inputs._fields), len(Options._fields)


def _results(inputs: Arrays, *options: float) -> Arrays:
    given, (sheets, rows, keeps_hidden, keeps_out) = (
        Inputs(*inputs[:_COUNT]),
        map(int, options[_OPTIONS - 2 :]),
    )
    like, starts, (out, hidden) = _rows_of(inputs), inputs[-1], given.weight.shape
    has_result = starts is None or given.skip is not None or Options(*options[:_OPTIONS]).adds_input
    return (
        like.new_empty(sheets, rows, out) if has_result else None,
        None if starts is None else given.weight.new_zeros(sheets, len(starts), out),
        like.new_empty(sheets, rows, hidden) if keeps_hidden else None,
        like.new_empty(sheets, rows, out) if keeps_out else None,
    )


def _gradients(inputs: Arrays, *options: float) -> Arrays:
    (sheets, rows), (*wanted, has_terms) = map(int, options[_OPTIONS - 2 : _OPTIONS]), options[_OPTIONS:]
    own = [
        each.new_empty(each.shape) if each is not None and asked else None
        for each, asked in zip(inputs, wanted, strict=False)
    ]
    hidden = Inputs(*inputs[:_COUNT]).weight.shape[1]
    return *own, _rows_of(inputs).new_empty(sheets, rows, hidden) if has_terms else None


def _rows_of(inputs: Arrays) -> Any:
    """`x`, or else the first term."""
    return inputs[_COUNT] if inputs[0] is None else inputs[0]


def _products(inputs: Arrays, options: Sequence[float]) -> tuple[int, int]:
    """The FLOPs of the hidden layer and of the last."""
    given, rows = Inputs(*inputs[:_COUNT]), int(math.prod(options[_OPTIONS - 2 : _OPTIONS]))
    has_hidden = given.x is not None and given.hidden_weight is not None
    return 2 * rows * (given.hidden_weight.numel() if has_hidden else 0), 2 * rows * given.weight.numel()


def _backward_flops(inputs: Arrays, *options: float) -> int:
    (hidden, last), (kept_hidden, kept_out) = _products(inputs, options), inputs[-2:]
    again = hidden * (kept_hidden is None) + last * (
        kept_out is None and Inputs(*inputs[:_COUNT]).gain_after is not None
    )
    return 2 * (hidden + last) + again


_forward = operation("dense_forward", _results, lambda inputs, *options: sum(_products(inputs, options)))
_backward = operation("dense_backward", _gradients, _backward_flops)


def _tables(terms: Sequence[Any], runs: Sequence[Runs | None], receivers: Runs | None) -> list[Any]:
    spare = [None] * (_MOST_TERMS - len(terms))
    summed = [receivers.owners, receivers.starts] if receivers else [None, None]
    return [*terms, *spare, *(each.owners if each else None for each in runs), *spare, *summed]


class _Dense(torch.autograd.Function):
    @staticmethod
    def forward(
        kept: Any, options: Options, runs: list[Runs | None], receivers: Runs | None, *tensors: Any
    ) -> Any:
        given, terms = Inputs(*tensors[:_COUNT]), tensors[_COUNT:]
        (out, width), is_deep = given.weight.shape, given.hidden_weight is not None
        keeps_hidden = is_deep and (bool(terms) or not _NARROW * given.x.shape[-1] <= width < _WIDE)
        keeps_out = given.gain_after is not None and width > out
        result, sums, *inside = _forward(
            [*given, *_tables(terms, runs, receivers)], *options, keeps_hidden, keeps_out
        )
        # Of the terms, only the shapes and the precision are needed again.
        kept.save_for_backward(*given[:-1], *inside, *(each.new_empty(1) for each in terms[:1]))
        kept.options, kept.runs, kept.receivers = options, runs, receivers
        kept.sheets = [len(each) for each in terms]
        return result, sums

    @staticmethod
    def backward(kept: Any, grad: Any, of_sums: Any) -> tuple[Tensor | None, ...]:
        saved, asked = kept.saved_tensors, kept.needs_input_grad[3:]
        given, inside, terms = saved[: _COUNT - 1], saved[_COUNT - 1 : _COUNT + 1], saved[_COUNT + 1 :]
        wanted = Inputs(*asked[:_COUNT])
        if given[0] is None:  # Only the terms reach the hidden layer.
            wanted = wanted._replace(hidden_weight=False, hidden_bias=False)
        arrays = [*given, None, *_tables(terms, [None] * len(terms), kept.receivers), grad, of_sums, *inside]
        *own, of_hidden = _backward(arrays, *kept.options, *wanted[:-1], bool(terms))
        summed = (segment_sums(of_hidden, runs) if runs else of_hidden for runs in kept.runs)
        of_terms = [
            each.sum_to_size(sheets, *each.shape[1:])
            for each, sheets in zip(summed, kept.sheets, strict=True)
        ]
        return None, None, None, *own, grad if wanted.skip else None, *of_terms


def _in_sheets(x: Tensor) -> Tensor:
    return x.reshape(-1, *x.shape[-2:]).contiguous()


def _by_sample(norm: Norm | None) -> list[Tensor | None]:
    return [each.flatten(0, -2) if each.ndim > 2 else each for each in norm[:2]] if norm else [None, None]


def _after(ends: Ends, width: int) -> list[Tensor | None]:
    """The gain and the shift, with the factor in them."""
    if not ends.after and ends.factor is None:
        return [None, None]
    if ends.after and ends.factor is None:
        return floats(*_by_sample(ends.after))
    factor = 1.0 if ends.factor is None else ends.factor.float()
    gain, shift = (each.float() * factor for each in ends.after[:2]) if ends.after else (factor, 0 * factor)
    gain, shift = torch.broadcast_tensors(gain, shift)
    return [each.expand(*each.shape[:-1], width).reshape(-1, width).contiguous() for each in (gain, shift)]


def _run(
    x: Tensor | None,
    hidden: Affine | None,
    out: Affine,
    activation: str,
    terms: Sequence[Term],
    ends: Ends,
    receivers: Runs | None = None,
) -> tuple[Any, Any]:
    shape, width = hidden_shape(x, terms), len(out.weight)
    like, skip, norm = terms[0][0] if x is None else x, ends.skip, ends.before or ends.after
    adds_input = skip is x and x is not None
    is_apart = skip is not None and (skip.shape[:-1], skip.dtype) != (shape, like.dtype)
    tensors = [
        None if x is None else _in_sheets(x),
        *floats(*_by_sample(ends.before), *(hidden or (None, None)), *out),
        *_after(ends, width),
        None if skip is None or adds_input or is_apart else _in_sheets(skip),
    ]
    values, runs = [_in_sheets(each) for each, _ in terms], [each for _, each in terms]
    options = Options(
        norm.eps if norm else 0,
        activation == "silu",
        bool(ends.after),
        adds_input,
        math.prod(shape[:-1]),
        shape[-1],
    )
    if torch.is_grad_enabled():
        result, sums = _Dense.apply(options, runs, receivers, *tensors, *values)
    else:
        result, sums, *_ = _forward([*tensors, *_tables(values, runs, receivers)], *options, False, False)
    result = None if result is None else result.view(*shape, width)
    sums = None if sums is None else sums.view(*shape[:-1], -1, width).to(like.dtype)
    return Ends(skip=skip).closed(result) if is_apart and result is not None else result, sums


def _suits(
    x: Any, hidden: Affine | None, out: Affine, activation: str, terms: Sequence[Term], ends: Ends
) -> bool:
    if x is not None and x.ndim < 2:
        return False
    shape = hidden_shape(x, terms)
    by_sample = [*(ends.before or ())[:2], *(ends.after or ())[:2], ends.factor]
    fits = (
        math.prod(shape) >= _LEAST_ROWS
        and (x is None or x.shape[:-1] == shape)
        and len(terms) <= _MOST_TERMS
        and all(math.prod(each.shape[:-2]) in (1, math.prod(shape[:-1])) for each, _ in terms)
        and all(each is None or math.prod(each.shape[:-1]) in (1, shape[0]) for each in by_sample)
    )
    return fits and suits_native(x, hidden, out, terms, ends)


@dense.backend("native", "cpu", suits=_suits)
def _dense(*arguments: Any) -> Tensor:
    return _run(*arguments)[0]


def _suits_sums(*arguments: Any) -> bool:
    x, _, _, _, terms, ends, _, _ = arguments
    fits = ends.skip is None or (ends.skip.shape[:-1], ends.skip.dtype) == (
        hidden_shape(x, terms),
        terms[0][0].dtype,
    )
    return fits and _suits(*arguments[:-2])


@summed_messages.backend("native", "cpu", suits=_suits_sums)
def _summed_messages(*arguments: Any) -> tuple[Tensor, ...]:
    result, sums = _run(*arguments[:-1])
    return (sums,) if result is None else (sums, result)
