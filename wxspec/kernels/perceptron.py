"""Two linear layers around an activation. The back ends keep only the activation's input."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from wxspec.kernels.dispatch import Function, Kernel
from wxspec.kernels.gathers import Runs, to_members

REWRITE = "two layers as one kernel, with the activation recomputed"
ACTIVATIONS: dict[str, Function] = {"gelu": functional.gelu, "silu": functional.silu}
"""The others keep their output, which the next layer keeps anyway."""

Term = tuple[Tensor, Runs | None]
"""Values that add to the hidden layer: row by row, or each to the rows that it owns."""


class Layers(NamedTuple):
    weight: Tensor
    bias: Tensor
    out_weight: Tensor
    out_bias: Tensor


@Kernel
def perceptron(x: Tensor | None, layers: Layers, activation: str, terms: Sequence[Term]) -> Tensor:
    """`out(activation(linear(x) + terms))` on (..., row, channel). Without `x`, of the terms alone."""
    parts = [] if x is None else [functional.linear(x, layers.weight, layers.bias)]
    parts += [values if runs is None else to_members(values, runs) for values, runs in terms]
    hidden = sum(parts[1:], parts[0])
    return functional.linear(ACTIVATIONS[activation](hidden), layers.out_weight, layers.out_bias)


def hidden_shape(x: Tensor | None, terms: Sequence[Term]) -> torch.Size:
    """Without the channels. All have as many axes."""
    shapes = [(*values.shape[:-2], len(runs.owners)) if runs else values.shape[:-1] for values, runs in terms]
    return torch.Size(map(max, zip(*shapes, *([] if x is None else [x.shape[:-1]]), strict=True)))
