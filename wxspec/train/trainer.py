"""A model in training: one step, one validation, and the tensors that a checkpoint holds."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import torch
from torch import Tensor

from wxspec.batch import Batch
from wxspec.kernels.dispatch import kind_of
from wxspec.spec.spec import Spec
from wxspec.train.distributed.parallel import Parallel
from wxspec.train.distributed.ranks import Ranks
from wxspec.train.distributed.shards import Part, prefixed
from wxspec.train.objective import Horizon, Objective
from wxspec.train.precision import Precision
from wxspec.train.replay import Record, Replayed, leaving_no_trace
from wxspec.train.schedule import Schedule
from wxspec.train.update import EMA, Update


@dataclass(frozen=True)
class MicroBatch:
    """One pass of one rank, with its samples read."""

    batch: Batch
    horizon: Horizon
    counts: bool
    is_last: bool


class Trainer:
    """Trains the weights that require a gradient. DDP needs each of them to get one."""

    def __init__(
        self,
        objective: Objective,
        spec: Spec,
        schedule: Schedule,
        ranks: Ranks,
        compiles: bool = False,
        record: Record | None = None,
    ) -> None:
        self.objective, model = objective.train(), objective.model
        self.model, self.section, self.schedule, self.ranks = model, spec.train, schedule, ranks
        self.precision = Precision.choose(spec, ranks.device)
        self.compiles = compiles
        self.replayed = Replayed(self.objective, record, ranks.size / spec.train.batch) if record else None
        self.parallel = Parallel(self.replayed or self.objective, model, spec, ranks, self.precision.dtype)
        # Only now, since FSDP replaces the parameters.
        parameters = {name: weights for name, weights in model.named_parameters() if weights.requires_grad}
        self.update = Update(spec.train, parameters, ranks, ranks.size // self.parallel.shards)
        self.average = EMA(parameters, spec.train.average)
        self.best: dict[str, Part] = {}

    @property
    def form(self) -> dict[str, bool]:
        """How it takes its passes, for a run's record."""
        replays, is_cpu = self.replayed is not None, kind_of(self.ranks.device) == "cpu"
        return {"compiled": self.compiles, "replayed": replays, "cuda_graphs": replays and not is_cpu}

    def step(self, step: int, passes: Iterable[MicroBatch]) -> Tensor:
        """Returns what `Update.apply` does."""
        report = self.update.apply(self.backward(step, passes), self.schedule.rate(step))
        self.average.update(step)
        return report

    def backward(self, step: int, passes: Iterable[MicroBatch]) -> Tensor:
        """Accumulates the gradient of one step. Returns this rank's share of the loss."""
        seed_device(self.schedule.noise_seed(step, self.ranks.share[0]), self.ranks.device)
        total = torch.zeros((), device=self.ranks.device)
        for work in passes:
            with self.parallel.accumulating(not work.is_last):
                loss = self._loss(work) / self.section.batch
                # The ranks' gradients are averaged, and these are terms of a sum.
                loss.backward(self.update.scale * self.ranks.size)
            total += loss.detach()
        return total

    def rehearse(self, work: MicroBatch) -> None:
        """A pass as it would follow another in a step, which changes nothing."""
        with leaving_no_trace(self.model, self.ranks.device), self.parallel.accumulating(True):
            for weights in self.update.parameters.values():
                weights.grad = torch.zeros_like(weights)
            self._loss(work).backward()
        if self.ranks.device.type == "cuda":  # Only then do its faults show, or a rank that is missing.
            torch.cuda.synchronize(self.ranks.device)
        self.model.zero_grad()

    def summed_loss(self, passes: Iterable[MicroBatch]) -> float:
        """Over the samples of all ranks. For use within `evaluating`."""
        total = torch.zeros((), dtype=torch.float64, device=self.ranks.device)
        for work in passes:
            total += self._loss(work)
        self.parallel.release()
        return self.ranks.sum(total).item()

    def _loss(self, work: MicroBatch) -> Tensor:
        with self.model.policy.using(self.precision.dtype):
            loss = self.parallel.module(work.batch, work.horizon)
        return loss if work.counts else loss * 0

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """The model as it would be kept: averaged, and without dropout."""
        self.parallel.share_buffers()
        self.model.eval()
        with torch.no_grad(), self.average.applied(), self.uncompiled():
            yield
        self.model.train()

    @contextmanager
    def uncompiled(self) -> Iterator[None]:
        """A few passes do not repay another compilation, and neither that nor a replay calls hooks."""
        with (
            torch.compiler.set_stance("force_eager") if self.compiles else nullcontext(),
            self.replayed.paused() if self.replayed else nullcontext(),
        ):
            yield

    def keep_as_best(self) -> None:
        self.best = {name: part.copy("cpu") for name, part in self._weights().items()}

    def _weights(self) -> dict[str, Part]:
        return {name: Part.of(value) for name, value in self.model.state_dict().items()}

    def state(self) -> dict[str, Part]:
        """Live tensors: a checkpoint is written from them and read into them."""
        return (
            prefixed("model", self._weights())
            | prefixed("average", self.average.parts)
            | prefixed("best", self.best)
            | prefixed("optimizer", self.update.state())
        )


def seed_device(seed: int, device: torch.device) -> None:
    """`torch.manual_seed` visits every kind of accelerator, which is slow for something done at each step."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)
