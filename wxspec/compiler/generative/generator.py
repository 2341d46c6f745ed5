"""A graph as the denoiser of its task's prediction."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor, nn

from wxspec.batch import Batch, repeated
from wxspec.blocks.block import Context, TableHolder
from wxspec.blocks.draws import stream_of, uniform
from wxspec.blocks.field import Field
from wxspec.blocks.hoisting import HoistingLoop
from wxspec.blocks.noise.fields import RandomField, isotropic
from wxspec.blocks.parts import Parts
from wxspec.blocks.spatial.regrid import Interpolation
from wxspec.compiler.generative.processes import Network, process_of
from wxspec.compiler.generative.sampler import Sampler
from wxspec.compiler.prediction import Prediction
from wxspec.spec.frame import Frame
from wxspec.spec.spec import Spec
from wxspec.sphere.domain import Everywhere, Grid

NOISY, LEVEL, FROZEN = "noisy", "noise-level", "frozen"
Values = dict[str, Tensor]
Run = Callable[[Values], list[Tensor]]
"""The graph, from its sources to its results."""


def generative_fields(
    spec: Spec, frame: Frame, grid: Grid, outputs: tuple[str, ...]
) -> dict[str, Field | None]:
    objective = spec.train.objective
    predicted = Field(
        grid, len(outputs), () if frame.lead is not None else frame.window.targets, names=outputs
    )
    fields = (
        {NOISY: predicted, LEVEL: Field(Everywhere(), 1, is_time=True)} if objective.is_generative else {}
    )
    return {**fields, FROZEN: predicted if objective.residual_of else None}


class Generator(TableHolder):
    """Noise is added on the model's grid, to what a direct prediction would be in the graph's own units.

    Where that is not trained, at masked points and on the rim, it is held at 0 in training and in sampling.
    """

    rim: Tensor

    def __init__(self, spec: Spec, context: Context, predicted: Field, frozen: nn.Module | None) -> None:
        super().__init__()
        objective, signature, grid = spec.train.objective, context.signature, predicted.on(Grid, "a grid")
        self.process, self.shape, self.frozen = process_of(objective), predicted.shape, frozen
        self.sampler, self.optimize = Sampler(spec.evaluate.sampler, self.process), context.optimize
        is_isotropic = objective.noise == "isotropic"
        self.field = isotropic(grid, context.optimize) if is_isotropic else RandomField(grid)
        self.regrid = None if grid == signature.grid else Interpolation(signature.grid, grid)
        self.has_rim, self.data_grid, self.grid = bool(signature.rim), signature.grid, grid
        if self.has_rim:
            self.table("rim", ~signature.interior[:, None])

    def narrow_to(self, parts: Parts) -> None:
        self.shape = *self.shape[:2], len(parts.own(self.grid)), self.shape[3]
        self.field.narrow_to(parts)
        if self.regrid:
            self.regrid.narrow_to(parts)
        if self.has_rim:
            self.cut_table("rim", parts.own(self.data_grid))

    def sample(self, run: Run, sources: Values, prediction: Prediction, batch: Batch) -> Tensor:
        """(row, time, space, output channel) in physical units."""
        origin, sources = self._origin(sources, prediction, batch)
        network, kept = self._network(run, sources, prediction, batch), self._kept(prediction, batch)
        loop = HoistingLoop(sources.values())  # What the noise does not reach is the same in every pass.

        def denoised(noisy: Tensor, level: float) -> Tensor:
            with loop.step():
                made = self.process.denoised(network, noisy, noisy.new_full((1, 1, 1, 1), level))
            return made if kept is None else made * kept

        scores = self.sampler(denoised, lambda number: self._noise(batch, number).to(prediction.scale.dtype))
        return prediction.constrained(prediction.physical(scores, batch, origin), batch, all_times=False)

    def training_pair(
        self, run: Run, sources: Values, prediction: Prediction, batch: Batch, target: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The denoised and the true values in physical units, and the weight of each sample's loss."""
        assert batch.key is not None
        origin, sources = self._origin(sources, prediction, batch)
        scores = prediction.scores_of(target, batch, origin)
        scores = self._on_own_grid(scores.nan_to_num(0.0) if prediction.mask else scores)
        scores = scores if (kept := self._kept(prediction, batch)) is None else scores * kept
        level = self.process.level(uniform(batch.key, stream_of("level"), (1, 1, 1)).to(scores.dtype))
        noisy = self.process.noised(scores, self._noise(batch, 0).to(scores.dtype), level)
        denoised = self.process.denoised(self._network(run, sources, prediction, batch), noisy, level)
        if self.regrid:  # What the model's grid cannot hold is no error of the denoiser.
            target = prediction.physical(scores, batch, origin).masked_fill(target.isnan(), torch.nan)
        return prediction.physical(denoised, batch, origin), target, self.process.weight(level).flatten()

    def example_sources(self, sources: Values, batch: Batch, like: Tensor) -> Values:
        """For one pass, with a level of 1."""
        noisy = like.new_zeros(batch.rows, *self.shape)
        level = torch.ones_like(batch.time[:1]).reshape(1, 1, 1, 1, 1)
        return sources | {NOISY: noisy, LEVEL: level, FROZEN: noisy[: batch.time.shape[0]]}

    def _origin(self, sources: Values, prediction: Prediction, batch: Batch) -> tuple[Tensor | None, Values]:
        """The frozen run's forecast, which members share for as long as they share their state."""
        if self.frozen is None:
            return None, sources
        rows = max(batch.time.shape[0], batch.state.shape[0])
        values, scores = self.frozen(replace(batch, key=None).map(lambda x: repeated(x, rows), batch.static))
        if prediction.mask:
            values, scores = values.nan_to_num(0.0), scores.nan_to_num(0.0)
        scores = self._on_own_grid(scores).unsqueeze(2)
        return values, sources | {FROZEN: scores if self.optimize else repeated(scores, batch.rows)}

    def _network(self, run: Run, sources: Values, prediction: Prediction, batch: Batch) -> Network:
        def network(noisy: Tensor, level: Tensor) -> Tensor:
            results = run(sources | {NOISY: noisy.unsqueeze(2), LEVEL: level.double().unsqueeze(2)})
            return prediction.scores(results, batch, all_times=False)

        return network

    def _noise(self, batch: Batch, number: int) -> Tensor:
        assert batch.key is not None
        times, _, _, channels = self.shape
        drawn = self.field.draw(batch.key, stream_of("denoising", number), times * channels)
        return drawn.unflatten(-1, (times, channels)).movedim(2, 1)

    def _kept(self, prediction: Prediction, batch: Batch) -> Tensor | None:
        left_out = repeated(prediction.mask(batch), batch.rows)[:, None] if prediction.mask else None
        if self.has_rim:
            left_out = self.rim if left_out is None else left_out | self.rim
        return None if left_out is None else self._on_own_grid(left_out.to(prediction.scale.dtype)) < 1 - 1e-4

    def _on_own_grid(self, values: Tensor) -> Tensor:
        return self.regrid(values) if self.regrid else values
