"""The fields that a model's graph starts from: a batch, standardised and on the model's grid."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from wxspec.batch import Batch, Share, repeated
from wxspec.blocks.basic.named import by_level
from wxspec.blocks.block import Context, TableHolder
from wxspec.blocks.field import Field
from wxspec.blocks.hoisting import hoisted
from wxspec.blocks.parts import Parts
from wxspec.blocks.spatial.regrid import Interpolation
from wxspec.compiler.plan import KEY, MEMBERS
from wxspec.spec.frame import BOUNDARY, CLIMATE_MODEL, PRESCRIBED, Frame
from wxspec.spec.sections.task import TaskSection
from wxspec.spec.signature import Signature, channel_name, split_channel
from wxspec.sphere.domain import Everywhere, Grid, Indices


def source_fields(
    context: Context, frame: Frame, grid: Grid, outputs: tuple[str, ...]
) -> dict[str, Field | None]:
    signature, window = context.signature, frame.window
    hours, levels, climate_models = window.inputs, signature.levels, frame.labels.get(CLIMATE_MODEL)

    def named(
        names: Sequence[str], times: tuple[float, ...] = (), levels: tuple[float, ...] = ()
    ) -> Field | None:
        return Field(grid, len(names), times, levels, tuple(names)) if names else None

    outputs = at_output_times(outputs, context.task)
    alone, upper = by_level(outputs, levels)
    time = Field(Everywhere(), 1, is_time=True)
    external = {each.name: each for each in window.external}
    others = {
        each.name: Field(each.grid, len(each.channels), external[each.name].hours, names=each.channels)
        for each in signature.others
    }
    return others | {
        BOUNDARY: Field(grid, len(signature.state) + 1) if BOUNDARY in external else None,
        PRESCRIBED: named(external[PRESCRIBED].channels) if PRESCRIBED in external else None,
        "state": named(signature.state, hours),
        "surface": named(signature.surface, hours),
        "upper": named(signature.upper, hours, levels),
        "forcing": named(signature.forcing, hours + window.targets),
        "static": named(signature.static),
        "time": time,
        "times": replace(time, times=_times(frame)),
        "target-time": None if frame.lead is None else time,
        "lead": None if frame.lead is None else time,
        "climate-model": Field(Everywhere(), climate_models) if climate_models else None,
        "target": named(outputs),
        "target-surface": named(alone),
        "target-upper": named(upper, levels=levels),
    }


def at_output_times(outputs: tuple[str, ...], task: TaskSection) -> tuple[str, ...]:
    """Each time has channels of its own, so any graph that ends `like: target` can predict several."""
    parts = [split_channel(name) for name in outputs]
    earlier = (channel_name(f"{name}+{hour:g}h", at) for hour in task.output_hours[:-1] for name, at in parts)
    return *earlier, *outputs


def share_of(signature: Signature, parts: Parts) -> Share | None:
    """None if a rank holds all of each sample."""
    if parts.count == 1:
        return None
    own, rim = parts.own(signature.grid), np.flatnonzero(~signature.interior)
    others = {each.name: parts.own(each.grid) for each in signature.others}
    return Share(own, others | {PRESCRIBED: own, BOUNDARY: np.flatnonzero(np.isin(rim, own))})


def own_rim(signature: Signature, parts: Parts) -> Indices:
    """The places of the rim's points among a rank's own."""
    return np.flatnonzero(~signature.interior[parts.own(signature.grid)])


def _times(frame: Frame) -> tuple[float, ...]:
    """Those of the inputs, which without a lead include the targets'."""
    return frame.window.inputs if frame.lead else frame.window.inputs + frame.window.targets


class Standardise(TableHolder):
    """(..., space, channel) in physical units on the data's grid, to z-scores on the model's.

    Masked points take the mean.
    """

    mean: Tensor
    deviation: Tensor
    masked: Tensor

    def __init__(self, context: Context, channels: tuple[str, ...], regrid: Interpolation | None) -> None:
        super().__init__()
        statistics = context.statistics_of(channels)
        self.table("mean", statistics.mean)
        self.table("deviation", statistics.deviation)
        of_others = {name for each in context.signature.others for name in each.qualified(each.masked)}
        masked = [name in context.signature.masked or name in of_others for name in channels]
        self.regrid, self.has_masks = regrid, any(masked)
        if self.has_masks:
            self.table("masked", masked)

    def forward(self, values: Tensor) -> Tensor:
        scores = (values - self.mean).div_(self.deviation)
        if self.has_masks:
            scores = scores.masked_fill(scores.isnan() & self.masked, 0.0)
        return self.regrid(scores) if self.regrid else scores


class RimChange(TableHolder):
    """How the rim changes over the lead, in deviations of the change and with zeros in the interior. A last
    channel is 1 on the rim."""

    points: Tensor
    scale: Tensor

    def __init__(self, context: Context, regrid: Interpolation | None) -> None:
        super().__init__()
        self.table("points", np.flatnonzero(~context.signature.interior), torch.int64)
        self.table("scale", context.statistics_of(context.signature.state).change_deviation)
        self.regrid, self.has_masks = regrid, bool(context.signature.masked)
        self.signature = context.signature

    def narrow_to(self, parts: Parts) -> None:
        self.table("points", own_rim(self.signature, parts))

    def forward(self, given: Tensor, state: Tensor) -> Tensor:
        change = (repeated(given, state.shape[0]) - state[:, -1:].index_select(2, self.points)) / self.scale
        change = nn.functional.pad(change.nan_to_num(0.0) if self.has_masks else change, (0, 1), value=1.0)
        whole = change.new_zeros(*change.shape[:2], state.shape[2], change.shape[3])
        whole = whole.index_copy(2, self.points, change)
        return self.regrid(whole) if self.regrid else whole


class Sources(TableHolder):
    def __init__(
        self, context: Context, frame: Frame, grid: Grid, fields: dict[str, Field | None], needs: list[str]
    ) -> None:
        super().__init__()
        signature = context.signature
        regrid = None if grid == signature.grid else Interpolation(signature.grid, grid, extends=True)
        self.state = Standardise(context, signature.state, regrid)
        self.forcing = Standardise(context, signature.forcing, regrid)
        self.static = Standardise(context, signature.static, regrid)
        self.rim = RimChange(context, regrid) if signature.rim else None
        self.external = nn.ModuleList()
        """In the order of the window's."""
        qualified = {each.name: each.qualified(each.channels) for each in signature.others}
        for each in frame.window.external:
            own = qualified.get(each.name, each.channels)
            self.external.append(Standardise(context, own, regrid if each.name == PRESCRIBED else None))
        self.fields, self.needs, self.lead = fields, needs, context.task.lead
        self.frame, self.window, self.optimize = frame, frame.window, context.optimize
        self.surface_channels, self.levels = len(signature.surface), len(signature.levels)

    def narrow_to(self, parts: Parts) -> None:
        for each in filter(None, (self.state.regrid, self.rim)):
            each.narrow_to(parts)

    def forward(self, batch: Batch, hours: float | None = None) -> dict[str, Tensor]:
        """`hours` is a longer lead."""
        hours = hours or self.lead
        key = batch.time if batch.key is None else batch.key
        members = key if batch.rows > batch.time.shape[0] else key[:1]
        if not self.optimize:
            batch = batch.map(lambda each: repeated(each, key.shape[0]), batch.static)
        time = batch.time.to(torch.float64).reshape(-1, 1, 1, 1, 1)
        lead = hoisted((self, hours), [], lambda: torch.full_like(time[:1], hours))
        values = {"time": time, "target-time": time + hours, "lead": lead, KEY: key, MEMBERS: members}
        if self.window.inputs:
            values["state"] = state = self.state(batch.state).unsqueeze(2)
            values["surface"] = state[..., : self.surface_channels]
        if "upper" in self.needs:
            upper = state[:, :, 0, :, self.surface_channels :].unflatten(-1, (-1, self.levels))
            values["upper"] = upper.movedim(-1, 2)
        if "times" in self.needs:
            values["times"] = torch.cat([time + hour for hour in _times(self.frame)], dim=1)
        if "forcing" in self.needs:
            times = len(self.window.inputs + self.window.targets)
            values["forcing"] = self.forcing(batch.forcing[:, :times]).unsqueeze(2)
        for each, standardise in zip(self.window.external, self.external, strict=True):
            if each.name in self.needs:
                given = batch.external[each.name][:, : len(each.hours)]
                read = (
                    self.rim(given, batch.state) if self.rim and each.name == BOUNDARY else standardise(given)
                )
                values[each.name] = read.unsqueeze(2)
        if "climate-model" in self.needs:
            every = torch.arange(self.frame.labels[CLIMATE_MODEL], device=time.device)
            chosen = batch.labels[CLIMATE_MODEL].reshape(time.shape)
            values["climate-model"] = (chosen == every).to(self.forcing.mean)
        if "static" in self.needs:
            values["static"] = hoisted(
                self, [batch.static], lambda: self.static(batch.static)[None, None, None]
            )
        return values
