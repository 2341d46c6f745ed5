"""Samples of a timeline, with what other data sets, the rim and prescribed fields add to them."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from wxspec.checksums import digest
from wxspec.data import times
from wxspec.data.external.feed import Feed, Place, interpolating, onto_rim
from wxspec.data.formats.piece import Fields
from wxspec.data.samples.choice import opened
from wxspec.data.samples.store import Store
from wxspec.data.samples.stored_feed import beside, stored_feed
from wxspec.data.samples.timeline_samples import TimelineSamples
from wxspec.data.timeline_source import TimelineSource
from wxspec.errors import DataError
from wxspec.spec.frame import BOUNDARY, GIVEN, External, Window
from wxspec.spec.signature import Statistics
from wxspec.sphere.domain import Floats, Indices

if TYPE_CHECKING:
    from torch import Tensor

    from wxspec.batch import Batch, Share

_EXTERNAL_KEY = "external_fingerprint"
_RESIDUAL_TIMES = 32


class FedSamples(TimelineSamples):
    def __init__(
        self,
        store: Store,
        lead_hours: float,
        external: Sequence[External],
        boundary: TimelineSource | Feed | None,
    ) -> None:
        """`boundary` is what gives the rim, if the data does not."""
        super().__init__(store, lead_hours)
        source, signature, statistics = store.source, self.signature, list[Statistics]()
        assert isinstance(source, TimelineSource)
        self.feeds: dict[str, Feed] = {}
        self.other_stores: list[Store] = []
        for name, other in source.others.items():
            label = f"the data set '{name}'"
            with opened(beside(other, source, label), quiet=True) as own:
                statistics.append(TimelineSamples(own, 0.0).statistics)
            self.feeds[name] = stored_feed(label, own, other.signature.state)
            self.other_stores.append(own)
        if isinstance(boundary, TimelineSource):
            with opened(beside(boundary, source, "the boundary"), quiet=True) as own:
                place = onto_rim(boundary.signature.grid, signature)
            self.feeds[BOUNDARY] = stored_feed("the boundary", own, signature.state, place, in_between=True)
            self.other_stores.append(own)
        self._fingerprints = [each.sample_fingerprint for each in self.other_stores]
        if isinstance(boundary, Feed):
            self.feeds[BOUNDARY] = boundary
            self._fingerprints.append(boundary.revision)
        self._own = {each.name for each in external if each.name in GIVEN} - self.feeds.keys()
        for each in (each for each in external if each.name in self._own):
            rim = onto_rim(signature.grid, signature) if each.name == BOUNDARY else None
            self.feeds[each.name] = stored_feed("the data", store, each.channels, rim)
        self.statistics = self._with_others(statistics)

    @property
    def notes(self) -> list[str]:
        """Where each thing comes from."""
        section, said = self.store.source.section, []
        for other, store in zip(self.signature.others, self.other_stores, strict=False):
            files = (
                "the data itself, averaged"
                if section.others[other.name].coarsen
                else _named(store.source.paths)
            )
            said.append(f"The data set '{other.name}' is {files}, on the grid {other.grid}.")
        if self.signature.rim and section.boundary:
            files = (
                _named(np.ravel(section.boundary.path).tolist())
                if section.boundary.path
                else "the data itself"
            )
            said.append(f"A rim of {self.signature.rim} point(s) is given at each step, by {files}.")
        return said

    def starts(self, split: str, window: Window) -> Indices:
        rows = whole = super().starts(split, window)
        for each in window.external:
            rows = rows[self.feeds[each.name].holds_all(self.times[rows], each.hours)]
            if split == "train" and len(whole) and not len(rows):
                self.feeds[each.name].require(self.times[whole], each.hours)
        return rows

    def _with_others(self, others: Sequence[Statistics]) -> Statistics:
        numbers = np.concatenate([astuple(each) for each in (self.statistics, *others)], axis=1)
        if self.signature.downscaled:
            other, channels = self.signature.downscaled
            columns = [self.signature.channels.index(name) for name in channels]
            residual = self._residual(channels, self._ahead * other.ahead)
            numbers[2, columns] = np.where(residual > 0, residual, numbers[2, columns])
        return Statistics(*numbers)

    def _residual(self, channels: tuple[str, ...], read_ahead: int) -> Floats:
        """The root mean square of the target less the interpolation, over some training times."""
        assert self.signature.downscaled
        feed, step = self.feeds[self.signature.downscaled[0].name], self.signature.step_hours
        rows = self._pairs[feed.holds(self.times[self._pairs], read_ahead * step)]
        if not len(rows):
            raise DataError(
                f"{feed.label} shares no training time with the data", "Name files of one period."
            )
        rows, weights = (
            rows[times.spread(len(rows), min(len(rows), _RESIDUAL_TIMES))],
            self.signature.grid.area_weights,
        )
        columns, sums = [self._predicted.index(name) for name in channels], np.zeros((2, len(channels)))
        self.store.check(rows + self._ahead)
        for row in rows[:, None]:
            target = self.store.states.read(row + self._ahead, slice(0, len(weights)))[0][:, columns]
            squares = np.square(target - self._interpolated(row + read_ahead, channels)[0], dtype=np.float64)
            sums += weights @ np.nan_to_num(squares), weights @ np.isfinite(squares)
        return np.sqrt(sums[0] / np.maximum(sums[1], 1e-30))

    @property
    def interpolated_from(self) -> str | None:
        downscaled = self.signature.downscaled
        return downscaled[0].name if downscaled and (downscaled[0].ahead or not self._ahead) else None

    @property
    def interpolated_channels(self) -> tuple[str, ...]:
        return self.signature.downscaled[1] if self.signature.downscaled and self.interpolated_from else ()

    def interpolated(self, rows: Indices, channels: Sequence[str]) -> "Tensor":
        import torch

        return torch.from_numpy(self._interpolated(rows, channels))

    def _interpolated(self, rows: Indices, channels: Sequence[str]) -> Fields:
        assert self.signature.downscaled
        other = self.signature.downscaled[0]
        coarse = self.feeds[other.name].at(self.times[rows], 0.0)
        return self._interpolate(coarse[..., [other.channels.index(name) for name in channels]])

    @cached_property
    def _interpolate(self) -> Place:
        assert self.signature.downscaled
        return interpolating(self.signature.downscaled[0].grid, self.signature.grid)

    def batch(
        self,
        rows: ArrayLike,
        window: Window,
        *,
        pinned: bool = False,
        targets: bool = True,
        share: "Share | None" = None,
    ) -> "Batch":
        batch = super().batch(rows, window, pinned=pinned, targets=targets, share=share)
        external = {each.name: self._external(each, batch, window, share) for each in window.external}
        return replace(batch, external={n: v.pin_memory() if pinned else v for n, v in external.items()})

    def _external(self, each: External, batch: "Batch", window: Window, share: "Share | None") -> "Tensor":
        import torch

        if each.name in self._own and batch.target is not None and set(each.hours) <= set(window.targets):
            # They have just been read with the targets.
            interior = self.signature.interior[share.points if share else slice(None)]
            points = np.flatnonzero(~interior) if each.name == BOUNDARY else slice(None)
            columns = [self._predicted.index(name) for name in each.channels]
            at_hours = [batch.target[:, window.targets.index(hour)] for hour in each.hours]
            return torch.stack([values[:, points][..., columns] for values in at_hours], 1)
        whole = torch.from_numpy(self.feeds[each.name].over(batch.time.numpy(), each.hours))
        return share.at(whole, each.name) if share else whole

    @property
    def record(self) -> dict[str, str]:
        external = self._fingerprints
        return super().record | ({_EXTERNAL_KEY: digest(external)} if external else {})

    def is_that_of(self, record: Mapping[str, Any], at_any_cost: bool = False) -> bool:
        external = digest(self._fingerprints) if self._fingerprints else None
        return record.get(_EXTERNAL_KEY) == external and super().is_that_of(record, at_any_cost)

    @property
    def fingerprint(self) -> str:
        external = self._fingerprints
        return digest([self.store.fingerprint, *external]) if external else self.store.fingerprint


def _named(paths: Sequence[str]) -> str:
    return Path(paths[0]).name + (f" and {len(paths) - 1} more" if paths[1:] else "")
