"""Running the checks within a limit of time, each in a process of its own so that a crash ends only that."""

import json
import math
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.resources import files
from tempfile import TemporaryFile
from typing import Any

import psutil
import yaml

from wxspec.errors import RunError

Row = dict[str, Any]

FORMAT = 1
DEFAULT, NO_OPTIMIZE, COMPILED = "default", "no-optimize", "compiled"
SPLIT = "split"
PASSED, FAILED, NOT_REACHED = "passed", "failed", "not reached"
_ENDING_SECONDS = 10
_SHARES = 3
"""A check may take this many times its even share of the time that is left."""
_TOLERANCES = {"forecast": {"float32": 1e-3, "bf16": 0.1}, "gradient": {"float32": 0.02, "bf16": 0.3}}
"""In 16 bits both sides are rounded, and a loss with a kink turns that into changes of sign."""


@cache
def suite() -> dict[str, Any]:
    return yaml.safe_load((files("wxspec.selftest") / "models.yaml").read_text(encoding="utf-8"))


def selftest(
    specs: list[str], minutes: float, say: Callable[[str], None], devices: int = 1
) -> dict[str, Any]:
    """Compiled steps come last, since compiling takes longest. The time may not reach them all."""
    end = time.monotonic() + 60 * minutes - _ENDING_SECONDS

    def rows_of(words: list[str], checks_left: int, ranks: int = 1) -> tuple[list[Row], Row]:
        say(f"Checking {' '.join(words)}")
        return _checked(words, (end - time.monotonic()) * min(_SHARES / checks_left, 1), ranks)

    found, ending = rows_of(["machine"], 1)
    if not found:
        raise RunError(f"torch cannot multiply matrices here: {ending['failure'] or 'the time ran out'}")
    machine = found[0] | {"devices": devices}
    backends, ending = rows_of(["backends"], len(specs) + 1)
    backends += [{"kernel": "others", "backend": None} | ending] * (ending["status"] != PASSED)
    needed = [(name, [DEFAULT, NO_OPTIMIZE]) for name in specs] + [
        (name, [SPLIT]) for name in specs if devices > 1
    ]
    turns = [(*turn, len(needed) - place) for place, turn in enumerate(needed)]
    turns += [(name, [COMPILED], 1) for name in specs if machine["kind"] == "cuda"]
    steps: list[Row] = []
    for name, variants, checks_left in turns:
        found, ending = rows_of(["steps", name, *variants], checks_left, devices if SPLIT in variants else 1)
        steps += found + [{"spec": name, "variant": each} | ending for each in variants[len(found) :]]
    steps = _compared(sorted(steps, key=lambda row: specs.index(row["spec"])), machine)
    passed = all(
        row["status"] == PASSED or (row.get("variant"), row["status"]) == (COMPILED, NOT_REACHED)
        for row in backends + steps
    )
    return {"format": FORMAT, "passed": passed, "machine": machine, "backends": backends, "steps": steps}


def _checked(words: list[str], seconds: float, ranks: int = 1) -> tuple[list[Row], Row]:
    """The rows that a check came to print, and what stands for any that it did not."""
    if seconds <= 0:
        return [], {"status": NOT_REACHED, "failure": None}
    with TemporaryFile("w+", encoding="utf-8", errors="replace") as output:
        command = [sys.executable, "-P", "-m", "wxspec.selftest.checks", str(ranks), *words]
        process = subprocess.Popen(command, stdout=output, stderr=output)
        try:
            with suppress(subprocess.TimeoutExpired):
                process.wait(seconds)
        finally:
            if (status := process.poll()) is None:
                _end(process)
        output.seek(0)
        lines = [line for line in output.read().splitlines() if line.strip()]
    marked = [line for line in lines if line.startswith(f'{{"{words[0]}": ') and line.endswith("}}")]
    rows = [json.loads(line)[words[0]] for line in marked]
    rows = (
        rows
        if words[0] == "machine"
        else [row | {"status": FAILED if row["failure"] else PASSED} for row in rows]
    )
    if not status:
        return rows, {"status": NOT_REACHED if status is None else PASSED, "failure": None}
    last = next((line for line in reversed(lines) if line not in marked), "")
    return rows, {"status": FAILED, "failure": f"its process ended with status {status}. {last}".strip()}


def _end(process: "subprocess.Popen[bytes]") -> None:
    """With the compilers that it has started."""
    for child in psutil.Process(process.pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            child.kill()
    process.kill()
    process.wait()


def _compared(steps: list[Row], machine: Row) -> list[Row]:
    """Each with the graph as written, from the same weights."""
    written = {row["spec"]: row for row in steps if row["variant"] == NO_OPTIMIZE and row["status"] == PASSED}
    for row in (row for row in steps if row["status"] == PASSED):
        row["rate_share"] = row["flops"] / row["ranks"] / row["seconds"] / machine["matrix_flops_per_second"]
        if (plain := written.get(row["spec"])) and plain is not row:
            row["speedup"] = plain["seconds"] / row["seconds"]
            for what, allowed in _TOLERANCES.items():
                error = row[f"{what}_error"] = math.dist(row[what], plain[what]) / math.hypot(*plain[what])
                if not error <= allowed[machine["precision"]]:
                    row |= {"status": FAILED, "failure": f"its {what} is off that as written by {error:.2g}"}
    return [{key: value for key, value in row.items() if key not in _TOLERANCES} for row in steps]
