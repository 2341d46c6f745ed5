"""What every measure of error is made from."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from wxspec.spec.section import Section
from wxspec.sphere.domain import Grid


class Loss(nn.Module):
    """A subclass gives its name in specs as a class keyword, may nest `Options`, and writes `forward`,
    or `score` if it needs the members apart.

    The weights of channels, which `train.loss` sets, are applied to what it returns.
    """

    class Options(Section):
        pass

    loss_name: ClassVar[str]
    sums_over_points: ClassVar[bool] = False
    """Whether the losses of a sample's parts add up to its own."""
    area: Tensor

    def __init_subclass__(cls, name: str | None = None) -> None:
        super().__init_subclass__()
        if name:
            cls.loss_name = name

    def __init__(self, options: Any, area: Tensor) -> None:
        super().__init__()
        self.options = options
        self.register_buffer("area", area, persistent=False)

    def prepare(self, grid: Grid, counted: NDArray[np.bool_]) -> None:
        """For a loss that needs to know where the points lie. No weight ever falls outside `counted`."""

    @staticmethod
    def needs_members(options: Any) -> bool:
        """Whether it has no meaning for a single member."""
        return False

    def forward(self, error: Tensor, target: Tensor) -> Tensor:
        """Two standardised (batch, space, channel) tensors to (batch, channel)."""
        raise NotImplementedError

    def score(self, members: Tensor, target: Tensor, weights: Tensor) -> Tensor:
        """Standardised (member, batch, space, channel) and its target to (batch, channel).

        `weights` are the points', and sum to 1 over space: as (space, 1), or with masks as (batch, space,
        channel). By default, the members' mean of `forward`.
        """
        return torch.stack([self(member - target, target) for member in members]).mean(0)

    @contextmanager
    def weighing(self, area: Tensor) -> Iterator[None]:
        """Puts other weights in the place of `area` for a while."""
        usual, self.area = self.area, area
        try:
            yield
        finally:
            self.area = usual

    def area_mean(self, values: Tensor) -> Tensor:
        # No matrix product here, so that autocast leaves the loss in float32.
        return (values * self.area).sum(-2)
