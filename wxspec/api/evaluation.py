"""`wxspec.evaluate`: scores runs again, or a forecast file that any system wrote."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any

from wxspec.checksums import digest
from wxspec.data.samples.choice import opened
from wxspec.data.samples.samples import Samples
from wxspec.data.samples.timeline_samples import TimelineSamples
from wxspec.data.timeline import SPLITS
from wxspec.data.timeline_source import TimelineSource
from wxspec.errors import DataError, UserError, suggest
from wxspec.experiment.cautions import plugin_changes, plugins_of, with_cautions
from wxspec.experiment.folder import RunFolder
from wxspec.experiment.request import Data, PathLike, as_paths, path_list
from wxspec.experiment.results import report_from, write_report, write_scores
from wxspec.experiment.trained import Duration, loaded_on, require_alike
from wxspec.inference.features import drawable_node
from wxspec.inference.forecast_file import ForecastFile
from wxspec.inference.plausible import check_inputs
from wxspec.kernels.cpu.waiting import sharing_cores
from wxspec.outputs import saving
from wxspec.result import Result, warn
from wxspec.scoring.forecast_scorer import ForecastScorer
from wxspec.scoring.matching import matched, truth_section, usable_leads
from wxspec.scoring.scorer import Scorer
from wxspec.scoring.scores import all_rows
from wxspec.scoring.table import score_table
from wxspec.spec import syntax
from wxspec.spec.sections.area import Area
from wxspec.spec.sections.evaluate import USUAL_HORIZON, EvaluateSection
from wxspec.spec.validate import validate
from wxspec.spec.variables import shipped_table
from wxspec.tasks.choice import task_of
from wxspec.tasks.forecasting import Forecasting
from wxspec.tasks.options import ENSEMBLE, changed, lead_times, period
from wxspec.tasks.task import Task
from wxspec.train.distributed.ranks import Ranks
from wxspec.train.distributed.watch import launched

_KEYS = {flag: flag for flag in ("every", "rim", "point", "features")} | {
    flag: f"{flag}s" for flag in ("metric", "region", "threshold")
}
"""The key of `evaluate` that each flag sets."""
_OF_THE_REPORT = ("point", "features")


def evaluate(
    runs: PathLike | Sequence[PathLike],
    data: Data = None,
    out: PathLike | None = None,
    *,
    forecast: PathLike | None = None,
    split: str = "test",
    climatology: str | None = None,
    lead: Duration | None = None,
    step: Duration | None = None,
    every: Duration | None = None,
    metrics: Sequence[str] | None = None,
    regions: Sequence[str | Mapping[str, Any]] | None = None,
    rim: int | None = None,
    thresholds: Mapping[str, Sequence[float | str]] | Sequence[str] | None = None,
    masked: Sequence[str] = (),
    members: int | None = None,
    noise: float | None = None,
    dropout: bool = False,
    seed: int | None = None,
    point: Sequence[float | str] | None = None,
    features: Sequence[str] | None = None,
    distributed: bool = False,
    space: int = 1,
) -> Result:
    """Scores a run, several as one ensemble, or a forecast file, and writes the scores and a report.

    The arguments are `wxspec evaluate`'s. What it returns can be given to `compare`. If `distributed`, all
    ranks of a launcher make this call, and each gets the result. `space` of them share each sample.
    """
    paths = path_list(runs, "run or forecast")
    is_file = len(paths) == 1 and not forecast and _is_file(paths[0])
    if split not in SPLITS:
        raise UserError(f"'{split}' is not a split", suggest(split, SPLITS))
    if forecast and len(paths) > 1:
        raise UserError("--forecast is scored on one run's data", "Name a single run.")
    if space < 1 or (space > 1 and (is_file or forecast)):
        raise UserError(f"--space is {space}", "Leave it out, or give 1 or more for a run's own model.")
    if climatology and not is_file:
        raise UserError("a run's climatology is that of its training period", "Leave out --climatology.")
    if masked and not is_file:
        raise UserError("a run's masks are those of its data.missing", "Leave out --mask.")
    options: dict[str, Any] = {
        "lead": lead,
        "step": step,
        "every": every,
        "metric": metrics or None,
        "region": list(map(_region, regions)) if regions else None,
        "rim": rim,
        "threshold": _thresholds(thresholds) if thresholds else None,
    }
    options |= {"members": members, "noise": noise, "dropout": dropout or None, "seed": seed}
    options |= {"point": point, "features": features or None}
    with launched(distributed) as ranks, sharing_cores():
        ranks = ranks.splitting(space)
        asked = _Evaluation(
            as_paths(data), split, options, None if out is None else Path(out).expanduser(), ranks
        )
        if (
            len(
                set(
                    ranks.gather(
                        repr([paths, forecast, asked.data, split, climatology, masked, options, out])
                    )
                )
            )
            > 1
        ):
            raise UserError("the ranks are asked for different scores", "Give all the same arguments.")
        if is_file:
            return asked.of_file(paths[0], climatology, masked)
        if forecast:
            return asked.of_file_like(Path(forecast).expanduser(), RunFolder(paths[0]))
        return asked.of_runs(paths)


def _region(given: str | Mapping[str, Any]) -> str | Area:
    """A name, or an area's keys as a mapping or in YAML."""
    if isinstance(given, str) and ":" not in given:
        return given
    if isinstance(given, str):
        tree = syntax.parse(given if given.lstrip().startswith("{") else f"{{{given}}}", "--region", False)
    else:
        tree = syntax.from_python(given)
    return validate(Area, tree, "the region")


def _thresholds(given: Mapping[str, Any] | Sequence[str]) -> dict[str, list[Any]]:
    if isinstance(given, Mapping):
        return {name: [each] if isinstance(each, str | Real) else [*each] for name, each in given.items()}
    found: dict[str, list[Any]] = {}
    for text in [given] if isinstance(given, str) else given:
        name, equals, values = text.partition("=")
        if not equals:
            fix = "Write it like t2m=273.15, t2m=273.15,303.15 or msl=climatology-500."
            raise UserError(f"--threshold {text} has no variable and value", fix)
        found.setdefault(name.strip(), []).extend(values.split(","))
    return found


@contextmanager
def _offering_masks() -> Iterator[None]:
    """Without a run there is no spec, and so no `data.missing` to set."""
    try:
        yield
    except DataError as error:
        if "data.missing" not in (error.fix or ""):
            raise
        raise DataError(error.cause, "Leave such points out with --mask VARIABLE.", error.where) from None


def _is_file(path: Path) -> bool:
    return path.is_file() or any((path / name).exists() for name in (".zgroup", "zarr.json"))


@dataclass(frozen=True)
class _Evaluation:
    data: list[str]
    split: str
    options: Mapping[str, Any]
    """By flag, and None where not given. They go over a run's own `evaluate` section."""
    out: Path | None
    ranks: Ranks

    def of_runs(self, paths: Sequence[Path]) -> Result:
        first, *others = runs = [loaded_on(self.ranks, path) for path in paths]
        task = task_of(first.spec)
        task.refuse(self.options)
        require_alike(runs)
        section = self._section(first.section, max(run.spec.task.lead for run in runs))
        models = [(run.model(), self._samples(run)) for run in runs]
        scorer = task.scorer(models, section, self.split, first.device)
        labels = [f"with {run.name}" for run in others]
        if any(map(plugin_changes, runs)):
            labels.append(f"plugin {digest([plugins_of(model) for model, _ in models])[:8]}")
        out, unlike = self._folder(first, scorer.samples, labels), list[str]()
        for run, (model, samples) in zip(runs, models, strict=True):
            if not samples.is_that_of(run.record):
                ones = (
                    task.scorer([(model, samples)], section, self.split, first.device) if others else scorer
                )
                unlike += check_inputs(model, ones.first_batch(model)).values()
        title = " + ".join(run.name for run in runs)
        return self._scored(title, type(task), scorer, out, first.simulated, runs, unlike)

    def of_file(self, path: Path, climatology: str | None, masked: Sequence[str]) -> Result:
        """With `data` as the truth."""
        file = ForecastFile(path, shipped_table())
        if not self.data:
            fix = "Name it with --data PATH, or use a run's: wxspec evaluate RUN --forecast FILE."
            raise UserError(f"there is no truth to score {path} against", fix)
        climate = period(climatology, file.calendar) if climatology else None
        areas = changed(EvaluateSection(), {"regions": self.options["region"]}).areas or ()
        source = TimelineSource.open(truth_section(file, self.data, climate, areas, masked))
        with _offering_masks(), opened(source) as store:
            samples = TimelineSamples(store, source.signature.step_hours)
        name = _slug([path.resolve().stem, "scores", climatology or "", *masked, *self._changes()])
        return self._of_file(
            file, samples, EvaluateSection(), RunFolder(self.out or path.resolve().with_name(name))
        )

    def of_file_like(self, path: Path, run: RunFolder) -> Result:
        """With a run's data, split and climatology."""
        task_of(run.spec).refuse({"forecast": path})
        file, samples = ForecastFile(path, run.spec.data.table), self._samples(run)
        assert isinstance(samples, TimelineSamples)
        base = run.spec.scoring().model_copy(update={"leads": None, "features": []})
        return self._of_file(file, samples, base, self._folder(run, samples, [path.resolve().name]))

    def _of_file(
        self, file: ForecastFile, samples: TimelineSamples, base: EvaluateSection, out: RunFolder
    ) -> Result:
        if any(self.options[flag] is not None for flag in ENSEMBLE):
            raise UserError("a file's members are fixed", "Leave out the flags that make an ensemble.")
        section = self._section(base, usable_leads(file, samples)[0], max(file.by_lead))
        forecast, starts = matched(file, samples, section, self.split)
        scorer = ForecastScorer(forecast, samples, section, starts, self.split)
        return self._scored(file.path.resolve().name, Forecasting, scorer, out, file.simulated)

    def _section(self, base: EvaluateSection, step: float, horizon: float = USUAL_HORIZON) -> EvaluateSection:
        given = {key: self.options[flag] for flag, key in _KEYS.items()}
        given["ensemble"] = changed(base.ensemble, {flag: self.options[flag] for flag in ENSEMBLE})
        if self.options["lead"] or self.options["step"]:
            last = self.options["lead"] or max(base.leads or [horizon, step])
            given["leads"] = lead_times(last, self.options["step"], step)
        return changed(base, given)

    def _samples(self, run: RunFolder) -> Samples:
        return task_of(run.spec.with_data_path(self.data) if self.data else run.spec).samples()

    def _changes(self) -> list[str]:
        return [self.split] * (self.split != "test") + [
            flag if value is True else f"{_KEYS.get(flag, flag)} {_label(value)}"
            for flag, value in self.options.items()
            if value is not None and flag not in _OF_THE_REPORT
        ]

    def _folder(self, run: RunFolder, samples: Samples, labels: list[str]) -> RunFolder:
        """The run's own scores are replaced only by the same scores worked out again."""
        if not samples.is_that_of(run.record):
            labels = [*labels, f"data {samples.fingerprint[:8]}"]
        labels = labels + self._changes()
        own = run.path / "evaluations" / _slug(labels) if labels else run.path
        out = RunFolder(self.out or own)
        return run if not labels and out.path.resolve() == run.path.resolve() else out

    def _scored(
        self,
        title: str,
        task: type[Task],
        scorer: Scorer,
        out: RunFolder,
        simulated: bool,
        runs: Sequence[RunFolder] = (),
        warnings: Sequence[str] = (),
    ) -> Result:
        """What comes from `simulated` data stays marked, whatever it is scored on."""
        of = (runs[0], runs[0].model()) if len(runs) == 1 else None
        if of and out is of[0]:
            out.claim()
        else:
            out.claim_for_scores()
        for path in scorer.section.features:
            if of is None:
                raise UserError("feature maps are drawn for one run's model", "Name a single run.")
            drawable_node(of[1], path)
        if self.options["threshold"] and isinstance(scorer, ForecastScorer) and scorer.forecast.members == 1:
            raise UserError(
                "a single forecast gives no probabilities", "Add --members, or leave out --threshold."
            )
        ranks = self.ranks
        ranks.on_first(scorer.samples.store.warn)
        scores = scorer.score(ranks.share, ranks.gather_by_group)
        said = [*warnings, *scores.metadata.warnings]
        update = {"simulated": simulated or scores.metadata.simulated, "warnings": said}
        scores = with_cautions(
            replace(scores, metadata=scores.metadata.model_copy(update=update)), scorer, runs
        )

        def write(path: Path) -> None:
            with out.locked() if ranks.is_first else nullcontext(), saving(out.scores_path):
                if ranks.is_first:
                    write_scores(out, scores)
                write_report(path, title, task, scorer, scores, of)
            warn(scores.metadata.warnings, not ranks.is_first)

        report_from(ranks, out.report_path, write)
        document = scores.to_json()
        return Result(
            document, all_rows(document), [score_table(scores), *scores.metadata.explanation()], out.path
        )


def _label(value: Any) -> str:
    """A folder's name keeps no signs, so bounds and thresholds are told apart by a digest."""
    if isinstance(value, dict):
        return f"{' '.join(value)} {digest(value)[:8]}"
    if isinstance(value, list) and (areas := [each for each in value if isinstance(each, Area)]):
        names = [each.name or "" if isinstance(each, Area) else each for each in value]
        return f"{' '.join(names)} {digest([area.definition for area in areas])[:8]}"
    return str(value)


def _slug(labels: Sequence[str]) -> str:
    return re.sub(r"[^\w.]+", "-", " ".join(labels)).strip("-.")[:120]
