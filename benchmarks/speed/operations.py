"""Where our training steps spend their time on the CPU, by kind of operation.

python -m benchmarks.speed.operations [MODEL ...]
"""

import re
import sys
from collections import Counter

import torch

from benchmarks.speed.cases import CASES
from benchmarks.speed.worker import Stepper

KINDS = {
    "Fused layers": r"::dense_",
    "Fused attention": r"cpu::(attention|columns|edge)_",
    "Torch's products": r"::(add|b)?mm$|conv|attention|fft",
    "Optimiser": r"adam|vector_norm",
    "Other passes": "",
}


def shares(name: str) -> list[float]:
    stepper, seconds = Stepper("ours"), Counter[str]()
    stepper.build(CASES[name])
    stepper.begin("train")
    for _ in range(2):  # The profiler's own first allocations would be charged to the operations.
        with torch.profiler.profile() as profile:
            stepper.step()
    for event in profile.key_averages():
        kind = next(kind for kind, pattern in KINDS.items() if re.search(pattern, event.key))
        seconds[kind] += event.self_cpu_time_total
    return [seconds[kind] / seconds.total() for kind in KINDS]


if __name__ == "__main__":
    print(f"| Model | {' | '.join(KINDS)} |\n|{' --- |' * (len(KINDS) + 1)}")
    for name in sys.argv[1:] or ["aurora", "graphcast", "aifs", "pangu", "sfno", "pear"]:
        print(f"| {name} | {' | '.join(f'{share:.0%}' for share in shares(name))} |", flush=True)
