"""The processes of one run, and how they agree. Nothing that passes between them is pickled."""

import json
import os
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import astuple, dataclass, field, replace
from datetime import timedelta
from typing import Any, TypeVar

import numpy as np
import safetensors.numpy
import torch
import torch.distributed as dist
from numpy.typing import NDArray
from torch import Tensor
from torch.distributed.device_mesh import init_device_mesh

from wxspec.compiler.passes.exchange import Group
from wxspec.errors import RunError, UserError
from wxspec.train.distributed.cluster import Place, Seat, check_seats, check_space, hidden_gpus

T = TypeVar("T")

_TO_MEET = timedelta(minutes=10)
_TO_REDUCE = timedelta(hours=1)
_TO_AGREE = timedelta(days=7)  # one rank may prepare decades of data while the others wait


@dataclass(frozen=True)
class Ranks:
    """Every rank must call the same methods in the same order. A process on its own calls them freely."""

    device: torch.device
    rank: int = 0
    size: int = 1
    local_size: int = 1
    store: Any = None
    """The key-value store at which the ranks met."""
    control: Any = None
    """A gloo group for small messages, which then need not wait for a GPU."""
    group: Group = field(default_factory=lambda: Group(0, 1))
    """Those that share its samples."""

    @classmethod
    def alone(cls) -> "Ranks":
        return cls(torch.device("cuda", torch.cuda.current_device()) if torch.cuda.is_available() else _CPU)

    @property
    def joined(self) -> bool:
        return self.control is not None

    @property
    def is_first(self) -> bool:
        return self.rank == 0

    def splitting(self, space: int) -> "Ranks":
        """With each sample on so many neighbouring ranks, which are the likeliest to share a node."""
        if space == self.group.count:
            return self
        check_space(space, self.size)
        mesh = init_device_mesh(
            self.device.type, (self.size // space, space), mesh_dim_names=("data", "space")
        )
        return replace(self, group=Group(self.rank % space, space, mesh.get_group("space"), self.device))

    @property
    def share(self) -> tuple[int, int]:
        """The number of its group, and how many there are. Each takes other samples."""
        return self.rank // self.group.count, self.size // self.group.count

    def gather_by_group(self, arrays: dict[str, NDArray[Any]]) -> list[dict[str, NDArray[Any]]]:
        """Of arrays on which the ranks of a group agree."""
        return self.gather_arrays({} if self.group.rank else arrays)[:: self.group.count]

    def sum(self, values: Tensor) -> Tensor:
        """In place, on the device."""
        if self.joined:
            dist.all_reduce(values)
        return values

    def any(self, *flags: bool) -> list[bool]:
        """For each flag, whether any rank raised it."""
        if not self.joined:
            return list(flags)
        raised = torch.tensor(flags, dtype=torch.int32)
        dist.all_reduce(raised, group=self.control)
        return raised.bool().tolist()

    def meet_soon(self) -> None:
        """Raises, and names the ranks, if some do not come within minutes."""
        dist.monitored_barrier(self.control, _TO_MEET)

    def gather(self, value: T) -> list[T]:
        """Every rank's value, which JSON must be able to hold."""
        if not self.joined:
            return [value]
        return [json.loads(message) for message in self._gather_bytes(json.dumps(value).encode())]

    def gather_arrays(self, arrays: dict[str, NDArray[Any]]) -> list[dict[str, NDArray[Any]]]:
        if not self.joined:
            return [arrays]
        message = safetensors.numpy.save({name: np.array(array, order="C") for name, array in arrays.items()})
        return [safetensors.numpy.load(message) for message in self._gather_bytes(message)]

    def on_first(self, action: Callable[[], T]) -> T:
        """Runs `action` on rank 0 while the others wait, and gives all of them its result."""
        result: Any = action() if self.is_first else None
        return self.gather(result)[0]

    def _gather_bytes(self, message: bytes) -> list[bytes]:
        lengths = [torch.zeros((), dtype=torch.int64) for _ in range(self.size)]
        dist.all_gather(lengths, torch.tensor(len(message)), group=self.control)
        padded = bytearray(message.ljust(int(max(lengths)), b"\0"))
        parts = [torch.empty(len(padded), dtype=torch.uint8) for _ in range(self.size)]
        dist.all_gather(parts, torch.frombuffer(padded, dtype=torch.uint8), group=self.control)
        return [part[:length].numpy().tobytes() for part, length in zip(parts, lengths, strict=True)]


_CPU = torch.device("cpu")


@contextmanager
def join(place: Place) -> Iterator[Ranks]:
    """Meets the other ranks: over NCCL where there are GPUs, else over gloo."""
    device = _device_of(place)
    seat = _seat_at(device)
    try:
        store, _, _ = next(dist.rendezvous(place.address, place.rank, place.size, timeout=_TO_MEET))
        # torchrun keeps its store when it restarts the ranks.
        store = dist.PrefixStore(f"wxspec/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}", store)
        _compare_seats(store, place, seat)
    except RuntimeError as error:
        fix = (
            "Check that every rank started, and that MASTER_ADDR and MASTER_PORT name a free port of rank 0."
        )
        raise RunError(f"the ranks could not meet at {place.address}: {error}\n  {fix}") from None
    on_gpu = device.type == "cuda"
    dist.init_process_group(
        "nccl" if on_gpu else "gloo",
        store=store,
        rank=place.rank,
        world_size=place.size,
        timeout=_TO_REDUCE,
        device_id=device if on_gpu else None,
    )
    control = dist.new_group(backend="gloo", timeout=_TO_AGREE)
    yield Ranks(device, place.rank, place.size, place.local_size, store, control)
    dist.destroy_process_group()  # not after an error, when it could wait for ranks that are gone


def _device_of(place: Place) -> torch.device:
    if not torch.cuda.is_available():
        return _CPU
    index = place.local_rank % torch.cuda.device_count()  # srun can show each task its own GPU alone
    torch.cuda.set_device(index)
    return torch.device("cuda", index)


def _seat_at(device: torch.device) -> Seat:
    node = os.environ.get("NCCL_HOSTID") or socket.gethostname()  # NCCL lets this variable tell nodes apart
    if device.type != "cuda":
        return Seat(node, None, 0)
    return Seat(node, str(torch.cuda.get_device_properties(device).uuid), torch.cuda.device_count())


def _compare_seats(store: dist.Store, place: Place, seat: Seat) -> None:
    """Every rank comes to the same verdict, so none is left waiting in NCCL."""
    store.set(f"seat/{place.rank}", json.dumps(astuple(seat)))
    seats = [Seat(*json.loads(text)) for text in store.multi_get([f"seat/{n}" for n in range(place.size)])]
    try:
        check_seats(seats)
    except UserError:
        with suppress(RuntimeError):
            store.set(f"refused/{place.rank}", "")
            if place.rank == 0:  # the store ends with it
                store.wait([f"refused/{n}" for n in range(place.size)])
        raise
    if place.rank == 0 and (warning := hidden_gpus(seats)):
        print(f"warning: {warning}", file=sys.stderr, flush=True)
