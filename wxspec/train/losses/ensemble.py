"""Proper scores of several members."""

from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor

from wxspec.spec.section import Section
from wxspec.train.losses.loss import Loss

_MOST_UNSORTED = 8
"""Up to so many members, comparing each with all is quicker than sorting."""


class ProperScore(Loss):
    """The members' mean distance from the target, less half their mean distance from each other."""

    class Options(Section):
        alpha: Annotated[float, Field(ge=0, le=1)] = 1.0
        """1 is the fair score and 0 the plain one. 0.95 is almost fair (Lang et al. 2024)."""

    @staticmethod
    def needs_members(options: Any) -> bool:
        return bool(options.alpha > 0)

    def fairness(self, members: int) -> float:
        """What the term for the spread of the fair score is multiplied by."""
        return 1 - (1 - self.options.alpha) / members


class Crps(ProperScore, name="crps"):
    sums_over_points = True

    def score(self, members: Tensor, target: Tensor, weights: Tensor) -> Tensor:
        return (crps(members - target, self.fairness(len(members))) * weights).sum(-2)


class Energy(ProperScore, name="energy"):
    """The distance between two fields is the root of their mean squared difference."""

    def score(self, members: Tensor, target: Tensor, weights: Tensor) -> Tensor:
        count = len(members)
        skill = root(((members - target).square() * weights).sum(-2)).mean(0)
        if count == 1:
            return skill
        # Products need no field for each pair. About the members' mean, little of them cancels.
        apart = ((members - members.mean(0)) * weights.sqrt()).permute(1, 3, 0, 2)
        products = apart @ apart.mT
        own = products.diagonal(dim1=-2, dim2=-1)
        spread = root(own[..., None] + own[..., None, :] - 2 * products).sum((-2, -1))
        return skill - self.fairness(count) * spread / (2 * count * (count - 1))


def crps(errors: Tensor, fairness: float) -> Tensor:
    """Over the first axis, which has the members.

    It is a sum of the errors, each times a number that its rank gives. No term of it is negative, so
    nothing cancels, and the backward pass keeps only those numbers.
    """
    count = len(errors)
    if count == 1:
        return errors[0].abs()
    with torch.no_grad():
        shares = errors.sign().mul_(count - 1).sub_(_standing(errors), alpha=fairness)
        shares /= count * (count - 1)
    return (errors * shares).sum(0)


def _standing(values: Tensor) -> Tensor:
    """For each member, how many lie below it, less how many lie above."""
    count, standing = len(values), torch.zeros_like(values)
    if count <= _MOST_UNSORTED:
        for other in values:
            standing += (values - other).sign_()
        return standing
    in_order = torch.arange(1 - count, count, 2, dtype=values.dtype, device=values.device)
    return standing.scatter_(
        0, values.argsort(dim=0, stable=True), in_order.view(-1, *[1] * (values.ndim - 1)).expand_as(values)
    )


def root(squares: Tensor) -> Tensor:
    """With a gradient of 0 at 0. NaN stays NaN."""
    is_zero = squares <= 0
    return squares.masked_fill(is_zero, 1.0).sqrt().masked_fill(is_zero, 0.0)
