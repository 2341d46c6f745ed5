"""How to spend a budget of FLOPs: the size, shape and steps that the fits favour."""

import json
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wxspec.study.laws.fits import Fits, Series
from wxspec.study.laws.power import SAME_BUDGET, frontier
from wxspec.study.laws.regression import Lines
from wxspec.study.widths import grown, nearest_width

TYPICAL_SHARE = 0.12
"""Of a card's peak rate. Five large models as written reached 6% to 18% on an H200."""
_PAPER_BATCH = 16
_FARTHEST = 1000  # times the sizes that were run


@dataclass(frozen=True)
class Advice:
    model: str
    dataset: str | None
    budget: float
    basis: str
    """`isoflop`, `joint` or `best run`."""
    params: int
    samples: int
    width: int | None
    depth: object
    batch: int
    steps: int
    spec: str | None
    flags: str
    device: str
    gpu_hours: float
    """An estimate."""
    gpu_hours_basis: str
    """`trace`, or `flops` where there is no spec to trace."""
    extrapolated: bool
    notes: list[str]

    @property
    def command(self) -> str:
        return f"wxspec run {shlex.quote(self.spec)} {self.flags}" if self.spec else self.flags


def advise(fits: Fits, budget: float, device: str = "h100") -> list[Advice]:
    specs = fits.measurements.specs
    return [
        _advice(each, budget, specs.get((each.model, each.dataset)), fits.paper_flops, device)
        for each in fits.main
        if not each.settled.empty
    ]


def _advice(series: Series, budget: float, spec: Path | None, paper_flops: bool, device: str) -> Advice:
    points = series.settled.assign(cost=series.settled["flops"] / series.settled["samples"])
    basis, params = _best_size(series, points, budget)
    notes = _doubts(series, basis)
    depth = _best_depth(series, points, budget)
    shaped = points[(points["depth"] == depth) & points["width"].notna()]
    if shaped.empty:
        width, cost = None, float(_cost_of(points, np.array([params]))[0])
        notes.append("The runs give no width, so choose one that makes this many parameters.")
    else:
        width, params, cost = _sized(shaped, params)
    shape = {"width": width, "depth": json.loads(depth or "null")}
    shape = {key: value for key, value in shape.items() if value is not None}
    if spec and width:
        params, cost = _counted(spec, shape, paper_flops)
    if points["batch"].isna().all():
        notes.append(f"The runs give no batch, so the steps are for a batch of {_PAPER_BATCH}.")
    batch = int(points["batch"].mode().get(0, _PAPER_BATCH))
    steps = max(1, round(budget / cost / batch))
    settings = shape | {"train.batch": batch, "train.steps": steps}
    flags = [f"{key}={json.dumps(value, separators=(',', ':'))}" for key, value in settings.items()]
    hours, basis_of_hours = _gpu_hours(spec if width else None, settings, budget, device, notes)
    beyond = _extrapolations(points, {"flops": budget, "params": params, "samples": steps * batch})
    return Advice(
        model=series.model,
        dataset=series.dataset or None,
        budget=budget,
        basis=basis,
        params=round(params),
        samples=steps * batch,
        width=width,
        depth=shape.get("depth"),
        batch=batch,
        steps=steps,
        spec=str(spec) if spec else None,
        flags=" ".join(f"--set {shlex.quote(flag)}" for flag in flags),
        device=device.lower(),
        gpu_hours=hours,
        gpu_hours_basis=basis_of_hours,
        extrapolated=bool(beyond),
        notes=beyond + notes,
    )


def _best_size(series: Series, points: pd.DataFrame, budget: float) -> tuple[str, float]:
    if law := series.laws.get("params_opt"):
        return "isoflop", law.prefactor * budget**law.exponent
    if series.joint:
        sizes = np.geomspace(points["params"].min() / _FARTHEST, points["params"].max() * _FARTHEST, 4000)
        return "joint", float(sizes[series.joint.at(sizes, budget / _cost_of(points, sizes)).argmin()])
    return "best run", float(_best_near(points, budget)["params"])


def _doubts(series: Series, basis: str) -> list[str]:
    if basis == "best run":
        return ["No law gives a best size, so this is the one that did best near this budget."]
    is_vague = basis == "joint" and series.joint is not None and series.joint.is_vague
    return ["The points barely settle the joint law, so this size is a rough guess."] * is_vague


def _best_near(points: pd.DataFrame, budget: float) -> pd.Series:
    """The lowest point of the frontier that the budget pays for."""
    best = frontier(points)
    affordable = best[best["flops"] <= max(budget, best["flops"].min()) * np.exp(SAME_BUDGET)]
    return affordable.iloc[affordable["loss"].argmin()]


def _best_depth(series: Series, points: pd.DataFrame, budget: float) -> str:
    """The one whose runs lie lowest under the joint law, which allows for their size and data."""
    if not series.joint:
        return str(_best_near(points, budget)["depth"])
    excess = np.log(points["loss"] / series.joint.at(points["params"], points["samples"]))
    return str(excess.groupby(points["depth"]).mean().idxmin())


def _cost_of(points: pd.DataFrame, params: np.ndarray) -> np.ndarray:
    """Training FLOPs for each sample, as a power of the size."""
    sizes = points.drop_duplicates("params")
    if len(sizes) == 1:
        return params * sizes["cost"].iloc[0] / sizes["params"].iloc[0]
    return Lines.through(sizes["params"].to_numpy(), sizes["cost"].to_numpy()).at(params)


def _sized(points: pd.DataFrame, target: float) -> tuple[int, float, float]:
    """The width, parameters and cost nearest to `target`. What divides all widths so far divides this one."""
    known = points.groupby("width")[["params", "cost"]].mean()
    multiple = max(1, int(np.gcd.reduce(known.index.to_numpy().astype(int))))
    width = nearest_width(known["params"].to_dict(), target, multiple)
    params, cost = (float(grown(known[name].to_dict(), np.array([width]))[0]) for name in known)
    return width, params, cost


def _counted(path: Path, shape: dict[str, object], paper_flops: bool) -> tuple[float, float]:
    from wxspec.compiler.cost.count import TRAINING_PASSES
    from wxspec.experiment.counting import count_spec
    from wxspec.spec.load import load

    spec = load(path, overrides=shape)
    counts = count_spec(spec)
    forward = counts.flops_paper if paper_flops and counts.flops_paper else counts.flops_forward
    return counts.params, TRAINING_PASSES * forward * spec.train.rollout * spec.train.members


def _gpu_hours(
    path: Path | None, settings: dict[str, Any], budget: float, device: str, notes: list[str]
) -> tuple[float, str]:
    from wxspec.experiment.counting import plan_for
    from wxspec.spec.load import load
    from wxspec.tasks.choice import task_of
    from wxspec.train.machine import Machine

    machine = Machine.with_card(device)
    if path is None:
        return budget / (TYPICAL_SHARE * 1e12 * machine.card.teraflops["bf16"]) / 3600, "flops"
    spec = load(path, overrides=settings)
    machine = Machine.with_card(device, spec.train.space)
    plan = plan_for(spec, task_of(spec).signature(), machine).lasting(spec, settings["train.steps"])
    if not plan.fits:
        notes.append(f"No plan for this model fits one {plan.device.upper()}.")
    assert plan.gpu_hours is not None
    return plan.gpu_hours, "trace"


def _extrapolations(points: pd.DataFrame, advised: dict[str, float]) -> list[str]:
    said = []
    for name, what in (("flops", "budget"), ("params", "size"), ("samples", "amount of data")):
        for edge, sign, word in ((points[name].max(), 1, "largest"), (points[name].min(), -1, "smallest")):
            if sign * np.log(advised[name] / edge) > SAME_BUDGET:
                said.append(
                    f"Extrapolation: the {what} is {advised[name] / edge:.3g} times the {word} that was "
                    f"fitted ({edge:.3g})."
                )
    return said
