"""The base of blocks that can be the branch of a residual connection."""

from functools import reduce
from typing import Any, Literal

import torch
from torch import Tensor, nn

from wxspec.blocks.block import Block, Context, zero_parameters
from wxspec.blocks.field import Field
from wxspec.blocks.layers import (
    Modulation,
    NormOptions,
    as_kernel,
    check_condition,
    layer_norm,
    silence,
    suits_kernels,
)
from wxspec.errors import SpecError
from wxspec.kernels.dense import Ends
from wxspec.spec.section import Positive, Rate, Section


class Ramp(Section):
    ramp: Rate


class ResidualOptions(NormOptions):
    residual: Literal["plain", "pre-norm", "post-norm"] | None = None
    """Adds the input: x + f(x), x + f(norm(x)) or x + norm(f(x)). A `condition` adapts the norm."""
    drop_path: Rate | Ramp = 0.0
    """The share of training samples for which the branch is left out. `{ramp: 0.2}` rises from 0 to that
    over the rounds of a [stage](spec.md#nodes)."""
    gate: bool = False
    """Whether the `condition` also gives a factor for each channel of the branch, which starts at 0, as in
    adaLN-Zero. With `modulation: given`, its last channels are those."""
    layer_scale: Positive | None = None
    """The first value of a learned factor for each channel of the branch."""


class ResidualBlock(Block):
    """A subclass writes `branch`, and ends its constructor with `connect`."""

    kept_share: Tensor
    gate: Modulation | None
    layer_scale: Tensor | None
    takes_ends = False
    """Whether `branch` can be given `ends`, for the kernels of its first and its last layer."""

    def connect(
        self, options: ResidualOptions, x: Field, result: Field, condition: Field | None, context: Context
    ) -> None:
        """Sets the output from what the branch returns, and makes the norm."""
        rate = options.drop_path
        if isinstance(rate, Ramp):
            rate = rate.ramp and rate.ramp * context.round_for("drop_path").share
        self.residual, self.drop_path, self.drops = options.residual, self.has_dropout(rate), rate > 0
        self.output = result
        if rate:  # As a tensor, so that layers with different rates share their compiled code.
            self.table("kept_share", 1 - rate)
        has_norm = options.residual in ("pre-norm", "post-norm")
        if condition and not (has_norm or options.gate):
            raise SpecError("it has a condition and no norm", "Set `residual` to pre-norm or post-norm.")
        for key, is_set in {
            "drop_path": rate,
            "gate": options.gate,
            "layer_scale": options.layer_scale,
        }.items():
            if is_set and not options.residual:
                raise SpecError(f"`{key}` needs a residual connection", "Set `residual`.", key=key)
        if options.residual and result.channels != x.channels:
            cause = f"it cannot add its {result.channels} channels to its input's {x.channels}"
            raise SpecError(cause, "Remove `residual`, or keep the width.", key="residual")
        is_uniform = condition is None or condition.shape[:3] == (1, 1, 1)
        self.is_gated, self.gate, self.layer_scale = options.gate, None, None
        if options.gate:
            if condition is None:
                raise SpecError(
                    "it has a gate and no condition", "Add `from: {condition: NODE}`.", key="gate"
                )
            check_condition(result, condition, options, ["shift", "gain"] * has_norm + ["gate"])
            if options.modulation == "given":
                condition = condition.with_channels(2 * x.channels)
            else:
                self.gate = Modulation(condition.channels, x.channels, options)
        if options.layer_scale:
            self.layer_scale = nn.Parameter(torch.full([x.channels], options.layer_scale))
        if has_norm:
            before = options.residual == "pre-norm"
            start = float(before or options.gate)  # Two factors of zero would leave each other no gradient.
            self.norm = layer_norm(x if before else result, condition, options, context.optimize, start)
        suits = (
            self.takes_ends and self.residual and is_uniform and (not has_norm or suits_kernels(self.norm))
        )
        self.folds_ends = self.takes(
            context.optimize and suits, "the norm and the residual within the layers' kernels"
        )

    def branch(self, x: Tensor, *args: Any, **others: Any) -> Tensor:
        raise NotImplementedError

    def forward(self, x: Tensor, condition: Tensor | None = None, **others: Any) -> Tensor:
        factor = None
        if self.is_gated and condition is not None:
            factor = self.gate(condition) if self.gate else condition[..., -x.shape[-1] :]
            condition = condition if self.gate else condition[..., : -x.shape[-1]]
        if self.folds_ends:
            return self.branch(x, ends=self._ends(x, condition, factor), **others)
        change = self.branch(self.norm(x, condition) if self.residual == "pre-norm" else x, **others)
        if self.residual == "post-norm":
            change = self.norm(change, condition)
        for each in self._factors(factor, change):
            change = change * each.to(change.dtype)
        return x + change if self.residual else change

    def _factors(self, gate: Tensor | None, *given: Tensor) -> list[Tensor]:
        factors = [each for each in (gate, self.layer_scale) if each is not None]
        if self.drops and self.training:
            samples = max(each.shape[0] for each in given)
            is_kept = torch.rand(samples, 1, 1, 1, 1, device=self.kept_share.device) < self.kept_share
            factors.append(is_kept / self.kept_share)
        return factors

    def _ends(self, x: Tensor, condition: Tensor | None, gate: Tensor | None) -> Ends:
        norm = None if self.residual == "plain" else as_kernel(self.norm, x, condition)
        factors = self._factors(gate, x, x if condition is None else condition)
        before, after = (norm, None) if self.residual == "pre-norm" else (None, norm)
        return Ends(before, after, reduce(torch.mul, factors) if factors else None, x)

    def start_at_zero(self) -> None:
        if self.is_gated:
            raise SpecError("its gate already starts at zero", "Remove `init`.", key="init")
        if self.residual == "post-norm":
            silence(self.norm)
        else:
            branch = [child for name, child in self.named_children() if name != "norm"]
            zero_parameters(
                [part for child in branch for part in child.modules() if hasattr(part, "weight")][-1]
            )
