"""Which back end takes a call of a kernel."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

REFERENCE = "reference"
TUNED = "cuda"
"""The kind of device on which back ends are chosen by timing them."""

_BRANCHES = (tuple, list)

Function = Callable[..., Any]
"""It returns a tensor, or a tuple of them."""
Form = tuple[Any, ...]
"""What calls share that take the same back end: the kernel, its options, and all sizes but the first."""


@dataclass(frozen=True)
class Backend:
    name: str
    run: Function
    devices: tuple[str, ...] = ()
    suits: Callable[..., object] | None = None
    """Given a call's arguments."""
    is_traceable: bool = True
    """Whether it runs on the meta device. If not, it is never assumed, and the reference stands in for it."""


@dataclass
class State:
    """One for the process, since a GPU's backward pass runs, and recomputes, on a thread of its own."""

    device: str | None = None
    """The kind of device whose back ends are taken, if not that of the tensors."""
    references_only: bool = False
    choices: dict[Form, str] = field(default_factory=dict)
    choose: Callable[["Kernel", tuple[Any, ...]], str] | None = None
    """Finds the back end for a form that is not in `choices`."""
    intercept: Callable[["Kernel", Backend, tuple[Any, ...]], Tensor] | None = None


state = State()
KERNELS: dict[str, "Kernel"] = {}


@contextmanager
def dispatching(**changes: Any) -> Iterator[None]:
    """With other values of `state`."""
    before = {name: getattr(state, name) for name in changes}
    vars(state).update(changes)
    try:
        yield
    finally:
        vars(state).update(before)


def kind_of(device: torch.device) -> str:
    """Whose back ends a device takes."""
    return state.device or ("cpu" if device.type == "meta" else device.type)


class Kernel:
    """Decorates a function in plain torch, which is the oracle of its back ends and what they fall back on.

    Arguments are positional: tensors, numbers, words, and tuples or lists of them.
    """

    def __init__(self, reference: Function) -> None:
        self.name, self.__doc__ = reference.__name__, reference.__doc__
        self.reference = Backend(REFERENCE, reference)
        self.backends: list[Backend] = []
        KERNELS[self.name] = self

    def backend(
        self, name: str, *devices: str, suits: Callable[..., object] | None = None, is_traceable: bool = True
    ) -> Callable[[Function], Function]:
        def register(run: Function) -> Function:
            self.backends.append(Backend(name, run, devices, suits, is_traceable))
            return run

        return register

    def when(self, optimize: bool) -> Function:
        return self if optimize else self.reference.run

    def __call__(self, *arguments: Any) -> Any:
        backend = self._backend_for(arguments)
        return state.intercept(self, backend, arguments) if state.intercept else backend.run(*arguments)

    def suited(self, device: str, arguments: tuple[Any, ...]) -> list[Backend]:
        return [
            each
            for each in self.backends
            if device in each.devices and (each.suits is None or each.suits(*arguments))
        ]

    def form(self, arguments: tuple[Any, ...]) -> Form:
        described = (
            (str(leaf.dtype), *leaf.shape[1:]) if isinstance(leaf, Tensor) else leaf
            for leaf in leaves(arguments)
        )
        return self.name, torch.is_grad_enabled(), *described

    def _backend_for(self, arguments: tuple[Any, ...]) -> Backend:
        if state.references_only or torch.compiler.is_exporting():  # An export must run without wxspec.
            return self.reference
        first = tensors(arguments)[0]
        if not first.is_meta and torch.is_autocast_enabled(first.device.type):
            return self.reference  # Autocast does not reach into a backward pass of one's own.
        device = kind_of(first.device)
        suited = self.suited(device, arguments)
        if device == TUNED and suited:
            chosen = state.choices.get(self.form(arguments))
            if chosen is None and not first.is_meta:
                may_try = state.choose is not None and not torch.compiler.is_compiling()
                chosen = state.choose(self, arguments) if may_try and state.choose else REFERENCE
            suited = [each for each in suited if chosen is None or each.name == chosen]
            suited = [each for each in suited if each.is_traceable or not first.is_meta]
        return suited[0] if suited else self.reference


def leaves(tree: Any) -> list[Any]:
    found, pending = [], [tree]
    while pending:  # Every call of a kernel comes here, and recursion would be slow.
        if isinstance(branch := pending.pop(), _BRANCHES):
            pending += reversed(branch)
        else:
            found.append(branch)
    return found


def tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in leaves(tree) if leaf is not None and isinstance(leaf, Tensor)]


def mapped(function: Callable[[Any], Any], kind: type, tree: Any) -> Any:
    """The tree with its leaves of that kind changed."""
    if isinstance(tree, dict):
        return {name: mapped(function, kind, branch) for name, branch in tree.items()}
    if isinstance(tree, _BRANCHES):
        return getattr(type(tree), "_make", type(tree))(mapped(function, kind, branch) for branch in tree)
    return function(tree) if isinstance(tree, kind) else tree


def exact(dtype: torch.dtype) -> torch.dtype:
    """For long sums and statistics, which 16 bits would spoil."""
    return torch.promote_types(dtype, torch.float32)
