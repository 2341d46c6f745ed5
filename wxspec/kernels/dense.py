"""Linear layers with the norm and the residual connection around them, which treat each row on its own."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from wxspec.kernels.dispatch import Kernel
from wxspec.kernels.gathers import Runs, sum_of_members
from wxspec.kernels.perceptron import Layers, Term, perceptron


class Affine(NamedTuple):
    weight: Tensor
    bias: Any


class Norm(NamedTuple):
    """A layer norm. Its gain and shift are (channel,), or have a row for each sample and all axes."""

    gain: Tensor
    shift: Tensor
    eps: float

    def __call__(self, x: Tensor) -> Tensor:
        if self.gain.ndim == 1:
            return functional.layer_norm(x, x.shape[-1:], self.gain, self.shift, self.eps)
        return torch.addcmul(self.shift, functional.layer_norm(x, x.shape[-1:], eps=self.eps), self.gain)


class Ends(NamedTuple):
    """skip + factor × after(layers(before(x))), with at most one of the norms."""

    before: Norm | None = None
    after: Norm | None = None
    factor: Tensor | None = None
    """For each channel, each sample, or both."""
    skip: Tensor | None = None

    @property
    def opening(self) -> "Ends":
        return Ends(self.before)

    @property
    def closing(self) -> "Ends":
        return Ends(None, self.after, self.factor, self.skip)

    def closed(self, change: Tensor) -> Tensor:
        change = self.after(change) if self.after else change
        change = change if self.factor is None else change * self.factor.to(change.dtype)
        return change if self.skip is None else self.skip + change


BARE = Ends()


@Kernel
def dense(
    x: Any, hidden: Affine | None, out: Affine, activation: str, terms: Sequence[Term], ends: Ends
) -> Tensor:
    """One layer, or with a `hidden` one, a `perceptron`."""
    x = ends.before(x) if ends.before else x
    result = perceptron(x, Layers(*hidden, *out), activation, terms) if hidden else functional.linear(x, *out)
    return ends.closed(result)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, ends: Ends = BARE) -> Tensor:
    return dense(x, None, Affine(weight, bias), "", (), ends)


@Kernel
def summed_messages(
    x: Tensor | None,
    hidden: Affine,
    out: Affine,
    activation: str,
    terms: Sequence[Term],
    ends: Ends,
    receivers: Runs,
    degree: int | None,
) -> tuple[Tensor, ...]:
    """The sums of `dense` over edges sorted by receiver. With a skip, that plus each message too."""
    messages = dense(x, hidden, out, activation, terms, Ends(after=ends.after))
    updated = () if ends.skip is None else (ends.skip + messages,)
    sums = messages.unflatten(-2, (-1, degree)).sum(-2) if degree else sum_of_members(messages, receivers)
    return sums, *updated
