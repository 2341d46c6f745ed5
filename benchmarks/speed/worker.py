"""One process that holds one variant of a model, and takes a step whenever it is asked to."""

import ctypes
import gc
import re
import time
import warnings
from contextlib import ExitStack, suppress
from multiprocessing import get_context
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch

from benchmarks.speed import steps
from benchmarks.speed.cases import Case
from wxspec.blocks.block import count_parameters
from wxspec.blocks.hoisting import HoistingLoop
from wxspec.inference.replay import PLAIN_CALLS
from wxspec.kernels.allocator import keep_freed_memory

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
ON_GPU = DEVICE.type == "cuda"
_WARM_UPS = 2
"""Steps in which a heap that was handed back grows again. Touching new pages can double their time."""


class Stepper:
    """`variant` is `ours`, `plain` or `peer`, with ` compiled` after it for `torch.compile`."""

    def __init__(self, variant: str) -> None:
        keep_freed_memory()  # as the runner does, and for the peers too
        self.variant, self.held, self.idle = variant, ExitStack(), 0

    def build(self, case: Case) -> int:
        """Returns the number of parameters."""
        self.held.close()
        torch.manual_seed(0)
        self.case, compiles = case, "compiled" in self.variant
        if self.variant.startswith("peer"):
            self.subject = steps.original(case, DEVICE, compiles)
        else:
            self.subject = steps.ours(case, DEVICE, self.variant != "plain", compiles)
        return count_parameters(self.subject.module.parameters())

    def begin(self, mode: str) -> float:
        """Takes a first step, which is when things compile, and returns its seconds."""
        self.held.close()
        self.trains = mode == "train"
        self.subject.module.train(self.trains)
        if not self.trains:  # a step within a rollout
            self.subject.train = None  # with its optimiser and its recording
            self.held.enter_context(torch.no_grad())
            self.held.enter_context(HoistingLoop(self.subject.fixed).step())
        _forget_peak()
        seconds = self.step()
        if self.variant == "ours" and not self.trains and not ON_GPU:
            for _ in range(PLAIN_CALLS):  # The last of which is recorded.
                self.step()
        self.idle = _without_tensors()
        if self.variant != "ours" or ON_GPU:  # Of the first steps, only ours count, which record.
            _forget_peak()
        for _ in range(_WARM_UPS):
            self.step()
        return seconds

    def step(self) -> float:
        if not ON_GPU:
            return self._timed()
        self._timed()  # The variants share the card, so each takes its memory first and gives it back after.
        seconds = self._timed()
        torch.cuda.empty_cache()
        return seconds

    def _timed(self) -> float:
        start = _now()
        (self.subject.train if self.trains else self.subject.forecast)()
        return _now() - start

    def memory(self) -> int:
        """The most bytes since `begin`, above those of this process without any tensor."""
        return torch.cuda.max_memory_allocated() if ON_GPU else status("VmHWM") - self.idle

    def first_forecast(self) -> tuple[float, int]:
        """With nothing warm: its seconds, and the most that the whole process ever held."""
        self.trains = False
        self.subject.module.eval()
        with torch.no_grad(), HoistingLoop(self.subject.fixed).step():
            return self.step(), self.memory()


def matrix_rate(precision: str) -> float:
    """FLOP/s of a square product, by the faster of torch's two libraries for it."""
    size, dtype = 8192 if ON_GPU else 1024, torch.bfloat16 if precision == "bf16" else torch.float32
    matrix, times = torch.randn(size, size, dtype=dtype, device=DEVICE), []
    products = [torch.mm, *[_through_onednn] * (not ON_GPU and torch.backends.mkldnn.is_available())]
    for product in products * 3:
        start = _now()
        product(matrix, matrix)
        times.append(_now() - start)
    return 2 * size**3 / min(times)


def _through_onednn(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    return torch.ops.mkldnn._linear_pointwise(left, right, None, "none", [], "")


def _now() -> float:
    if ON_GPU:
        torch.cuda.synchronize()
    return time.perf_counter()


def status(key: str) -> int:
    return 1024 * int(re.search(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def _forget_peak() -> None:
    gc.collect()
    if ON_GPU:
        torch.cuda.reset_peak_memory_stats()
    else:
        ctypes.CDLL("libc.so.6").malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")


def _without_tensors() -> int:
    """The bytes that the process holds in anything else."""
    gc.collect()
    ctypes.CDLL("libc.so.6").malloc_trim(0)
    resident = status("VmRSS")  # before the list of all objects adds to it
    tensors = (each for each in gc.get_objects() if type(each) in (torch.Tensor, torch.nn.Parameter))
    sizes = {}
    for tensor in tensors:
        with suppress(RuntimeError):  # The compiler leaves stand-ins that have no memory.
            sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
    return resident - sum(size for address, size in sizes.items() if address)


def _serve(variant: str, pipe: Connection) -> None:
    warnings.simplefilter("ignore")
    stepper = Stepper(variant)
    with suppress(EOFError):
        while True:
            method, arguments = pipe.recv()
            try:
                pipe.send(getattr(stepper, method)(*arguments))
            except Exception as error:
                pipe.send(RuntimeError(f"{variant}: {type(error).__name__}: {error}"))


class Worker:
    """A `Stepper` in a process of its own."""

    def __init__(self, variant: str) -> None:
        context = get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(variant, theirs))
        self.process.start()
        theirs.close()

    def ask(self, method: str, *arguments: Any) -> Any:
        self.send(method, *arguments)
        return self.answer()

    def send(self, method: str, *arguments: Any) -> None:
        self.pipe.send((method, arguments))

    def answer(self) -> Any:
        if isinstance(answer := self.pipe.recv(), Exception):
            raise answer
        return answer

    def close(self) -> None:
        self.pipe.close()
        self.process.join()
