"""What every block is made from."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from wxspec.blocks.field import Field
from wxspec.blocks.parts import Parts, Reach
from wxspec.errors import SpecError, suggest
from wxspec.spec.section import Section
from wxspec.spec.sections.task import TaskSection
from wxspec.spec.signature import Signature, Statistics
from wxspec.spec.variables import Table, shipped_table
from wxspec.sphere.domain import Indices

Shape = Annotated[Field, "shape only"]
"""A port whose type is read and whose values are not, so that `forward` does not take it."""

LAYERS = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.ConvTranspose2d)
"""What a spec's `init` draws again, unless the layer has `keeps_init` set."""


class Round(NamedTuple):
    number: int
    share: float
    """From 0 to 1 over the rounds of all repeats of the same block in a stage."""


@dataclass(frozen=True)
class Context:
    """What a block may know of the whole model."""

    signature: Signature
    task: TaskSection
    statistics: Statistics
    optimize: bool = True
    """Whether a block may take a cheaper form, which has the same weights and gives the same values."""
    table: Table = field(default_factory=shipped_table)
    """The names of variables, with the spec's own."""
    round: Round | None = None
    """Of the nearest repeat around the block."""

    def round_for(self, key: str) -> Round:
        if self.round is None:
            raise SpecError(f"its `{key}` changes by round, and it has none", "Add a `repeat`.", key=key)
        return self.round

    def channel(self, name: str, among: Collection[str]) -> str:
        """The one that `name` means, by any alias."""
        if not (found := self.table.resolve(name, among)):
            raise SpecError(f"there is no channel '{name}' to pick", suggest(self.table.channel(name), among))
        return found[0]

    def statistics_of(self, channels: Sequence[str]) -> Statistics:
        known = {name: index for index, name in enumerate(self.signature.standardised)}
        if unknown := [name for name in channels if name not in known]:
            raise SpecError(f"'{unknown[0]}' is not a channel of the data", "Give it `state`.", key="from")
        rows, all_ = [known[name] for name in channels], self.statistics
        return Statistics(all_.mean[rows], all_.deviation[rows], all_.change_deviation[rows])


class SubGraph(nn.Module):
    """Nodes inside a block. Called with a dict of its inputs and the captured values, it returns a dict."""

    results: dict[str, Field | None]
    """By port, the main one first. None where the data lacks what it is made from."""

    def in_this_precision(self) -> Callable[[dict[str, Tensor]], dict[str, Tensor]]:
        """For calls in the backward pass, when the model's precision may be another."""
        raise NotImplementedError


Body = Callable[[dict[str, Field]], SubGraph]
"""Builds a block's sub-graph, given a field for each of the block's ports."""


class Fusing(nn.Module):
    """A block, or a part of one, that calls kernels."""

    is_fused = False
    """Whether they may take a back end, which the compiler says."""


class TableHolder(nn.Module):
    rewrites: tuple[str, ...] = ()
    """A few words for each cheaper form that it has taken, which `count` lists."""

    def takes(self, condition: object, rewrite: str) -> bool:
        """Returns whether `condition` holds, and if it does, notes the cheaper form that this stands for."""
        if condition:
            self.rewrites = (*self.rewrites, rewrite)
        return bool(condition)

    def table(
        self, name: str, values: Any, dtype: torch.dtype | None = None, shape: Sequence[int] | None = None
    ) -> None:
        """Keeps an array that is not learned, and so not saved, as the attribute `name`.

        Given its `shape`, `values` is a function that makes it, which checking and counting never call.
        """
        device = torch.empty(0).device
        if shape is not None and device.type == "meta":
            tensor = torch.empty(tuple(shape), dtype=dtype)
        else:
            array = np.array(values if shape is None else values(), order="C")
            dtype = dtype or (torch.get_default_dtype() if array.dtype.kind == "f" else None)
            tensor = torch.from_numpy(array).to(device=device, dtype=dtype)
        self.register_buffer(name, tensor, persistent=False)

    def cut_table(self, name: str, places: Indices | range, axis: int = -2) -> None:
        """Cuts a table down to these places along an axis, unless it is the same at all."""
        table = self.get_buffer(name)
        if table.ndim >= -axis and table.shape[axis] > 1:
            setattr(self, name, table.index_select(axis, torch.tensor(np.array(places), device=table.device)))

    def narrow_to(self, parts: Parts) -> Reach | None:
        """From now on it works on one rank's part of a sample."""
        return None


class Block(TableHolder):
    """A box in a paper's figure.

    A subclass gives its name in specs as a class keyword, nests its `Options`, and sets `output` in its
    constructor. The constructor's parameters after `options` declare its ports by their annotations:

    - `Field`: a port. The main one is `x`. Any other that a spec leaves out reads the field of its own name.
    - `Field | None = None`: an optional port. `list[Field]`: one that takes several fields.
    - `Shape`, `Shape | None = None`: one whose values are not read, such as `like`.
    - `dict[str, Field]`: all further ports that the spec names.
    - `Context`: no port, but the data's signature and statistics.
    - `Body`: no port, but the node's sub-graph. `forward` then also takes `captured`, to pass on to it.

    `forward` takes tensors by the same names, and returns a tensor, or a dict if `output` is one.
    """

    class Options(Section):
        pass

    block_name: ClassVar[str]
    effects: Collection[str] = ("unknown",)
    """What it does besides map weights and inputs to a result: it is `keyed`, draws from torch's `random`
    state in every call, has `dropout` in training, or is `stateful`. A class that does not say so itself may
    do anything. The `forward` of a keyed one also takes `key`, from which it draws on its own `stream`."""
    declared_reach: ClassVar[Literal["point"] | None] = None
    """`point` if it treats each point on its own, and so takes any number of them. A class that says
    nothing, and has no `narrow_to` of its own, is given all points when a sample is split."""
    tables_by_point: ClassVar[tuple[str, ...]] = ()
    """Its tables and weights that have the output's points along their second last axis."""
    stream: int
    """Which the compiler fills in."""
    flops_forward: int | None = None
    """Of one call on one sample, for `count` to take in place of those that it traces."""
    reads_time: ClassVar[bool] = False
    """Whether `x` may be a time in hours. A port named `time` always is one."""
    needs_first: ClassVar[bool] = True
    """Whether the node is skipped when the data lacks the first of several fields, or only all of them."""

    loops: ClassVar[bool] = True
    """Whether one call may run its sub-graph many times, if it has one."""
    carries: bool = False
    """Whether `forward` also takes `carried`: its own output in the model's last call, or at first zeros."""

    keeps_float32: ClassVar[bool] = False
    """Whether it computes in float32 whatever it is given, and its result is not to be rounded."""

    reads_pressure: bool = False
    """Whether it takes levels for hPa, which model levels are not."""

    commutes_on: str | None = None
    """The port of which its output is a linear map in space, the same for every channel."""
    reads_values: bool = False
    """Whether the host waits for values of its tensors, which keeps a pass out of a CUDA graph."""
    is_channel_map: bool = False
    """Whether it is a linear map of the channels with no bias, which can change places with such a block."""

    inputs: dict[str, Any]
    """The fields at its ports, which the compiler fills in."""
    output: Field | dict[str, Field | None]

    def __init_subclass__(
        cls,
        name: str | None = None,
        effects: Collection[str] | None = None,
        reach: Literal["point"] | None = None,
    ) -> None:
        super().__init_subclass__()
        if reach not in ("point", None):
            raise ValueError(f"`reach` is {reach!r}, and can only be 'point'")
        cls.declared_reach = reach
        if "effects" not in vars(cls):
            cls.effects = {*cls.effects, "unknown"} if effects is None else effects
        if name:
            cls.block_name = name

    def narrow_to(self, parts: Parts) -> Reach | None:
        """Says which points each rank needs, and cuts its tables down to this one's. None asks for all."""
        if self.declared_reach is None:
            return None
        for name in self.tables_by_point:
            assert isinstance(self.output, Field)
            if isinstance(getattr(self, name), nn.Parameter):
                self.table("own_points", parts.own(self.output.domain))
            else:
                self.cut_table(name, parts.own(self.output.domain))
        return Reach()

    def at_own_points(self, weight: Tensor) -> Tensor:
        """At the points that it is given. Weights stay whole, so checkpoints do not depend on a split."""
        points = self._buffers.get("own_points")
        return weight if points is None or weight.shape[-2] == 1 else weight.index_select(-2, points)

    def has_dropout(self, rate: float) -> float:
        """Declares it, unless `rate` is 0, and returns that."""
        self.effects = {*self.effects, "dropout"} if rate else self.effects
        return rate

    def resized(self, name: str, weight: Tensor, earlier: Self) -> Tensor:
        """A weight of the same node in an `earlier` model, for the points and the levels of this one."""
        return weight

    def start_at_zero(self) -> None:
        """For `init: zero`: makes the learned part return zeros. By default, by zeroing the last layer."""
        layers = [module for module in self.modules() if isinstance(getattr(module, "weight", None), Tensor)]
        if not layers:
            raise SpecError("it has no weights to set to zero", "Remove `init`.", key="init")
        zero_parameters(layers[-1])


def zero_parameters(module: nn.Module) -> None:
    for parameter in module.parameters():
        nn.init.zeros_(parameter)


def own_modules(module: nn.Module) -> Iterator[nn.Module]:
    """Without those of a sub-graph, whose nodes stand for themselves."""
    yield module
    for child in module.children():
        if not isinstance(child, SubGraph):
            yield from own_modules(child)


def effects_of(module: nn.Module) -> set[str]:
    """Those of the blocks in it, and of their layers from torch, which cannot declare any."""
    parts = list(module.modules())
    effects = {effect for part in parts if isinstance(part, Block) for effect in part.effects}
    effects |= {"dropout" for part in parts if isinstance(part, nn.Dropout) and part.p}
    return effects | {"stateful" for part in parts if keeps_statistics(part)}


def keeps_statistics(module: nn.Module) -> bool:
    """Whether a call in training changes it, as with batch norm."""
    return getattr(module, "track_running_stats", False)


def output_like(x: Field, width: int | None, like: Field | None) -> Field:
    """`x` with `width` channels, or with those of `like`, or else with as many as it has."""
    if width and like:
        raise SpecError("both `width` and `like` set its channels", "Keep one.", key="width")
    return x.with_channels(like.channels, like.names) if like else x.with_channels(width or x.channels)


def count_parameters(weights: Iterable[nn.Parameter]) -> int:
    """Trainable ones. Complex weights, stored as real pairs with `is_complex_pair` set, count once."""
    trainable = (weight for weight in weights if weight.requires_grad)
    return sum(
        weight.numel() // (2 if getattr(weight, "is_complex_pair", False) else 1) for weight in trainable
    )
