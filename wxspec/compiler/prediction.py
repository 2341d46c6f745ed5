"""From what a model's graph returns to physical values on the data's grid."""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from wxspec.batch import Batch, repeated
from wxspec.blocks.basic.named import Picker
from wxspec.blocks.block import Context, TableHolder
from wxspec.blocks.field import Field
from wxspec.blocks.parts import Parts
from wxspec.blocks.spatial.regrid import Interpolation
from wxspec.compiler.masks import OutputMask
from wxspec.compiler.sources import at_output_times
from wxspec.errors import SpecError
from wxspec.spec.frame import CLIMATE_MODEL, Frame
from wxspec.sphere.domain import Grid


class Interpolated(TableHolder):
    """Another data set's last values on the data's grid, in the outputs' columns, with zeros in others."""

    in_other: Tensor
    columns: Tensor
    mean: Tensor

    def __init__(self, context: Context, frame: Frame, outputs: tuple[str, ...]) -> None:
        super().__init__()
        assert context.signature.downscaled
        other, held = context.signature.downscaled
        channels = [name for name in held if name in outputs]
        self.name, self.outputs, self.has_masks = other.name, len(outputs), bool(other.masked)
        self.last = next(len(each.hours) - 1 for each in frame.window.external if each.name == other.name)
        self.interpolate = Interpolation(other.grid, context.signature.grid)
        self.table("in_other", [other.channels.index(name) for name in channels], torch.int64)
        self.table("columns", [outputs.index(name) for name in channels], torch.int64)
        self.table("mean", context.statistics_of(channels).mean)

    def forward(self, batch: Batch) -> Tensor:
        coarse = batch.external[self.name][:, self.last : self.last + 1].index_select(-1, self.in_other)
        if self.has_masks:  # From the corners that have a value, or else the mean.
            share = self.interpolate((~coarse.isnan()).to(coarse.dtype))
            fine = torch.where(share > 0, self.interpolate(coarse.nan_to_num(0.0)) / share, self.mean)
        else:
            fine = self.interpolate(coarse)
        return fine.new_zeros(*fine.shape[:-1], self.outputs).index_copy(-1, self.columns, fine)


class Prediction(TableHolder):
    scale: Tensor
    residual_scale: Tensor
    offset: Tensor
    is_change: Tensor
    persisted: Tensor

    def __init__(
        self,
        context: Context,
        frame: Frame,
        grid: Grid,
        fields: list[Field],
        outputs: tuple[str, ...],
        constraints: list[TableHolder],
        training_mean: ArrayLike | None,
    ) -> None:
        super().__init__()
        signature, self.kind = context.signature, context.task.predict
        self.outputs, self.times, timed = (
            outputs,
            context.task.output_times,
            at_output_times(outputs, context.task),
        )
        self.pick = Picker(_named(fields, grid, timed), timed)
        self.hours = _hours(self.pick.output, frame)
        if self.times > 1:
            if len(self.hours) > 1:
                raise SpecError("it has times of its own, besides task.output_times", "Keep one of the two.")
            self.hours = context.task.output_hours
        self.frame, self.step_hours, self.data_grid = frame, signature.step_hours, signature.grid
        self.regrid = None if grid == signature.grid else Interpolation(grid, signature.grid)
        statistics = context.statistics_of(outputs)
        # Outputs are in the signature's order, so the prognostic ones come first.
        persisted = [signature.state.index(name) for name in outputs if name in signature.state]
        is_change = (np.arange(len(outputs)) < len(persisted)) & (self.kind == "change")
        self.interpolated = None
        if self.kind == "change" and signature.downscaled and set(signature.downscaled[1]) & set(outputs):
            self.interpolated = Interpolated(context, frame, outputs)
            is_change |= np.isin(outputs, signature.downscaled[1])
        offset = np.where(is_change, 0.0, statistics.mean)
        if self.kind == "anomaly" and training_mean is not None:
            offset = np.asarray(training_mean)[..., [signature.channels.index(name) for name in outputs]]
            offset = np.where(np.isnan(offset), statistics.mean.astype(offset.dtype), offset)
        is_small = is_change | (frame.seasons > 0 and self.kind == "anomaly")
        self.table("scale", np.where(is_small, statistics.change_deviation, statistics.deviation))
        self.table("residual_scale", statistics.change_deviation)
        self.table("offset", offset)
        if context.task.longer_leads:
            self.table("is_change", is_change)
        self.table("persisted", persisted, torch.int64)
        self.constraints, self.persists_all = (
            nn.ModuleList(constraints),
            len(persisted) == len(signature.state),
        )
        is_masked = any(name in signature.masked for name in outputs)
        self.mask = OutputMask(signature, frame, outputs, training_mean) if is_masked else None

    def narrow_to(self, parts: Parts) -> None:
        self.cut_table("offset", own := parts.own(self.data_grid))
        if self.mask:
            self.mask.cut_table("unseen", own)
        interpolation = self.interpolated and self.interpolated.interpolate
        for each in filter(None, (self.regrid, interpolation, *self.constraints)):
            each.narrow_to(parts)

    def forward(self, results: list[Tensor], batch: Batch, all_times: bool, growth: float = 1.0) -> Tensor:
        """(batch, time, space, output channel) in physical units. A change's unit is `growth` deviations."""
        scores = self.scores(results, batch, all_times)
        scores = scores if growth == 1 else torch.where(self.is_change, growth * scores, scores)
        return self.constrained(self.physical(scores, batch), batch, all_times)

    def scores(self, results: list[Tensor], batch: Batch, all_times: bool) -> Tensor:
        """The same on the model's grid, and in the graph's units."""
        all_times = all_times or self.frame.lead is None
        results = [repeated(result if all_times else result[:, -1:], batch.rows) for result in results]
        scores = self.pick(results)[:, :, 0].to(self.scale.dtype)
        if self.times > 1:
            scores = scores[:, 0].unflatten(-1, (self.times, -1)).transpose(1, 2)[:, 0 if all_times else -1 :]
        return scores

    def physical(self, scores: Tensor, batch: Batch, origin: Tensor | None = None) -> Tensor:
        """Given an `origin`, the scores are differences from that, in deviations of the change."""
        return self._added(self.regrid(scores) if self.regrid else scores, batch, origin)

    def scores_of(self, values: Tensor, batch: Batch, origin: Tensor | None = None) -> Tensor:
        """Undoes `physical`, but stays on the data's grid."""
        scale = self.scale if origin is None else self.residual_scale
        return (values - self._added(torch.zeros_like(values), batch, origin)) / scale

    def _added(self, scores: Tensor, batch: Batch, origin: Tensor | None) -> Tensor:
        if origin is not None:
            return torch.addcmul(repeated(origin, batch.rows), scores, self.residual_scale)
        values, state = torch.addcmul(self._offset(batch), scores, self.scale), batch.state
        if self.interpolated:
            values = values + repeated(self.interpolated(batch), batch.rows)
        if self.kind == "change" and state.shape[-1]:
            last = state[:, -1:] if self.persists_all else state[:, -1:].index_select(-1, self.persisted)
            last = repeated(last, batch.rows)
            values = values + torch.nn.functional.pad(last, (0, values.shape[-1] - last.shape[-1]))
        return values

    def constrained(self, values: Tensor, batch: Batch, all_times: bool) -> Tensor:
        for constraint in self.constraints:
            values = constraint(values, batch, self.hours if all_times else self.hours[-1:])
        if self.mask:
            values = values.masked_fill(repeated(self.mask(batch), batch.rows)[:, None], torch.nan)
        return values

    def _offset(self, batch: Batch) -> Tensor:
        if self.offset.ndim < 3:
            return self.offset
        first = torch.floor(batch.time / self.step_hours).long()
        steps = first[:, None] + torch.arange(len(self.hours), device=first.device)
        rows = batch.labels[CLIMATE_MODEL][:, None] * self.frame.seasons + steps % self.frame.seasons
        rows = repeated(rows, batch.rows)
        return self.offset.index_select(0, rows.flatten()).unflatten(0, rows.shape)


def _named(fields: list[Field], grid: Grid, outputs: tuple[str, ...]) -> list[Field]:
    """A single field without names is taken to hold the outputs in order."""
    for field in fields:
        if field.domain != grid:
            raise SpecError(
                f"it lies on {field.domain}, not on the model's grid, {grid}", "Bring it back to that."
            )
        if field.names is None and (len(fields) > 1 or field.shape[1] > 1 or field.channels != len(outputs)):
            fix = "End with a node that has `like: target`, such as {block: linear, like: target}."
            raise SpecError(f"it is ({field}), and the task has {len(outputs)} channels to predict", fix)
    return [field if field.names else replace(field, names=outputs, levels=()) for field in fields]


def _hours(field: Field, frame: Frame) -> tuple[float, ...]:
    lead, steps = frame.lead, len(frame.window.targets)
    if lead is None:
        if field.shape[0] != steps:
            cause = f"it is ({field}), and an emulator predicts all {steps} times of task.sequence"
            raise SpecError(cause, "Keep the time axis of `forcing`.")
        return frame.window.targets
    if len(field.times) <= 1:
        return (lead,)
    if field.times[0] <= 0 or not np.isclose(field.times[-1], lead):
        raise SpecError(f"it still has a time axis: ({field})", "Remove it with a `fold` or `at-time` node.")
    return (*field.times[:-1], lead)
