"""The training loss: errors in standardised units, weighted by area and by channel."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from wxspec.blocks.over_space import Total
from wxspec.blocks.parts import Move, sum_over_points
from wxspec.compiler.passes.exchange import Group
from wxspec.compiler.precision import is_foreign
from wxspec.errors import SpecError
from wxspec.spec.signature import Signature, Statistics
from wxspec.spec.spec import Spec
from wxspec.sphere.domain import Grid
from wxspec.train.losses.by_channel import ByChannel
from wxspec.train.losses.channels import channel_weights
from wxspec.train.losses.choice import Term, chosen_terms
from wxspec.train.losses.loss import Loss
from wxspec.train.losses.multiscale import Multiscale
from wxspec.train.losses.region import counted_points, region_of


class WeightedLoss(nn.Module):
    """(member, batch, space, channel) and its target, in physical units, to a number for each sample."""

    mean: Tensor
    scale: Tensor
    weights: Tensor

    def __init__(
        self, spec: Spec, signature: Signature, statistics: Statistics, channels: Sequence[str]
    ) -> None:
        super().__init__()
        section, grid = spec.train.loss, signature.grid
        places = [signature.channels.index(channel) for channel in channels]
        scale = statistics.deviation if section.scale == "state" else statistics.change_deviation
        area, counted = (
            grid.area_weights if section.area else np.ones(grid.size),
            counted_points(spec, signature),
        )
        shares = area / grid.size if counted.all() else area * counted / area[counted].sum()
        region = region_of(spec)
        self.static_mask = region.limits(signature) if region and region.mask else None
        terms, held = chosen_terms(spec), torch.tensor(shares[:, None], dtype=torch.float32)
        measures = [_measure(term, held, grid, counted) for term in terms]
        self.measure, self.added = measures[0], nn.ModuleList(measures[1:])
        self.factors = [term.weight for term in terms[1:]]
        constants = {
            "mean": statistics.mean[places],
            "scale": scale[places],
            "weights": channel_weights(spec, channels),
        }
        for name, values in constants.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32), persistent=False)
        self.grid, self.ranks = grid, 1
        self.total: Move = sum_over_points

    def narrow_to(self, group: Group) -> None:
        """It then takes one rank's points, and returns that rank's share of the loss."""
        measures: list[Any] = [self.measure, *self.added]
        area = self.measure.area[torch.tensor(group.own(self.grid))]
        for measure in measures:
            measure.area = area
        self.ranks, self.total = group.count, Total(group, self.grid)
        if any(map(_is_unknown, measures)):
            self.gather = group.gather(self.grid)
        if not all(_is_unknown(each) or each.sums_over_points for each in measures):
            self.by_channel = ByChannel(group, self.grid, len(self.weights))

    def forward(
        self, members: Tensor, target: Tensor, masked: Tensor | None = None, static: Tensor | None = None
    ) -> Tensor:
        """`masked` is (batch, space, channel), and says where the forecasts have no value.

        Only those points and the target's NaN are left out. Any other NaN makes the loss NaN.
        """
        area = self.measure.area
        if self.static_mask:
            assert static is not None
            column, least, limit = self.static_mask
            values = static[:, column, None]
            area = area * ((values >= least) & (values < limit))
        if masked is not None:
            left_out = masked | target.isnan()
            members, target = (torch.where(left_out, self.mean, each) for each in (members, target))
            area = area * ~left_out
        if self.static_mask or masked is not None:
            total = self.total(area)
            area = area / total.masked_fill(total == 0, 1.0)
        device = target.device.type
        with nullcontext() if device == "meta" else torch.autocast(device, enabled=False):
            by_channel = self._measured(self.measure, members, target, area)
            for measure, factor in zip(self.added, self.factors, strict=True):
                by_channel = by_channel + factor * self._measured(measure, members, target, area)
        return (by_channel * self.weights).sum(-1)

    def _measured(self, measure: Any, members: Tensor, target: Tensor, area: Tensor) -> Tensor:
        standardised = (target - self.mean) / self.scale
        is_plain = len(members) == 1 and type(measure).score is Loss.score
        # Subtracting first keeps more digits.
        ours = ((members.squeeze(0) - target) if is_plain else (members - self.mean)) / self.scale

        def of(ours: Tensor, standardised: Tensor, area: Tensor) -> Tensor:
            with measure.weighing(area):
                return measure(ours, standardised) if is_plain else measure.score(ours, standardised, area)

        given = ours, standardised, area
        if self.ranks > 1 and _is_unknown(measure):
            return of(*map(self.gather, given)) / self.ranks
        if self.ranks > 1 and not measure.sums_over_points:
            return self.by_channel.among_all(of(*map(self.by_channel, given)))
        return of(*given)


def _is_unknown(measure: Loss) -> bool:
    """A plugin's loss may join channels, such as the two of the wind."""
    return any(map(is_foreign, measure.modules()))


def _measure(term: Term, area: Tensor, grid: Grid, counted: NDArray[np.bool_]) -> Loss:
    measure = term.kind(term.options, area)
    if term.multiscale:
        measure = Multiscale(term.multiscale, measure)
    try:
        measure.prepare(grid, counted)
    except SpecError as error:
        raise SpecError(error.cause, error.fix, term.where) from None
    return measure
