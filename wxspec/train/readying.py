"""From a plan to a trainer that is known to take a step here: tuned, compiled, and with room for a pass."""

import gc
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from wxspec.compiler.cost.count import ModelCount
from wxspec.compiler.cost.recomputation import recompute, work_by_node
from wxspec.compiler.model import Model
from wxspec.compiler.passes.regions import LEAST_SHARE, compile_regions, use_own_cache, why_not_compile
from wxspec.compiler.passes.split import split_model
from wxspec.errors import RunError
from wxspec.kernels import tuning
from wxspec.kernels.cpu.playback import record_on_cpu
from wxspec.kernels.dispatch import TUNED, kind_of
from wxspec.train.distributed.ranks import Ranks
from wxspec.train.planner import Planner, StepPlan
from wxspec.train.replay import CudaGraphs, Record, should_replay
from wxspec.train.schedule import Schedule
from wxspec.train.trainer import MicroBatch, Trainer

_FLOPS_WORTH_COMPILING, _SECONDS_WORTH_COMPILING = 2e14, 600
"""Of one rank: half an hour of a CPU at 100 GFLOP/s, and a GPU's estimated time. Compiling takes minutes."""
_TIGHTER = 0.7
"""Of a pass's memory, after it has run out."""
_OUT_OF_MEMORY = "out of memory"


@dataclass
class Readying:
    planner: Planner
    plan: StepPlan
    schedule: Schedule
    ranks: Ranks
    build: Callable[[], Model]
    """Makes the model on the CPU, the same each time."""
    first_pass: Callable[[int], MicroBatch]
    """Given the size of passes: the largest that this rank will take, with the longest rollout."""
    count: ModelCount
    say: Callable[[str], None]

    def __post_init__(self) -> None:
        self.spec, self.is_tuned = self.planner.spec, kind_of(self.ranks.device) == TUNED
        self.tightened_to: float | None = None

    def trainer(self, earlier: dict[str, Any]) -> Trainer:
        """`earlier` is what `record` gave when the run last started on such a device, or is empty."""
        model, self.tightened_to = self._model(), earlier.get("memory_limit")
        if self.is_tuned:
            self._tune(model, earlier.get("kernels", []))
        if self.is_tuned or self.tightened_to:  # The back ends that were chosen may keep more, or less.
            self.plan = self.planner.plan(self.tightened_to)
        compiles = self._compiles()
        # Only CUDA can record what compiled code does.
        replays = (self.is_tuned or not compiles) and should_replay(
            self.planner, self.plan, self.ranks.joined
        )
        while True:
            trainer = self._trainer(model, compiles, replays)
            if not (failure := self._rehearse(trainer, compiles or replays)):
                return trainer
            if failure == _OUT_OF_MEMORY and not replays:
                self._tighten()
            else:
                recordings = "CUDA graphs" if self.is_tuned else "replays"
                what = f"{recordings}, which fail" if replays else "torch.compile, which fails"
                self.say(f"Warning: training without {what} here. {failure}")
                compiles, replays = compiles and replays, False
            del trainer, model
            gc.collect()
            torch.cuda.empty_cache()
            model = self._model()

    def _model(self) -> Model:
        return split_model(self.build(), self.ranks.group)

    def record(self) -> dict[str, Any]:
        return {
            "micro_batch": self.plan.samples,
            "recomputed": self.plan.recomputed,
            "planned_memory_bytes": self.planner.machine.with_process(self.plan.memory_bytes),
            "memory_limit": self.tightened_to,
            "kernels": tuning.listed_choices() if self.is_tuned else [],
        }

    def _tune(self, model: Model, earlier: list[dict[str, Any]]) -> None:
        def choices() -> list[dict[str, Any]]:
            tuning.adopt(earlier)
            planner = self.planner.for_rank(self.ranks.group.rank)
            tables = {id(table): model.get_buffer(name) for name, table in planner.outline.named_buffers()}
            calls = planner.kernel_calls(self.plan.samples)
            tuning.tune(calls, tables, self.ranks.device, lambda text: self.say(f"Warning: {text}"))
            return tuning.listed_choices()

        if self.spec.train.optimize:
            use_own_cache()
            self.say("Checking and timing the kernels' back ends. Later runs find the choice in the cache.")
            # The parts of a sample differ in size, so each rank of the first group tunes for its own.
            for found in reversed(self.ranks.gather([] if self.ranks.share[0] else choices())):
                tuning.adopt(found)

    def _compiles(self) -> bool:
        train = self.spec.train
        samples = self.schedule.steps * train.batch / self.ranks.share[1]
        if self.is_tuned:
            is_long = samples * self.planner.seconds_for_a_sample(self.plan) >= _SECONDS_WORTH_COMPILING
        else:
            is_long = samples * train.members * self.count.flops_train / train.space >= _FLOPS_WORTH_COMPILING
        if not train.optimize or not (is_long if train.compile == "auto" else train.compile):
            return False
        obstacle = why_not_compile(self.ranks.device)
        if self.ranks.any(obstacle is not None)[0]:
            self.say(f"Warning: training without torch.compile, which fails here. {obstacle or ''}")
            return False
        self.say("Compiling before the first step. Later runs find the code in the cache.")
        return True

    def _trainer(self, model: Model, compiles: bool, replays: bool) -> Trainer:
        objective = type(self.planner.objective)(self.planner.prepared(model), self.spec)
        recompute(model, self.plan.recomputed)
        record: Record | None = (CudaGraphs() if self.is_tuned else record_on_cpu) if replays else None
        trainer = Trainer(objective, self.spec, self.schedule, self.ranks, compiles, record)
        if compiles and self.is_tuned:
            with self.planner.as_planned():
                work, _ = work_by_node(self.planner.outline, self.planner.forward(self.plan.samples))
            compile_regions(model, work, LEAST_SHARE[TUNED])
            for part in (*model.ends, trainer.objective.loss):  # passes over the whole grid, with no product
                part.compile(dynamic=False)
        elif compiles:
            compile_regions(model, self.count.flops_by_node)
        return trainer

    def _rehearse(self, trainer: Trainer, can_do_without: bool) -> str | None:
        """Why it failed on some rank, if it did."""
        work, failure = self.first_pass(self.plan.samples), None
        try:
            trainer.rehearse(work)
        except Exception as error:  # Compilers have many kinds. One that is not theirs will come again.
            is_full = isinstance(error, torch.OutOfMemoryError) or "can't allocate memory" in str(error)
            # The other ranks of a sample may be waiting in an exchange, and cannot be asked to try again.
            if isinstance(error, RunError) or not (is_full or can_do_without) or self.spec.train.space > 1:
                raise
            failure = _OUT_OF_MEMORY if is_full else str(error).strip().partition("\n")[0] or repr(error)
        if trainer.parallel.shards > 1:  # The others may be waiting for the weights of a rank that failed.
            self.ranks.meet_soon()
        return next(filter(None, self.ranks.gather(failure)), None)

    def _tighten(self) -> None:
        before = self.plan
        self.tightened_to = before.state_bytes + _TIGHTER * before.pass_bytes
        self.plan = self.planner.plan(self.tightened_to)
        if self.plan.memory_bytes >= before.memory_bytes:
            fix = "Lower train.micro_batch or the model's size, or see that nothing else uses the device."
            raise RunError(f"the first step runs out of memory, and no plan is leaner\n  {fix}")
        self.say("The first step ran out of memory, so it is planned tighter.")
