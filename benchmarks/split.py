"""The peak of a rank's activations when a sample is split, against that of one process. It needs Linux.

python -m benchmarks.split [RANKS]
"""

import ctypes
import json
import sys
import tempfile
from pathlib import Path

import torch

import wxspec
from benchmarks.speed.cases import grid
from benchmarks.speed.worker import status
from wxspec.compiler.passes.split import split_model
from wxspec.experiment.launch import launch_call
from wxspec.tasks.choice import task_of
from wxspec.train.distributed.watch import launched

CASES = {
    "aurora_w384": {"width": 128} | grid(181, 360),
    "graphcast_w512": {"width": 128, "mesh_level": 5} | grid(181, 360),
}
_MMAP_THRESHOLD = -3


def measure(words: list[str]) -> None:
    """Resident memory in a pass, above that with the weights, their gradients, the tables and the batch."""
    name, path = words
    ctypes.CDLL(None).mallopt(_MMAP_THRESHOLD, 2**16)  # so that a freed tensor leaves at once
    with launched(True) as alone:
        ranks, spec = alone.splitting(alone.size), wxspec.load(name, overrides=CASES[name])
        torch.manual_seed(0)
        objective = task_of(spec).objective(split_model(wxspec.compile(spec), ranks.group), spec).train()
        batch = objective.example_batch(1, horizon := objective.horizon(1))
        objective(batch, horizon).backward()
        Path("/proc/self/clear_refs").write_text("5")
        idle = status("VmRSS")
        objective(batch, horizon).backward()
        peaks = ranks.gather(status("VmHWM") - idle)
        ranks.on_first(lambda: Path(path).write_text(json.dumps(peaks)))


def peaks_of(name: str, count: int) -> list[int]:
    with tempfile.TemporaryDirectory() as folder:
        launch_call("benchmarks.split:measure", [name, path := f"{folder}/peaks.json"], count)
        return json.loads(Path(path).read_text())


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 4
    print(
        f"| Spec | One process | Each of {count} ranks | The largest, of one process's |\n|---|--:|--:|--:|"
    )
    for name in CASES:
        (whole,), split = peaks_of(name, 1), peaks_of(name, count)
        each = ", ".join(f"{peak / 1e6:,.0f}" for peak in split)
        print(f"| `{name}` | {whole / 1e6:,.0f} MB | {each} MB | {max(split) / whole:.2f} |", flush=True)
