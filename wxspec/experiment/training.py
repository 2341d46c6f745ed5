"""Puts the training loop together for one run, and keeps what comes of it."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from operator import methodcaller
from typing import Any

from rich.console import Console

from wxspec import files
from wxspec.compiler.adapters import merged, trained_weights
from wxspec.compiler.compile import compile_model
from wxspec.compiler.model import Model
from wxspec.compiler.passes.split import split_model
from wxspec.errors import UserError
from wxspec.experiment.cautions import plugins_of, seen_by
from wxspec.experiment.folder import RunFolder
from wxspec.experiment.plan import Plan
from wxspec.experiment.provenance import describe_start, device_name, last_start_on
from wxspec.experiment.weights.warm_start import warm_start
from wxspec.kernels.allocator import keep_freed_memory
from wxspec.kernels.dispatch import dispatching
from wxspec.result import say
from wxspec.tasks.choice import task_of
from wxspec.train import signals
from wxspec.train.checkpoint import Checkpoint, Checkpoints
from wxspec.train.loader import Loader
from wxspec.train.logs.log import Row, log_checksum
from wxspec.train.logs.meter import Meter, Peak, sample_bytes
from wxspec.train.logs.progress import showing_progress
from wxspec.train.logs.sinks import SINKS, Sink
from wxspec.train.loop import Loop, Progress
from wxspec.train.losses.region import counted_points
from wxspec.train.optimizer import idle_patterns
from wxspec.train.planner import StepPlan
from wxspec.train.readying import Readying
from wxspec.train.trainer import seed_device


@dataclass
class Training:
    plan: Plan
    loader: Loader
    folder: RunFolder
    resumed: Checkpoint | None
    init_from: str | None
    console: Console

    def __post_init__(self) -> None:
        self.spec, self.samples, self.ranks = self.plan.spec, self.loader.samples, self.loader.ranks
        self.checkpoints = Checkpoints(self.folder.checkpoints_path)
        self.steps_done = self.resumed.step if self.resumed else 0
        self.say: Callable[[str], None] = partial(say, self.console)

    def run(self) -> StepPlan:
        """Ends with the weights in the folder. Returns the plan that it came to follow."""
        self._announce()
        keep_freed_memory()
        plan, loader = self.plan, self.loader
        given = self._build, loader.largest_pass, plan.count, self.say
        readying = Readying(plan.planner, plan.step, loader.schedule, self.ranks, *given)
        with ExitStack() as stack, plan.planner.precision.kernels():
            stop = stack.enter_context(signals.listening())
            # A call that was not tuned ahead takes the reference, so that all ranks and any resume agree.
            stack.enter_context(dispatching(choose=None))
            trainer = readying.trainer(self.ranks.on_first(self._earlier_start))
            self._announce_plan(readying.plan)
            peak = Peak.of(trainer.precision)
            start = describe_start(trainer, self.steps_done, peak) | readying.record()
            self.ranks.on_first(lambda: self._record_start(start))
            if not self.folder.spec_path.exists():
                fix = "Give every rank the same --out, on a file system that all nodes share."
                raise UserError(f"cannot see the files that rank 0 wrote to {self.folder}", fix)
            sinks, meter = self._open_sinks(stack), self._meter(peak)
            loop = Loop(
                trainer, loader, meter, self.checkpoints, self.folder.log_path, sinks, stop, self._track
            )
            progress = loop.run(self.resumed)
        self.ranks.on_first(lambda: self._keep(progress))
        return readying.plan

    def _announce(self) -> None:
        spec, ranks, plan, train = self.spec, self.ranks, self.plan, self.spec.train
        where = device_name(ranks.device) + (f" × {ranks.size} ({train.parallel})" if ranks.size > 1 else "")
        where += f", each sample on {train.space}" * (train.space > 1)
        data = f"{len(self.loader.training_starts):,} {'simulated ' * plan.source.simulated}training samples"
        self.say(f"{spec.name} ({spec.profile}): {plan.count.params:,} parameters, {data}, on {where}")
        if train.freeze or train.lora:
            self.say(f"{plan.count.params_trained:,} parameters train{', as LoRA' * bool(train.lora)}.")
            if not self.init_from and not self.resumed:
                self.say("The others keep their random first values, since there is no --init-from.")
        resuming = f"Resuming {self.folder} from step {self.steps_done}"
        self.say(resuming if self.resumed else f"Training into {self.folder}")
        if train.batch < ranks.share[1]:
            self.say(f"train.batch is {train.batch}, which leaves some of the {ranks.size} ranks idle.")
        if not len(self.loader.validation_starts):
            self.say("No sample fits the validation period, so the last weights are kept.")
        for pattern in idle_patterns(train.optimizer, dict(plan.outline.named_parameters())):
            self.say(f"The optimiser's group '{pattern}' matches no parameter.")

    def _announce_plan(self, plan: StepPlan) -> None:
        train = self.spec.train
        if plan.samples * self.ranks.share[1] < train.batch and not train.micro_batch:
            self.say(f"To fit in memory, the batch of {train.batch} goes in passes of {plan.samples}.")
        if plan.recomputed:
            self.say(f"Nodes that are recomputed to fit in memory: {len(plan.recomputed)}")

    def _earlier_start(self) -> dict[str, Any]:
        return last_start_on(self.ranks.device, self.folder.record["starts"] if self.resumed else [])

    def _build(self) -> Model:
        counted_points(self.spec, self.samples.signature, self.samples.static)  # There must be some.
        # On the CPU and from one seed, so that the first weights are the same on any ranks and devices.
        seed_device(self.spec.train.seed, self.ranks.device)
        model = self._new_model()
        if self.init_from and not self.resumed:
            self._warn_if_frozen(model, warm_start(model, self.init_from, self.say))
        return model

    def _warn_if_frozen(self, model: Model, new: list[str]) -> None:
        trained, adapted = trained_weights(model, self.spec)
        fixed = dict(model.named_parameters()).keys() - trained - {f"{name}.weight" for name in adapted}
        if stuck := [name for name in new if name in fixed]:
            self.say(f"  New in whole or in part, but frozen: {', '.join(stuck)}. See train.unfreeze.")

    def _new_model(self) -> Model:
        samples = self.samples
        return compile_model(
            self.spec, samples.signature, samples.statistics, training_mean=samples.training_mean
        )

    def _track(self, model: Model) -> Row:
        section, ranks = self.spec.scoring(self.loader.micro_batch), self.ranks
        if not section.track:
            return {}
        weights = model.state_dict()
        if sharded := {
            name: each.full_tensor() for name, each in weights.items() if hasattr(each, "full_tensor")
        }:
            # The ranks score different numbers of cases.
            model = split_model(self._new_model(), ranks.group).to(ranks.device).eval()
            model.load_state_dict(merged(weights | sharded, self.spec))
        score = methodcaller("score", ranks.share, ranks.gather_by_group)
        row = task_of(self.spec).track(model, self.samples, section, score)
        return {key: value if math.isfinite(value) else None for key, value in row.items()}

    def _record_start(self, start: dict[str, Any]) -> None:
        self.checkpoints.discard_after(self.steps_done)
        self.folder.freeze(self.spec, self.samples)
        self.folder.note_checksum(self.folder.log_path, None)
        record = self.folder.record if self.resumed else {"init_from": self.init_from, "starts": []}
        plugins = {"plugins": plugins_of(self.plan.outline)}
        self.folder.note(
            seed=self.spec.train.seed,
            params=self.plan.count.params,
            init_from=record["init_from"],
            starts=[*record["starts"], start | plugins],
            seen=record.get("seen")
            or seen_by(
                self.plan.source,
                self.samples.rows,
                record["init_from"],
                self.spec.train.objective.residual_of,
            ),
            **plugins,
        )

    def _open_sinks(self, stack: ExitStack) -> list[Sink]:
        names = dict.fromkeys(self.spec.train.sinks if self.ranks.is_first else ())
        sinks = [SINKS[name](self.folder.path, self.spec, self.steps_done) for name in names]
        sinks.append(showing_progress(self.console, self.loader.schedule.steps))
        return [stack.enter_context(sink) for sink in sinks]

    def _meter(self, peak: Peak) -> Meter:
        signature, ranks = self.samples.signature, self.ranks
        state_bytes = sample_bytes(signature, self.spec.task.sequence)
        flops = self.plan.count.flops_train * self.spec.train.members
        return Meter(state_bytes, flops, peak.flops_per_second * ranks.size, ranks.device)

    def _keep(self, progress: Progress) -> None:
        self.folder.drop_results()
        files.write_tensors(
            self.folder.weights_path, merged(self.checkpoints.at(progress.step).weights(), self.spec)
        )
        stopped_early = progress.step < self.loader.schedule.steps
        if stopped_early:
            self.say(f"Stopped early at step {progress.step}: {progress.stale} validations brought no gain.")
        result = {"steps": progress.step, "stopped_early": stopped_early}
        kept = {"kept_step": progress.best_step or progress.step, "validation_loss": progress.best_loss}
        log, end = self.folder.log_path, progress.step + 1
        self.folder.note_checksum(log, [end, log_checksum(log, end)])
        self.folder.note(result=result | kept)
