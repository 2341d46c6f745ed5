"""`--devices N`: starts one process for each rank on this machine, and ends them all when one fails."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from rich.console import Console

import wxspec
from wxspec.errors import RunError
from wxspec.experiment.folder import RunFolder
from wxspec.spec.spec import Spec
from wxspec.train import signals
from wxspec.train.distributed.watch import Failure

SPEC, ORDERS, FAILURE = "spec.yaml", "orders.json", "failure.json"
"""The files through which the launcher and its ranks talk."""

_GRACE_SECONDS = 10


def launch(spec: Spec, folder: RunFolder, init_from: str | None, count: int, console: Console) -> None:
    orders = {"name": spec.name, "profile": spec.profile, "warnings": spec.warnings, "out": str(folder)}
    others = {"init_from": init_from, "quiet": console.quiet, "stderr": console.stderr}
    _on_ranks(orders | others, {SPEC: spec.to_yaml()}, count, "\n  Repeat the command to resume.")


def launch_call(function: str, arguments: Sequence[str], count: int) -> None:
    """Calls `module:name` with the arguments on `count` ranks, which find their places as under torchrun."""
    _on_ranks({"call": function, "arguments": arguments}, {}, count, "")


def _on_ranks(orders: dict[str, Any], texts: dict[str, str], count: int, resume: str) -> None:
    with TemporaryDirectory(prefix="wxspec-") as name, signals.listening() as stop:
        desk = Path(name)
        for file, text in (texts | {ORDERS: json.dumps(orders | {"ranks": count})}).items():
            (desk / file).write_text(text, encoding="utf-8")
        # These ranks share a machine, whose name need not resolve.
        loopback = "lo0" if sys.platform == "darwin" else "lo"
        environment = {"GLOO_SOCKET_IFNAME": loopback} | child_environment(count)
        ranks: list[subprocess.Popen[bytes]] = []
        try:
            for rank in range(count):
                command = [sys.executable, "-P", "-m", "wxspec.experiment.rank", name, str(rank)]
                ranks.append(subprocess.Popen(command, stdin=subprocess.PIPE, env=environment))
            statuses = _supervise(ranks, stop)
        finally:
            for process in ranks:
                process.kill()
                process.communicate()
        if any(statuses):
            raise _cause(statuses, desk / FAILURE, stop.made, resume)


def child_environment(count: int) -> dict[str, str]:
    """For each of `count` processes that share this one's cores."""
    environment = {"OMP_NUM_THREADS": str(max(1, torch.get_num_threads() // count))} | dict(os.environ)
    home = Path(wxspec.__file__).parents[1]
    if home.name != "site-packages":  # a checkout, which the ranks must import too
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(home), os.environ.get("PYTHONPATH")]))
    return environment


def _supervise(ranks: list["subprocess.Popen[bytes]"], stop: signals.StopRequest) -> list[int | None]:
    """Waits for all to end, or for a short while after the first has failed."""
    deadline, passed_on = None, False
    while True:
        statuses = [process.poll() for process in ranks]
        if stop.made and not passed_on:
            for process in ranks:
                process.terminate()
            passed_on = True
        if deadline is None and any(statuses):
            deadline = time.monotonic() + _GRACE_SECONDS
        if None not in statuses or (deadline and time.monotonic() > deadline):
            return statuses
        time.sleep(0.05)


def _cause(statuses: list[int | None], failure: Path, asked_to_stop: bool, resume: str) -> Exception:
    killed = [(rank, -status) for rank, status in enumerate(statuses) if status and status < 0]
    if asked_to_stop and killed and not failure.exists():  # before or after the training
        return RunError(f"stopped by a signal{resume}")
    # The other ranks' errors are only the echo of a death. An abort, though, may follow a rank's own error.
    for rank, number in killed:
        if number != signal.SIGABRT or not failure.exists():
            hint = ", which the system does when memory runs out" if number == signal.SIGKILL else ""
            return RunError(f"rank {rank} was ended by {signal.Signals(number).name}{hint}{resume}")
    with suppress(OSError, ValueError):
        return Failure.loads(failure.read_bytes()).error()
    rank = next(rank for rank, status in enumerate(statuses) if status)
    return RunError(f"rank {rank} ended with status {statuses[rank]}")
