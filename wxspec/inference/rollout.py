"""Calling a model on its own output, to reach times beyond its lead."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from wxspec.batch import Batch, repeated
from wxspec.blocks.hoisting import HoistingLoop
from wxspec.compiler.model import Model
from wxspec.errors import UserError
from wxspec.spec.frame import External, Window


def target_channels(model: Model) -> list[int]:
    """The places of the model's outputs among the channels of `Batch.target`."""
    channels = model.signature.state + model.signature.diagnostic
    return [channels.index(name) for name in model.outputs]


Step = tuple[Tensor, dict[str, Tensor]]
"""What `Model.step` returns."""


class _Call(NamedTuple):
    start: float
    lead: float

    def reads(self, model: Model) -> list[float]:
        return [_tidy(self.start + hour) for hour in model.input_hours]

    def makes(self, model: Model) -> list[float]:
        return [_tidy(self.start + hour) for hour in (*model.output_hours[:-1], self.lead)]


def rollout_window(model: Model, hours: Iterable[float], lead: float | None = None) -> Window:
    """The times to read for a rollout to `hours`: those, and any others at which it needs forcings."""
    targets = {_tidy(hour) for hour in hours}
    calls = _calls(model, targets, lead)
    reached = {hour for call in calls for hour in call.makes(model)}
    if missed := sorted(targets - reached):
        cause = f"the model has no output at {missed[0]:g} h"
        fix = f"Ask for a multiple of {model.output_hours[0]:g} h."
        raise UserError(cause, fix if model.task.lead else "Its lead is 0, so ask for no lead time.")
    if any(call.start for call in calls):
        _check_can_continue(model, calls, reached, max(targets))
    if model.signature.forcing:
        targets |= {
            hour for call in calls for hour in (*call.reads(model), call.makes(model)[-1]) if hour > 0
        }
    external = tuple(
        replace(
            each, hours=tuple(sorted({_tidy(call.start + hour) for call in calls for hour in each.hours}))
        )
        for each in model.window.external
    )
    return Window(model.input_hours, tuple(sorted(targets)), external)


def rollout(
    model: Model,
    batch: Batch,
    window: Window,
    forcing_at: Callable[[float], Tensor] | None = None,
    external_at: Callable[[External, float], Tensor] | None = None,
    lead: float | None = None,
    around: Callable[[Callable[[], Step], int], Step] = lambda call, _: call(),
    step: Callable[..., Step] | None = None,
) -> Iterator[tuple[float, Tensor]]:
    """For each of the window's targets, (batch, space, output channel) in physical units.

    `forcing_at` reads the forcings of an hour when they are needed, so that `batch` need not hold them all.
    `external_at` does the same for other data sets, the rim and prescribed fields. `lead` is the only one to
    use, of a model that has several. `around` makes each call, and is told how many are still to come.
    `step` stands in for `model.step`.
    """
    states = dict(zip(map(_tidy, window.inputs), batch.state.unbind(1), strict=True))
    forcing_at = forcing_at or forcings_of(batch, window)
    hours_of = {each.name: each.hours for each in window.external}
    external_at = external_at or (
        lambda each, hour: batch.external[each.name][:, hours_of[each.name].index(hour)]
    )
    wanted = {_tidy(hour): hour for hour in window.targets}
    calls, between = _calls(model, wanted, lead), model.task.calls_between_resets
    last_read = {hour: number for number, call in enumerate(calls) for hour in call.reads(model)}
    loop, carried = HoistingLoop([batch.static]), None
    for number, call in enumerate(calls):
        start, read, made = call.start, call.reads(model), call.makes(model)
        state = (
            torch.stack([repeated(states[hour], batch.rows) for hour in read], 1) if start else batch.state
        )
        key = None if batch.key is None else batch.key + (calls_to(model, start) if start else 0)
        forcing = batch.forcing
        if model.signature.forcing:
            forcing = torch.stack([forcing_at(hour) for hour in (*read, made[-1])], dim=1)
        external = {
            each.name: torch.stack([external_at(each, _tidy(start + hour)) for hour in each.hours], dim=1)
            for each in model.window.external
        }
        inputs = replace(
            batch, time=batch.time + start, state=state, forcing=forcing, key=key, external=external
        )
        all_times = any(hour in wanted or hour in last_read for hour in made[:-1])
        carried = None if between and number % between == 0 else carried
        with loop.step() if len(calls) > 1 else nullcontext():
            values, carried = around(
                partial(step or model.step, inputs, all_times, call.lead, carried), len(calls) - 1 - number
            )
        for hour, forecast in zip(made if all_times else made[-1:], values.unbind(1), strict=True):
            states[hour] = forecast[..., : len(model.signature.state)]
            if hour in wanted:
                yield wanted[hour], forecast
        states = {hour: kept for hour, kept in states.items() if last_read.get(hour, 0) > number}


def forcings_of(batch: Batch, window: Window) -> Callable[[float], Tensor]:
    places = {_tidy(hour): place for place, hour in enumerate(window.inputs + window.targets)}
    return lambda hour: batch.forcing[:, places[hour]]


def _calls(model: Model, hours: Iterable[float], lead: float | None) -> list[_Call]:
    """In the order of their ends. Of several leads, the longest go first (Bi et al. 2023)."""
    shortest = model.task.lead
    if lead or not model.task.longer_leads:
        lead = lead or shortest
        count = max(math.ceil(_tidy(max(hours) / lead)), 1) if lead else 1
        return [_Call(number * lead, lead) for number in range(count)]
    ending, pending = dict[int, _Call](), [calls_to(model, hour) for hour in hours]
    while pending:
        if (end := pending.pop()) not in ending:
            rest = end
            for steps in (round(each / shortest) for each in reversed(model.task.leads)):
                if rest >= steps:
                    ending[end], rest = _Call((end - steps) * shortest, steps * shortest), rest % steps
            pending += [calls_to(model, hour) for hour in ending[end].reads(model) if hour > 0]
    return [ending[end] for end in sorted(ending)]


def calls_to(model: Model, hour: float) -> int:
    return max(math.ceil(_tidy(hour / model.task.lead)), 1) if model.task.lead else 1


def _check_can_continue(model: Model, calls: list[_Call], reached: set[float], last: float) -> None:
    lead = calls[0].lead
    cause = f"the model predicts {lead:g} h ahead and cannot be rolled out to {last:g} h"
    if lacking := [name for name in model.signature.state if name not in model.outputs]:
        fix = f"Train one with that `task.lead`, or without `task.outputs`. Lead times up to {lead:g} h work."
        raise UserError(f"{cause}: it reads {lacking[0]} and does not predict it", fix)
    if not model.signature.state:
        raise UserError(f"{cause}: it has no state to go on from", f"Ask for {lead:g} h.")
    for other in (other for other in model.signature.others if not other.ahead):
        fix = f"If it is known in advance, like a forcing, set data.others.{other.name}.ahead."
        raise UserError(f"{cause}: it reads the data set '{other.name}' and does not predict it", fix)
    known = reached | set(map(_tidy, model.input_hours))
    read = (hour for call in calls for hour in call.reads(model))
    if lacking_hours := [hour for hour in read if hour not in known]:
        fix = "Train one with `task.spacing: lead`."
        raise UserError(
            f"{cause}: it would read the state at {lacking_hours[0]:g} h, which it does not predict", fix
        )


def _tidy(hours: float) -> float:
    """Sums of steps such as 20 minutes must compare equal."""
    return round(hours * 1e6) / 1e6
