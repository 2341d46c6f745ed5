"""The passes of each step and of a validation, read ahead of their use."""

import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import groupby, tee

import torch

from wxspec.batch import Batch
from wxspec.blocks.draws import member_keys, stream_of
from wxspec.compiler.sources import share_of
from wxspec.data.samples.prefetch import prefetched
from wxspec.data.samples.samples import Samples
from wxspec.scoring.starts import split_starts
from wxspec.scoring.truth import rows_at
from wxspec.spec.spec import Spec
from wxspec.sphere.domain import Indices
from wxspec.train.distributed.ranks import Ranks
from wxspec.train.objective import Horizon, Objective
from wxspec.train.schedule import Schedule, share_out
from wxspec.train.trainer import MicroBatch


class Loader:
    def __init__(
        self, samples: Samples, objective: Objective, spec: Spec, ranks: Ranks, micro_batch: int
    ) -> None:
        self.samples, self.objective, self.ranks, self.micro_batch = samples, objective, ranks, micro_batch
        # Starts that allow the longest rollout, so that the samples stay the same as it grows.
        self.horizon = objective.horizon(spec.train.rollout)
        self.training_starts = samples.starts("train", self.horizon.window)
        if not len(self.training_starts):
            held = f"no unbroken stretch of the {len(samples.rows('train')):,} training states is so long"
            raise spec.too_long(samples.signature.step_hours, held)
        self.validation_starts = samples.starts("validation", self.horizon.window)
        if spec.evaluate.every:
            validated = split_starts(samples, "validation", self.horizon.window, spec.evaluate.every)
            self.validation_starts = rows_at(samples, validated)
        self.schedule = Schedule(spec.train, len(self.training_starts))
        self.share = share_of(samples.signature, ranks.group)
        self.seed, self.seconds_waited = spec.train.seed, 0.0
        """For data, in all."""

    def training(self, steps: range) -> Generator[MicroBatch, None, None]:
        """The passes of all these steps in one stream. `one_step` takes it apart."""
        for calls, stage in groupby(steps, self.schedule.calls):
            rows = ((step, self.training_starts[self.schedule.samples(step)]) for step in stage)
            yield from self._read(rows, self.objective.horizon(calls))

    def largest_pass(self, micro_batch: int) -> MicroBatch:
        """With the longest rollout. Passes are of this size from now on."""
        self.micro_batch = micro_batch
        rows = self.training_starts[self.schedule.samples(1)]
        with closing(self._read([(1, rows)], self.horizon)) as passes:
            return next(passes)

    def validation(self) -> Iterator[MicroBatch]:
        """With the same noise each time, so that only the weights change the loss."""
        return self._read([(0, self.validation_starts)], self.horizon)

    def _read(
        self, steps: Iterable[tuple[int, Indices]], horizon: Horizon
    ) -> Generator[MicroBatch, None, None]:
        shares = ((step, share_out(rows, *self.ranks.share, self.micro_batch)) for step, rows in steps)
        passes, ahead = tee((one, step, one is share[-1]) for step, share in shares for one in share)
        row_lists = (one.rows for one, *_ in ahead)
        batches = prefetched(self.samples, row_lists, horizon.window, self.ranks.device, self.share)
        with closing(batches):
            for one, step, is_last in passes:
                asked = time.perf_counter()
                batch = next(batches)
                self.seconds_waited += time.perf_counter() - asked
                own = self.objective.at_step(horizon, step)
                yield MicroBatch(self._keyed(batch, step, one.rows), own, one.counts, is_last)

    def _keyed(self, batch: Batch, step: int, rows: Indices) -> Batch:
        """By rows and not by times, which the scenarios of an emulator share."""
        if not self.objective.takes_key:
            return batch
        stream, members = stream_of("training", self.seed, step), range(self.objective.members)
        key = member_keys(stream, torch.tensor(rows), members)
        key = key.pin_memory() if batch.time.is_cuda else key
        return replace(batch, key=key.to(batch.time.device, non_blocking=True))


def one_step(stream: Iterator[MicroBatch]) -> Iterator[MicroBatch]:
    for work in stream:
        yield work
        if work.is_last:
            return
