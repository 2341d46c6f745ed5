"""`wxspec.self_test`: proves a machine, and keeps what it found."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from wxspec.amounts import with_prefix
from wxspec.errors import RunError, UserError, suggest
from wxspec.experiment.limits import check_devices
from wxspec.experiment.request import PathLike
from wxspec.files import write_json
from wxspec.outputs import claim, json_with, saving
from wxspec.result import Part, Result, Table, open_console, say
from wxspec.selftest.suite import NOT_REACHED, PASSED, selftest, suite

_IN_BYTES = partial(with_prefix, unit="B")
_COLUMNS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "Step": ("seconds", "{:.3g} s".format),
    "Its estimate": ("estimated_seconds", "{:.3g} s".format),
    "Speed-up": ("speedup", "{:.2f}×".format),
    "Of matrix rate": ("rate_share", "{:.0%}".format),
    "Memory": ("memory_bytes", _IN_BYTES),
    "Its plan": ("estimated_memory_bytes", _IN_BYTES),
    "Recomputed": ("recomputed", str),
}


def self_test(
    specs: Sequence[str] = (), out: PathLike = "runs/selftest.json", *, minutes: float = 7.5, devices: int = 1
) -> Result:
    """Holds every back end against its reference, and takes a training step of each model.

    With several `devices`, also one with each sample split over them.
    A failure raises `RunError`, with the result as its `result`.
    """
    known, path = suite()["specs"], Path(out).expanduser()
    for name in (name for name in specs if name not in known):
        raise UserError(f"the self-test has no model '{name}'", suggest(name, known))
    if devices != 1:
        from wxspec.experiment.run import device_count

        check_devices(device_count(devices))
    claim(path, "a self-test", json_with("machine", "backends", "steps"))
    with saving(path):  # now, and not after minutes of work
        path.open("ab").close()
    telling = partial(say, open_console(stderr=True))
    found = selftest(list(dict.fromkeys(specs or known)), minutes, telling, devices)
    with saving(path):
        write_json(path, found)
    result = Result(found, found["steps"], _parts(found), path)
    if not found["passed"]:
        statuses = [row["status"] for row in found["backends"] + found["steps"]]
        cause = f"this machine is not proven: {statuses.count(PASSED)} of {len(statuses)} checks passed"
        raise RunError(f"{cause}\n  They are in {path}", result)
    return result


def _parts(found: dict[str, Any]) -> Iterator[Part]:
    machine, backends, steps = found["machine"], found["backends"], found["steps"]
    rate = with_prefix(machine["matrix_flops_per_second"], "FLOP/s")
    yield f"{machine['device']} with torch {machine['torch']}: products at {rate} in {machine['precision']}\n"
    rows = [
        [r["kernel"], r["backend"] or "", r["status"], _cell(r, "error", "{:.1e}".format)] for r in backends
    ]
    yield Table([["Kernel", "Back end", "Result", "Largest error"], *rows], 3, "Back ends, in 32 and 16 bits")
    yield ""
    rows = [[r["spec"], r["variant"], r["status"], *(_cell(r, *c) for c in _COLUMNS.values())] for r in steps]
    yield Table(
        [["Spec", "Variant", "Result", *_COLUMNS], *rows], 3, "Training steps on noise, for one sample"
    )
    for row in backends + steps:
        name = f"{row.get('spec') or row['kernel']}, {row.get('variant') or row['backend']}"
        yield from (f"{name}: {text}" for text in (row["failure"], *row.get("warnings", ())) if text)
    if unreached := sum(row["status"] == NOT_REACHED for row in backends + steps):
        yield f"The time ran out before {unreached} checks. Give it more --minutes."


def _cell(row: dict[str, Any], key: str, written: Callable[[Any], str]) -> str:
    return "" if row.get(key) is None else written(row[key])
