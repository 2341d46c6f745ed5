"""The one planner: the size of a pass and the nodes to recompute, from passes traced on the meta device."""

import copy
import math
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate

import torch
from torch import Tensor

from wxspec.compiler.adapters import adapt
from wxspec.compiler.cost.recomputation import recompute, worth_recomputing
from wxspec.compiler.cost.tracing import Operation, StepTrace
from wxspec.compiler.model import Model
from wxspec.compiler.passes.exchange import Group
from wxspec.compiler.passes.split import check_split, split_model
from wxspec.data.samples.prefetch import AHEAD
from wxspec.errors import SpecError, UserError
from wxspec.kernels.dispatch import Form, dispatching, kind_of
from wxspec.kernels.tuning import Call, recording
from wxspec.spec.spec import Spec
from wxspec.train.cards import Efficiency
from wxspec.train.distributed.cluster import check_space
from wxspec.train.distributed.parallel import gathered_bytes, shard_count
from wxspec.train.machine import Machine
from wxspec.train.objective import Objective

ALLOCATOR_SLACK = 1.6
"""Bytes that the CPU takes for each byte of small activations. Fitted to benchmarks/memory.py."""
_MOST_IN_SPACE = 256


@dataclass(frozen=True)
class StepPlan:
    """How one rank takes a step. All bytes and times are estimates."""

    samples: int
    """In one pass."""
    recomputed: list[str]
    """The paths of the nodes that the planner recomputes, besides those that the spec does."""
    state_bytes: int
    """Weights, gradients, the optimiser's moments and tables."""
    pass_bytes: int
    """Activations at their peak, and the batches that are read ahead."""
    limit: float
    operations: list[Operation] = field(repr=False)
    """Of one pass."""
    received_bytes: int = 0
    """From the ranks that share its samples, in one pass."""

    @property
    def memory_bytes(self) -> int:
        return self.state_bytes + self.pass_bytes

    @property
    def fits(self) -> bool:
        return self.memory_bytes <= self.limit


def update_operation(weight_bytes: int) -> Operation:
    """Adam reads a weight, its gradient and two moments, and writes three of them."""
    return Operation("update", 0, 7 * weight_bytes, False)


class Planner:
    def __init__(self, objective: Objective, spec: Spec, machine: Machine, rank: int = 0) -> None:
        """The objective's model is on the meta device. Where samples are split, the outline is the part of
        one `rank`. All follow the plan of the first, whose part is the largest.
        """
        self.spec, self.machine, self._whole = spec, machine, objective.to("meta")
        self.precision, self.horizon = machine.precision(spec), objective.horizon(spec.train.rollout)
        self._unused, self.group = objective.model.unused_parameters(), Group(rank, spec.train.space)
        outline = self.prepared(objective.model)
        if self.group.count > 1:
            self._check_split()
            outline = split_model(copy.deepcopy(outline), self.group)
            objective = type(objective)(outline, spec).to("meta")
        self.objective, self.outline = objective, outline
        self.share = -(-spec.train.batch * self.group.count // machine.ranks)
        """The samples of one rank in a step."""
        self.shards = shard_count(spec, machine.ranks, machine.ranks_on_node)
        trained, frozen = (
            sum(each.nbytes for each in outline.parameters() if each.requires_grad == trains) // self.shards
            for trains in (True, False)
        )
        self.weight_bytes = trained
        # Four with the gradients and two moments. The best weights are on the host, and DDP has its buckets.
        copies = 4 + bool(spec.train.average) + (machine.device.type == "cpu")
        copies += machine.ranks > 1 and self.shards == 1
        self.state_bytes = copies * trained + frozen + sum(each.nbytes for each in self.objective.buffers())
        if self.shards > 1:
            self.state_bytes += gathered_bytes(outline, self.precision.dtype)

    def _check_split(self) -> None:
        try:
            check_split(self._whole.model.signature.grid, self.group.count)
            check_space(self.group.count, self.machine.ranks)
        except UserError as error:
            raise SpecError(error.cause, error.fix, self.spec.place("train", "space")) from None

    def for_rank(self, rank: int) -> "Planner":
        """Among those that share a sample."""
        return Planner(self._whole, self.spec, self.machine, rank) if rank else self

    def space_that_fits(self, plan: StepPlan) -> int | None:
        """For a plan that does not fit: a power of two of ranks for a sample, with which it was found to."""
        ranks, grid = self.group.count, self._whole.model.signature.grid
        most, planner = grid.shape[0], self
        while not plan.fits:
            # Tables shrink too, so this many may be enough, and fewer cannot be.
            tables = sum(each.nbytes for each in planner.objective.buffers())
            if (room := plan.limit - plan.state_bytes + tables) <= 0:
                return None
            needed = ranks * (plan.pass_bytes + tables) / room
            if (ranks := 2 ** math.ceil(math.log2(needed))) > min(most, _MOST_IN_SPACE):
                return None
            spec = replace(self.spec, train=self.spec.train.model_copy(update={"space": ranks}))
            planner = Planner(
                self._whole, spec, replace(self.machine, ranks=math.lcm(ranks, self.machine.ranks))
            )
            plan = planner.traced(plan.samples, plan.recomputed, plan.limit)
        return ranks

    def prepared(self, model: Model) -> Model:
        """Decides which weights train, for the outline and the real model alike."""
        adapt(model, self.spec, self._unused)
        return model

    def plan(self, limit: float | None = None) -> StepPlan:
        """Within `train.memory_budget` and `limit`, by default the device's. If none fits, the leanest.

        Smaller passes cost no FLOPs, so where their size is free they come before recomputation.
        """
        train = self.spec.train
        limit = min(self.machine.usable_bytes if limit is None else limit, train.memory_budget or torch.inf)
        largest = self.traced(min(self.share, train.micro_batch or self.share), [], limit)
        if largest.fits:
            return largest
        least = largest if train.micro_batch or largest.samples == 1 else self.traced(1, [], limit)
        return self._between(least, largest) if least.fits else self._recomputing(least)

    def _between(self, least: StepPlan, most: StepPlan) -> StepPlan:
        while not most.fits:
            passes = -(-self.share // _fitting(least, most))
            most = self.traced(-(-self.share // passes), least.recomputed, least.limit)
        return most

    def _recomputing(self, plain: StepPlan) -> StepPlan:
        """As few as fit."""
        with self.as_planned():
            freed = worth_recomputing(self.outline, self.forward(plain.samples))
        order, plans = list(freed), {0: plain}

        def fits_with(count: int) -> bool:
            if count not in plans:
                plans[count] = self.traced(plain.samples, order[:count], plain.limit)
            return plans[count].fits

        # Fewer cannot free enough, and these mostly do. Each try takes seconds for a large model.
        fewest = bisect_left(
            [0, *accumulate(freed.values())], plain.memory_bytes - plain.limit, hi=len(order)
        )
        if fits_with(fewest):
            return plans[fewest]
        if fits_with(len(order)):
            return plans[bisect_left(range(len(order)), True, lo=fewest, key=fits_with)]
        return min(plans.values(), key=lambda plan: plan.memory_bytes)

    @contextmanager
    def as_planned(self) -> Iterator[None]:
        """The outline takes the back ends and the precision of the machine."""
        self.objective.train()
        with (
            dispatching(device=kind_of(self.machine.device)),
            self.outline.policy.using(self.precision.dtype),
        ):
            yield

    def forward(self, samples: int) -> Callable[[], Tensor]:
        return partial(self.objective, self.objective.example_batch(samples, self.horizon), self.horizon)

    def kernel_calls(self, samples: int) -> dict[Form, Call]:
        """Of training, validation and scoring. Some blocks take another form for a single sample."""
        with recording() as calls:
            for forward in map(self.forward, {1, samples}):
                with self.as_planned():
                    forward()
                    self.objective.eval()
                    for dtype in {self.precision.dtype, torch.float32}:
                        with torch.no_grad(), self.outline.policy.using(dtype):
                            forward()
        return calls

    def traced(self, samples: int, recomputed: list[str], limit: float = torch.inf) -> StepPlan:
        for weight in self.outline.parameters():  # as in any pass of a step but its first
            weight.grad = torch.empty_like(weight) if weight.requires_grad else None
        recompute(self.outline, recomputed)
        slack = ALLOCATOR_SLACK if self.machine.device.type == "cpu" else 1.0
        batch, self.group.bytes_received = self.objective.example_batch(samples, self.horizon), 0
        with self.as_planned(), StepTrace(slack) as trace:
            if (loss := self.objective(batch, self.horizon)).requires_grad:
                loss.backward()
        recompute(self.outline, recomputed, False)
        self.outline.zero_grad()
        assert batch.target is not None
        read = (1 + AHEAD) * (batch.state.nbytes + batch.forcing.nbytes + batch.target.nbytes)
        pass_bytes = trace.peak + read + batch.static.nbytes
        traced = trace.operations, self.group.bytes_received
        return StepPlan(samples, recomputed, self.state_bytes, pass_bytes, limit, *traced)

    def seconds_for_a_sample(self, plan: StepPlan) -> float:
        """Forward and backward through the whole rollout, with its share of the optimiser's step."""
        card, precision = self.machine.card, self.precision.name
        update = card.seconds([update_operation(self.weight_bytes)], precision, Efficiency())
        return card.seconds(plan.operations, precision, Efficiency()) / plan.samples + update / self.share

    def waits_for_host(self, plan: StepPlan) -> bool:
        timed = plan.operations, self.precision.name, Efficiency()
        return self.machine.card.device_seconds(*timed) < self.machine.card.seconds(*timed)

    def refusal(self, plan: StepPlan) -> SpecError:
        """For a plan that does not fit."""
        is_budget = plan.limit == self.spec.train.memory_budget
        limit = f"train.memory_budget is {_gigabytes(plan.limit)}"
        limit = limit if is_budget else f"a plan may take {_gigabytes(plan.limit)} of this device"
        cause = (
            f"training needs about {_gigabytes(plan.memory_bytes)} of memory, and {limit}: "
            f"{_gigabytes(plan.state_bytes)} for the weights and the optimiser, and "
            f"{_gigabytes(plan.pass_bytes)} for a pass of {plan.samples} sample{'s' * (plan.samples > 1)}"
            + ", even with recomputation"
            * bool(plan.recomputed)
        )
        if plan.samples > 1 and (least := self.traced(1, plan.recomputed, plan.limit)).fits:
            fix = f"Lower train.micro_batch to {_fitting(least, plan)}, or leave it out."
        else:
            fix = f"To fit, {', or '.join(self._remedies(plan, is_budget))}."
        return SpecError(cause, fix, self.spec.place("model"))

    def _remedies(self, plan: StepPlan, is_budget: bool) -> Iterator[str]:
        if is_budget:
            yield "raise the budget"
        if space := self.space_that_fits(plan):
            yield f"split each sample with --devices {space} --set train.space={space}"
        yield "make the model's width or its grid smaller, with --set or --profile"
        if plan.state_bytes < plan.limit and self.spec.train.rollout > 1:
            yield "set train.recompute_calls or train.rollout_gradients"
            yield "shorten train.rollout"
        if plan.state_bytes > plan.limit / 2:
            yield "shard it over more GPUs with --devices and train.parallel=fsdp"


def _fitting(least: StepPlan, most: StepPlan) -> int:
    """The samples that fit, on the line between a plan that does and one that does not."""
    share = (least.limit - least.memory_bytes) / (most.memory_bytes - least.memory_bytes)
    return least.samples + int(share * (most.samples - least.samples))


def _gigabytes(size: float) -> str:
    return f"{size / 1e9:,.{1 if size >= 1e9 else 3}f} GB"
