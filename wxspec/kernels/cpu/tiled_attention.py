"""Attention in small windows on the CPU, a cache-sized tile of logits at a time, none of which is kept.

Torch's fused kernel refuses a bias that needs a gradient there, and is slow with narrow heads. This is a
custom operation, so that `torch.compile` and the meta device do not go through its loops.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

import torch
from torch import Tensor
from torch.utils.flop_counter import register_flop_formula

from wxspec.kernels.attention import Projected, attend_in_windows, to_heads
from wxspec.kernels.dispatch import exact

Tile = tuple[slice, slice, slice]
"""Heads, samples and windows."""

_NARROW = 16
"""Products with fewer columns than this waste most of a vector register, and are done transposed."""
_LOGITS_IN_TILE = 2**20


@to_heads.backend("slots-last", "cpu", suits=lambda x, weight, bias, heads: x.shape[-1] < heads * _NARROW)
def _with_slots_last(tokens: Tensor, weight: Tensor, bias: Tensor, heads: int) -> Tensor:
    """The tiles' transposed products then need no transposing copy."""
    return torch.addmm(bias[:, None], weight, tokens.flatten(0, 1).T).T.unflatten(0, tokens.shape[:2])


@attend_in_windows.backend("tiles", "cpu")
def _in_tiles(
    parts: Projected, bias: Tensor | None, masks: Tensor | None, kinds: Tensor | None, _: int
) -> Tensor:
    qkv = parts if isinstance(parts, Tensor) else torch.stack(parts, dim=3)
    bias = None if bias is None else bias.to(exact(bias.dtype))
    return attend_in_tiles(qkv.permute(3, 4, 0, 1, 2, 5), bias, masks, kinds).movedim(0, 3)


@torch.library.custom_op("wxspec::attend_in_tiles", mutates_args=())
def attend_in_tiles(qkv: Tensor, bias: Tensor | None, masks: Tensor | None, kinds: Tensor | None) -> Tensor:
    """(query key value, head, sample, window, slot, channel) to the same without the first axis.

    `bias` is (table, head, slot, slot), and equally many windows in a row share a table. `masks` is (kind,
    slot, slot), and `kinds` has each window's. Results are laid out in memory as `qkv` is.
    """
    result = _empty(qkv[0])
    for tile, (_, _, value), weights in _tiles(qkv, bias, masks, kinds):
        _product(result[tile], weights, value)
    return result


@torch.library.custom_op("wxspec::attend_in_tiles_backward", mutates_args=())
def _gradients(
    grad: Tensor, qkv: Tensor, bias: Tensor | None, masks: Tensor | None, kinds: Tensor | None
) -> tuple[Tensor, Tensor]:
    of_qkv, of_bias = _empty(qkv), qkv.new_empty(0) if bias is None else torch.zeros_like(bias)
    scale, per_table = qkv.shape[-1] ** -0.5, qkv.shape[3] // max(len(of_bias), 1)
    for tile, (query, key, value), weights in _tiles(qkv, bias, masks, kinds):
        incoming = _matrices(grad[tile])
        _product(of_qkv[2][tile], weights.mT, incoming)
        of_logits = _through_softmax(incoming @ value.mT, weights)
        _product(of_qkv[0][tile], of_logits, key, scale)
        _product(of_qkv[1][tile], of_logits.mT, query, scale)
        if bias is not None:
            tables = of_bias[_tables(tile[2], per_table), tile[0]].transpose(0, 1)
            by_table = of_logits.unflatten(0, (*grad[tile].shape[:2], tables.shape[1], -1))
            tables += by_table.sum((1, 3))
    return of_qkv, of_bias


def _tiles(
    qkv: Tensor, bias: Tensor | None, masks: Tensor | None, kinds: Tensor | None
) -> Iterator[tuple[Tile, list[Tensor], Tensor]]:
    """Each tile, its queries, keys and values, and its attention weights."""
    _, heads, samples, windows, slots, channels = qkv.shape
    per_table = 1 if bias is None else windows // len(bias)
    room = max(_LOGITS_IN_TILE // slots**2, 1)
    # A tile holds part of one table's windows, or those of several tables, samples or heads.
    run = room // per_table * per_table or max(n for n in range(1, room + 1) if per_table % n == 0)
    for some in _slices(windows, run):
        mask = (
            None
            if masks is None or kinds is None or not kinds[some].any()
            else masks.index_select(0, kinds[some])
        )
        for leading in product(
            _slices(heads, room // (samples * windows)), _slices(samples, room // windows)
        ):
            tile = *leading, some
            query, key, _ = parts = [_matrices(part[tile]) for part in qkv]
            logits = query.new_empty(*qkv[0][tile].shape[:3], slots, slots)
            if bias is not None:
                tables = bias[_tables(some, per_table), tile[0]].transpose(0, 1)[:, None, :, None]
                by_table = logits.unflatten(2, (tables.shape[2], -1))
                added = 0 if mask is None else mask.view(by_table.shape[2:])
                torch.add(tables.expand_as(by_table), added, out=by_table)
            elif mask is not None:
                logits.copy_(mask)
            is_set = bias is not None or mask is not None
            logits = logits.flatten(0, 2).baddbmm_(query, key.mT, beta=int(is_set), alpha=channels**-0.5)
            yield tile, parts, torch.softmax(logits, -1, out=logits)


def _through_softmax(grad: Tensor, weights: Tensor) -> Tensor:
    """Torch's operator takes one pass where the formula takes three, but is private and may change."""
    try:
        return torch._softmax_backward_data(grad, weights, -1, weights.dtype)
    except (AttributeError, TypeError):
        return grad.mul_(weights).addcmul_(weights, grad.sum(-1, keepdim=True), value=-1)


def _slices(count: int, step: int) -> list[slice]:
    step = max(step, 1)
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def _matrices(x: Tensor) -> Tensor:
    """A tile's windows along one axis, in at least single precision. Any copy keeps the order in memory."""
    flat = x.flatten(0, 2) if x.stride(-1) == 1 else x.mT.flatten(0, 2).mT
    return flat.to(exact(x.dtype))


def _tables(windows: slice, per_table: int) -> slice:
    return slice(windows.start // per_table, (windows.stop - 1) // per_table + 1)


def _product(out: Tensor, left: Tensor, right: Tensor, scale: float = 1.0) -> None:
    result = (right.mT @ left.mT).mT if right.shape[-1] < _NARROW else left @ right
    torch.mul(result.unflatten(0, out.shape[:3]), scale, out=out)


def _empty(like: Tensor) -> Tensor:
    return torch.empty_permuted(like.shape, _order(like), dtype=like.dtype, device=like.device)


def _order(x: Tensor) -> list[int]:
    return sorted(range(x.ndim), key=lambda axis: -x.stride()[axis])


def _keep(ctx: Any, inputs: tuple[Tensor | None, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    qkv, bias, masks, kinds = ctx.saved_tensors
    of_qkv, of_bias = _gradients(grad, qkv, bias, masks, kinds)
    return of_qkv, None if bias is None else of_bias, None, None


attend_in_tiles.register_autograd(_backward, setup_context=_keep)
attend_in_tiles.register_fake(lambda qkv, *_: _empty(qkv[0]))
_gradients.register_fake(
    lambda grad, qkv, bias, *_: (_empty(qkv), qkv.new_empty(0) if bias is None else torch.empty_like(bias))
)


@register_flop_formula(torch.ops.wxspec.attend_in_tiles)
def _flops(qkv: torch.Size, *_: Any, **__: Any) -> int:
    return 4 * qkv[1:].numel() * qkv[-2]


@register_flop_formula(torch.ops.wxspec.attend_in_tiles_backward)
def _backward_flops(grad: torch.Size, *_: Any, **__: Any) -> int:
    return 10 * grad.numel() * grad[-2]
