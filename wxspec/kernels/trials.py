"""Holding the back ends of one call to the reference, and timing them."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from wxspec.kernels.dispatch import Backend, Kernel, dispatching, exact, mapped, tensors

_SINGLE_VALUES = 8
"""One value may be off by this many tolerances of the largest. Few wrong rows would hide in a norm."""


@dataclass(frozen=True)
class Trial:
    backend: str
    error: float | None = None
    """The largest, relative to the reference, among the result and its gradients."""
    seconds: float | None = None
    failure: str | None = None


def tolerance(dtype: torch.dtype) -> float:
    if dtype.itemsize == 2:
        return 4e-2
    return 1e-9 if dtype == torch.float64 else 1e-2 if torch.backends.cuda.matmul.allow_tf32 else 1e-4


def with_tensors(change: Callable[[Tensor], Tensor], tree: Any) -> Any:
    """A tensor that occurs twice is changed once."""
    distinct = {id(each): each for each in tensors(tree)}
    changed = {key: change(each) for key, each in distinct.items()}
    return mapped(lambda each: changed[id(each)], Tensor, tree)


def try_backends(
    kernel: Kernel, arguments: tuple[Any, ...], backends: list[Backend], timed: int = 3
) -> list[Trial]:
    """Against the reference in at least float32, with the gradients of the arguments that need one.

    Raises `OutOfMemoryError` if that reference does not fit.
    """
    floats = [each for each in tensors(arguments) if each.is_floating_point()]
    allowed = max(tolerance(each.dtype) for each in floats)
    with dispatching(references_only=True):
        expected = _results(kernel.reference, with_tensors(_exactly, arguments))
    return [_try(backend, arguments, expected, allowed, timed) for backend in backends]


def _try(
    backend: Backend, arguments: tuple[Any, ...], expected: list[Tensor], allowed: float, timed: int
) -> Trial:
    try:
        error = max(_error(*pair) for pair in zip(_results(backend, arguments), expected, strict=True))
        if not error <= allowed:
            return Trial(
                backend.name, error, failure=f"it is off by {error:.2g}, where {allowed:g} is allowed"
            )
        return Trial(
            backend.name, error, min((_seconds(backend, arguments) for _ in range(timed)), default=None)
        )
    except Exception as error:  # Compilers and libraries have many kinds of error.
        first_line = str(error).strip().partition("\n")[0]
        return Trial(backend.name, failure=f"{type(error).__name__}: {first_line}")


def _exactly(x: Tensor) -> Tensor:
    return x.detach().to(exact(x.dtype)).requires_grad_(x.requires_grad) if x.is_floating_point() else x


def _results(backend: Backend, arguments: tuple[Any, ...]) -> list[Tensor]:
    results = tensors(backend.run(*arguments))
    leaves = list({id(each): each for each in tensors(arguments) if each.requires_grad}.values())
    if not results[0].requires_grad:
        return results
    # Drawn in 16 bits, so that every precision is given the same.
    generator = torch.Generator(device := results[0].device).manual_seed(0)
    draw = partial(torch.randn, generator=generator, dtype=torch.bfloat16, device=device)
    incoming = [draw(each.shape).to(each.dtype) for each in results]
    gradients = torch.autograd.grad(results, leaves, incoming, materialize_grads=True)
    return [*(each.detach() for each in results), *gradients]


def _error(found: Tensor, expected: Tensor) -> float:
    if found.shape != expected.shape or not found.isfinite().all():
        return torch.inf
    difference, tiny = (found - expected).abs_(), torch.finfo(expected.dtype).tiny
    in_all = difference.norm() / expected.norm().clamp(min=tiny)
    at_most = difference.max() / (_SINGLE_VALUES * expected.abs().max()).clamp(min=tiny)
    return max(in_all.item(), at_most.item())


def _seconds(backend: Backend, arguments: tuple[Any, ...]) -> float:
    device = tensors(arguments)[0].device
    start = _now(device)
    results = tensors(backend.run(*arguments))
    if results[0].requires_grad:
        leaves = [each for each in tensors(arguments) if each.requires_grad]
        torch.autograd.grad(results, leaves, [each.detach() for each in results], allow_unused=True)
    return _now(device) - start


def _now(device: torch.device) -> float:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()
