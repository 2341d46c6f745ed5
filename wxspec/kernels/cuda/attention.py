"""Attention through the libraries' fused kernels. Which is fastest differs by card, head size and mask."""

from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from wxspec.kernels.attention import Projected, apart, attend, attend_in_windows, attend_nearby, by_kind
from wxspec.kernels.fused_stand_in import ALIGNMENT

_FLASH, _CUDNN = SDPBackend.FLASH_ATTENTION, SDPBackend.CUDNN_ATTENTION
_EFFICIENT, _MATH = SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH
_BLOCK, _MOST_FORMS = 128, 256


def _fused(
    order: list[SDPBackend],
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    dropout: float,
    scale: float | None,
) -> Tensor:
    size = query.shape[-1]
    if spare := -size % (ALIGNMENT // query.itemsize):  # or torch would take its unfused kernel
        query, padded = (functional.pad(part, (0, spare)) for part in (query, key))
        key, value = padded, padded if value is key else functional.pad(value, (0, spare))
    with sdpa_kernel(order, set_priority=True):
        result = attend.reference.run(query, key, value, mask, dropout, scale or size**-0.5)
    return result[..., :size] if spare else result


def _is_checkable(query: Tensor, key: Tensor, value: Tensor, mask: Any, dropout: float, scale: Any) -> bool:
    return not dropout


attend.backend("flash-first", "cuda", suits=_is_checkable)(partial(_fused, [_FLASH, _EFFICIENT, _MATH]))
attend.backend("cudnn-first", "cuda", suits=_is_checkable)(partial(_fused, [_CUDNN, _EFFICIENT, _MATH]))


@attend_in_windows.backend("by-kind", "cuda", suits=lambda parts, bias, *_: bias is not None)
def _by_kind(
    parts: Projected, bias: Tensor, masks: Tensor | None, kinds: Tensor | None, alike: int
) -> Tensor:
    if masks is not None and kinds is not None:
        added = masks.to(bias.dtype).index_select(0, kinds[::alike])
        bias = (bias[:, None] + added.unflatten(0, (bias.shape[0], -1, 1))).flatten(0, 1)
    query, key, value = apart(parts)
    return by_kind(attend, query, key, value, bias)


def _suits_flex(query: Tensor, key: Tensor, value: Tensor, reach: int) -> bool:
    """Only training repays compiling it for each size of batch."""
    fits = query.shape[2] > 2 * reach + _BLOCK and 16 <= query.shape[3] <= 256 and query.itemsize <= 4
    return fits and torch.is_grad_enabled()


@attend_nearby.backend("flex", "cuda", suits=_suits_flex, is_traceable=False)
def _flex(query: Tensor, key: Tensor, value: Tensor, reach: int) -> Tensor:
    """FlexAttention skips the blocks outside the band, and needs no overlapping copies of keys and values."""
    from torch.nn.attention.flex_attention import flex_attention

    if torch.compiler.is_compiling():
        mask = _band(query.shape[2], reach, query.device)
        return flex_attention(query, key, value, block_mask=mask)
    # Uncompiled, it would write out the logits of all pairs of tokens.
    with torch.compiler.set_stance("default"), torch._dynamo.config.patch(recompile_limit=_MOST_FORMS):
        return _compiled_flex()(query, key, value, block_mask=_kept_band(query.shape[2], reach, query.device))


@cache
def _compiled_flex() -> Any:
    from torch.nn.attention.flex_attention import flex_attention

    return torch.compile(flex_attention, dynamic=False)


def _band(tokens: int, reach: int, device: torch.device) -> Any:
    """Worked out by block, since `create_block_mask` would try every pair of tokens."""
    from torch.nn.attention.flex_attention import BlockMask

    blocks = torch.arange(-(-tokens // _BLOCK), device=device)
    apart_by = _BLOCK * (blocks[:, None] - blocks).abs()
    is_whole = (blocks + 1) * _BLOCK <= tokens
    inside = (apart_by + _BLOCK - 1 <= reach) & is_whole & is_whole[:, None]
    crossed = (apart_by - _BLOCK + 1 <= reach) & ~inside

    def listed(chosen: Tensor) -> tuple[Tensor, Tensor]:
        chosen = chosen.int()[None, None]
        return chosen.sum(-1).int(), chosen.argsort(dim=-1, descending=True, stable=True).int()

    def is_near(batch: Tensor, head: Tensor, query: Tensor, key: Tensor) -> Tensor:
        return (query - key).abs() <= reach

    return BlockMask.from_kv_blocks(
        *listed(crossed), *listed(inside), BLOCK_SIZE=_BLOCK, mask_mod=is_near, seq_lengths=(tokens, tokens)
    )


_kept_band = cache(_band)
