"""Errors at each point."""

import torch
from torch import Tensor

from wxspec.train.losses.loss import Loss


class Squared(Loss, name="mse"):
    sums_over_points = True

    def forward(self, error: Tensor, target: Tensor) -> Tensor:
        return self.area_mean(error.square())


class Absolute(Loss, name="mae"):
    sums_over_points = True

    def forward(self, error: Tensor, target: Tensor) -> Tensor:
        return self.area_mean(error.abs())


class RelativeSquared(Loss, name="relative-mse"):
    def forward(self, error: Tensor, target: Tensor) -> Tensor:
        size = self.area_mean(target.square())
        return self.area_mean(error.square()) / torch.where(size > 0, size, 1.0)  # a constant has no size
