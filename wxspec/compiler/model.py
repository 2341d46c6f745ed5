"""A compiled model: its graph, between the task's standardising and its return to physical units."""

import copy
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from wxspec.batch import Batch, Share
from wxspec.blocks.block import Context, effects_of
from wxspec.blocks.draws import start_keys
from wxspec.blocks.parts import Parts
from wxspec.compiler.generative.generator import Generator
from wxspec.compiler.graph import Graph, Values
from wxspec.compiler.prediction import Prediction
from wxspec.compiler.sources import Sources, share_of
from wxspec.compiler.variables import pack, unpack, unpack_external
from wxspec.errors import UserError
from wxspec.spec.frame import Frame
from wxspec.sphere.domain import Domain

_NOISE_INPUTS = ("member", "call")


class Model(Graph):
    """An ordinary module. Its `state_dict` holds its weights, under the names of their nodes."""

    def __init__(
        self,
        graph: Graph,
        context: Context,
        frame: Frame,
        sources: Sources,
        prediction: Prediction,
        generator: Generator | None = None,
    ) -> None:
        super().__init__(graph.nodes, graph.returned, graph.results, graph.skipped, graph.optimize)
        self.signature, self.task, self.statistics = context.signature, context.task, context.statistics
        self._sources, self._prediction, self._generator = sources, prediction, generator
        self.sources = sources.fields
        """The fields that its nodes can start from, by name."""
        self.frame, self.window = frame, frame.window
        """The times that one call reads."""
        self.input_hours = frame.window.inputs
        self.output_hours = (
            prediction.hours[-1:] if generator and self.frame.lead is not None else prediction.hours
        )
        """Ascending. The last is the task's lead. An emulator's are those of its sequence, from 0."""
        self.outputs = prediction.outputs
        """The predicted channels, in the signature's order."""
        self.is_keyed = generator is not None or "keyed" in effects_of(self)
        """Whether it has noise that `Batch.key` decides."""
        self.passes = generator.sampler.passes if generator else 1
        """Of the graph, in one member's forecast step."""
        self.sample_parts: Parts | None = None
        self.share: Share | None = None
        """Of a batch, once it is split."""
        self._gathers: dict[Domain, Any] = {}
        for part in self.modules():
            if isinstance(part, Graph):
                part.policy = self.policy

    def narrow_to(self, parts: Parts) -> None:
        """All but the graph."""
        self.sample_parts, self.share = parts, share_of(self.signature, parts)
        for end in filter(None, (self._sources, self._prediction, self._generator)):
            end.narrow_to(parts)

    def own(self, batch: Batch) -> Batch:
        """What it takes of a whole batch."""
        return self.share.of(batch) if self.share else batch

    def whole(self, values: Tensor, domain: Domain | None = None) -> Tensor:
        """What it has made, at all points of the data's grid or another. Every rank of a sample must ask."""
        domain = domain or self.signature.grid
        if self.sample_parts is None or not self.sample_parts.is_split(domain):
            return values
        if domain not in self._gathers:
            with values.device:
                self._gathers[domain] = self.sample_parts.gather(domain)
        return self._gathers[domain](values)

    def _points(self, domain: Domain) -> int:
        return len(self.sample_parts.own(domain)) if self.sample_parts else domain.size

    def forward(self, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """The forecast at the task's lead, by variable, in physical units.

        `inputs` holds `time`, the starts in float64 hours since 1970, and the variables under their canonical
        names: (batch, time, [level,] *grid), with one time more for a forcing, and just (*grid) for a static.

        An emulator takes and returns all times of its sequence. Its `time` is the middle of the first month
        or year, and one of several climate models also takes `climate_model`, their numbers from 0.

        Other data sets, the rim and prescribed fields come by channel, as in `coarse/temperature@850` and
        `boundary/temperature@850`: (batch, time, *their grid), or the rim's points in the order of the grid.

        A model with noise also takes `member` and `call`, each an int64 for each sample, by default 0: the
        member's number, and the calls since its start. Its noise is then that of a forecast with seed 0.
        """
        batch = pack(inputs, self.signature, self.frame)
        values = self.predict(self._keyed(batch, inputs) if self.is_keyed else batch)
        return unpack(values if self.frame.lead is None else values[:, 0], self.outputs, self.signature)

    def predict(self, batch: Batch, all_times: bool = False) -> Tensor:
        """(batch, time, space, output channel) in physical units: at the lead, or at all `output_hours`.

        An emulator always gives all. `torch.autocast` only chooses the format: the rule is the policy's.
        """
        return self.step(batch, all_times)[0]

    def step(
        self, batch: Batch, all_times: bool = False, lead: float | None = None, carried: Values | None = None
    ) -> tuple[Tensor, Values]:
        """`predict` at any of the task's leads, and what to hand to the next call as `carried`.

        Without that, it starts from zeros and warms up.
        """
        device = batch.time.device.type
        if device != "meta" and torch.is_autocast_enabled(device):
            with self.policy.using(torch.get_autocast_dtype(device)), torch.autocast(device, enabled=False):
                return self.step(batch, all_times, lead, carried)
        if self.is_keyed and batch.key is None:
            batch = self._keyed(batch, {})
        if self._generator:
            return self._generator.sample(self._results, self._sources(batch), self._prediction, batch), {}
        if carried is None:
            carried = self._zeros()
            for back in range(self.task.warm_up, 0, -1):
                carried = self._pass(self._sources(self._calls_back(batch, back)) | carried)[1]
        batch = self._calls_back(batch, 0) if self.task.warm_up else batch
        results, carried = self._pass(self._sources(batch, lead) | carried)
        return self._prediction(results, batch, all_times, self.growth(lead)), carried

    def growth(self, lead: float | None) -> float:
        """Of the deviation of a change, at a longer lead: that of a random walk."""
        return math.sqrt(lead / self.task.lead) if lead and lead != self.task.lead else 1.0

    def _zeros(self) -> Values:
        zero = self._prediction.scale.new_zeros
        return {
            name: zero(()).expand(1, *field.shape[:2], self._points(field.domain), field.channels)
            for name, field in self.carried.items()
        }

    def _calls_back(self, batch: Batch, back: int) -> Batch:
        """What the graph saw so many calls ago."""
        hours, earlier = np.array([*self.input_hours, self.task.lead]), back * self.task.lead
        seen = (*self._sources.window.inputs, self.task.lead)
        places = [int(np.abs(hours + earlier - hour).argmin()) for hour in seen]
        state = torch.stack([batch.state[:, place] for place in places[:-1]], dim=1)
        forcing = batch.forcing
        if self.signature.forcing:
            forcing = torch.stack([forcing[:, place] for place in places], dim=1)
        key = None if batch.key is None else batch.key - back
        return replace(batch, time=batch.time - earlier, state=state, forcing=forcing, key=key)

    def one_pass(self, batch: Batch) -> Tensor:
        """What is counted and profiled: `predict` with no warm-up, or if it samples, a single pass."""
        if not self._generator:
            return self.step(batch, carried=self._zeros())[0]
        batch = self._keyed(batch, {}) if batch.key is None else batch
        sources = self._generator.example_sources(self._sources(batch), batch, self._prediction.scale)
        return self._prediction(self._results(sources), batch, False)

    def denoised(self, batch: Batch, target: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For training a model that samples: see `Generator.training_pair`."""
        assert self._generator
        sources = self._sources(batch)
        return self._generator.training_pair(self._results, sources, self._prediction, batch, target)

    def scores_of(self, values: Tensor, batch: Batch) -> Tensor:
        """A prediction in the graph's units, on the data's grid."""
        return self._prediction.scores_of(values, batch)

    @property
    def frozen(self) -> "Model | None":
        """The run whose residual it models."""
        return getattr(self._generator and self._generator.frozen, "model", None)

    def _results(self, sources: dict[str, Tensor]) -> list[Tensor]:
        return self._pass(sources)[0]

    def _pass(self, sources: Values) -> tuple[list[Tensor], Values]:
        results = super().forward(sources)
        carried = {name: results.pop(name) for name in self.carried}
        return list(results.values()), carried

    def _keyed(self, batch: Batch, inputs: Mapping[str, Tensor]) -> Batch:
        member, call = given = [inputs.get(name, torch.zeros_like(batch.time)) for name in _NOISE_INPUTS]
        for name, numbers in zip(_NOISE_INPUTS, given, strict=True):
            if numbers.shape != batch.time.shape:
                cause = (
                    f"the input '{name}' has the shape {tuple(numbers.shape)}, not {tuple(batch.time.shape)}"
                )
                raise UserError(cause, "Give one for each sample.")
        start = batch.time.double() - call.double() * (self.frame.lead or 0)
        return replace(batch, key=start_keys(0, start, member) + call.long())

    def masked(self, batch: Batch) -> Tensor | None:
        """(batch, space, output channel): where masks make NaN of a forecast from `batch`, at any lead.

        None if no output is masked. A NaN anywhere else is the model's own.
        """
        return self._prediction.mask(batch) if self._prediction.mask else None

    @property
    def device(self) -> torch.device:
        return next(self.buffers()).device

    @property
    def draws(self) -> bool:
        """Whether it draws random numbers in forecasts too, unlike dropout."""
        return self.is_keyed or "random" in effects_of(self)

    @property
    def ends(self) -> list[nn.Module]:
        """What standardises the state and what returns the prediction to physical units."""
        return [self._sources.state, self._prediction]

    def example_batch(self, samples: int = 1) -> Batch:
        """Noise with the mean and the deviation of the data, on the model's device."""
        sources, points, history = self._sources, self._points(self.signature.grid), len(self.input_hours)

        def noise(role: nn.Module, *leading: int, points: int = points) -> Tensor:
            mean, deviation = role.get_buffer("mean"), role.get_buffer("deviation")
            return mean + deviation * torch.randn_like(mean.expand(*leading, points, -1))

        state = noise(sources.state, samples, history)
        time = 6 * torch.arange(samples, dtype=torch.float64, device=state.device)
        forcing = noise(sources.forcing, samples, history + len(self.window.targets))
        numbers = torch.arange(samples, device=state.device)
        labels = {name: numbers % values for name, values in self.frame.labels.items()}
        static = noise(sources.static)
        own = {name: len(each) for name, each in self.share.external.items()} if self.share else {}
        external = {
            each.name: noise(role, samples, len(each.hours), points=own.get(each.name, math.prod(each.shape)))
            for each, role in zip(self.window.external, sources.external, strict=True)
        }
        return Batch(time, state, forcing, static, labels=labels, external=external)

    def example_inputs(self, samples: int = 1) -> dict[str, Tensor]:
        """`example_batch` as `forward` takes it."""
        batch, signature = self.example_batch(samples), self.signature
        inputs = unpack(batch.state, signature.state, signature) | unpack(
            batch.static, signature.static, signature
        )
        inputs |= unpack(batch.forcing, signature.forcing, signature) | {"time": batch.time}
        inputs |= unpack_external(batch, self.window)
        inputs |= {name: each for name, each in batch.labels.items() if self.frame.labels[name] > 1}
        inputs |= {name: torch.zeros_like(batch.time).long() for name in _NOISE_INPUTS if self.is_keyed}
        return {name: tensor.contiguous() for name, tensor in inputs.items()}

    def unused_parameters(self) -> list[str]:
        """Those that no gradient reaches. They are counted and saved, and not trained."""
        # Given stand-ins for all tensors, `deepcopy` makes a twin on the meta device.
        stand_ins = {
            id(tensor): torch.empty(tensor.shape, dtype=tensor.dtype, device="meta")
            for tensor in (*self.parameters(), *self.buffers())
        }
        weights = {name: stand_ins[id(weight)].requires_grad_() for name, weight in self.named_parameters()}
        twin = copy.deepcopy(self, dict(stand_ins))
        with torch.enable_grad():
            pending, seen = [twin.one_pass(twin.example_batch()).grad_fn], set()
        while pending:
            if (function := pending.pop()) is not None and function not in seen:
                seen.add(function)
                pending += [following for following, _ in function.next_functions]
        reached = {id(function.variable) for function in seen if hasattr(function, "variable")}
        return [name for name, weight in weights.items() if id(weight) not in reached]
