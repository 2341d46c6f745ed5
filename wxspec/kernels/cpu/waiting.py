"""Keeping torch's threads from spinning while other processes want the cores.

A thread that spins between two operations is the quickest to start the next. On a busy machine it takes the
time of the thread that it waits for, and a step gets many times slower. GNU OpenMP spins only briefly while
it manages more threads than there are cores, so a team that sleeps is kept for as long as the machine is
busy. No result depends on that.
"""

import ctypes
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import torch

_LOOK_SECONDS, _CALM_SECONDS = 0.25, 5.0
_BUSY = 0.15
"""The share of the time that threads were ready to run, and had no core."""


@contextmanager
def sharing_cores() -> Iterator[None]:
    """Does nothing on one thread, outside Linux, or if the user has said how threads wait."""
    done = threading.Event()
    is_chosen = bool(os.environ.keys() & {"OMP_WAIT_POLICY", "GOMP_SPINCOUNT"})
    if torch.get_num_threads() > 1 and not is_chosen and (start_team := _team_starter()):
        threading.Thread(target=_watch, args=(start_team, done), daemon=True).start()
    try:
        yield
    finally:
        done.set()


def _team_starter() -> Callable[[], object] | None:
    """The team lives as long as the thread that starts it."""
    try:
        parallel = ctypes.CDLL(str(Path(torch.__file__).parent / "lib" / "libtorch_cpu.so")).GOMP_parallel
    except (OSError, AttributeError):
        return None
    return lambda: parallel(ctypes.CDLL(None).getpid, None, len(os.sched_getaffinity(0)), 0)


def _seconds_without_a_core() -> float:
    total = 0
    for path in Path("/proc/self/task").glob("*/schedstat"):
        with suppress(OSError):  # The thread has ended.
            total += int(path.read_text().split()[1])
    return total / 1e9


def _looks(done: threading.Event) -> Iterator[bool]:
    """Whether the machine was busy since the last."""
    waited, then = _seconds_without_a_core(), time.monotonic()
    while not done.wait(_LOOK_SECONDS):
        before, earlier, waited, then = waited, then, _seconds_without_a_core(), time.monotonic()
        yield waited - before > _BUSY * (then - earlier)


def _watch(start_team: Callable[[], object], done: threading.Event) -> None:
    looks = _looks(done)

    def keep_team() -> None:
        start_team()
        calm = 0.0
        for is_busy in looks:
            if (calm := 0.0 if is_busy else calm + _LOOK_SECONDS) >= _CALM_SECONDS:
                return

    while any(looks):
        (keeper := threading.Thread(target=keep_team, daemon=True)).start()
        keeper.join()
