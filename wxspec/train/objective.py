"""A model and its loss as one module, so that DDP and FSDP see one call for each pass."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from wxspec.batch import Batch
from wxspec.blocks.draws import start_keys
from wxspec.blocks.hoisting import unhoisted
from wxspec.compiler.model import Model
from wxspec.compiler.passes.exchange import Group
from wxspec.inference.rollout import Step, forcings_of, rollout, rollout_window, target_channels
from wxspec.kernels.channels import pick_channels
from wxspec.spec.frame import Window
from wxspec.spec.spec import Spec
from wxspec.train.losses.weighted import WeightedLoss


@dataclass(frozen=True)
class Horizon:
    """The times of a training sample."""

    hours: tuple[float, ...]
    """Those at which the loss is taken."""
    window: Window
    leads: tuple[float, ...] = ()
    """Of a model with several: those to roll out with. `hours` are then those of the shortest."""


class Objective(nn.Module):
    """The loss of one call, at all of its times."""

    channels: Tensor

    def __init__(self, model: Model, spec: Spec) -> None:
        super().__init__()
        self.model, self.members = model, spec.train.members
        self.taught_calls, self.recomputes_calls = spec.train.rollout_gradients, spec.train.recompute_calls
        self.in_changes = spec.train.loss.scale == "change"
        with model.device:  # On the meta device, no large table is made.
            self.loss = WeightedLoss(spec, model.signature, model.statistics, model.outputs)
            if isinstance(model.sample_parts, Group):
                self.loss.narrow_to(model.sample_parts)
        self.register_buffer("channels", torch.as_tensor(target_channels(model)), persistent=False)

    @property
    def takes_key(self) -> bool:
        """Members fold into the batch by the rows of the key, so blocks need no axis for them."""
        return self.members > 1 or self.model.is_keyed

    def horizon(self, calls: int) -> Horizon:
        return Horizon(self.model.output_hours, self.model.window)

    def at_step(self, horizon: Horizon, step: int) -> Horizon:
        """Steps take the leads in turn, and a validation, which is step 0, takes all."""
        leads = self.model.task.leads
        return (
            replace(horizon, leads=(leads[step % len(leads)],) if step else leads)
            if horizon.leads
            else horizon
        )

    def example_batch(self, samples: int, horizon: Horizon) -> Batch:
        """Noise for all times of the horizon."""
        batch, signature, window = self.model.example_batch(samples), self.model.signature, horizon.window
        shape = samples, len(window.targets), len(batch.static), len(signature.state + signature.diagnostic)
        forcing = batch.forcing[:, :1].repeat(1, len(window.inputs + window.targets), 1, 1)
        key = start_keys(0, batch.time, range(self.members)) if self.takes_key else None
        external = {
            e.name: batch.external[e.name][:, :1].repeat(1, len(e.hours), 1, 1) for e in window.external
        }
        target = torch.randn(shape, device=forcing.device)
        return replace(batch, forcing=forcing, target=target, key=key, external=external)

    def forward(self, batch: Batch, horizon: Horizon) -> Tensor:
        """The sum over the samples of their mean loss over the horizon. If they are split, a rank's share."""
        inputs = replace(batch, target=None)
        if self.takes_key and batch.key is None:
            inputs = replace(inputs, key=start_keys(0, batch.time, range(self.members)))
        return self._losses(inputs, batch, horizon).sum()

    def _losses(self, inputs: Batch, batch: Batch, horizon: Horizon) -> Tensor:
        """`inputs` are the samples of `batch` for each member, without their targets."""
        assert batch.target is not None
        losses = self._loss(self.model.predict(inputs).flatten(0, 1), batch.target.flatten(0, 1), batch)
        return losses.view(len(batch.target), -1).mean(1)

    def _loss(self, predicted: Tensor, target: Tensor, batch: Batch) -> Tensor:
        """`target` is of one time of each sample of `batch`, or of several in a row."""
        if len(self.channels) < target.shape[-1]:
            target = pick_channels.when(self.model.optimize)(target, self.channels)
        return self._scored(predicted, target, batch)

    def _scored(self, predicted: Tensor, target: Tensor, batch: Batch) -> Tensor:
        # From the samples' starts, so that a NaN which a rollout has made is never taken for a mask.
        if (masked := self.model.masked(batch)) is not None:
            masked = masked[:, None].expand(-1, len(target) // len(masked), -1, -1).flatten(0, 1)
        members = predicted.unflatten(0, (self.members, -1))
        return self.loss(members, target, masked, batch.static)


class RolloutObjective(Objective):
    """The loss at the output times of each of several calls, each on the last one's output."""

    def horizon(self, calls: int) -> Horizon:
        task = self.model.task
        hours = tuple(
            round(task.lead * call + hour, 6) for call in range(calls) for hour in task.output_hours
        )
        if not task.longer_leads:
            return Horizon(hours, rollout_window(self.model, hours))
        # One window for all, so that the samples are the same and can be read ahead.
        targets = {hour for lead in task.leads for hour in self._with_lead(hours, lead).window.targets}
        return Horizon(hours, Window(self.model.input_hours, tuple(sorted(targets))), (task.lead,))

    def _with_lead(self, hours: tuple[float, ...], lead: float) -> Horizon:
        hours = tuple(round(lead * call, 6) for call in range(1, len(hours) + 1))
        return Horizon(hours, rollout_window(self.model, hours, lead))

    def _losses(self, inputs: Batch, batch: Batch, horizon: Horizon) -> Tensor:
        assert batch.target is not None
        losses, forcing_at = [], forcings_of(batch, horizon.window)
        for lead in horizon.leads or (None,):
            own = self._with_lead(horizon.hours, lead) if lead else horizon
            taught = self.training and self.taught_calls
            counted = own.hours[-taught * self.model.task.output_times :] if taught else own.hours
            growth = self.model.growth(lead) if self.in_changes else 1
            for hour, forecast in rollout(
                self.model, inputs, own.window, forcing_at, lead=lead, around=self._call
            ):
                if hour in counted:
                    target = batch.target[:, horizon.window.targets.index(hour)]
                    if growth != 1:  # Errors count in the unit of that lead's change.
                        forecast, target = forecast / growth, target / growth
                    losses.append(self._loss(forecast, target, batch))
        return torch.stack(losses).mean(0)

    def _call(self, call: Callable[[], Step], later: int) -> Step:
        if not torch.is_grad_enabled() or later >= (self.taught_calls or later + 1):
            with torch.no_grad():
                return call()
        if self.recomputes_calls:
            bound = self.model.policy.bound(call)
            # The tensor tells torch whose random state to put back.
            return checkpoint(lambda _: unhoisted(bound), self.channels, use_reentrant=False)
        return call()


class DenoisingObjective(Objective):
    """The loss of the target as the model restores it from one noisy copy, weighted by the level of noise."""

    def _losses(self, inputs: Batch, batch: Batch, horizon: Horizon) -> Tensor:
        assert batch.target is not None
        denoised, target, weight = self.model.denoised(inputs, batch.target.index_select(-1, self.channels))
        return weight * self._scored(denoised.flatten(0, 1), target.flatten(0, 1), batch).view(
            len(target), -1
        ).mean(1)
