"""`wxspec forecast`"""

from pathlib import Path
from typing import Annotated, Any

import typer

import wxspec
from wxspec.cli.options import (
    Data,
    Dropout,
    Every,
    Json,
    Lead,
    Members,
    Noise,
    Seed,
    Step,
    print_json,
    show,
    starts_ranks,
)
from wxspec.errors import UserError


def forecast(
    context: typer.Context,
    runs: Annotated[
        list[Path], typer.Argument(metavar="RUN...", help="A run folder. Several make an ensemble.")
    ],
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="The .zarr or .nc to write.")] = None,
    report: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="An .html page on drift, climate and blow-ups, with or without --out."
        ),
    ] = None,
    start: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TIME[/TIME]", help="A start, or a range. Repeatable. By default the data's last time."
        ),
    ] = None,
    scenario: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="What an emulator projects. By default the one with no outputs."),
    ] = None,
    lead: Lead = None,
    step: Step = None,
    every: Every = None,
    data: Data = None,
    members: Members = None,
    noise: Noise = None,
    dropout: Dropout = False,
    seed: Seed = None,
    distributed: Annotated[
        bool, typer.Option("--distributed", help="Split each sample over the ranks of torchrun or srun.")
    ] = False,
    devices: Annotated[int, typer.Option(metavar="N", min=1, help="Ranks to start here for that.")] = 1,
    as_json: Json = False,
) -> None:
    """Roll a trained model out, and write the forecast in WeatherBench 2's layout.

    A run of years may write only its report. An emulator goes through a scenario instead.
    """
    if out is None and report is None:
        raise UserError("there is nothing to write", "Give --out FILE, --report FILE.html, or both.")
    if starts_ranks(context, devices):
        return
    from wxspec.experiment.free_run import numbers_of
    from wxspec.experiment.trained import predict, predict_on_ranks
    from wxspec.scoring.free_run.summary import findings

    options: dict[str, Any] = {"start": start or None, "lead": lead, "step": step, "every": every}
    options |= {
        "scenario": scenario,
        "members": members,
        "noise": noise,
        "dropout": dropout or None,
        "seed": seed,
        "report": report,
    }
    if not (distributed or devices > 1):
        made, watch = predict([wxspec.load_run(run) for run in runs], data, out, options)
    elif predicted := predict_on_ranks(runs, data, out, options):
        made, watch = predicted
    else:
        return
    simulated = made.attrs["simulated"] == "true"
    document: dict[str, Any] = {"out": out and str(out), "simulated": simulated}
    lines = []
    if out:
        with made:
            sizes = {name: size for name, size in made.sizes.items() if name != "bounds"}
            variables = sorted(set(map(str, made.data_vars)) - {"time_bounds"})
        document |= {"variables": variables, "sizes": sizes}
        projected = made.attrs.get("experiment_id")
        what = ", ".join(variables) + (f" in {projected}" if projected else "")
        axes = ", ".join(f"{name} {size}" for name, size in sizes.items())
        lines += [f"Wrote {out}{' from simulated data' * simulated}: {what}", f"Dimensions: {axes}"]
    if report and watch:
        document |= {"report": str(report), "numbers": str(numbers_of(report))}
        written = f"The report{' from simulated data' * simulated} is {report}"
        lines += [watch.verdict(), f"{written}, and its numbers are in {numbers_of(report)}"]
    if as_json:
        print_json(document | (findings(watch) if watch else {}))
    else:
        show(*lines)
