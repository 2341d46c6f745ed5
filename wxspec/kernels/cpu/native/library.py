"""Building the kernels at first use, and calling them as operations that torch can trace and compile."""

import ctypes
import os
import platform
import shlex
import shutil
import subprocess
from array import array
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import is_in_torch_dispatch_mode
from torch.utils.flop_counter import register_flop_formula

from wxspec.checksums import digest
from wxspec.errors import DataError
from wxspec.files import cache_folder, once
from wxspec.kernels.dispatch import tensors
from wxspec.result import warn

Arrays = Sequence[Tensor | None]
Outputs = Callable[..., Arrays]
"""Given the inputs as a list, and then the options: the tensors to fill. None for one that is not wanted."""

_SOURCE, _TORCH = Path(__file__).parent, Path(torch.__file__).parent
_INSTRUCTIONS = {
    "AVX512": "-mavx512f -mavx512bw -mavx512vl -mavx512dq -mfma -mf16c -DCPU_CAPABILITY_AVX512",
    "AVX2": "-mavx2 -mfma -mf16c -DCPU_CAPABILITY_AVX2",
}
_ABSENT = (0,) * 5
_operations = torch.library.Library("wxspec_cpu", "FRAGMENT")


def _compiler() -> list[str]:
    return shlex.split(os.environ.get("CXX") or "c++")


def _flags() -> list[str]:
    capability = torch.backends.cpu.get_cpu_capability()
    vectors = (
        f"{_INSTRUCTIONS[capability]} -DCPU_CAPABILITY={capability}" if capability in _INSTRUCTIONS else ""
    )
    if capability == "AVX512" and torch.cpu._is_avx512_bf16_supported():
        vectors += " -mavx512bf16" * torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return f"-O2 -std=c++20 -fPIC -fopenmp -fvisibility=hidden -fno-math-errno {vectors}".split()


def _path() -> Path:
    sources = [
        path.read_text(encoding="utf-8") for path in sorted([*_SOURCE.glob("*.h"), *_SOURCE.glob("*.cpp")])
    ]
    named = os.environ.get("TORCH_EXTENSIONS_DIR")
    key = digest([sources, _flags(), torch.__version__, platform.machine(), platform.libc_ver()])
    return (Path(named) if named else cache_folder("native")) / f"wxspec-{key}.so"


def _build(path: Path) -> None:
    with TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:

        def compiled(source: Path) -> str:
            _compile(f"-I{_TORCH / 'include'}", "-c", str(source), "-o", made := f"{folder}/{source.stem}.o")
            return made

        parts = pool.map(compiled, sorted(_SOURCE.glob("*.cpp")))
        _compile("-shared", *parts, f"-L{_TORCH / 'lib'}", "-ltorch_cpu", "-lc10", "-o", str(path))


def _compile(*arguments: str) -> None:
    command = [*_compiler(), *_flags(), *arguments]
    try:
        subprocess.run(command, check=True, capture_output=True, text=True, errors="replace")
    except FileNotFoundError:
        raise RuntimeError(f"there is no C++ compiler '{command[0]}'") from None
    except subprocess.CalledProcessError as error:
        first = next(
            (line for line in error.stderr.splitlines() if "error" in line), error.stderr.strip()[:200]
        )
        raise RuntimeError(f"{command[0]} cannot build them ({first})") from None


def _loads(path: Path) -> bool:
    try:
        return bool(ctypes.CDLL(str(path)))
    except OSError:
        return False


@cache
def library() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(str(once(_path(), _build, _loads)))
    except (OSError, RuntimeError, DataError) as error:
        warn(
            [f"The CPU runs without its fused kernels, and so more slowly: {getattr(error, 'cause', error)}."]
        )
        return None


@cache
def _is_likely() -> bool:
    return bool(shutil.which(_compiler()[0])) or _path().exists()


@torch.compiler.assume_constant_result
def _is_there(is_meta: bool) -> bool:
    """A count or a plan does not wait for the build."""
    return _is_likely() if is_meta else library() is not None


def suits_native(*arguments: Any) -> bool:
    given = tensors(arguments)
    if not all(each.dtype in (torch.float32, torch.bfloat16) for each in given if each.is_floating_point()):
        return False
    return _is_there(given[0].is_meta)


def floats(*given: Tensor | None) -> list[Tensor | None]:
    """Weights and tables, as the kernels read them."""
    return [None if each is None else each.float().contiguous() for each in given]


def _contiguous(given: Arrays) -> list[Tensor | None]:
    return [None if each is None else each.contiguous() for each in given]


def _is_unwatched(inputs: Arrays) -> bool:
    """If nothing traces or profiles a call, it can go past torch's dispatcher, which is slow for lists."""
    first = next(each for each in inputs if each is not None)
    is_plain = type(first) in (Tensor, torch.nn.Parameter) and first.is_cpu
    return is_plain and not is_in_torch_dispatch_mode() and not torch.autograd._profiler_enabled()


def _described(x: Tensor) -> tuple[int, ...]:
    """An `Array` of arrays.h."""
    if not (size := x.numel()):
        return _ABSENT
    rows, width = (1, *x.shape)[-2:]
    return x.data_ptr(), size // (rows * width), rows, width, x.itemsize


@dataclass(frozen=True)
class Operation:
    """The function that a .cpp file exports under that name."""

    name: str
    outputs: Outputs

    def allocate(self, inputs: Arrays, options: Sequence[float]) -> list[Tensor]:
        """An operation cannot return None."""
        like = tensors(inputs)[0]
        return [like.new_empty(0) if each is None else each for each in self.outputs(inputs, *options)]

    def bound(self, inputs: Arrays, results: Arrays, options: Sequence[float]) -> Callable[[], Arrays]:
        """What fills the results from the inputs, all contiguous, as often as it is called."""
        function, arrays, numbers = getattr(library(), self.name), array("q"), array("d", options)
        for each in (given := (*inputs, *results)):
            arrays.extend(_ABSENT if each is None else _described(each))
        function.restype = ctypes.c_char_p

        def fill() -> Arrays:
            at, options_at = (ctypes.c_void_p(each.buffer_info()[0]) for each in (arrays, numbers))
            if failure := function(at, ctypes.c_int64(len(given)), options_at):
                raise RuntimeError(f"the kernel {self.name} fails: {failure.decode(errors='replace')}")
            return results

        return fill


OPERATIONS: dict[Any, Operation] = {}
"""By the overloads under which torch knows them."""


def operation(
    name: str, outputs: Outputs, flops: Callable[..., int] | None = None
) -> Callable[..., list[Any]]:
    """Makes it known to torch, and returns how to call it. `flops` takes what `outputs` does."""
    native = Operation(name, outputs)

    def run(inputs: Arrays, options: Sequence[float]) -> Arrays:
        return native.bound(inputs := _contiguous(inputs), native.allocate(inputs, options), options)()

    _operations.define(f"{name}(Tensor?[] inputs, float[] options) -> Tensor[]")
    _operations.impl(name, run, "CPU")
    torch.library.register_fake(f"wxspec_cpu::{name}", native.allocate, lib=_operations)
    packet = getattr(torch.ops.wxspec_cpu, name)
    if flops:
        register_flop_formula(packet, get_raw=True)(lambda inputs, options, **_: flops(inputs, *options))
    OPERATIONS[overload := packet.default] = native

    def call(inputs: Arrays, *options: float) -> list[Any]:
        inputs = _contiguous(inputs)
        if not torch.compiler.is_compiling() and _is_unwatched(inputs):
            return list(native.bound(inputs, outputs(inputs, *options), options)())
        return [each if each.numel() else None for each in overload(inputs, [float(n) for n in options])]

    return call
