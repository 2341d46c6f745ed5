"""Forecasts by trained models: one, or the members of an ensemble."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from wxspec.batch import Batch
from wxspec.blocks.block import effects_of, keeps_statistics
from wxspec.blocks.draws import start_keys
from wxspec.compiler.model import Model
from wxspec.errors import UserError
from wxspec.inference.forecast import Steps
from wxspec.inference.noise import smooth_noise
from wxspec.inference.replay import MOST_POINTS, ReplayedCalls
from wxspec.inference.rollout import calls_to, rollout, rollout_window
from wxspec.spec.frame import External, Window
from wxspec.spec.sections.evaluate import EnsembleSection
from wxspec.sphere.domain import Floats

Read = Callable[[Floats, Window], Batch]
"""Gives a model's inputs for some starts."""

_POINTS_AT_ONCE = 2**17
"""Members share a call, and with it all that their noise does not reach, while they have no more points."""


@dataclass(frozen=True)
class Ensemble:
    """`settings.members` forecasts from each model. With one model and one member, a plain forecast.

    Random numbers depend on the seed, the start and the member alone, never on batches or ranks.
    """

    models: Sequence[tuple[Model, Read]]
    leads: Sequence[float]
    settings: EnsembleSection = field(default_factory=EnsembleSection)
    device: torch.device | str = "cpu"
    without: Sequence[str] = ()
    """Channels to leave out."""

    def __post_init__(self) -> None:
        all_draw = all(model.draws for model, _ in self.models)
        # Their own noise is what they were trained to spread by.
        if all_draw and self.settings.noise is None:
            object.__setattr__(self, "settings", self.settings.model_copy(update={"noise": 0.0}))
        settings = self.settings
        if settings.members > 1 and not (settings.amplitude or settings.dropout or all_draw):
            raise UserError("without noise or dropout all members are the same", "Turn one of them on.")
        if settings.amplitude and not all(model.signature.state for model, _ in self.models):
            fix = "Give the model noise of its own, or use dropout or several runs."
            raise UserError("the model has no initial state to perturb", fix)
        if settings.members == 1 and (settings.noise or settings.dropout):
            raise UserError("noise and dropout need an ensemble", "Ask for two members or more.")
        if not self.channels:
            raise UserError("these runs predict no variable in common", "Name runs with the same outputs.")
        for model, _ in self.models:
            rollout_window(model, self.leads)

    @cached_property
    def channels(self) -> list[str]:
        first, *others = (model.outputs for model, _ in self.models)
        return [name for name in first if all(name in each for each in others) and name not in self.without]

    @cached_property
    def _calls(self) -> dict[Model, ReplayedCalls]:
        return {model: ReplayedCalls(model, MOST_POINTS // len(self.models)) for model, _ in self.models}

    @property
    def members(self) -> int:
        return len(self.models) * self.settings.members

    @property
    def origin(self) -> dict[str, Any] | None:
        if self.members == 1:
            return None
        return {"runs": len(self.models), **self.settings.model_dump(), "noise": self.settings.amplitude}

    def with_every_hour(self) -> "Ensemble":
        """Also at the hours between the leads, as far as all models give them."""
        reached = []
        for model, _ in self.models:
            calls = range(calls_to(model, self.leads[-1]))
            reached.append(
                {round(n * model.task.lead + hour, 6) for n in calls for hour in model.output_hours}
            )
        hours = {hour for hour in set.intersection(*reached) if hour < self.leads[-1]}
        return replace(self, leads=sorted(hours | set(self.leads)))

    def steps(self, starts: Floats) -> Steps:
        if len(starts) > 1 and (self.settings.dropout or any(_is_random(model) for model, _ in self.models)):
            # Torch's numbers are drawn for a whole batch at once, so each start must be its own batch.
            return _joined([self.steps(start[None]) for start in starts], axis=1)
        members: list[Steps] = []
        for run, (model, read) in enumerate(self.models):
            read = partial(_own, model, read)
            batch = read(starts, Window(model.input_hours, ())).to(self.device)
            # Members advance together, so they share what was read for one call of the model.
            forcing_at = lru_cache(len(model.input_hours) + 1)(partial(self._forcing, read, starts))
            kept = sum(len(each.hours) for each in model.window.external)
            external_at = lru_cache(kept)(partial(self._external, read, starts))
            for group in self._groups(run, len(starts)):
                seeds = [(self.settings.seed, round(start * 3600) % 2**63, group[0]) for start in starts]
                key = start_keys(self.settings.seed, batch.time, group) if model.is_keyed else None
                inputs = replace(self._perturbed(model, batch, seeds), key=key)
                members.append(self._members(model, inputs, forcing_at, external_at, seeds[0]))
        return self._distinct(_joined(members, axis=0))

    def _groups(self, run: int, starts: int) -> list[range]:
        """The numbers of a run's members, by the calls that they share."""
        model, settings = self.models[run][0], self.settings
        numbers = range(run * settings.members, (run + 1) * settings.members)
        can_share = model.is_keyed and not (settings.amplitude or settings.dropout or _is_random(model))
        size = max(_POINTS_AT_ONCE // (starts * model.signature.grid.size), 1) if can_share else 1
        return [numbers[first : first + size] for first in range(0, len(numbers), size)]

    def _forcing(self, read: Read, starts: Floats, hour: float) -> Tensor:
        return read(starts + hour, Window((), (0.0,))).forcing[:, 0].to(self.device)

    def _external(self, read: Read, starts: Floats, each: External, hour: float) -> Tensor:
        window = Window((), (), (replace(each, hours=(hour,)),))
        return read(starts, window).external[each.name][:, 0].to(self.device)

    def _perturbed(self, model: Model, batch: Batch, seeds: Sequence[Sequence[int]]) -> Batch:
        """All input times get the same noise, which leaves the tendency between them as it was."""
        if not self.settings.amplitude:
            return batch
        grid, channels = model.signature.grid, len(model.signature.state)
        noise = torch.stack(
            [smooth_noise(grid, channels, self.settings.length, s, self.device) for s in seeds]
        )
        noise = model.share.at(noise) if model.share else noise
        size = noise.new_tensor(self.settings.amplitude * model.statistics.deviation[:channels])
        return replace(batch, state=batch.state + (size * noise)[:, None])

    def _members(
        self,
        model: Model,
        batch: Batch,
        forcing_at: Callable[[float], Tensor],
        external_at: Callable[[External, float], Tensor],
        seed: Sequence[int],
    ) -> Steps:
        window = Window(model.input_hours, tuple(self.leads))
        steps = rollout(model, batch, window, forcing_at, external_at, step=self._calls[model])
        columns = [model.outputs.index(name) for name in self.channels]
        is_seeded = self.settings.dropout or _is_random(model)
        for lead in self.leads:
            # Members take turns, so the random state is set again before each one goes on.
            call = calls_to(model, lead)
            masks = int(np.random.SeedSequence([*seed, call]).generate_state(1)[0])
            with _predicting(model, masks if is_seeded else None, self.settings.dropout, self.device):
                _, fields = next(steps)
            yield lead, model.whole(fields[..., columns]).unflatten(0, (-1, len(batch.time)))

    def _distinct(self, steps: Steps) -> Steps:
        for hour, fields in steps:
            if self.settings.dropout and not self.settings.amplitude:
                by_model = fields.unflatten(0, (len(self.models), -1))
                if any(torch.allclose(each[0], each[1], 0, 0, equal_nan=True) for each in by_model):
                    cause = "dropout leaves the members the same: the model has none"
                    raise UserError(cause, "Perturb the initial state with noise instead.")
            yield hour, fields


def _own(model: Model, read: Read, starts: Floats, window: Window) -> Batch:
    return model.own(read(starts, window))


def _is_random(model: Model) -> bool:
    return "random" in effects_of(model)


def _joined(parts: Sequence[Steps], axis: int) -> Steps:
    for steps in zip(*parts, strict=True):
        yield steps[0][0], torch.cat([fields for _, fields in steps], axis)


@contextmanager
def _predicting(
    model: nn.Module, seed: int | None, dropping: bool, device: torch.device | str
) -> Iterator[None]:
    """No gradients, and dropout only if `dropping`. The model's mode and torch's random state are kept."""
    place, is_seeded = torch.device(device), seed is not None
    # Batch norms keep the statistics that they learned.
    switched = [
        module for module in model.modules() if module.training != (dropping and not keeps_statistics(module))
    ]
    with torch.no_grad(), torch.random.fork_rng([place] if place.type == "cuda" else [], enabled=is_seeded):
        for module in switched:
            module.training = not module.training
        if is_seeded:
            torch.manual_seed(seed)
        try:
            yield
        finally:
            for module in switched:
                module.training = not module.training
