"""`wxspec selftest`"""

from pathlib import Path
from typing import Annotated

import typer

import wxspec
from wxspec.cli.options import Json, emit_despite_failure, note


def selftest(
    specs: Annotated[
        list[str] | None,
        typer.Argument(metavar="[SPEC]...", help="Some of the seven models. By default all."),
    ] = None,
    minutes: Annotated[float, typer.Option(min=0.5, max=1440, help="The time that it may take.")] = 7.5,
    out: Annotated[Path, typer.Option(metavar="FILE", help="For the JSON.")] = Path("runs/selftest.json"),
    devices: Annotated[
        int, typer.Option(metavar="N", min=1, help="Also split each sample over so many GPUs, or processes.")
    ] = 1,
    as_json: Json = False,
) -> None:
    """Prove this machine: every back end against its reference, then a training step of each model.

    The models have their papers' sizes on a GPU, and are small on a CPU. Exit status 1 means a failure.
    """
    emit_despite_failure(
        lambda: wxspec.self_test(specs or (), out, minutes=minutes, devices=devices), as_json
    )
    note(f"Wrote {out}")
