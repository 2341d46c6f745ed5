"""Batches and statistics, drawn from a store."""

import zipfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from wxspec.data import times
from wxspec.data.prepared import register
from wxspec.data.prepared.kept_statistics import NUMBERS, Summary
from wxspec.data.samples import statistics
from wxspec.data.samples.rows import FLOAT, Rows
from wxspec.data.samples.store import SAMPLE_KEY, WHOLE_KEY, Store, console
from wxspec.errors import DataError
from wxspec.files import once
from wxspec.spec.frame import Window
from wxspec.spec.signature import Statistics
from wxspec.sphere.domain import Floats, Indices

if TYPE_CHECKING:
    from torch import Tensor

    from wxspec.batch import Batch, Share

_WORTH_A_WORD = 2**28
"""So many values take long enough to pass over that the user is told."""


class Samples(ABC):
    """Tensors are float32, on the CPU and in physical units. Only they need torch."""

    def __init__(self, store: Store) -> None:
        source = store.source
        self.store, self.timeline, self.signature = store, source.timeline, source.signature
        self.simulated, self.units = source.simulated, source.units
        path = source.section.path or []
        self.paths = [path] if isinstance(path, str) else path
        self.times: Floats = self.timeline.seconds / times.HOUR
        """Of each row, in hours since 1970-01-01 of the data's calendar."""
        self._rows = {name: np.array(rows, np.int64) for name, rows in self.timeline.splits.items()}
        self._labels: dict[str, Indices] = {}
        prepared = {Path(piece.file) for piece in source.timed_pieces if piece.container == "prepared"}
        for folder in filter(Path.is_dir, (store.folder, *prepared)):
            register.note_use(folder)

    def rows(self, split: str) -> Indices:
        return self._rows[split]

    @abstractmethod
    def starts(self, split: str, window: Window) -> Indices:
        """The rows at which the split's samples start."""

    @abstractmethod
    def _reach(self, starts: Indices, window: Window) -> Indices:
        """(start, input time then target time): the rows of these samples, which must be whole."""

    def batch(
        self,
        rows: ArrayLike,
        window: Window,
        *,
        pinned: bool = False,
        targets: bool = True,
        share: "Share | None" = None,
    ) -> "Batch":
        """The samples that start at `rows`, which come from `starts`, with or without their targets."""
        import torch

        from wxspec.batch import Batch

        def taken(file: Rows, places: Indices, channels: int) -> "Tensor":
            shape = (*places.shape, len(share.points) if share else file.shape[1], channels)
            if channels and not (pinned or share) and (memory := file.empty(shape)) is not None:
                values = torch.from_numpy(memory)
            else:
                values = torch.empty(shape, dtype=torch.float32, device="cpu", pin_memory=pinned)
            if channels and share:
                file.take_at(places, share.points, values.numpy())
            elif channels:
                file.take(places, values.numpy())
            return values

        starts, states, forcing = np.asarray(rows, np.int64), self.store.states, self.store.forcing
        every, history = self._reach(starts, window), len(window.inputs)
        self.store.check(every if targets or self.signature.forcing else every[:, :history])
        return Batch(
            torch.from_numpy(self.times[starts]),
            taken(states, every[:, :history], states.shape[2] - len(self.signature.diagnostic)),
            taken(forcing, every, forcing.shape[2]),
            share.at(self.static) if share else self.static,
            taken(states, every[:, history:], states.shape[2]) if targets else None,
            {name: torch.from_numpy(values[starts]) for name, values in self._labels.items()},
        )

    @property
    def record(self) -> dict[str, str]:
        """What a run keeps, to know its data again."""
        return {WHOLE_KEY: self.store.fingerprint, SAMPLE_KEY: self.store.sample_fingerprint}

    def is_that_of(self, record: Mapping[str, Any], at_any_cost: bool = False) -> bool:
        return self.store.is_that_of(record, at_any_cost)

    @property
    def fingerprint(self) -> str:
        return self.store.fingerprint

    def release(self) -> None:
        self.store.states.release()
        self.store.forcing.release()

    @cached_property
    def static(self) -> "Tensor":
        """(space, static channel)"""
        import torch

        return torch.from_numpy(self.store.static)

    def _summarise(self, key: str, measure: Callable[[], Summary]) -> None:
        """Sets the statistics, which the store keeps under `key`."""

        def write(path: Path) -> None:
            summary: dict[str, Any] = measure()
            static = statistics.Moments(self.store.static.shape[1])
            static.add(self.store.static[None], self.signature.grid.area_weights)
            for name, own in zip(NUMBERS, (static.mean, static.deviation(), static.deviation()), strict=True):
                summary[name] = np.concatenate([summary[name], own])
            np.savez(path, **summary)

        with np.load(once(self.store.folder / f"statistics-{key}.npz", write, _is_whole_archive)) as saved:
            self.summary: Summary = dict(saved)
        self.statistics = Statistics(*(self.summary[name] for name in NUMBERS))
        if len(empty := np.flatnonzero(np.isnan(self.statistics.mean))):
            cause = (
                f"{self.signature.channels[empty[0]]} is masked everywhere, throughout the training period"
            )
            raise DataError(cause, "Leave it out, or name files that hold values of it for that period.")
        self.training_mean = self.summary["maps"]
        """(space, state then diagnostic channel), with a leading axis if the frame has seasons.

        NaN where training had no value.
        """

    def _measured(self, rows: Indices, vary: Callable[[Floats, Floats], tuple[Floats, Floats]]) -> Summary:
        """Of the training `rows`, in this process.

        `vary` takes the deviations and the mean map of the states, and gives the `change_deviation` of the
        leading channels and the training mean.
        """
        self._announce("statistics", rows)
        store, weights = self.store, self.signature.grid.area_weights
        store.check(rows)
        averaging = statistics.Averaging.of(self.signature)
        states, maps = statistics.of_states(store.states, rows, weights, averaging)
        parts = states, statistics.of_states(store.forcing, rows, weights, averaging)[0]
        mean, deviation = np.concatenate([(part.mean, part.deviation()) for part in parts], axis=1)
        leading, maps = vary(states.deviation(), maps)
        change = np.concatenate([leading, deviation[len(leading) :]])
        return {"mean": mean, "deviation": deviation, "change_deviation": change, "maps": maps.astype(FLOAT)}

    def _announce(self, what: str, rows: Indices) -> None:
        if np.prod(self.store.states.shape) > _WORTH_A_WORD:
            console.print(f"Computing the {what} of {len(rows):,} training times")


def _is_whole_archive(path: Path) -> bool:
    """By ZIP's own checksums."""
    with suppress(Exception), zipfile.ZipFile(path) as archive:  # A damaged directory can raise anything.
        names = {f"{name}.npy" for name in ("mean", "deviation", "change_deviation", "maps")}
        if set(archive.namelist()) == names and archive.testzip() is None:
            return True
    console.print(f"{path} is damaged, and is made again")
    return False
