"""Computing once what would otherwise be the same at every step of a rollout or of a solver."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import torch
from torch import Tensor

T = TypeVar("T", bound=Tensor | dict[str, Tensor])
R = TypeVar("R")


class HoistingLoop:
    """Steps over which the weights and the tensors in `fixed` do not change. It keeps what these decide."""

    def __init__(self, fixed: Iterable[Tensor] = ()) -> None:
        # Holding a tensor keeps its id from being given to another.
        self.fixed = {id(tensor): tensor for tensor in fixed}
        self.results: dict[Hashable, Any] = {}

    @contextmanager
    def step(self) -> Iterator[None]:
        with _within((*_loops.get(), self)):
            yield


_loops: ContextVar[tuple[HoistingLoop, ...]] = ContextVar("loops", default=())


def hoisted(owner: Hashable, reads: list[Tensor], compute: Callable[[], T]) -> T:
    """`compute()`, which must be a function of weights and of `reads` alone."""
    if torch.compiler.is_compiling():
        return compute()
    pending = {id(tensor) for tensor in reads}
    for loop in _loops.get():  # the outermost that can keep it does
        if pending := {each for each in pending if each not in loop.fixed}:
            continue
        key = owner, torch.is_grad_enabled(), *map(id, reads)
        if key not in loop.results:
            result = loop.results[key] = unhoisted(compute)  # so that only the result is kept
            made = result.values() if isinstance(result, dict) else [result]
            loop.fixed |= {id(tensor): tensor for tensor in made}
        return loop.results[key]
    return compute()


def is_hoisted(tensor: Tensor) -> bool:
    """Whether what is made from it alone would be kept."""
    return not torch.compiler.is_compiling() and any(id(tensor) in loop.fixed for loop in _loops.get())


def unhoisted(compute: Callable[..., R], /, *arguments: Any, **named: Any) -> R:
    """For what runs again in the backward pass, and must then do all that it did at first."""
    if torch.compiler.is_compiling():
        return compute(*arguments, **named)
    with _within(()):
        return compute(*arguments, **named)


@contextmanager
def _within(loops: tuple[HoistingLoop, ...]) -> Iterator[None]:
    token = _loops.set(loops)
    try:
        yield
    finally:
        _loops.reset(token)
