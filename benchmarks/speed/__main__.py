"""Times training and forecast steps, ours and the originals' in turn. docs/performance.md has the method.

make bench
python -m benchmarks.speed graphcast --sizes base batch bf16 --compile graphcast
"""

import argparse
import json
import math
import os
import platform
import re
import statistics
import tempfile
import time
from contextlib import ExitStack, closing
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import stats

from benchmarks.speed.cases import CASES, FULL_GRID, SIZES, Case
from benchmarks.speed.steps import spec_of
from benchmarks.speed.tables import tables
from benchmarks.speed.worker import ON_GPU, Worker, matrix_rate
from wxspec.compiler.cost.count import count_model
from wxspec.tasks.choice import task_of

Row = dict[str, Any]
ALL_SIZES = (*SIZES, "wide")
MODES = {"train": 3, "forecast": 1}
"""The forward passes that a step is worth."""
PRECISION, LEAST_TURNS = 0.05, 4
"""Turns are taken until every ratio's 95% interval is within this share of it, or the time is up."""
_SHOWN = ("speedup", "speedup_error", "memory_ratio", "floor_share")
INSTRUCTIONS = ("avx2", "avx512f", "avx512_bf16", "amx_bf16", "asimd", "sve", "bf16")


def measure(case: Case, workers: dict[str, Worker], modes: list[str], seconds: float) -> list[Row]:
    for worker in workers.values():
        worker.send("build", case)
    count = count_model(spec := spec_of(case), task_of(spec).signature())
    params = {variant: worker.answer() for variant, worker in workers.items()}
    rows = []
    for mode in modes:
        # A forecast is never compiled, since it is over too soon.
        chosen = {name: each for name, each in workers.items() if mode == "train" or "compiled" not in name}
        figures, rate = take_turns(chosen, mode, case.precision, seconds * MODES[mode] / 3)
        for variant, own in figures.items():
            own["params"] = params[variant]
            if "seconds" in own:
                per_flop = MODES[mode] * case.batch / own["seconds"] / rate
                own |= {
                    "rate_share": count.flops_forward * per_flop,
                    "floor_share": count.flops_executed * per_flop,
                }
        row = {"model": case.model, "size": case.size, "batch": case.batch, "mode": mode}
        row["precision"] = case.precision
        rows.append(row | ratios(case, figures) | {"matrix_rate": rate, "variants": figures})
        print(case.model, case.size, mode, *(f"{key} {rows[-1][key] or 0:.3g}" for key in _SHOWN), flush=True)
    return rows


def take_turns(
    workers: dict[str, Worker], mode: str, precision: str, seconds: float
) -> tuple[dict[str, Row], float]:
    """Each variant's figures, and the machine's rate between their steps."""
    figures: dict[str, Row] = {}
    for variant, worker in workers.items():
        try:
            figures[variant] = {"first_seconds": worker.ask("begin", mode), "steps": []}
        except RuntimeError as error:
            if variant != "peer compiled" and (variant, precision) != ("peer", "bf16"):
                raise
            figures[variant] = {"error": str(error).partition("\n")[0]}
    working, rates = [variant for variant in workers if "steps" in figures[variant]], []
    end = time.perf_counter() + seconds
    while not _is_enough([figures[variant]["steps"] for variant in working], time.perf_counter() > end):
        for variant in working:
            figures[variant]["steps"].append(workers[variant].ask("step"))
        rates.append(matrix_rate(precision))
        working.reverse()  # so that none always follows the same one
    for variant in working:
        own = figures[variant]
        own["seconds"] = seconds = statistics.median(own["steps"])
        own["spread"] = (max(own["steps"]) - min(own["steps"])) / seconds
        own["memory_bytes"] = workers[variant].ask("memory")
        if "compiled" in variant:
            own["compile_seconds"] = own["first_seconds"] - seconds
    return figures, statistics.median(rates)


def _is_enough(steps: list[list[float]], is_late: bool) -> bool:
    """After as many turns in one order as in the other."""
    first, *others = steps
    if not first or len(first) % 2:
        return False
    errors = [_ratio(first, other)[1] for other in others] or [_ratio([1.0] * len(first), first)[1]]
    return is_late or (len(first) >= LEAST_TURNS and max(errors) <= PRECISION)


def _ratio(ours: list[float], theirs: list[float]) -> tuple[float, float]:
    """The geometric mean over neighbouring steps, in which a drift cancels, and half its 95% interval."""
    logs = np.log(theirs) - np.log(ours)
    return math.exp(logs.mean()), math.expm1(stats.t.ppf(0.975, len(logs) - 1) * stats.sem(logs))


def ratios(case: Case, figures: dict[str, Row]) -> Row:
    baseline = figures.get("peer") or figures.get("plain")
    baseline = baseline if baseline and "steps" in baseline else None

    def against_baseline(ours: Row) -> Row:
        return {
            "speedup": _speedup(ours, baseline),
            "speedup_error": baseline and _ratio(ours["steps"], baseline["steps"])[1],
            "memory_ratio": baseline and ours["memory_bytes"] / baseline["memory_bytes"],
            "rate_share": ours["rate_share"],
            "floor_share": ours["floor_share"],
            "gain_over_no_optimize": _speedup(ours, figures.get("plain")),
        }

    row = {"baseline": baseline and (case.peer or "no-optimize"), **against_baseline(figures["ours"])}
    if compiled := figures.get("ours compiled"):
        rival = {"speedup_over_compiled_peer": _speedup(compiled, figures.get("peer compiled"))}
        row["compiled"] = against_baseline(compiled) | rival
    return row


def _speedup(ours: Row, other: Row | None) -> float | None:
    return _ratio(ours["steps"], other["steps"])[0] if other and "steps" in other else None


def variants_of(case: Case, compiles: bool, thorough: bool) -> list[str]:
    rivals = ["ours", *["peer"] * bool(case.peer)]
    is_base = case.size in ("base", "wide")
    plain = (thorough or not case.peer) if is_base else (thorough and not case.peer and not case.is_slow)
    return [
        *rivals,
        *["plain"] * plain,
        *(f"{variant} compiled" for variant in rivals if compiles and is_base),
    ]


def measure_in_new_processes(case: Case, compiles: bool, thorough: bool, seconds: float) -> list[Row]:
    """So that none has a heap that another size shaped."""
    modes = list(MODES) if case.size == "base" or (thorough and not case.is_slow) else ["train"]
    with ExitStack() as stack:
        workers = {
            each: stack.enter_context(closing(Worker(each))) for each in variants_of(case, compiles, thorough)
        }
        return measure(case, workers, modes, seconds)


def measure_full_grid(case: Case) -> Row:
    with closing(Worker("ours")) as worker:
        worker.ask("build", case)
        seconds, memory = worker.ask("first_forecast")
    row = {"model": case.model, "size": case.size, "batch": 1, "mode": "forecast", "baseline": None}
    empty = dict.fromkeys(["speedup", "memory_ratio", "rate_share", "floor_share"])
    return row | empty | {"variants": {"ours": {"seconds": seconds, "memory_bytes": memory}}}


def machine() -> str:
    if ON_GPU:
        return f"{torch.cuda.get_device_name()} in bf16, torch {torch.__version__}"
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = named[1] if named else platform.machine()
    return f"{processor}, {torch.get_num_threads()} threads, torch {torch.__version__}"


def instruction_sets() -> list[str]:
    listed = set(Path("/proc/cpuinfo").read_text().split())
    return [name for name in INSTRUCTIONS if name in listed]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=", ".join(CASES))
    parser.add_argument("--sizes", nargs="+", choices=ALL_SIZES, default=["wide" if ON_GPU else "base"])
    parser.add_argument(
        "--compile",
        nargs="*",
        choices=CASES,
        default=["aurora", "graphcast", "aifs"] if ON_GPU else [],
        metavar="MODEL",
        help="also under torch.compile",
    )
    parser.add_argument(
        "--thorough", action="store_true", help="forecasts and the graph as written at all sizes, and 0.25°"
    )
    parser.add_argument(
        "--seconds", type=float, default=45, help="the most for the turns of one training row"
    )
    parser.add_argument("--out", type=Path, default=Path("runs/bench.json"))
    arguments, start, rows = parser.parse_args(), time.perf_counter(), []
    if unknown := set(arguments.models) - set(CASES):
        parser.error(f"no such model: {', '.join(sorted(unknown))}")
    models = arguments.models or list(CASES)
    if "bf16" in arguments.sizes and not any("bf16" in name for name in instruction_sets()):
        print("This processor has no bf16 instructions, so those rows are left out.")
        arguments.sizes.remove("bf16")
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as cold:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = cold
        for name, size in product(models, (size for size in ALL_SIZES if size in arguments.sizes)):
            rows += measure_in_new_processes(
                CASES[name].sized(size), name in arguments.compile, arguments.thorough, arguments.seconds
            )
    if arguments.thorough:
        rows += [measure_full_grid(case) for case in FULL_GRID if case.model in models]
    minutes = (time.perf_counter() - start) / 60
    setting = {"machine": machine(), "instruction_sets": instruction_sets()}
    arguments.out.write_text(json.dumps([row | setting for row in rows], indent=1))
    print(f"\n{machine()}, {' '.join(instruction_sets())}, {minutes:.1f} minutes\n\n{tables(rows)}")


if __name__ == "__main__":
    main()
