"""The atmosphere's budgets of dry air and of water, closed as in ACE2 (Watt-Meyer et al. 2025)."""

import numpy as np
import torch
from torch import Tensor

from wxspec.batch import Batch, repeated
from wxspec.blocks.block import TableHolder
from wxspec.blocks.over_space import Total
from wxspec.blocks.parts import Parts
from wxspec.errors import SpecError
from wxspec.spec.signature import Signature
from wxspec.spec.spec import Spec
from wxspec.spec.variables import conversion

_GRAVITY, _HEAT_OF_VAPORISATION = 9.80665, 2.5e6
_FLUX = "kg m**-2 s**-1"


class Budget(TableHolder):
    water: Tensor
    last_water: Tensor
    thickness: Tensor
    area: Tensor

    def __init__(self, spec: Spec, signature: Signature, outputs: tuple[str, ...]) -> None:
        super().__init__()
        budget, table, where, grid = (
            spec.task.budget,
            spec.data.table,
            spec.place("task", "budget"),
            signature.grid,
        )
        assert budget
        water, (pressure,) = (
            table.select(name, outputs, where) for name in (budget.water, "surface_pressure")
        )
        faults = {
            "the grid is not global": not grid.is_global,
            "its water or the surface pressure is not prognostic": not {*water, pressure}
            <= {*signature.state},
            "its water or the surface pressure is masked": {*water, pressure} & {*signature.masked},
            f"a and b do not each have {len(water) + 1} values": {len(budget.a), len(budget.b)}
            != {len(water) + 1},
        }
        for fault in (fault for fault, holds in faults.items() if holds):
            raise SpecError(f"the budget cannot be closed: {fault}", "Change that, or remove it.", where)
        self.pressure, self.last_pressure = outputs.index(pressure), signature.state.index(pressure)
        self.table("water", [outputs.index(name) for name in water], torch.int64)
        self.table("last_water", [signature.state.index(name) for name in water], torch.int64)
        self.table("thickness", np.diff([budget.a, budget.b]))
        area = grid.area_weights if budget.weights == "area" else np.cos(np.deg2rad(grid.coordinates[0]))
        self.table("area", area / area.sum())
        self.keeps_dry_air, self.fluxes, self.grid = budget.dry_air, [], grid
        self.total: Total | None = None
        if moisture := budget.moisture:
            names = [table.select(name, outputs, where)[0] for name in moisture.model_dump().values() if name]
            self.fluxes, units = [outputs.index(name) for name in names], table[names[0]].units or _FLUX
            if not (converted := conversion(_FLUX, units)):
                raise SpecError(f"{names[0]} is in {units}, and not a rate", "Use `pr`.", where)
            self.per_flux = converted[0]

    def narrow_to(self, parts: Parts) -> None:
        self.cut_table("area", parts.own(self.grid), 0)
        self.total = Total(parts, self.grid)

    def forward(self, values: Tensor, batch: Batch, hours: tuple[float, ...]) -> Tensor:
        last = repeated(batch.state[:, -1:], batch.rows)
        before, last_pressure = (
            self._column(last.index_select(-1, self.last_water)),
            last[..., self.last_pressure],
        )
        (fixed, share), pressure = (
            self._column(values.index_select(-1, self.water)),
            values[..., self.pressure],
        )
        last_water = before[0] + before[1] * last_pressure
        if self.keeps_dry_air:
            gained = self._mean((pressure - last_pressure) - (fixed + share * pressure - last_water))
            values = _with(values, self.pressure, pressure := pressure - gained / (1 - share))
        if self.fluxes:
            by_hour = ((fixed + share * pressure - last_water) / (3600 * _GRAVITY)).unbind(1)
            tendency = torch.stack([each / hour for each, hour in zip(by_hour, hours, strict=True)], dim=1)
            rain, evaporation = (
                values[..., self.fluxes[0]],
                values[..., self.fluxes[1]] / _HEAT_OF_VAPORISATION,
            )
            total = self._mean(rain)
            rain = rain * self._mean(evaporation - tendency) / total.where(total != 0, 1.0)
            values = _with(values, self.fluxes[0], self.per_flux * rain)
            for advection in self.fluxes[2:]:
                values = _with(values, advection, tendency - evaporation + rain)
        return values

    def _column(self, water: Tensor) -> tuple[Tensor, ...]:
        """Its weight in Pa is the first, plus the second times the surface pressure."""
        return (water[..., None, :] * self.thickness).sum(-1).unbind(-1)

    def _mean(self, field: Tensor) -> Tensor:
        terms = field * self.area
        return self.total(terms[..., None])[..., 0] if self.total else terms.sum(-1, keepdim=True)


def _with(values: Tensor, column: int, field: Tensor) -> Tensor:
    return values.select_scatter(field, values.ndim - 1, column)
