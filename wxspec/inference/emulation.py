"""Running an emulator through a scenario, and the two baselines that stand beside it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from wxspec.batch import Batch
from wxspec.compiler.model import Model
from wxspec.data.formats.piece import Fields
from wxspec.data.scenarios import Realisation
from wxspec.data.times import HOUR
from wxspec.spec.frame import CLIMATE_MODEL
from wxspec.spec.signature import Signature
from wxspec.sphere.domain import Floats, Indices

TEMPERATURE, CARBON, HISTORY = "2m_temperature", "CO2", "historical"
ALL = slice(None)
_ROUNDING = 1e-13


@dataclass(frozen=True)
class Emulator:
    model: Model
    static: Tensor
    samples: int
    """In one pass."""

    def batch(self, realisation: Realisation, forcing: Fields, starts: Indices) -> Batch:
        """A sample that reaches past the end repeats the last inputs."""
        steps = np.minimum(starts[:, None] + np.arange(self.model.task.sequence), len(forcing) - 1)
        device = self.model.device
        inputs = torch.from_numpy(forcing[steps]).to(device)
        time = torch.tensor(realisation.seconds[starts] / HOUR, device=device)
        chosen = torch.full((len(starts),), realisation.climate_model, device=device)
        return Batch(
            time, inputs[:, :0, :, :0], inputs, self.static.to(device), labels={CLIMATE_MODEL: chosen}
        )

    def __call__(self, realisation: Realisation, steps: Indices | None = None) -> Fields:
        """(step, space, output channel), at all steps or at these, which must come in whole samples."""
        forcing = realisation.forcing(ALL)
        steps = np.arange(len(forcing)) if steps is None else steps
        sequence = self.model.task.sequence
        climate = np.empty((len(steps), forcing.shape[1], len(self.model.outputs)), np.float32)
        for first in range(0, len(steps), sequence * self.samples):
            part = slice(first, first + sequence * self.samples)
            with torch.no_grad():
                batch = self.model.own(self.batch(realisation, forcing, steps[part][::sequence]))
                values = self.model.whole(self.model.predict(batch))
            climate[part] = values.flatten(0, 1)[: len(climate[part])].cpu().numpy()
        return climate


def driver_of(signature: Signature) -> str:
    return CARBON if CARBON in signature.forcing else signature.forcing[0]


class Baselines:
    """One climate model's mean by calendar month, and linear pattern scaling (Lütjens et al. 2025).

    Pattern scaling is two least-squares fits for each calendar month: of the global mean temperature on
    cumulative CO2, and of each point of each variable on the true global mean temperature.
    """

    def __init__(self, signature: Signature, training: Sequence[tuple[Realisation, Indices]]) -> None:
        """`training` has the steps to fit on, in whole years."""
        self.signature, self.weights = signature, signature.grid.area_weights / signature.grid.size
        self.driver = driver_of(signature)
        self._emitted_before: dict[int, float] = {}
        for past in (each for each, _ in training if each.scenario == HISTORY):
            self._emitted_before[past.years.stop] = self.cumulative(past).ravel()[-1]
        drivers, warmths, total, product = [], [], np.zeros(()), np.zeros(())
        powers = np.zeros(())
        for each, steps in training:
            climate = self._by_year(each.climate(ALL)[steps])
            drivers.append(self._by_year(self.cumulative(each).ravel()[steps]))
            warmths.append(self._warmth(climate, drivers[-1]))
            if signature.masked:
                present = ~np.isnan(climate)
                climate = np.where(present, climate, 0)
                raised = warmths[-1] ** np.arange(3)[:, None, None]
                powers = powers + np.einsum("pym,ymsc->pmsc", raised, present)
            total = total + climate.sum(0, dtype=np.float64)
            product = product + np.einsum("ym,ymsc->msc", warmths[-1], climate, dtype=np.float64)
        driver, warmth = np.concatenate(drivers), np.concatenate(warmths)
        self.mean, self._usual_driver = total / len(warmth), driver.mean(0)
        self._sensitivity = _ratio(((driver - self._usual_driver) * warmth).mean(0), driver.var(0))
        covariance = product / len(warmth) - warmth.mean(0)[:, None, None] * self.mean
        self._pattern = _ratio(covariance, warmth.var(0)[:, None, None])
        self._usual = self.mean
        if signature.masked:
            self._fit_around_masks(total, product, powers, warmth.mean(0)[:, None, None])

    def _fit_around_masks(self, total: Floats, product: Floats, powers: Floats, usual_warmth: Floats) -> None:
        """Each point on the years in which it has a value, or without any, on its other months.

        `powers` are the sums over those years of 1, of the warmth and of its square.
        """
        with np.errstate(invalid="ignore"):
            mean, product, warmth, square = (each / powers[0] for each in (total, product, *powers[1:]))
            of_year = total.sum(0) / powers[0].sum(0)
        variance = np.where(square - warmth**2 > _ROUNDING * square, square - warmth**2, 0)
        self._pattern = np.nan_to_num(_ratio(product - warmth * mean, variance))
        self.mean = np.where(powers[0] > 0, mean, of_year)
        self._usual = self.mean + self._pattern * np.nan_to_num(usual_warmth - warmth)

    def cumulative(self, realisation: Realisation) -> Floats:
        """(year, month). A global number is taken to be cumulative already, and a map to be a flux."""
        maps = realisation.forcing(ALL)[..., self.signature.forcing.index(self.driver)]
        means = self._global_mean(maps, self.driver)
        if self.driver != CARBON or not (np.fmax.reduce(maps, 1) > np.fmin.reduce(maps, 1)).any():
            return self._by_year(means)
        return self._by_year(np.cumsum(means) + self._emitted_before.get(realisation.years[0], 0))

    def climatology(self, realisation: Realisation, steps: Indices) -> Fields:
        """(step, space, output channel)"""
        return self.mean.astype(np.float32)[steps % len(self.mean)]

    def pattern_scaling(self, realisation: Realisation, steps: Indices) -> Fields:
        warming = (self._sensitivity * (self.cumulative(realisation) - self._usual_driver)).ravel()
        months = steps % len(self.mean)
        climate = self._usual.astype(np.float32)[months]
        for month, pattern in enumerate(self._pattern):
            climate[months == month] += warming[steps[months == month], None, None] * pattern
        return climate

    def _warmth(self, climate: Fields, driver: Floats) -> Floats:
        """Without a temperature, the points are fitted on the driver itself."""
        if TEMPERATURE not in self.signature.diagnostic:
            return driver
        return self._global_mean(climate[..., self.signature.diagnostic.index(TEMPERATURE)], TEMPERATURE)

    def _global_mean(self, maps: Fields, channel: str) -> Floats:
        """Of the points that are not masked. A map that has none takes the mean of the other maps."""
        if channel not in self.signature.masked:
            return maps @ self.weights
        present = ~np.isnan(maps)
        total, area = np.where(present, maps, 0) @ self.weights, present @ self.weights
        return np.where(area > 0, _ratio(total, area), _ratio(total.sum(), area.sum()))

    def _by_year(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(-1, self.signature.steps_per_year, *values.shape[1:])


def _ratio(covariance: Floats, variance: Floats) -> Floats:
    """A slope, which is 0 where the predictor never changes."""
    return covariance / np.where(variance > 0, variance, np.inf)
