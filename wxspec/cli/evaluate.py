"""`wxspec evaluate`"""

import os
from pathlib import Path
from typing import Annotated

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
    emit,
    note,
    starts_ranks,
)
from wxspec.train.distributed.cluster import check_space, find_place


def evaluate(
    context: typer.Context,
    runs: Annotated[
        list[Path],
        typer.Argument(
            metavar="RUN...", help="A run folder, several as an ensemble, or a forecast file with --data."
        ),
    ],
    forecast: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Score this file on the run's data, in place of its model."),
    ] = None,
    data: Data = None,
    split: Annotated[str, typer.Option(metavar="NAME", help="test, validation or train.")] = "test",
    climatology: Annotated[
        str | None,
        typer.Option(
            metavar="FIRST/LAST",
            help="Its period, for a file without a run. By default before the first start.",
        ),
    ] = None,
    lead: Lead = None,
    step: Step = None,
    every: Every = None,
    metric: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A further metric. Repeatable.")
    ] = None,
    region: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="A region to score, land, sea, or an area's keys in YAML. Repeatable."
        ),
    ] = None,
    rim: Annotated[
        int | None, typer.Option(metavar="N", help="Leave out so many points at each edge of a limited area.")
    ] = None,
    mask: Annotated[
        list[str] | None,
        typer.Option(
            metavar="VARIABLE", help="For a file without a run: its truth has masked points. Repeatable."
        ),
    ] = None,
    threshold: Annotated[
        list[str] | None,
        typer.Option(
            metavar="VARIABLE=VALUE", help="For Brier scores: t2m=273.15 or msl=climatology-500. Repeatable."
        ),
    ] = None,
    members: Members = None,
    noise: Noise = None,
    dropout: Dropout = False,
    seed: Seed = None,
    point: Annotated[
        str | None, typer.Option(metavar="LAT,LON", help="Where the report draws time series.")
    ] = None,
    features: Annotated[
        list[str] | None, typer.Option(metavar="NODE", help="Draw this node's feature maps. Repeatable.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The folder for the scores and the report.")
    ] = None,
    distributed: Annotated[
        bool, typer.Option("--distributed", help="Share the starts among the ranks of torchrun or srun.")
    ] = False,
    devices: Annotated[int, typer.Option(metavar="N", min=1, help="Ranks to start here for that.")] = 1,
    space: Annotated[
        int, typer.Option(metavar="N", min=1, help="Split each sample over N of the ranks.")
    ] = 1,
    as_json: Json = False,
) -> None:
    """Score a run again, or a forecast file, beside the baselines, and write the report."""
    if not find_place(os.environ):
        check_space(space, devices)
    if starts_ranks(context, devices):
        return
    distributed = distributed or devices > 1
    result = wxspec.evaluate(
        runs, data, out, forecast=forecast, split=split, climatology=climatology, lead=lead, step=step,
        every=every, metrics=metric, regions=region, members=members, noise=noise, dropout=dropout, seed=seed,
        point=point.split(",") if point else None, features=features, distributed=distributed,
        rim=rim, masked=mask or (), thresholds=threshold, space=space,
    )  # fmt: skip
    if distributed and (place := find_place(os.environ)) and place.rank:
        return
    emit(result, as_json)
    note(f"Wrote {result.path / 'scores.json'} and {result.path / 'report.html'}")
