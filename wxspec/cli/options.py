"""The flags that several commands share, and how commands print."""

import json
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from wxspec import shipped
from wxspec.errors import RunError
from wxspec.result import Part, Result, open_console, say
from wxspec.train.distributed.cluster import find_place

Lead = Annotated[
    str | None, typer.Option(metavar="DURATION", help="The longest lead time, such as 24h or 5d.")
]
Step = Annotated[
    str | None,
    typer.Option(metavar="DURATION", help="The time between leads. By default the model's own lead."),
]
Every = Annotated[
    str | None, typer.Option(metavar="DURATION", help="The time between starts. By default the data's step.")
]
Members = Annotated[int | None, typer.Option(metavar="N", help="Ensemble members from each run.")]
Noise = Annotated[
    float | None,
    typer.Option(
        metavar="SIZE",
        help="Smooth noise on the initial states, in deviations. By default 0.05, or 0 with --dropout.",
    ),
]
Dropout = Annotated[
    bool, typer.Option("--dropout", help="Keep dropout on, so that the members differ by it.")
]
Seed = Annotated[int | None, typer.Option(metavar="N", help="Of the noise and the dropout. By default 0.")]


if TYPE_CHECKING:
    from rich.console import RenderableType


def complete_spec(incomplete: str) -> list[str]:
    """For the shell: the shipped names, and the specs and folders here."""
    folder = incomplete[: incomplete.rfind("/") + 1]
    here = (path for path in Path(folder).expanduser().glob("[!.]*"))
    local = [
        folder + path.name + "/" * path.is_dir()
        for path in here
        if path.is_dir() or path.suffix in shipped.SUFFIXES
    ]
    return [name for name in (*sorted(local), *shipped.names()) if name.startswith(incomplete)]


_NAMED = "A file, or the name of a shipped spec."
SpecPath = Annotated[
    Path, typer.Argument(metavar="SPEC", help=_NAMED, show_default=False, autocompletion=complete_spec)
]
SpecPaths = Annotated[
    list[Path],
    typer.Argument(metavar="SPEC...", help=_NAMED, show_default=False, autocompletion=complete_spec),
]
Nesting = Annotated[
    int, typer.Option("--nesting", min=1, help="How many levels of nodes within nodes to list.")
]
NoOptimize = Annotated[
    bool, typer.Option("--no-optimize", help="Take the graph as written, with no rewrite and no compiling.")
]
Data = Annotated[
    list[str] | None,
    typer.Option("--data", metavar="PATH", help="A file, folder, glob or store, or `simulated`. Repeatable."),
]
Profile = Annotated[
    str | None, typer.Option("--profile", metavar="NAME", help="One of the spec's profiles, such as quick.")
]
Overrides = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="A param (width=256) or a path (train.steps=40). Repeatable."
    ),
]
Card = Annotated[
    str, typer.Option("--device", metavar="CARD", help="The GPU of the estimated hours: a100, h100 or h200.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on standard output.")]


def with_optimizing(overrides: list[str] | None, no_optimize: bool) -> list[str]:
    return [*(overrides or ()), *["train.optimize=false"] * no_optimize]


def print_json(document: Any) -> None:
    is_utf8 = (sys.stdout.encoding or "").lower() in ("utf-8", "utf8")
    print(json.dumps(document, indent=2, ensure_ascii=not is_utf8, allow_nan=False))


def show(*parts: "Part | RenderableType") -> None:
    say(open_console(), *parts)


def emit(result: Result, as_json: bool) -> None:
    if as_json:
        print_json(result.to_json())
    else:
        show(*result)


def emit_despite_failure(work: Callable[[], Result], as_json: bool) -> None:
    try:
        emit(work(), as_json)
    except RunError as error:
        if error.result:
            emit(error.result, as_json)
        raise


def note(text: str) -> None:
    """Says something beside the result, on standard error."""
    print(text, file=sys.stderr, flush=True)


def with_data_flags(arguments: list[str]) -> list[str]:
    """Repeats `--data` before each further data file, since a shell expands `--data *.nc` to several."""
    flagged: list[str] = []
    for argument in arguments:
        if (
            flagged[-2:-1] == ["--data"]
            and re.search(r"\.(nc4?|gri?b\d?|h5|zarr|zip)/?$", argument)
            and argument[0] != "-"
        ):
            flagged.append("--data")
        flagged.append(argument)
    return flagged


def starts_ranks(context: typer.Context, devices: int) -> bool:
    """Whether the command has been run on `--devices` ranks, which this process is not one of."""
    if devices > 1 and not find_place(os.environ):
        context.obj(devices)
        return True
    return False
