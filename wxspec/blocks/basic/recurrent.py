"""Recurrence along the time axis."""

import torch
from torch import Tensor, nn

from wxspec.blocks.block import Context
from wxspec.blocks.field import Field
from wxspec.blocks.layers import Linear
from wxspec.blocks.residual import ResidualBlock, ResidualOptions
from wxspec.spec.section import Count


class Lstm(ResidualBlock, name="lstm", effects=(), reach="point"):
    """One LSTM layer along the times, at each point on its own, from a state of zeros. It is causal."""

    class Options(ResidualOptions):
        width: Count | None = None
        """Output channels. By default as many as the input has."""

    def __init__(self, options: Options, x: Field, context: Context, condition: Field | None = None) -> None:
        super().__init__()
        width = options.width or x.channels
        # torch's own LSTM hides its products from the FLOP counter. These are its weights and first values.
        self.from_input, self.from_state = Linear(x.channels, 4 * width), Linear(width, 4 * width)
        for weight in self.parameters():
            nn.init.uniform_(weight, -(width**-0.5), width**-0.5)
        self.connect(options, x, x.with_channels(width), condition, context)

    def branch(self, x: Tensor) -> Tensor:
        drives = self.from_input(x).unbind(1)
        state = cell = torch.zeros_like(drives[0][..., : self.from_state.in_features])
        states = []
        for drive in drives:
            admit, keep, offer, emit = (drive + self.from_state(state)).chunk(4, dim=-1)
            cell = keep.sigmoid() * cell + admit.sigmoid() * offer.tanh()
            states.append(state := emit.sigmoid() * cell.tanh())
        return torch.stack(states, dim=1)

    def start_at_zero(self) -> None:
        if self.residual == "post-norm":
            return super().start_at_zero()
        for weight in (*self.from_input.parameters(), *self.from_state.parameters()):
            nn.init.zeros_(weight.chunk(4)[2])  # The cell is offered nothing.
        return None
