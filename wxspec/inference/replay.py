"""A model's calls on the CPU, which are recorded once there have been many alike."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from wxspec.batch import Batch
from wxspec.blocks.hoisting import HoistingLoop, unhoisted
from wxspec.compiler.graph import Values
from wxspec.compiler.model import Model
from wxspec.compiler.precision import is_foreign
from wxspec.inference.rollout import Step
from wxspec.kernels.cpu.playback import record_on_cpu

PLAIN_CALLS = 12
"""Recording costs as much as a few calls."""
MOST_POINTS = 2**17
"""In all rows of a call. Beyond, Python's share is slight, and the memory that a recording holds is not."""


def is_opaque(module: nn.Module) -> bool:
    """A replay runs no Python, and cannot wait for a value."""
    return any(
        is_foreign(part)
        or getattr(part, "reads_values", False)
        or part._forward_hooks
        or part._forward_pre_hooks
        for part in module.modules()
    )


@dataclass(frozen=True)
class _Recorded:
    form: tuple[Any, ...]
    static: Tensor
    inputs: list[Tensor]
    replay: Callable[[], None]
    results: list[Tensor]
    """The prediction, and then what is carried."""


class ReplayedCalls:
    """`Model.step` without gradients, while the model's weights, mode and precision stay as they are."""

    def __init__(self, model: Model, most_points: int = MOST_POINTS) -> None:
        suits = model.optimize and model.device.type == "cpu" and not (model.sample_parts or is_opaque(model))
        self.model, self.most_rows = model, suits * most_points // model.signature.grid.size
        self._calls: Counter[tuple[Any, ...]] = Counter()
        self._recorded: _Recorded | None = None

    def __call__(self, batch: Batch, all_times: bool, lead: float | None, carried: Values | None) -> Step:
        if batch.rows > self.most_rows or torch.is_autocast_enabled("cpu"):
            return self.model.step(batch, all_times, lead, carried)
        inputs = _varying(batch, carried)
        self._calls[form := (all_times, lead, *(each.shape for each in inputs))] += 1
        if self._recorded is None and self._calls[form] > PLAIN_CALLS:
            self._recorded = unhoisted(self._record, form, batch, all_times, lead, carried)
        recorded = self._recorded
        if recorded is None or recorded.form != form or not batch.static.equal(recorded.static):
            return self.model.step(batch, all_times, lead, carried)
        for fixed, values in zip(recorded.inputs, inputs, strict=True):
            fixed.copy_(values)
        recorded.replay()
        prediction, *others = (each.clone() for each in recorded.results)
        return prediction, dict(zip(self.model.carried, others, strict=True))

    def _record(
        self, form: tuple[Any, ...], batch: Batch, all_times: bool, lead: float | None, carried: Values | None
    ) -> _Recorded:
        batch, carried = batch.map(torch.clone), carried and {name: x.clone() for name, x in carried.items()}
        step = partial(self.model.step, batch, all_times, lead, carried)

        def work() -> list[Tensor]:
            prediction, passed_on = step()
            return [prediction, *passed_on.values()]

        with torch.random.fork_rng([]), HoistingLoop([batch.static]).step():
            work()  # What no sample affects is computed now, and stays out of the recording.
            return _Recorded(form, batch.static, _varying(batch, carried), *record_on_cpu(work))


def _varying(batch: Batch, carried: Values | None) -> list[Tensor]:
    return [*(each for each in batch.tensors if each is not batch.static), *(carried or {}).values()]
