"""Bounds, shares, conserved area means, and values that are given."""

import numpy as np
import torch
from torch import Tensor

from wxspec.batch import Batch, repeated
from wxspec.blocks.block import Context, TableHolder
from wxspec.blocks.over_space import Total
from wxspec.blocks.parts import Move, Parts, sum_over_points
from wxspec.compiler.constraints.budget import Budget
from wxspec.compiler.sources import own_rim
from wxspec.errors import SpecError
from wxspec.spec.frame import BOUNDARY, GIVEN, PRESCRIBED, External, Frame
from wxspec.spec.signature import Signature
from wxspec.spec.spec import Spec
from wxspec.sphere.domain import Floats


def constraints_of(spec: Spec, context: Context, frame: Frame, outputs: tuple[str, ...]) -> list[TableHolder]:
    """In the order in which they apply. Each takes a prediction, its batch and its hours."""
    signature, task = context.signature, spec.task
    bounds, conserved = _bounds(spec, signature, outputs), _conserved(spec, signature, outputs)
    if task.prescribed_where and not task.prescribed:
        raise SpecError(
            "nothing is prescribed", "Set task.prescribed.", spec.place("task", "prescribed_where")
        )
    given = [each for each in frame.window.external if each.name in GIVEN]
    if set(outputs) <= set(spec.channels_named(PRESCRIBED, signature.state)) and not task.prescribed_where:
        cause = "all that the model predicts is prescribed"
        raise SpecError(cause, "Leave it something to learn.", spec.place("task", PRESCRIBED))
    return [
        *([Bounds(bounds)] if np.isfinite(bounds).any() else []),
        *([Shares(spec, context, outputs)] if task.shares else []),
        *([Conservation(signature, outputs, conserved, bounds)] if conserved else []),
        *([Budget(spec, signature, outputs)] if task.budget else []),
        *(Given(spec, signature, outputs, each) for each in given if set(each.channels) & set(outputs)),
    ]


def _bounds(spec: Spec, signature: Signature, outputs: tuple[str, ...]) -> Floats:
    """(least and greatest, output)"""
    known = signature.state + signature.diagnostic
    limits = dict.fromkeys(known, (-np.inf, np.inf))
    for name, (least, greatest) in spec.task.bounds.items():
        own = -np.inf if least is None else least, np.inf if greatest is None else greatest
        limits |= dict.fromkeys(spec.data.table.select(name, known, spec.place("task", "bounds", name)), own)
    for name in spec.channels_named("non_negative", known):
        limits[name] = max(limits[name][0], 0.0), limits[name][1]
    return np.array([limits[name] for name in outputs]).T


def _conserved(spec: Spec, signature: Signature, outputs: tuple[str, ...]) -> tuple[str, ...]:
    conserved = spec.channels_named("conserve", signature.state + signature.diagnostic)
    prescribed = spec.channels_named("prescribed", signature.state)
    for name in conserved:
        faults = {
            "is not prognostic, so it has no earlier mean": name not in signature.state,
            "is not among task.outputs": name not in outputs,
            "is prescribed": name in prescribed,
            "flows through the boundary": signature.rim > 0,
        }
        for fault in (fault for fault, holds in faults.items() if holds):
            cause = f"{name} cannot be conserved: it {fault}"
            raise SpecError(cause, "Remove it from task.conserve.", spec.place("task", "conserve"))
    return conserved


class Bounds(TableHolder):
    least: Tensor
    greatest: Tensor

    def __init__(self, bounds: Floats) -> None:
        super().__init__()
        self.table("least", bounds[0])
        self.table("greatest", bounds[1])
        self.is_capped = bool(np.isfinite(bounds[1]).any())

    def forward(self, values: Tensor, batch: Batch, hours: tuple[float, ...]) -> Tensor:
        values = torch.maximum(values, self.least)
        return torch.minimum(values, self.greatest) if self.is_capped else values


class Shares(TableHolder):
    """The graph's own output, cut off at 0 and 1, times the total. In the order in which they are listed."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, spec: Spec, context: Context, outputs: tuple[str, ...]) -> None:
        super().__init__()
        self.columns, select, diagnostic = [], spec.data.table.select, context.signature.diagnostic
        for part, total in spec.task.shares.items():
            where = spec.place("task", "shares", part)
            part, total = (select(name, outputs, where)[0] for name in (part, total))
            if part not in diagnostic or spec.task.predict == "anomaly" or context.signature.downscaled:
                cause = (
                    f"{part} cannot be a share: it is predicted as a change or an anomaly, or is read again"
                )
                raise SpecError(cause, "List it under data.diagnostic.", where)
            self.columns.append((outputs.index(part), outputs.index(total)))
        statistics = context.statistics_of(outputs)
        self.table("mean", statistics.mean)
        self.table("deviation", statistics.deviation)

    def forward(self, values: Tensor, batch: Batch, hours: tuple[float, ...]) -> Tensor:
        for part, total in self.columns:
            share = ((values[..., part] - self.mean[part]) / self.deviation[part]).clamp(0, 1)
            values = values.select_scatter(share * values[..., total], values.ndim - 1, part)
        return values


class Conservation(TableHolder):
    """Gives back what the area mean has lost. Each point takes a share by its room, so that bounds hold:
    a variable that cannot be negative is scaled, and one with no bound is shifted."""

    columns: Tensor
    in_state: Tensor
    area: Tensor
    least: Tensor
    greatest: Tensor

    def __init__(
        self, signature: Signature, outputs: tuple[str, ...], conserved: tuple[str, ...], bounds: Floats
    ) -> None:
        super().__init__()
        columns = [outputs.index(name) for name in conserved]
        self.table("columns", columns, torch.int64)
        self.table("in_state", [signature.state.index(name) for name in conserved], torch.int64)
        self.table("area", signature.grid.area_weights[:, None] / signature.grid.size)
        self.table("least", bounds[0, columns])
        self.table("greatest", bounds[1, columns])
        self.has_masks = bool(set(conserved) & set(signature.masked))
        self.grid = signature.grid
        self.total: Move = sum_over_points

    def narrow_to(self, parts: Parts) -> None:
        self.cut_table("area", parts.own(self.grid))
        self.total = Total(parts, self.grid)

    def forward(self, values: Tensor, batch: Batch, hours: tuple[float, ...]) -> Tensor:
        own = values.index_select(-1, self.columns)
        last = repeated(batch.state[:, -1:].index_select(-1, self.in_state), batch.rows)
        area = self.area
        if self.has_masks:
            absent = last.isnan()
            own, last, area = own.masked_fill(absent, 0.0), last.masked_fill(absent, 0.0), area * ~absent
        # The mean of the differences keeps digits that the difference of the means would lose.
        lost = self.total((last - own) * area)
        limit = torch.where((lost > 0) & self.greatest.isfinite(), self.greatest, self.least)
        room = torch.where(limit.isfinite(), (own - limit.nan_to_num(0.0, 0.0, 0.0)).abs(), 1.0)
        room = room + (self.total(room * area) == 0)  # Nothing can be scaled up from zero.
        whole = self.total(room * area)
        moved = own + room * (lost / torch.where(whole > 0, whole, 1.0))
        return values.index_copy(-1, self.columns, moved.clamp(self.least, self.greatest))


class Given(TableHolder):
    """Puts the rim, or prescribed fields, in place of the prediction. Before the lead, interpolated."""

    points: Tensor
    columns: Tensor
    in_given: Tensor
    in_state: Tensor

    def __init__(self, spec: Spec, signature: Signature, outputs: tuple[str, ...], given: External) -> None:
        super().__init__()
        self.in_forcing = self.in_static = None
        if (where := spec.task.prescribed_where) and given.name == PRESCRIBED:
            place, forcing, static = (
                spec.place("task", "prescribed_where"),
                signature.forcing,
                signature.static,
            )
            if not (found := spec.data.table.resolve(where, forcing + static, place)):
                raise SpecError(f"{where} is not read", "List it under data.forcing or data.static.", place)
            self.in_forcing = forcing.index(found[0]) if found[0] in forcing else None
            self.in_static = static.index(found[0]) if found[0] in static else None
        channels = [name for name in given.channels if name in outputs]
        self.name, self.lead = given.name, given.hours[0]
        self.is_rim, self.signature = given.name == BOUNDARY, signature
        if self.is_rim:
            self.table("points", np.flatnonzero(~signature.interior), torch.int64)
        self.table("columns", [outputs.index(name) for name in channels], torch.int64)
        self.table("in_given", [given.channels.index(name) for name in channels], torch.int64)
        self.table("in_state", [signature.state.index(name) for name in channels], torch.int64)

    def narrow_to(self, parts: Parts) -> None:
        if self.is_rim:
            self.table("points", own_rim(self.signature, parts))

    def forward(self, values: Tensor, batch: Batch, hours: tuple[float, ...]) -> Tensor:
        given = repeated(batch.external[self.name][:, :1].index_select(-1, self.in_given), batch.rows)
        if len(hours) > 1:
            last = repeated(self._part(batch.state[:, -1:]).index_select(-1, self.in_state), batch.rows)
            given = torch.cat([last.lerp(given, hour / self.lead) for hour in hours], dim=1)
        if self.in_forcing is not None:
            share = repeated(
                batch.forcing[:, batch.state.shape[1], None, :, self.in_forcing, None], batch.rows
            )
            given = given.where(share > 0.5, torch.nan)
        elif self.in_static is not None:
            given = given.where(batch.static[:, self.in_static, None] > 0.5, torch.nan)
        part = self._part(values)
        # Where its source has no value, the model's stands.
        given = torch.where(given.isnan(), part.index_select(-1, self.columns), given)
        part = part.index_copy(-1, self.columns, given)
        return values.index_copy(2, self.points, part) if self.is_rim else part

    def _part(self, values: Tensor) -> Tensor:
        return values.index_select(2, self.points) if self.is_rim else values
