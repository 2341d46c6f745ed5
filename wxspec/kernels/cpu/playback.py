"""What CUDA graphs are to a GPU: a pass that runs again with no blocks, no autograd and no allocation."""

from collections.abc import Callable, Collection
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wxspec.kernels.allocator import returning_freed_memory
from wxspec.kernels.cpu.native.library import OPERATIONS
from wxspec.kernels.cpu.tape import Buffer, Call, Tape, View, aten
from wxspec.kernels.dispatch import leaves, mapped

_LINE = 64
"""Bytes of a cache line."""
_WRITE_OUT = {aten.cat, aten.mm, aten.bmm, aten.addmm, aten.sum, aten.mean, aten.gather, aten.index_select}
"""Besides the pointwise ones. The `out` forms of others mostly copy, or may choose a layout of their own."""


def record_on_cpu(work: Callable[[], list[Tensor]]) -> tuple[Callable[[], None], list[Tensor]]:
    """Returns what repeats the work, and the tensors that this fills."""
    with returning_freed_memory(), Tape() as tape:
        results = [tape.view_of(each) for each in work()]
    calls, read = _needed(tape.calls, results)
    starts = _lay_out(calls, results)
    arena = _arena(max(at + each.size for each, at in starts.items()))

    @cache
    def tensor_at(view: View) -> Tensor:
        start = starts.get(view.buffer, 0) // view.dtype.itemsize + view.offset
        storage = arena.untyped_storage() if view.buffer.storage is None else view.buffer.storage
        x = torch.empty(0, dtype=view.dtype).set_(storage, start, view.shape, view.strides)
        x = x.conj() if view.is_conjugate else x
        return x._neg_view() if view.is_negative else x

    steps = [_bound(call, tensor_at, read) for call in calls]

    def replay() -> None:
        with torch.no_grad():
            for step in steps:
                step()

    return replay, [tensor_at(each) for each in results]


def _arena(size: int) -> Tensor:
    """NumPy asks Linux for huge pages, which torch does not."""
    memory = np.empty(size + _LINE, np.uint8)
    return torch.from_numpy(memory[-memory.ctypes.data % _LINE :])


def _needed(calls: list[Call], results: list[View]) -> tuple[list[Call], set[Buffer]]:
    """The calls that have an effect, and the buffers that are read."""
    needed, read = [], {each.buffer for each in results}
    for call in reversed(calls):
        is_seen = any(each.buffer in read or each.buffer.storage is not None for each in call.changed)
        if is_seen or torch.Tag.nondeterministic_seeded in call.operation.tags:
            needed.append(call)
            read.update(each.buffer for each in call.given)
    return needed[::-1], read


def _lay_out(calls: list[Call], results: list[View]) -> dict[Buffer, int]:
    """Where each buffer starts in one block of memory. Two overlap only if they are never alive together."""
    used = [*([*call.given, *filter(None, call.results)] for call in calls), results]
    lives: dict[Buffer, list[int]] = {}
    for time, views in enumerate(used):
        for buffer in (each.buffer for each in views if each.buffer.storage is None):
            lives.setdefault(buffer, [time, time])[1] = time
    hosts: dict[Buffer, Buffer] = {}
    for time, call in enumerate(calls):
        ending = (each for each in _overwritable(call) if lives.get(each, [0, 0])[1:] == [time])
        if (spent := next((each for each in ending if each.storage is None), None)) and call.results[0]:
            host = hosts[call.results[0].buffer] = hosts.get(spent, spent)
            lives[host][1] = lives[call.results[0].buffer][1]
    own = sorted((each for each in lives if each not in hosts), key=lambda each: -each.size)
    starts = dict(zip(own, _packed([each.size for each in own], [lives[each] for each in own]), strict=True))
    return starts | {guest: starts[host] for guest, host in hosts.items()}


def _overwritable(call: Call) -> list[Buffer]:
    """The arguments in whose place a pointwise operation could leave its result."""
    if (
        torch.Tag.pointwise not in call.operation.tags
        or len(call.results) > 1
        or not (made := call.results[0])
    ):
        return []
    given, layout = call.given, (made.dtype, made.offset, made.shape, made.strides, made.buffer.size)
    unlike = {x.buffer for x in given if (x.dtype, x.offset, x.shape, x.strides, x.buffer.size) != layout}
    return [x.buffer for x in given if x.buffer not in unlike and not x.dtype.is_complex]


def _packed(sizes: list[int], lives: list[list[int]]) -> list[int]:
    """Each in turn takes the lowest gap that is free for all its life."""
    first, last = np.array(lives, dtype=np.int64).reshape(-1, 2).T
    # With a spare line each, arrays of equal sizes do not fall on the same sets of the cache.
    room = (np.array(sizes, dtype=np.int64) // _LINE + 1) * _LINE
    starts = np.zeros_like(room)
    for at, size in enumerate(room):
        others = np.flatnonzero((first[:at] <= last[at]) & (last[:at] >= first[at]))
        others = others[starts[others].argsort()]
        free_from = np.maximum.accumulate(np.append(0, starts[others] + room[others]))
        starts[at] = free_from[np.append(starts[others] - free_from[:-1] >= size, True).argmax()]
    return starts.tolist()


def _bound(call: Call, tensor_at: Callable[[View], Tensor], read: Collection[Buffer]) -> Callable[[], object]:
    operation = call.operation
    arguments, named, results = mapped(tensor_at, View, (call.arguments, call.named, call.results))
    if native := OPERATIONS.get(operation):
        return native.bound(arguments[0], results, arguments[1])
    if not any(call.results):
        return partial(operation, *arguments, **named)
    if writing := _out_form(operation):
        form, name = writing
        return partial(form, *arguments, **named, **{name: results[0]})
    wanted = [(at, results[at]) for at, view in enumerate(call.results) if view and view.buffer in read]

    def copying() -> None:
        found = leaves(operation(*arguments, **named))
        for at, place in wanted:
            place.copy_(found[at])

    return copying


@cache
def _out_form(operation: Any) -> tuple[Any, str] | None:
    """The overload that takes the same arguments and one to write to, with that one's name."""
    packet = operation.overloadpacket
    if torch.Tag.pointwise not in operation.tags and packet not in _WRITE_OUT:
        return None
    taken = [(each.name, each.type) for each in operation._schema.arguments]
    for form in (getattr(packet, name) for name in packet.overloads()):
        *others, last = form._schema.arguments
        if last.is_out and [(each.name, each.type) for each in others] == taken:
            return form, last.name
    return None
