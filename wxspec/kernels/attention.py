"""Attention among all tokens, within a band, and within windows."""

from contextlib import nullcontext
from typing import Any

import torch
from einops import einsum, rearrange
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from wxspec.kernels import fused_stand_in
from wxspec.kernels.dispatch import Function, Kernel, kind_of
from wxspec.kernels.gathers import Slots, from_slots, to_slots

Projected = Tensor | tuple[Tensor, Tensor, Tensor]
"""Queries, keys and values, each (batch, window, slot, head, channel): apart, or stacked before the heads."""

_SMALLEST_TILE = 16
_MOST_IN_A_LAUNCH = 65_535
"""CUDA's limit on the axis of a launch along which the fused kernels lay the batch."""


@Kernel
def attend(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, dropout: float, scale: float | None
) -> Tensor:
    """On (batch, head, token, head channel). `mask` is added to the logits, or is boolean."""
    if kind_of(query.device) == "cuda" and query.shape[0] > _MOST_IN_A_LAUNCH:
        count = -(-query.shape[0] // _MOST_IN_A_LAUNCH)
        pieces = [part.chunk(count) for part in (query, key, value)]
        is_own = mask is not None and mask.ndim == 4 and mask.shape[0] > 1
        masks = mask.chunk(count) if mask is not None and is_own else [mask] * len(pieces[0])
        results = [attend.reference.run(*piece, dropout, scale) for piece in zip(*pieces, masks, strict=True)]
        return torch.cat([result.transpose(1, 2) for result in results]).transpose(1, 2)
    if query.is_meta and fused_stand_in.would_fuse(query, mask, dropout):
        return fused_stand_in.attention(query, key, value, mask)
    # With a mask and half a last tile of keys, cuDNN can give NaN gradients (pytorch/pytorch#196678).
    is_risky = kind_of(query.device) == "cuda" and mask is not None and key.shape[2] % 128 == 64
    with sdpa_kernel([SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]) if is_risky else nullcontext():
        return functional.scaled_dot_product_attention(query, key, value, mask, dropout, scale=scale)


@Kernel
def attend_nearby(query: Tensor, key: Tensor, value: Tensor, reach: int) -> Tensor:
    """Token i sees token j if |i - j| ≤ `reach`. In tiles, so that the cost is linear in the tokens."""
    return in_bands(attend, query, key, value, reach)


def in_bands(among_all: Function, query: Tensor, key: Tensor, value: Tensor, reach: int) -> Tensor:
    def within_band(query: Tensor, key: Tensor, value: Tensor, offset: int) -> Tensor:
        """The keys begin `offset` tokens before the queries."""
        everything = torch.ones(query.shape[2], key.shape[2], dtype=torch.bool, device=query.device)
        return among_all(query, key, value, everything.triu(offset - reach).tril(offset + reach), 0.0, None)

    tokens, tile = int(query.shape[2]), max(reach // 2, _SMALLEST_TILE)
    if tokens <= reach + 1:
        return among_all(query, key, value, None, 0.0, None)
    # The tiles that have their full reach on both sides share one mask. Each end is one more tile.
    tiles = (tokens - 2 * reach) // tile
    if tiles < 1:
        return within_band(query, key, value, 0)
    end = reach + tiles * tile
    first, middle, last = query.split([reach, tiles * tile, tokens - end], dim=2)
    windows = [part.flatten(0, 1).unfold(1, tile + 2 * reach, tile).mT for part in (key, value)]
    inner = within_band(middle.flatten(0, 1).unflatten(1, (tiles, tile)), windows[0], windows[1], reach)
    results = [
        within_band(first, key[:, :, : 2 * reach], value[:, :, : 2 * reach], 0),
        inner.reshape(middle.shape),
        within_band(last, key[:, :, end - reach :], value[:, :, end - reach :], reach),
    ]
    return torch.cat(results, dim=2)


@Kernel
def attend_in_sequence(qkv: Tensor, reach: int | None) -> Tensor:
    """(batch, token, query key and value, head, channel) to the same without the third axis."""
    query, key, value = qkv.permute(2, 0, 3, 1, 4).unbind()
    heads = attend_nearby(query, key, value, reach) if reach else attend(query, key, value, None, 0.0, None)
    return heads.transpose(1, 2)


@Kernel
def attend_in_columns(logits: Tensor, values: Tensor, heads: int) -> Tensor:
    """Fields whose levels are the keys, of (query, head) and (head, channel), to one with the queries'."""
    weights, values = logits.softmax(2).unflatten(-1, (-1, heads)), values.unflatten(-1, (heads, -1))
    return einsum(weights, values, "b t k s q head, b t k s head d -> b t q s head d").flatten(-2)


@Kernel
def attend_through_slots(
    qkv: Tensor, slots: Slots, filling: Tensor | None, heads: int, size: int, *added: Any
) -> Tensor:
    """From (batch, token, channel) through windows of `size` slots, and back. `added` are the last arguments
    of `attend_in_windows`.
    """
    parts = to_slots(qkv, slots, filling).unflatten(2, (3, heads, -1)).unflatten(1, (-1, size))
    return from_slots(attend_in_windows(parts, *added).flatten(3).flatten(1, 2), slots)


def gathers_for_free(x: Tensor) -> bool:
    """Whether `attend_through_slots` reads tokens where they lie. If not, they are best gathered early."""
    return kind_of(x.device) == "cpu"


@Kernel
def attend_in_windows(
    parts: Projected, bias: Tensor | None, masks: Tensor | None, kinds: Tensor | None, alike: int
) -> Tensor:
    """Returns (batch, window, slot, head, channel).

    `bias` is (table, head, slot, slot), and equally many windows in a row share a table. `masks` is (kind,
    slot, slot) and is added too, and `kinds` has each window's. `alike` windows in a row share both.
    """
    query, key, value = apart(parts)
    added = None if masks is None or kinds is None else masks.to(query.dtype).index_select(0, kinds)[:, None]
    if bias is not None:
        bias = bias[:, None].expand(-1, query.shape[1] // bias.shape[0], -1, -1, -1).flatten(0, 1)
        added = bias if added is None else bias + added
    return by_window(attend, query, key, value, added)


def apart(parts: Projected) -> tuple[Tensor, ...]:
    return parts.unbind(3) if isinstance(parts, Tensor) else parts


def by_window(among_all: Function, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
    """`mask` is (window, head or 1, slot, slot)."""
    batch = query.shape[0]
    query, key, value = (part.flatten(0, 1).transpose(1, 2) for part in (query, key, value))
    mask = None if mask is None else mask.expand(batch, -1, -1, -1, -1).flatten(0, 1)
    return among_all(query, key, value, mask, 0.0, None).transpose(1, 2).unflatten(0, (batch, -1))


def by_kind(among_all: Function, query: Tensor, key: Tensor, value: Tensor, bias: Tensor) -> Tensor:
    """`bias` is (kind, head, slot, slot). Windows of a kind become the batch, so that it is not copied."""
    sizes = {"kind": bias.shape[0], "alike": query.shape[1] // bias.shape[0]}
    query, key, value = (
        rearrange(part, "b (kind alike) slot head d -> (b alike) (kind head) slot d", **sizes)
        for part in (query, key, value)
    )
    heads = among_all(query, key, value, bias.flatten(0, 1)[None], 0.0, None)
    return rearrange(heads, "(b alike) (kind head) slot d -> b (kind alike) slot head d", **sizes)
