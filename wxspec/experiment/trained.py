"""`wxspec.load_run`: a trained model that forecasts from its folder and initial data alone."""

from collections import deque
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import torch
import xarray as xr

from wxspec.compiler.model import Model
from wxspec.compiler.passes.split import split_model
from wxspec.data.formats.layout import describe, same_grid
from wxspec.errors import UserError
from wxspec.experiment.cautions import plugin_changes
from wxspec.experiment.folder import RunFolder
from wxspec.experiment.free_run import FreeRun, claim_report
from wxspec.experiment.request import Data, PathLike, as_given
from wxspec.experiment.results import run_facts
from wxspec.inference.layout import ForecastLayout, Layout
from wxspec.inference.writer import write_forecast
from wxspec.kernels.cpu.waiting import sharing_cores
from wxspec.result import Part, Table, html, warn
from wxspec.scoring.free_run.watch import Watch
from wxspec.scoring.scores import Scores
from wxspec.scoring.table import score_table
from wxspec.spec.sections.evaluate import EvaluateSection
from wxspec.tasks.choice import task_of
from wxspec.tasks.task import Device, Trained
from wxspec.train.distributed.ranks import Ranks
from wxspec.train.distributed.watch import launched

Duration = str | float


def load_run(folder: PathLike, device: Device | None = None) -> "TrainedRun":
    """The finished run in `folder`, with its model on `device`: by default a GPU if there is one."""
    run = TrainedRun(folder, device)
    run._loaded = run._trained.model
    return run


def loaded_on(ranks: Ranks, folder: PathLike) -> "TrainedRun":
    """With its model split over the ranks of a group."""
    run = TrainedRun(folder, ranks.device)
    run._loaded = split_model(run.model(), ranks.group)
    run._loaded = run._trained.model
    return run


class TrainedRun(RunFolder):
    """A run folder that can forecast. Its model is built when it is first needed."""

    def __init__(self, path: PathLike, device: Device | None = None) -> None:
        super().__init__(Path(path).expanduser())
        self.device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        self._loaded: Model | None = None

    def model(self) -> Model:
        """The trained model: from `load_run` the one on its device, and from `run` a new one on the CPU."""
        return super().model() if self._loaded is None else self._loaded

    @cached_property
    def _trained(self) -> Trained:
        model, static = self.model().to(self.device), torch.tensor(self.static) if self.has_static else None
        return Trained(self.spec, model, static, self.units, self.simulated)

    @property
    def section(self) -> EvaluateSection:
        """The spec's `evaluate`, with the batch that fitted in memory during training."""
        return self.spec.scoring(self.record.get("starts", [{}])[-1].get("micro_batch"))

    def _repr_html_(self) -> str:
        facts = {"Folder": str(self), **run_facts(self), "Data": "simulated" if self.simulated else "real"}
        parts: list[Part] = [Table([["", ""], *map(list, facts.items())], 2)]
        if self.sums_path.exists():
            parts += [score_table(Scores.read(self.sums_path)), f"The report is {self.report_path}"]
        return html(parts)

    def forecast(
        self,
        data: Data = None,
        start: Any = None,
        lead: Duration | None = None,
        *,
        step: Duration | None = None,
        every: Duration | None = None,
        members: int | None = None,
        noise: float | None = None,
        dropout: bool = False,
        seed: int | None = None,
        others: Sequence["TrainedRun"] = (),
        out: PathLike | None = None,
        report: PathLike | None = None,
    ) -> xr.Dataset:
        """A forecast in WeatherBench 2's layout and in physical units.

        `data` is a Dataset or paths, by default the run's own data. `start` is a time, a list of times or
        `"FIRST/LAST"`, by default the data's last time. `others` add their members to the ensemble. With
        `out`, the forecast streams to that zarr or netCDF file and is returned lazily. `report` is a page
        on its drift and climate. With that and no `out`, no state is kept, and the report's numbers are
        returned instead. The other arguments are the flags of `wxspec forecast`.
        """
        times = {"start": start, "lead": lead, "step": step, "every": every}
        ensemble = {"members": members, "noise": noise, "dropout": dropout or None, "seed": seed}
        return predict([self, *others], data, out, times | ensemble | {"report": report}, "forecast").data

    def project(
        self, data: Data = None, scenario: str | None = None, *, out: PathLike | None = None
    ) -> xr.Dataset:
        """An emulator's climate in a scenario of which it needs only the inputs, in physical units.

        `data` and `out` are as in `forecast`. `scenario` is by default the one that has no outputs, or
        else the one that the run was tested on.
        """
        return predict([self], data, out, {"scenario": scenario}, "project").data


class Predicted(NamedTuple):
    data: xr.Dataset
    watch: Watch | None
    """Of a forecast."""


def predict_on_ranks(
    folders: Sequence[PathLike], data: Data, out: PathLike | None, options: Mapping[str, Any]
) -> Predicted | None:
    """All ranks of a launcher share each sample. The first one writes, and has the result."""
    with launched(True) as ranks:
        ranks = ranks.splitting(ranks.size)
        runs = [loaded_on(ranks, folder) for folder in folders]
        made = predict(runs, data, out, options) if ranks.is_first else None
        if made is None:
            _keep_up(runs, data, out, options)
        ranks.any(False)
        return made


def _keep_up(
    runs: Sequence[TrainedRun], data: Data, out: PathLike | None, options: Mapping[str, Any]
) -> None:
    """Makes the calls of the model that `predict` does."""
    batch = runs[0].section.batch or 1
    layout = task_of(runs[0].spec).predict([run._trained for run in runs], as_given(data), options, batch)
    if isinstance(layout, ForecastLayout):
        free = FreeRun(layout, runs, runs[0].device, options.get("report"))
        if out is None:
            return free.run_through(batch)
        layout = free.layout
    deque(layout.pieces(batch), maxlen=0)
    return None


@sharing_cores()
def predict(
    runs: Sequence[TrainedRun], data: Data, out: PathLike | None, options: Mapping[str, Any], method: str = ""
) -> Predicted:
    """As the runs' task does. `method` is the one that was called, if any."""
    task, batch = task_of(runs[0].spec), runs[0].section.batch or 1
    if method and method != task.method:
        raise UserError(f"{runs[0]} is {task.subject}, which does not {method}", f"Call `{task.method}`.")
    task.refuse(options)
    require_alike(runs)
    warn(text for run in runs for text in plugin_changes(run))
    layout = task.predict([run._trained for run in runs], given := as_given(data), options, batch)
    inputs = list(filter(None, given if isinstance(given, list) else [given.encoding.get("source")]))
    if not isinstance(layout, ForecastLayout):
        return Predicted(_made(layout, out, batch, inputs), None)
    report = None if options.get("report") is None else Path(options["report"]).expanduser()
    if report:
        claim_report(report, inputs)
    free = FreeRun(layout, runs, runs[0].device, report)
    if report and out is None:
        free.run_through(batch)
        return Predicted(free.write_report(), free.watch)
    made = _made(free.layout, out, batch, inputs)
    if report:
        free.write_report()
    return Predicted(made, free.watch)


def _made(layout: Layout, out: PathLike | None, batch: int, inputs: Sequence[str]) -> xr.Dataset:
    if out is None:
        return xr.decode_cf(layout.to_dataset(batch), decode_timedelta=False)
    write_forecast(layout, path := Path(out).expanduser(), batch, inputs)
    return xr.open_dataset(path, engine="zarr" if path.is_dir() else "netcdf4", decode_timedelta=True)


def require_alike(runs: Sequence[RunFolder]) -> None:
    """Raises unless the runs can be members of one ensemble."""
    first, *others = runs
    for run in others:
        ours, theirs = (task_of(each.spec).subject for each in (first, run))
        if ours != theirs:
            raise UserError(f"{first} is {ours}, and {run} {theirs}", "Name runs of one task.")
        grids = first.signature.grid, run.signature.grid
        if not same_grid(*grids):
            cause = f"{first} is on the grid {describe(grids[0])}, and {run} on {describe(grids[1])}"
            raise UserError(cause, "An ensemble needs runs on one grid.")
        if first.simulated != run.simulated:
            raise UserError(f"only one of {first} and {run} was trained on real data", "Leave the other out.")
    if len({run.path.resolve() for run in runs}) < len(runs):
        raise UserError("a run is named twice", "For several members from one run, use --members.")
