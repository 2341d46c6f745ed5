"""Layers whose weights depend on the sample."""

from typing import Any

import torch
from torch import Tensor, nn

from wxspec.blocks.block import Block, Shape, output_like
from wxspec.blocks.field import Field
from wxspec.errors import SpecError
from wxspec.spec.section import Count, Section


class RoutedLinear(Block, name="routed-linear", effects=(), reach="point"):
    """A linear map of the channels for each channel of `route`, which weighs them.

    With `route: climate-model`, each sample goes through the map of its own climate model.
    """

    class Options(Section):
        width: Count | None = None
        """Output channels. By default those of `like`, or as many as the input has."""

    def __init__(self, options: Options, x: Field, route: Field, like: Shape | None = None) -> None:
        super().__init__()
        if route.shape[:3] != (1, 1, 1):
            cause = f"its route ({route}) is not one vector for each sample"
            raise SpecError(cause, "Give it `climate-model`.", key="from")
        self.output = output = output_like(x, options.width, like)
        self.maps: Any = nn.ModuleList(nn.Linear(x.channels, output.channels) for _ in range(route.channels))

    def forward(self, x: Tensor, route: Tensor) -> Tensor:
        shares = route.flatten(1)[:, :, None, None]
        weight = (shares * torch.stack([each.weight.T for each in self.maps])).sum(1)
        bias = (shares * torch.stack([each.bias[None] for each in self.maps])).sum(1)
        return (x.flatten(1, 3) @ weight.to(x.dtype) + bias.to(x.dtype)).unflatten(1, x.shape[1:4])

    def start_at_zero(self) -> None:
        for weight in self.parameters():
            nn.init.zeros_(weight)
