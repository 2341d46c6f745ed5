"""One run from its plan to its report, as each rank goes through it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from rich.console import Console

from wxspec.compiler.model import Model
from wxspec.compiler.passes.split import split_model
from wxspec.data.samples.samples import Samples
from wxspec.errors import DataError, RunError, UserError
from wxspec.experiment import claim
from wxspec.experiment.cautions import plugin_changes, with_cautions
from wxspec.experiment.folder import RunFolder
from wxspec.experiment.plan import Plan
from wxspec.experiment.results import outcome, report_from, write_report, write_scores
from wxspec.experiment.training import Training
from wxspec.experiment.weights.inherited import inherited
from wxspec.experiment.weights.residual import with_residual
from wxspec.inference.features import drawable_node
from wxspec.kernels.cpu.waiting import sharing_cores
from wxspec.result import say, warn
from wxspec.scoring.scorer import Scorer
from wxspec.scoring.scores import Scores
from wxspec.scoring.table import score_table
from wxspec.spec.signature import Statistics
from wxspec.tasks.choice import task_of
from wxspec.tasks.task import Device
from wxspec.train.checkpoint import Checkpoint, Checkpoints
from wxspec.train.distributed.ranks import Ranks
from wxspec.train.loader import Loader
from wxspec.train.logs.log import cut_log


@dataclass
class Job:
    plan: Plan
    folder: RunFolder
    init_from: str | None
    ranks: Ranks
    console: Console
    """Quiet on all ranks but the first."""

    def __post_init__(self) -> None:
        self.spec, self.task = self.plan.spec, task_of(self.plan.spec)
        self.ranks = self.ranks.splitting(self.spec.train.space)
        self.checkpoints = Checkpoints(self.folder.checkpoints_path)

    def say(self, text: str) -> None:
        say(self.console, text)

    @sharing_cores()
    def run(self) -> None:
        gpus = [self.ranks.device] if self.ranks.device.type == "cuda" else []
        with ExitStack() as held, self._explaining_faults(), torch.random.fork_rng(gpus):
            step = self.ranks.on_first(lambda: self._claim(held))
            resumed = None if step is None else self.checkpoints.at(step)
            samples = self._prepare()
            if resumed or self.ranks.on_first(lambda: claim.holds_training(self.folder)):
                if self.ranks.on_first(lambda: self.folder.record.get("init_from")):
                    samples.statistics = self.folder.statistics
            elif self.init_from and self.spec.train.statistics == "inherited":
                given = samples.statistics, self.spec, samples.signature, self.init_from
                samples.statistics = inherited(*given, self.say)
            if self.spec.train.objective.residual_of:
                samples.statistics = self._of_residual(samples, resumed is not None)
            loader = Loader(
                samples, self.plan.planner.objective, self.spec, self.ranks, self.plan.micro_batch
            )
            self._scorers(self.plan.outline, samples, "cpu")  # whose mistakes are best known before training
            if not self.ranks.on_first(lambda: self._is_trained(resumed, loader)):
                taken = Training(self.plan, loader, self.folder, resumed, self.init_from, self.console).run()
                self.plan = replace(self.plan, step=taken)
                self._score(samples)
            elif self.ranks.on_first(lambda: self._is_scored(samples)):
                self._show(Scores.read(self.folder.sums_path))
            else:
                self._score(samples)
            self.ranks.on_first(lambda: self._keep_climate(samples))
            say(self.console, *outcome(self.folder))

    def _keep_climate(self, samples: Samples) -> None:
        folder = self.folder
        if not (folder.climate_path.exists() and self._opens(lambda: folder.climate)):
            folder.write_climate(self.task.climate(samples, self.plan.outline))

    def _scorers(self, model: Model, samples: Samples, device: Device) -> list[Scorer]:
        """Of the validation period, if it can be scored, and of the test period."""
        section = self.spec.scoring(self.plan.micro_batch)
        for path in section.features:
            drawable_node(model, path)
        test = self.task.scorer([(model, samples)], section, "test", device)
        try:
            return [self.task.scorer([(model, samples)], section, "validation", device), test]
        except DataError:
            return [test]

    def _score(self, samples: Samples) -> None:
        """The weights as they were saved, with each rank taking a share of the cases."""
        folder, ranks = self.folder, self.ranks
        model = split_model(folder.model(), ranks.group).to(ranks.device)
        for scorer in self._scorers(model, samples, ranks.device):
            self.say(f"Scoring the {scorer.split} period")
            scores = scorer.score(ranks.share, ranks.gather_by_group)
            if ranks.is_first:
                scores = with_cautions(scores, scorer, [folder], validating=scorer.split == "validation")
                self._show(scores)
                if scorer.split == "test":
                    write_scores(folder, scores)
                else:
                    folder.write_scores(folder.validation_path, scores.to_json())
        drawn = type(self.task), scorer, scores, (folder, model)
        report_from(ranks, folder.report_path, lambda path: write_report(path, folder.name, *drawn))

    def _show(self, scores: Scores) -> None:
        say(self.console, score_table(scores))
        warn(scores.metadata.warnings, self.console.quiet)

    def _claim(self, held: ExitStack) -> int | None:
        """Locks the folder. Returns the step to resume from."""
        held.enter_context(self.folder.locked())
        claim.check_same_run(self.folder, self.plan, self.init_from, self.say)
        if claim.holds_training(self.folder):
            warn(plugin_changes(self.folder), self.console.quiet)
        checkpoint = self.checkpoints.newest_intact(self.say)
        if checkpoint:
            self.folder.check_log(checkpoint)
        return checkpoint.step if checkpoint else None

    def _prepare(self) -> Samples:
        if not self.ranks.is_first:
            self.ranks.any(False)  # rank 0 goes first, so that the others mostly find the store made
            return self.task.samples(self.plan.source, quiet=True)
        samples = self.task.samples(self.plan.source)
        claim.check_same_data(self.folder, samples)
        samples.store.warn()
        self.ranks.any(False)
        return samples

    def _of_residual(self, samples: Samples, is_resumed: bool) -> Statistics:
        """One rank measures it, and only once, since devices round differently."""
        frozen = RunFolder(Path(self.spec.train.objective.residual_of or "").expanduser())

        def measure() -> list[float]:
            known = (
                self.folder.statistics if is_resumed else with_residual(samples, frozen, self.ranks.device)
            )
            return known.change_deviation.tolist()

        return replace(samples.statistics, change_deviation=np.array(self.ranks.on_first(measure)))

    def _is_trained(self, resumed: Checkpoint | None, loader: Loader) -> bool:
        result = self.folder.record.get("result") if self.folder.weights_path.exists() else None
        if result and resumed and not self._opens(self.folder.weights, self.folder.log):
            result = None  # The checkpoint has the weights, and the log's last row.
        done = resumed.step if resumed else result["steps"] if result else 0
        if result and done == result["steps"] and (result["stopped_early"] or done == loader.schedule.steps):
            self.say(f"{self.folder} has already finished training, at step {done}.")
            if self.folder.log_path.exists():
                cut_log(self.folder.log_path, done + 1)  # an extension may have been begun and given up
            return True
        resumable = resumed is not None or not self.folder.weights_path.exists()
        claim.check_steps(self.folder, done, loader.schedule.steps, resumable)
        return False

    def _is_scored(self, samples: Samples) -> bool:
        """Whether a trained run's results are those that are asked for. If not, they are cleared away."""
        folder = self.folder
        if folder.report_path.exists() and folder.spec.evaluate == self.spec.evaluate:
            results = folder.scores, folder.validation_scores, partial(Scores.read, folder.sums_path)
            if folder.scores_path.exists() and self._opens(lambda: folder.statistics, *results):
                return True
        for change in plugin_changes(folder):
            raise UserError(
                change.rstrip("."),
                "Restore it, or use `wxspec evaluate`, which keeps scores apart.",
            )
        self.folder.drop_results()
        self.folder.freeze(self.spec, samples)
        return False

    def _opens(self, *readers: Callable[[], object]) -> bool:
        try:
            for read in readers:
                read()
        except UserError as error:
            self.say(f"{error.cause}. It is made again.")
            return False
        return True

    @contextmanager
    def _explaining_faults(self) -> Iterator[None]:
        try:
            yield
        except torch.OutOfMemoryError as error:
            fix = "Lower train.micro_batch or evaluate.batch, or set train.memory_budget or train.space."
            raise RunError(f"{error}\n  {self.checkpoints.fallback()} {fix}") from None
        except OSError as error:
            cause = f"cannot read or write {error.filename or self.folder}: {error.strerror or error}"
            raise RunError(f"{cause}\n  {self.checkpoints.fallback()}") from None
