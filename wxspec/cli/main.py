"""The `wxspec` command. Exit status 2 means a mistake in the spec, the flags or the data."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import wxspec
from wxspec.cli import (
    check,
    compare,
    count,
    data,
    evaluate,
    fit,
    forecast,
    library,
    profile,
    run,
    selftest,
    show,
    sweep,
    weights,
)
from wxspec.cli.encoding import escape_unprintable, restart_in_utf8
from wxspec.cli.options import note, with_data_flags
from wxspec.errors import RunError, UserError
from wxspec.experiment.rank import collect_garbage_less_often
from wxspec.plugins import hide_dask_arrays

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(check.check)
app.command()(count.count)
app.command()(show.show)
app.command()(run.run)
app.command()(forecast.forecast)
app.command()(evaluate.evaluate)
app.command()(compare.compare)
app.command()(sweep.sweep)
app.command()(fit.fit)
app.command()(weights.export)
app.command()(profile.profile)
app.command()(selftest.selftest)
app.command()(library.new)
app.command()(library.specs)
app.command()(library.blocks)
app.command()(library.schema)
app.command()(weights.import_weights)
app.add_typer(data.app, name="data")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"wxspec {wxspec.__version__}")
        raise typer.Exit


@app.callback()
def _before_command(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
    plugins: Annotated[
        list[Path] | None,
        typer.Option(
            "--plugin", metavar="FILE", help="Python with your blocks, losses or readers. Repeatable."
        ),
    ] = None,
) -> None:
    """Declare weather and climate models as YAML graphs of blocks; check, count, train and score them."""
    for path in plugins or ():
        wxspec.load_plugin(path)


def _plugins_first(arguments: list[str]) -> list[str]:
    """Lets `--plugin` stand after any command too."""
    first: list[str] = []
    rest: list[str] = []
    for argument in arguments:
        is_plugin = argument.partition("=")[0] == "--plugin" or first[-1:] == ["--plugin"]
        (first if is_plugin else rest).append(argument)
    return rest + first if first[-1:] == ["--plugin"] else first + rest


def _launch(arguments: list[str], count: int) -> None:
    """For a command's `--devices`: the same command on so many ranks."""
    from wxspec.experiment.launch import launch_call
    from wxspec.experiment.limits import check_devices
    from wxspec.experiment.run import device_count

    check_devices(count)
    launch_call(f"{__name__}:{_as_rank.__name__}", arguments, device_count(count))


def _as_rank(arguments: list[str]) -> None:
    escape_unprintable()
    app(arguments, prog_name="wxspec", standalone_mode=False)


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:
        restart_in_utf8()
        collect_garbage_less_often()
        hide_dask_arrays()
    escape_unprintable()
    try:
        given = _plugins_first(with_data_flags(sys.argv[1:] if arguments is None else arguments))
        app(given, prog_name="wxspec", obj=partial(_launch, given))
    except (UserError, RunError) as error:
        note(f"error: {error}")
        sys.exit(2 if isinstance(error, UserError) else 1)
