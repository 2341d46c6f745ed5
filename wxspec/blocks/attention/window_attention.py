"""Attention within windows of neighbouring tokens."""

import math
from dataclasses import replace
from functools import partial
from typing import Any, Literal, Self, get_args

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from wxspec.blocks.attention.heads import HeadOptions, SelfAttention
from wxspec.blocks.attention.positions import BIAS_DEVIATION, OffsetBias, SharedBias
from wxspec.blocks.block import Context
from wxspec.blocks.field import Field
from wxspec.blocks.layers import Linear
from wxspec.blocks.parts import Parts, Reach
from wxspec.blocks.resizing import stretched
from wxspec.kernels.attention import (
    Projected,
    apart,
    attend,
    attend_in_windows,
    attend_through_slots,
    by_kind,
    by_window,
    gathers_for_free,
)
from wxspec.kernels.dense import BARE, Ends
from wxspec.kernels.gathers import Slots, from_slots, to_slots
from wxspec.spec.section import Count, Natural, Rate, Section
from wxspec.sphere.domain import StructuredGrid
from wxspec.sphere.windows import Padding, Windows, Wrap, through_time, windows_of

Shift = bool | Natural | tuple[Natural, Natural]
_RUNS_ON_A_RANK = 8
"""At the least, so that one more or less is a small share of its work."""


class Alternate(Section):
    alternate: Shift


class WindowAttention(SelfAttention, name="sw-mha", effects=()):
    """Shifted-window multi-head self-attention, over levels and space, and by default at each time alone.

    Along an axis that one window spans, the window shrinks to that axis and is not shifted.
    """

    index: Tensor
    places: Tensor
    labels: Tensor
    slot_times: Tensor
    empty: Tensor
    masks: Tensor
    kinds: Tensor

    class Options(HeadOptions):
        window: Count | tuple[Count, Count]
        """Rows and columns. One number stands for both, or on HEALPix for the pixels, such as 64."""
        levels: Count = 1
        """Levels in a window."""
        times: Count = 1
        """Times in a window. A shift rolls them by half of that, and the last never meet the first."""
        causal: bool = False
        """Whether a token sees no later time than its own."""
        shift: Shift | Literal["alternate"] | Alternate = False
        """`true` for half a window's side, or rows and columns, or on HEALPix places along the rings. The
        levels then shift by half a window too. `alternate` is `true` in every second round of a repeat,
        and `{alternate: 4}` is 4 there."""
        padding: Padding = "end"
        """Where zeros fill up the windows. `end`: below, south and east, and attended to like tokens.
        `around`: the same on both sides. `centre`: on both sides after the shift, and masked in shifted
        windows."""
        wrap: Wrap = "longitude"
        """Where tokens that a shift brings together from both ends of an axis attend to each other: only in
        longitude, nowhere as in Swin, or everywhere, even from pole to pole."""
        position_bias: Literal["shared", "per-latitude"] | SharedBias | None = None
        """A learned term for each head and pair of slots: one table for all windows, or one for those at each
        latitude and level (on a projected grid, of rows; on HEALPix, for each window). `earth` is the latter
        with one entry for each offset in longitude. `relative` is Swin's, with one for each offset, and
        `log-spaced` is Swin v2's, a small network of the offset."""
        dropout: Rate = 0.0
        """After the output projection."""

    def __init__(self, options: Options, x: Field, context: Context, condition: Field | None = None) -> None:
        super().__init__()
        shift = Alternate(alternate=True) if options.shift == "alternate" else options.shift
        if isinstance(shift, Alternate):
            shift = shift.alternate if context.round_for("shift").number % 2 else False
        windows = windows_of(
            x.domain, x.shape[1], options.window, options.levels, shift, options.padding, options.wrap
        )
        self.spans_time = min(options.times, x.shape[0]) > 1
        self.is_causal = options.causal and self.spans_time
        if self.spans_time:
            shifts = any(shift) if isinstance(shift, tuple) else bool(shift)
            windows = through_time(windows, x.shape[0], options.times, shifts)
        self.windows, self.times, self.optimize = windows, x.shape[0], context.optimize
        self.in_space = partial(
            windows_of, x.domain, 1, options.window, 1, shift, options.padding, options.wrap
        )
        self.is_masked = windows.is_masked or self.is_causal
        self._lay_out(windows)
        self.takes(context.optimize, "one gather each way between tokens and windows")
        self.takes(context.optimize, "attention in windows as one kernel, with no logits kept")
        self.takes(context.optimize and self.is_padded, "padding left out of the linear maps")
        self.takes(context.optimize and self.is_masked, "one mask for all windows of a kind")
        if options.rotary or options.position_bias in get_args(SharedBias):
            x.structured()
        slots = np.indices(windows.sides).reshape(len(windows.sides), -1) if options.rotary else ()
        self.make_heads(options, x.channels, lambda: [(along, None) for along in slots if along.any()])
        self.position_bias: Any = None
        self.alike, self.bands, self.per_table = 1, 0, self.count
        if kind := options.position_bias:
            tables = self.count // windows.per_band if kind in ("per-latitude", "earth") else 1
            self.per_table = self.count // tables
            if tables > 1 and isinstance(x.domain, StructuredGrid):
                self.bands = -(-x.domain.shape[0] // windows.sides[-2])
            if kind == "shared" or kind == "per-latitude":
                values = torch.empty(tables, self.heads, self.slots, self.slots)
                self.position_bias = nn.Parameter(nn.init.normal_(values, std=BIAS_DEVIATION))
            else:
                self.position_bias = OffsetBias(kind, windows.sides, self.heads, tables)
            in_a_row = windows.per_band if windows.bands_share_labels else 1
            in_a_row = 1 if self.is_causal else in_a_row
            self.alike = in_a_row if self.is_masked else self.count // tables
        self.out, self.dropout = Linear(x.channels, x.channels), nn.Dropout(options.dropout)
        self.takes_ends = not options.dropout
        self.connect(options, x, x.with_channels(x.channels), condition, context)

    def resized(self, name: str, weight: Tensor, earlier: Self) -> Tensor:
        if not (name.startswith("position_bias") and self.bands and earlier.bands):
            return weight
        by_band = stretched(weight.unflatten(0, (-1, earlier.bands)), 1, self.bands)
        return stretched(by_band, 0, len(self.get_parameter(name)) // self.bands).flatten(0, 1)

    def _lay_out(self, windows: Windows) -> None:
        self.count, self.slots = windows.index.shape
        self.is_padded = windows.index.size > windows.tokens
        at_a_time = windows.tokens // self.times if self.is_causal else None
        if at_a_time:
            self.table("slot_times", windows.index // at_a_time, torch.int16)
        # As written, padding reads a row of zeros after the tokens. Lowered, it is filled in afterwards.
        last = windows.tokens - 1 if self.optimize else windows.tokens
        self.table("index", lambda: windows.index.ravel().clip(max=last), torch.int32, [windows.index.size])
        self.table("places", lambda: windows.places, torch.int32, shape=[windows.tokens])
        self.table("labels", lambda: windows.labels, torch.int8, shape=windows.labels.shape)
        if not self.optimize:
            return
        if self.is_padded:
            self.table("empty", np.flatnonzero(windows.index == windows.tokens))
        self.is_in_order = not self.is_padded and windows.is_in_order
        if self.is_masked:
            masks, kinds = windows.masks(at_a_time)
            self.table("masks", np.where(masks, 0.0, -np.inf))
            self.table("kinds", kinds)

    def narrow_to(self, parts: Parts) -> Reach:
        """Windows are dealt out in runs that share a bias, each with all its levels and times."""
        flat, has_tables = self.in_space(), self.per_table < self.count
        count, space = len(flat.index), flat.tokens
        longest = max(count // (_RUNS_ON_A_RANK * parts.count), 1)
        run = max(n for n in range(1, longest + 1) if flat.per_band % n == 0)
        dealt = np.array_split(np.arange(count).reshape(-1, run), parts.count)
        # A rank with none works on the first, and its results are not used.
        chosen = [some.ravel() if len(some) else np.arange(run) for some in dealt]
        reads = [np.setdiff1d(flat.index[some], [space]) for some in chosen]
        own = (np.arange(0, self.count, count)[:, None] + chosen[parts.rank]).ravel()
        self._lay_out(replace(self.windows.among(own, reads[parts.rank], space), per_band=run))
        self.alike = math.gcd(self.alike, run) if has_tables or self.is_masked else self.count
        if has_tables:
            self.table("own_tables", own[::run] // self.per_table)
        return Reach(
            reads,
            [each if len(some) else np.full_like(each, -1) for each, some in zip(reads, dealt, strict=True)],
        )

    def branch(self, x: Tensor, ends: Ends = BARE) -> Tensor:
        if self.optimize:
            return self.dropout(self._lowered(x, ends))
        return self.dropout(self._as_written(self._tokens(x))).reshape(x.shape)

    def _tokens(self, x: Tensor) -> Tensor:
        return x.flatten(1, 3) if self.spans_time else x.flatten(2, 3).flatten(0, 1)

    def _as_written(self, tokens: Tensor) -> Tensor:
        if self.is_padded:
            tokens = functional.pad(tokens, (0, 0, 0, 1))
        qkv = functional.linear(tokens.index_select(1, self.index), *self.qkv_weights(tokens))
        query, key, value = apart(self._parts(qkv))
        if self.position_bias is None:
            mask = self._allowed(self.labels) if self.is_masked else None
            heads = by_window(attend.reference.run, query, key, value, mask)
        else:
            bias = self._bias(self._tables(value.dtype), self.count // self.alike)
            heads = by_kind(attend.reference.run, query, key, value, bias)
        return self.out(heads.flatten(3).flatten(1, 2)).index_select(1, self.places)

    def _lowered(self, x: Tensor, ends: Ends) -> Tensor:
        slots = Slots(self.index, self.places, self.empty if self.is_padded else None)
        weight, bias = self.qkv_weights(x)
        bias = weight.new_zeros(weight.shape[0]) if bias is None else bias
        masks = (self.masks, self.kinds) if self.is_masked else (None, None)
        added = None if self.position_bias is None else self._tables(x.dtype), *masks, self.alike
        is_direct = not self.changes_heads and (self.is_padded or gathers_for_free(x))
        if not (
            is_direct or self.is_padded or self.is_in_order
        ):  # Tokens are narrower than their projections.
            x = to_slots(self._tokens(x), slots, None).view(x.shape)
        qkv = self._tokens(self.qkv.with_weights(x, weight, bias, ends.opening))
        if is_direct:
            heads = attend_through_slots(qkv, slots, bias, self.heads, self.slots, *added)
        else:
            parts = self._parts(to_slots(qkv, slots, bias) if self.is_padded else qkv)
            heads = attend_in_windows(parts, *added).flatten(3).flatten(1, 2)
            heads = heads if self.is_in_order else from_slots(heads, slots)
        return self.out(heads.reshape(-1, *x.shape[1:]), ends.closing)

    def _parts(self, qkv: Tensor) -> Projected:
        parts = qkv.unflatten(2, (3, self.heads, -1)).unflatten(1, (self.count, -1))
        if not self.changes_heads:
            return parts
        query, key, value = parts.unbind(3)
        return *self.prepared(query, key, heads_last=True), value

    def _tables(self, dtype: torch.dtype) -> Tensor:
        bias, own = self.position_bias, self._buffers.get("own_tables")
        if isinstance(bias, OffsetBias):
            return bias(own).to(dtype)
        return (bias if own is None else bias.index_select(0, own)).to(dtype)

    def _bias(self, tables: Tensor, kinds: int) -> Tensor:
        """(kind, head, slot, slot), with the mask in it."""
        bias = tables.unsqueeze(1)
        if self.is_masked:
            allowed = self._allowed(self.labels[:: self.alike])
            bias = torch.where(allowed.unflatten(0, (len(tables), kinds // len(tables))), bias, -torch.inf)
        return bias.flatten(0, 1)

    def _allowed(self, labels: Tensor) -> Tensor:
        allowed = labels[:, None, :, None] == labels[:, None, None, :]
        if self.is_causal:
            return allowed & (self.slot_times[:, None, :, None] >= self.slot_times[:, None, None, :])
        return allowed
