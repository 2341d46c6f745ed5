"""The program of one rank that `--devices N` started."""

import gc
import json
import os
import pkgutil
import signal
import sys
import threading
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from wxspec.plugins import hide_dask_arrays


def main(desk: Path, rank: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the launcher passes Ctrl-C on
    threading.Thread(target=end_with_launcher, daemon=True).start()
    collect_garbage_less_often()
    # Only now, since importing torch takes seconds.
    from wxspec.experiment.launch import FAILURE, ORDERS
    from wxspec.train.distributed.watch import Failure

    try:
        orders = json.loads((desk / ORDERS).read_text())
        (_call if "call" in orders else _work)(desk, rank, orders)
    except Exception as error:
        failure = Failure.of(error, rank)
        with suppress(FileExistsError), (desk / FAILURE).open("x") as file:  # the first is the cause
            file.write(failure.dumps())
        sys.stdout.flush()
        os._exit(failure.status)  # tidying up could wait for ranks that are gone


def _call(desk: Path, rank: int, orders: dict[str, Any]) -> None:
    from wxspec.train.distributed.cluster import MEETING

    os.environ[MEETING] = f"file://{desk}/store"
    os.environ |= dict.fromkeys(("RANK", "LOCAL_RANK"), str(rank))
    os.environ |= dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE"), str(orders["ranks"]))
    pkgutil.resolve_name(orders["call"])(orders["arguments"])


def _work(desk: Path, rank: int, orders: dict[str, Any]) -> None:
    from wxspec.experiment.folder import RunFolder
    from wxspec.experiment.job import Job
    from wxspec.experiment.launch import SPEC
    from wxspec.experiment.plan import make_plan
    from wxspec.result import open_console
    from wxspec.spec.load import load
    from wxspec.train.distributed.cluster import Place
    from wxspec.train.distributed.ranks import join
    from wxspec.train.machine import Machine

    spec = replace(load(desk / SPEC), name=orders["name"], profile=orders["profile"])
    spec = replace(spec, warnings=tuple(orders["warnings"]))
    console = open_console(orders["stderr"], orders["quiet"] or rank > 0)
    count = orders["ranks"]
    with join(Place(rank, count, rank, count, f"file://{desk}/store")) as ranks:
        plan = make_plan(spec, Machine(ranks.device, count, count))
        Job(plan, RunFolder(orders["out"]), orders["init_from"], ranks, console).run()


def collect_garbage_less_often() -> None:
    """For wxspec's own processes. Full collections take a sixth of the time to load the libraries."""
    gc.set_threshold(*gc.get_threshold()[:2], 100)


def end_with_launcher() -> None:
    """The launcher holds the other end of the standard input, which closes however it ends."""
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    hide_dask_arrays()
    main(Path(sys.argv[1]), int(sys.argv[2]))
