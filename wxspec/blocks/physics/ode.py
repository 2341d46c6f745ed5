"""Integrating fields in time, with a sub-graph as the right-hand side."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor

from wxspec.blocks.block import Block, Body, Context, effects_of
from wxspec.blocks.field import Field, broadcast
from wxspec.blocks.hoisting import HoistingLoop
from wxspec.blocks.parts import Parts, Reach
from wxspec.errors import SpecError
from wxspec.spec.section import Hours, Positive, Section

State = tuple[Tensor, ...]
Rates = Callable[[float, State], State]


def euler(rates: Rates, time: float, state: State, step: float) -> State:
    return _advanced(state, (step, rates(time, state)))


def runge_kutta(rates: Rates, time: float, state: State, step: float) -> State:
    """The fourth-order 3/8 rule, which is also torchdiffeq's `rk4`."""
    k1 = rates(time, state)
    k2 = rates(time + step / 3, _advanced(state, (step / 3, k1)))
    k3 = rates(time + 2 * step / 3, _advanced(state, (-step / 3, k1), (step, k2)))
    k4 = rates(time + step, _advanced(state, (step, k1), (-step, k2), (step, k3)))
    return _advanced(state, (step / 8, k1), (3 * step / 8, k2), (3 * step / 8, k3), (step / 8, k4))


def _advanced(state: State, *terms: tuple[float, State]) -> State:
    for hours, rates in terms:
        state = tuple(value.add(rate, alpha=hours) for value, rate in zip(state, rates, strict=True))
    return state


FIXED_STEP = {"euler": euler, "rk4": runge_kutta}


MAX_STEPS = 1000


class OdeStep(Block, name="ode-step", effects=()):
    """Integrates `x`, and the fields on any further ports, from the start to the task's lead.

    The sub-graph reads them by their ports' names, and the solver's `time`. Its `outputs` are their rates of
    change per hour, under the same names; a field that has no rate stays as it is. Each integrated field is
    an output, with a time for every step.
    """

    keeps_float32 = True

    class Options(Section):
        solver: Literal["euler", "rk4", "dopri5", "bosh3", "adaptive_heun"] = "euler"
        """The last three are torchdiffeq's and choose their own steps. They are counted per evaluation."""
        step: Hours = 1.0
        """Between two outputs, and the step of `euler` and `rk4`."""
        times: Literal["all", "last"] = "all"
        """`last` returns the fields at the lead alone, without a time axis."""
        adjoint: bool = False
        """Finds gradients by solving backwards, with torchdiffeq, in memory that the steps do not raise."""
        rtol: Positive = 1e-3
        """The relative tolerance of an adaptive solver."""
        atol: Positive = 1e-4
        """Its absolute tolerance."""

    def __init__(
        self, options: Options, x: Field, time: Field, others: dict[str, Field], body: Body, context: Context
    ) -> None:
        super().__init__()
        if context.task.longer_leads:
            raise SpecError(
                "it integrates to one lead, and the task has several", "Remove task.longer_leads."
            )
        self.options, self.hours = options, _hours(context.task.lead, options.step)
        self.reads_values = options.adjoint or options.solver not in FIXED_STEP
        fields = {"x": x, **others}
        self.body = body({**fields, "time": time})
        rates = {port: rate for port, rate in self.body.results.items() if rate}
        _check_rates(rates, fields)
        self.carried = [port for port in fields if port in rates]
        times = self.hours if options.times == "all" else ()
        self.output = {port: replace(fields[port], times=times) for port in self.carried}
        if self.reads_values and effects_of(self.body) & {"random", "dropout"}:
            method = "the adjoint method" if options.adjoint else "an adaptive solver"
            cause = f"{method} needs a right-hand side that is not random, and this one has dropout or noise"
            key = "adjoint" if options.adjoint else "solver"
            raise SpecError(
                cause, "Set `dropout` and `drop_path` to 0 in its nodes, and add no noise.", key=key
            )

    def forward(
        self, x: Tensor, time: Tensor, others: dict[str, Tensor], captured: dict[str, Tensor]
    ) -> dict[str, Tensor]:
        fixed = {**captured, "x": x, **others}
        # Small steps would be lost in 16 bits.
        dtype = torch.promote_types(x.dtype, torch.float32)
        start = tuple(
            fixed.pop(port).to(dtype).expand(time.shape[0], -1, -1, -1, -1) for port in self.carried
        )
        if self.options.solver in FIXED_STEP and (x.is_meta or not self.options.adjoint):
            with HoistingLoop(fixed.values()).step():
                path = self._unrolled(start, time, fixed)
        else:
            path = self._sketched(start, time, fixed) if x.is_meta else self._solved(start, time, fixed)
        kept = path if self.options.times == "all" else path[-1:]
        return {
            port: torch.cat(states, 1)
            for port, states in zip(self.carried, zip(*kept, strict=True), strict=True)
        }

    def narrow_to(self, parts: Parts) -> Reach | None:
        """An adaptive solver's steps depend on the error at all points."""
        return Reach() if self.options.solver in FIXED_STEP else None

    def _rates(
        self,
        body: Callable[..., Any],
        time: Tensor,
        fixed: dict[str, Tensor],
        hours: float | Tensor,
        state: State,
    ) -> State:
        rates = body({**fixed, **dict(zip(self.carried, state, strict=True)), "time": time + hours})
        return tuple(
            rates[port].to(value.dtype).expand_as(value)
            for port, value in zip(self.carried, state, strict=True)
        )

    def _unrolled(self, start: State, time: Tensor, fixed: dict[str, Tensor]) -> list[State]:
        path, step = [start], self.options.step
        for hour in self.hours:
            path.append(
                FIXED_STEP[self.options.solver](
                    partial(self._rates, self.body, time, fixed), hour - step, path[-1], step
                )
            )
        return path[1:]

    def _sketched(self, start: State, time: Tensor, fixed: dict[str, Tensor]) -> list[State]:
        """For counting: one evaluation, on all of which every output depends."""
        change = sum(rate.sum() for rate in self._rates(self.body, time, fixed, 0.0, start))
        return [tuple(value + change for value in start)] * len(self.hours)

    def _solved(self, start: State, time: Tensor, fixed: dict[str, Tensor]) -> list[State]:
        import torchdiffeq

        options, solve = self.options, torchdiffeq.odeint
        if options.adjoint:
            # The adjoint gives gradients only to the tensors that it is told of. They are copies, since one
            # that was made from another would have its share counted twice.
            fixed = {name: value.clone() for name, value in fixed.items()}
            trained = [
                tensor for tensor in (*self.body.parameters(), *fixed.values()) if tensor.requires_grad
            ]
            solve = partial(torchdiffeq.odeint_adjoint, adjoint_params=trained)
        hours = torch.tensor([0.0, *self.hours], dtype=start[0].dtype, device=time.device)
        rates = partial(self._rates, self.body.in_this_precision(), time, fixed)
        paths = solve(rates, start, hours, method=options.solver, rtol=options.rtol, atol=options.atol)
        return list(zip(*(path[1:].unbind() for path in paths), strict=True))


def _hours(lead: float, step: float) -> tuple[float, ...]:
    count = round(lead / step)
    if not math.isclose(count * step, lead) or count > MAX_STEPS:
        cause = f"the lead of {lead:g} h is not 1 to {MAX_STEPS} whole steps of {step:g} h"
        raise SpecError(cause, "Change `step` or `task.lead`.", key="step")
    return tuple(step * (done + 1) for done in range(count))


def _check_rates(rates: dict[str, Field], fields: dict[str, Field]) -> None:
    if "x" not in rates or not rates.keys() <= fields.keys():
        cause = (
            f"its sub-graph returns {', '.join(rates) or 'nothing'}, and its ports are {', '.join(fields)}"
        )
        raise SpecError(
            cause, "Let `outputs` give a rate for x, and for no field that is not a port.", key="outputs"
        )
    for port, rate in rates.items():
        field = fields[port]
        if len(field.times) > 1:
            raise SpecError(
                f"'{port}' has several times: ({field})", "Put `at-time` or `fold` first.", key="from"
            )
        if rate.channels != field.channels or broadcast([field, rate]).shape != field.shape:
            cause = f"the rate of '{port}' is ({rate}), and the field is ({field})"
            raise SpecError(cause, f"End the sub-graph with a node that has `like: {port}`.", key="outputs")
