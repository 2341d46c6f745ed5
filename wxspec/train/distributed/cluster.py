"""A process's place among the ranks, from the variables that torchrun or SLURM's srun gave it."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from wxspec.errors import UserError

MEETING = "WXSPEC_MEETING"
"""The variable in which `--devices` tells its ranks where they meet. It watches over them itself."""


@dataclass(frozen=True)
class Place:
    rank: int
    size: int
    local_rank: int
    local_size: int
    """The ranks on this node."""
    address: str
    """Where the ranks meet, as a URL of `torch.distributed`."""


@dataclass(frozen=True)
class Seat:
    """The hardware that a rank has found."""

    node: str
    gpu: str | None
    """The UUID of its own. An index would not do, since each rank may number the GPUs differently."""
    visible: int
    """The GPUs that it sees."""


def find_place(environ: Mapping[str, str]) -> Place | None:
    """None if no launcher started this process. torchrun goes first, since it may run under srun."""
    try:
        if "RANK" in environ and "WORLD_SIZE" in environ:
            return _from_torchrun(environ)
        return _from_slurm(environ) if "SLURM_PROCID" in environ else None
    except (KeyError, ValueError) as error:
        cause = f"a launcher's variables are set, but one is missing or not a number: {error}"
        raise UserError(cause, "Start the ranks with torchrun, srun or --devices.") from None


def _from_torchrun(environ: Mapping[str, str]) -> Place | None:
    rank, size = int(environ["RANK"]), int(environ["WORLD_SIZE"])
    if size == 1 and not environ.keys() & {"MASTER_ADDR", MEETING}:
        return None
    address = environ.get(MEETING) or _address(environ["MASTER_ADDR"], int(environ["MASTER_PORT"]))
    local_rank, local_size = int(environ.get("LOCAL_RANK", 0)), int(environ.get("LOCAL_WORLD_SIZE", 1))
    return Place(rank, size, local_rank, local_size, address)


def _from_slurm(environ: Mapping[str, str]) -> Place | None:
    # A batch script sees the job's task count too, but without srun it is one process.
    tasks = "1" if environ.get("ENVIRONMENT") == "BATCH" else environ.get("SLURM_NTASKS", "1")
    size = int(environ.get("SLURM_STEP_NUM_TASKS", tasks))
    if size == 1:
        return None
    nodes = environ.get("SLURM_STEP_NODELIST") or environ.get("SLURM_NODELIST")
    host = environ.get("MASTER_ADDR") or _first_host(nodes or environ["SLURM_JOB_NODELIST"])
    # Jobs and steps that share a node need different ports, below the range that the system hands out.
    job = int(environ.get("SLURM_JOB_ID", 0)) + 997 * int(environ.get("SLURM_STEP_ID", 0))
    port = int(environ.get("MASTER_PORT", 20000 + job % 10000))
    node_count = int(environ.get("SLURM_STEP_NUM_NODES") or environ.get("SLURM_NNODES", "1"))
    rank, local_rank = int(environ["SLURM_PROCID"]), int(environ.get("SLURM_LOCALID", 0))
    return Place(rank, size, local_rank, -(-size // node_count), _address(host, port))


def _first_host(nodes: str) -> str:
    """`gpu007` for `gpu[007-010,012],login1`."""
    return re.sub(r"\[(\d+)[^\]]*\]", r"\1", nodes).split(",")[0]


def _address(host: str, port: int) -> str:
    return f"tcp://[{host}]:{port}" if ":" in host else f"tcp://{host}:{port}"


def check_space(space: int, ranks: int) -> None:
    if ranks % space:
        cause = f"each sample is to be split over {space:,} ranks, of {ranks:,} in all"
        raise UserError(cause, f"Start {space:,} or a multiple of that, with --devices or a launcher.")


def check_seats(seats: Sequence[Seat]) -> None:
    """Refuses the layouts that NCCL cannot run. `seats` are in the order of the ranks."""
    gpus = [seat.gpu for seat in seats]
    if not any(gpus):
        return
    fix = "Start one rank for each GPU. Under SLURM, give --ntasks-per-node and --gpus-per-node one number."
    if None in gpus:
        rank, other = gpus.index(None), next(rank for rank, gpu in enumerate(gpus) if gpu)
        raise UserError(f"rank {rank} on {seats[rank].node} sees no GPU, and rank {other} does", fix)
    holders: dict[tuple[str, str | None], int] = {}
    for rank, seat in enumerate(seats):
        if (holder := holders.setdefault((seat.node, seat.gpu), rank)) != rank:
            used = [other.gpu for other in seats if other.node == seat.node]
            count = len(set(used))
            layout = f"{seat.node} has {len(used)} ranks on {count} GPU{'s' * (count > 1)}"
            raise UserError(f"ranks {holder} and {rank} would share a GPU: {layout}", fix)


def hidden_gpus(seats: Sequence[Seat]) -> str | None:
    """A warning if a rank cannot see its neighbours' GPUs. Whether NCCL copes depends on the cluster."""
    on_node = Counter(seat.node for seat in seats)
    for rank, seat in enumerate(seats):
        if seat.gpu and seat.visible < on_node[seat.node]:
            return (
                f"rank {rank} sees {seat.visible} of the {on_node[seat.node]} GPUs in use on {seat.node}, "
                "so NCCL may be slow, or fail with 'invalid device ordinal'\n"
                "  Under SLURM, ask for --gpus-per-node in place of --gpus-per-task or --gpu-bind."
            )
    return None
