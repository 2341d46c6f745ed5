"""What passes from the data to a model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


@dataclass(frozen=True)
class Batch:
    """Samples in physical units, float32, with channels in the signature's order. A role may have none.

    Copy one with `dataclasses.replace` or `map`, so that no field is lost.
    """

    time: Tensor
    """(batch,) float64: the starts, in hours since 1970-01-01 of the data's calendar."""
    state: Tensor
    """(batch, input time, space, state channel)"""
    forcing: Tensor
    """(batch, input time then target time, space, forcing channel)"""
    static: Tensor
    """(space, static channel)"""
    target: Tensor | None = None
    """(batch, target time, space, state then diagnostic channel)"""
    labels: Mapping[str, Tensor] = field(default_factory=dict)
    """Each (batch,) int64, under the names of `Frame.labels`."""
    key: Tensor | None = None
    """(member then batch,) int64: what decides a model's noise. A prediction has a row for each of these,
    and any other tensor may have a row for each too, or one for each sample."""
    external: Mapping[str, Tensor] = field(default_factory=dict)
    """Each (batch, hour, point, channel), as `Window.external` has them."""

    @property
    def rows(self) -> int:
        """Of a prediction."""
        return (self.time if self.key is None else self.key).shape[0]

    @property
    def tensors(self) -> list[Tensor]:
        held = (*vars(self).values(), *self.labels.values(), *self.external.values())
        return [each for each in held if isinstance(each, Tensor)]

    def map(self, change: Callable[[Tensor], Tensor], static: Tensor | None = None) -> "Batch":
        """With every tensor changed, but for the static fields if those are given."""
        changed = {name: change(each) for name, each in vars(self).items() if _varies(name, each)}
        labels, external = ({n: change(each) for n, each in m.items()} for m in (self.labels, self.external))
        static = change(self.static) if static is None else static
        return Batch(**changed, static=static, labels=labels, external=external)

    def to(self, device: torch.device | str) -> "Batch":
        return self.map(lambda tensor: tensor.to(device))


@dataclass(frozen=True)
class Share:
    """The points of a sample that one rank holds, ascending."""

    points: NDArray[np.int64]
    external: Mapping[str, NDArray[np.int64]]

    def of(self, batch: Batch) -> Batch:
        state, forcing, static = map(self.at, (batch.state, batch.forcing, batch.static))
        target = None if batch.target is None else self.at(batch.target)
        external = {name: self.at(values, name) for name, values in batch.external.items()}
        return replace(batch, state=state, forcing=forcing, static=static, target=target, external=external)

    def at(self, values: Tensor, external: str | None = None) -> Tensor:
        points = self.external[external] if external else self.points
        return values.index_select(-2, torch.from_numpy(points).to(values.device))


def repeated(values: Tensor, rows: int) -> Tensor:
    """With `rows` rows, from one for each sample, which its members share, or from one in all."""
    if values.shape[0] == rows:
        return values
    return values.expand(rows // values.shape[0], *values.shape).flatten(0, 1)


def _varies(name: str, value: object) -> bool:
    return isinstance(value, Tensor) and name != "static"
