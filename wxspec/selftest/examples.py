"""Seeded calls of every kernel, with sizes that fill no tile, points without edges, and shared sheets."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wxspec.kernels import (
    attention,
    batched,
    channels,
    convolution,
    dense,
    departure,
    differences,
    edges,
    gathers,
    instance_norm,
    legendre,
    perceptron,
)
from wxspec.kernels.dispatch import Kernel
from wxspec.kernels.gathers import Runs, Slots

Example = tuple[Kernel, tuple[Any, ...]]


class Examples:
    def __init__(self, seed: int, dtype: torch.dtype, device: torch.device | str = "cpu") -> None:
        self.random, self.dtype, self.device = np.random.default_rng(seed), dtype, device

    def __iter__(self) -> Iterator[Example]:
        for family in (
            self._graphs,
            self._perceptrons,
            self._dense,
            self._slots,
            self._attention,
            self._windows,
            self._departures,
            self._others,
        ):
            yield from family()

    def _size(self, least: int, most: int) -> int:
        return int(self.random.integers(least, most + 1))

    def _leaf(self, *shape: int, scale: float = 1.0) -> Tensor:
        values = scale * self.random.standard_normal(shape)
        return torch.tensor(values, dtype=self.dtype, device=self.device, requires_grad=True)

    def _table(self, values: Any) -> Tensor:
        return torch.tensor(values, device=self.device)

    def _runs(self, owners: np.ndarray, points: int) -> Runs:
        counts = np.bincount(owners, minlength=points)
        return Runs(
            *map(self._table, (owners, np.argsort(owners, kind="stable"), np.cumsum(counts) - counts))
        )

    def _uneven(self, count: int, points: int) -> Runs:
        """The first point owns many, and the last none."""
        return self._runs(((points - 1) * self.random.random(count) ** 3).astype(np.int64), points)

    def _graphs(self) -> Iterator[Example]:
        for degree, heads, size in ((None, 3, self._size(3, 7)), (3, 2, self._size(33, 70))):
            sending, receiving = self._size(4, 7), self._size(5, 12)
            count = receiving * degree if degree else self._size(70, 140)
            even = self._runs(np.arange(count) // (degree or count), receiving)
            ends = edges.Ends(
                self._uneven(count, sending), even if degree else self._uneven(count, receiving), degree
            )
            shared, width = 1 if degree else 2, heads * size
            yield gathers.to_members, (self._leaf(2, 1, sending, width), ends.senders)
            yield gathers.sum_of_members, (self._leaf(2, 1, count, width), ends.receivers)
            key = self._leaf(2, 1, sending, width)
            yield edges.edge_dots, (self._leaf(shared, 1, receiving, width), key, ends, heads)
            yield (
                edges.weighted_sums,
                (self._leaf(shared, 1, sending, width), self._leaf(2, 1, count, heads), ends),
            )

    def _perceptrons(self) -> Iterator[Example]:
        rows, inputs, width, points = self._size(70, 150), self._size(3, 9), self._size(130, 150), 5
        weights = self._leaf(width, inputs, scale=0.4), self._leaf(width)
        layers = perceptron.Layers(*weights, self._leaf(7, width, scale=0.1), self._leaf(7))
        x, shared = self._leaf(2, 1, rows, inputs), self._leaf(1, 1, rows, width)
        gathered = [(self._leaf(sheets, 1, points, width), self._uneven(rows, points)) for sheets in (2, 1)]
        yield perceptron.perceptron, (x, layers, "gelu", [])
        yield perceptron.perceptron, (x, layers, "silu", gathered)
        yield perceptron.perceptron, (None, layers, "gelu", [(shared, None), *gathered])
        yield perceptron.perceptron, (self._leaf(1, 1, rows, inputs), layers, "silu", gathered[:1])

    def _affine(self, inputs: int, width: int) -> dense.Affine:
        return dense.Affine(self._leaf(width, inputs, scale=inputs**-0.5), self._leaf(width))

    def _norm(self, *shape: int) -> dense.Norm:
        return dense.Norm(self._leaf(*shape), self._leaf(*shape), 1e-3)

    def _dense(self) -> Iterator[Example]:
        rows, width, wide, points = self._size(100, 230), self._size(5, 40), self._size(260, 300), 9
        x, by_sample = self._leaf(2, 1, rows, width), (2, 1, 1, width)
        hidden, out, square = self._affine(width, wide), self._affine(wide, width), self._affine(width, width)
        for activation, ends in (
            ("gelu", dense.Ends(self._norm(width), None, self._leaf(2, 1, 1, 1), x)),
            ("silu", dense.Ends(None, self._norm(*by_sample), self._leaf(width), x)),
        ):
            yield dense.dense, (x, hidden, out, activation, [], ends)
        yield dense.dense, (x, None, hidden, "", [], dense.Ends(self._norm(*by_sample)))
        yield dense.dense, (x, None, hidden._replace(bias=None), "", [], dense.BARE)
        for skip in (self._leaf(*x.shape), self._leaf(1, 1, 1, width)):
            yield dense.dense, (x, None, square, "", [], dense.Ends(None, self._norm(width), None, skip))
        receivers = self._runs(np.sort(self._uneven(rows, points).owners.cpu().numpy()), points)
        terms: list[perceptron.Term] = [(self._leaf(1, 1, points, width), self._uneven(rows, points))]
        terms.append((self._leaf(2, 1, points, width), receivers))
        layers, shared = (self._affine(width, width), square, "silu"), (self._leaf(1, 1, rows, width), None)
        ends = dense.Ends(after=self._norm(width), skip=x)
        yield dense.summed_messages, (x, *layers, terms, ends, receivers, None)
        yield dense.summed_messages, (None, *layers, [shared, *terms], dense.BARE, receivers, None)

    def _shuffled(self, rows: int) -> Slots:
        """Five of the slots are empty."""
        order = self.random.permutation(rows + 5)
        tables = order.clip(max=rows - 1), np.argsort(order)[:rows], np.flatnonzero(order >= rows)
        return Slots(*map(self._table, tables))

    def _slots(self) -> Iterator[Example]:
        rows, width = self._size(20, 40), self._size(3, 9)
        slots = self._shuffled(rows)
        yield gathers.to_slots, (self._leaf(2, rows, width), slots, self._leaf(width))
        yield gathers.from_slots, (self._leaf(2, rows + 5, width), slots)

    def _attention(self) -> Iterator[Example]:
        queries, keys, size = self._size(3, 9), self._size(10, 70), 4 * self._size(66, 70) + 1
        wide = self._leaf(3, 1, keys, size)
        yield attention.attend, (self._leaf(3, 1, queries, size), wide, wide, None, 0.0, 0.05)
        parts = [self._leaf(2, 3, keys, 16) for _ in range(3)]
        yield attention.attend, (*parts, self._leaf(1, 3, keys, keys), 0.0, None)
        tokens, reach = self._size(520, 600), self._size(20, 190)
        yield attention.attend_nearby, (*(self._leaf(1, 2, tokens, 16) for _ in range(3)), reach)

        yield attention.attend_in_sequence, (self._leaf(2, self._size(130, 200), 3, 3, self._size(3, 20)), 37)
        yield attention.attend_in_sequence, (self._leaf(5, self._size(2, 90), 3, 2, self._size(17, 70)), None)
        yield attention.attend_in_sequence, (self._leaf(3, self._size(20, 90), 3, 2, 16, scale=4), None)
        heads, leading = self._size(2, 20), (2, 1, self._size(1, 5), self._size(3, 40))
        logits, values = (self._leaf(*leading, heads * self._size(1, 19)) for _ in range(2))
        yield attention.attend_in_columns, (logits, values, heads)

    def _windows(self) -> Iterator[Example]:
        slots, heads = self._size(5, 20), 2
        labels = np.stack([np.zeros(slots), np.arange(slots) % 2, np.arange(slots) < 3])
        masks = self._table(np.where(labels[:, :, None] == labels[:, None], 0, -np.inf).astype(np.float32))
        masks = masks.to(torch.promote_types(self.dtype, torch.float32))
        kinds = self._table([0, 0, 1, 1, 0, 0, 2, 2])
        for tables, is_masked, size in ((0, True, 16), (1, False, 4), (2, True, 8)):
            bias = self._leaf(tables, heads, slots, slots) if tables else None
            apart = tuple(self._leaf(2, 8, slots, heads, size) for _ in range(3))
            parts = self._leaf(2, 8, slots, 3, heads, size) if tables else apart
            yield (
                attention.attend_in_windows,
                (parts, bias, *((masks, kinds, 2) if is_masked else (None, None, 8))),
            )
        tokens = 8 * slots - 5
        places, qkv = self._shuffled(tokens), self._leaf(3, tokens, 3 * heads * 7)
        added = self._leaf(2, heads, slots, slots), masks, kinds, 2
        yield attention.attend_through_slots, (qkv, places, self._leaf(qkv.shape[2]), heads, slots, *added)

    def _departures(self) -> Iterator[Example]:
        """The ways are long enough to cross the poles and to leave a region. It is never given 16 bits."""
        rows, columns, ways = self._size(4, 9), self._size(5, 14), self._size(3, 19)
        latitude = np.pi / 2 - np.pi * (np.arange(rows)[:, None] + 0.5) / rows
        steps = np.full((rows, 1), -np.pi / rows), np.full(columns, 2 * np.pi / columns)
        tables = [self._table(each).to(self.dtype) for each in (*steps, latitude)]
        for own, is_global in ((tables[2], True), (tables[2], False), (None, False)):
            fields = [self._leaf(2, rows, columns, ways * count) for count in (2, 1, 1)]
            if self.dtype.itemsize > 2:
                yield (
                    departure.at_departure,
                    (*fields, departure.Lattice(tables[0], tables[1], own, is_global, is_global), 0.4),
                )

    def _others(self) -> Iterator[Example]:
        width = self._size(3, 9)
        x = self._leaf(2, 1, self._size(30, 90), width)
        sheets = (2, 3, 2, 700), (1, 1, 2, 700), (2, 1, 1, 1), (1, 3, 1, 700)
        yield channels.join_channels, ([self._leaf(*each, self._size(1, 40)) for each in sheets],)
        yield channels.pick_channels, (self._leaf(2, 900, 21), self._table(self.random.integers(0, 21, 30)))
        for periodic in (False, True):
            yield differences.centred_difference, (self._leaf(2, self._size(2, 9), width), -2, periodic)
        yield instance_norm.standardise_points, (x, self._leaf(width), self._leaf(width), 1e-3)
        m, k, n = self._size(17, 60), self._size(250, 300), self._size(65, 150)
        yield batched.batched_product, (self._leaf(1, m, k, scale=0.1), self._leaf(3, k, n))
        yield batched.batched_product, (self._leaf(5, k, m, scale=0.1).mT, self._leaf(5, n, k).mT)
        images, weight = (
            self._leaf(2, width, self._size(2, 4), 5, 6),
            self._leaf(4, width, 3, 3, 3, scale=0.2),
        )
        yield convolution.convolve_frames, (images, weight, self._leaf(4), (1, 1, 0))
        for span, padding in (((2, 3), (0, 2)), ((3, 5), (1, 0))):
            images = self._leaf(2, self._size(9, 20), self._size(15, 30), n := self._size(33, 50)).movedim(
                -1, 1
            )
            weight, bias = self._leaf(m + 9, n, *span, scale=0.05), self._leaf(m + 9) if padding[0] else None
            yield convolution.convolve_images, (images, weight, bias, padding)
        for analyses, rows in ((True, 2 * self._size(8, 12) + 1), (False, self._size(16, 24))):
            bands = legendre.Bands(self._size(9, 14), self._size(14, 16), rows)
            x, table = (
                self._leaf(bands.orders, rows if analyses else bands.degrees, width),
                self._leaf(bands.size),
            )
            yield legendre.legendre_product, (x, table.detach(), bands, analyses)
