"""The operations of a pass as they reach the CPU's kernels, with the memory that each reads and writes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, UntypedStorage
from torch.utils._python_dispatch import TorchDispatchMode

from wxspec.kernels.cpu.native.library import OPERATIONS
from wxspec.kernels.dispatch import leaves, mapped

aten = torch.ops.aten
_ALLOCATING = {aten.empty, aten.empty_like, aten.empty_strided, aten.new_empty, aten.new_empty_strided}
_OPENED = {aten.zeros, aten.zeros_like, aten.new_zeros, aten.ones_like, aten.clone, aten._to_copy}
_OPENED |= {aten.slice_backward, aten.select_backward, aten.constant_pad_nd, aten.stack}
"""Torch makes these of others, which can write to memory that they are given."""


@dataclass(eq=False)
class Buffer:
    size: int
    storage: UntypedStorage | None = None
    """Of one that was there before the pass, such as a weight's."""


@dataclass(frozen=True)
class View:
    """A tensor, without its values."""

    buffer: Buffer
    dtype: torch.dtype
    offset: int
    shape: torch.Size
    strides: tuple[int, ...]
    is_conjugate: bool
    is_negative: bool


@dataclass
class Call:
    operation: Any
    arguments: tuple[Any, ...]
    named: dict[str, Any]
    results: list[View | None]
    """None for one that is absent, or that lies in an argument's memory."""

    @property
    def given(self) -> list[View]:
        return [each for each in leaves([*self.arguments, *self.named.values()]) if isinstance(each, View)]

    @property
    def changed(self) -> Iterator[View]:
        yield from filter(None, self.results)
        for at, parameter in enumerate(self.operation._schema.arguments):
            if parameter.is_write:
                yield from leaves(self.arguments[at : at + 1] or self.named[parameter.name])


class Tape(TorchDispatchMode):
    """Holds no activation. Views leave no call, since each argument says where it lies."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Call] = []
        self._buffers = WeakKeyDictionary[UntypedStorage, Buffer]()

    def view_of(self, x: Tensor) -> View:
        storage = x.untyped_storage()
        buffer = self._buffers.get(storage) or self._buffers.setdefault(storage, Buffer(0, storage))
        buffer.size = max(buffer.size, storage.nbytes())
        return View(buffer, x.dtype, int(x.storage_offset()), x.shape, x.stride(), x.is_conj(), x.is_neg())

    def _made(self, x: object) -> View | None:
        if not isinstance(x, Tensor) or x.untyped_storage() in self._buffers:
            return None
        self._buffers[x.untyped_storage()] = Buffer(0)
        return self.view_of(x)

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        named, packet = kwargs or {}, operation.overloadpacket
        if torch.Tag.data_dependent_output in operation.tags:
            raise RuntimeError(f"{operation} reads a tensor's values, which a replay would not do again")
        if packet in _OPENED:
            with self:
                return operation.redispatch(torch.DispatchKeySet(torch.DispatchKey.CPU), *args, **named)
        if packet is aten.lift_fresh:  # A literal, which the pass may go on to change.
            with self:
                return args[0].clone()
        if native := OPERATIONS.get(operation):
            with self:  # Some start at zero.
                result = native.allocate(*args)
            native.bound(args[0], result, args[1])()
            self.calls.append(Call(operation, self._views(args), {}, self._views(result)))
            return result
        result = operation(*args, **named)
        # Some that are declared as views may copy, such as `reshape`.
        is_view = operation.is_view and all(
            x.untyped_storage() is args[0].untyped_storage() for x in leaves(result)
        )
        if is_view or torch.Tag.inplace_view in operation.tags:
            return result
        call = Call(
            operation, self._views(args), self._views(named), [self._made(each) for each in leaves(result)]
        )
        if packet not in _ALLOCATING and any(call.changed):
            self.calls.append(call)
        return result

    def _views(self, tree: Any) -> Any:
        return mapped(self.view_of, Tensor, tree)
