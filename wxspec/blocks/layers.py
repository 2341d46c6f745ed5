"""Small layers that several families of blocks use. They compute in the precision of their input."""

from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from wxspec.blocks.block import Fusing, TableHolder, zero_parameters
from wxspec.blocks.field import Field, broadcast, mismatch
from wxspec.errors import SpecError
from wxspec.kernels.dense import BARE, Affine, Ends, Norm, linear
from wxspec.spec.section import NonNegative, Positive, Section

Activation = Literal["gelu", "silu", "relu", "leaky-relu", "tanh", "sigmoid", "gelu-tanh", "capped-gelu"]
_CAP = 10.0
"""Of `capped-gelu`, as in Karlbauer et al. (2024)."""


def activation_layer(name: Activation, slope: float = 0.01) -> nn.Module:
    if name == "leaky-relu":
        return nn.LeakyReLU(slope)
    if name == "gelu-tanh":
        return nn.GELU("tanh")
    if name == "capped-gelu":
        return nn.Sequential(nn.GELU(), nn.Hardtanh(-_CAP, _CAP))
    return {"gelu": nn.GELU, "silu": nn.SiLU, "relu": nn.ReLU, "tanh": nn.Tanh, "sigmoid": nn.Sigmoid}[name]()


def head_size(width: int, heads: int) -> int:
    if width % heads:
        divisors = [count for count in range(1, min(width, 64) + 1) if width % count == 0]
        nearest = sorted(sorted(divisors, key=lambda count: abs(count - heads))[:2])
        fix = f"Use {' or '.join(map(str, nearest))} heads, or a width that is a multiple of {heads}."
        raise SpecError(f"the width {width} is not divisible by {heads} heads", fix, key="heads")
    return width // heads


def weights_for(layer: Any, x: Tensor) -> Affine:
    """The layer's weight and its bias or None, in the precision of `x`."""
    return Affine(layer.weight.to(x.dtype), None if layer.bias is None else layer.bias.to(x.dtype))


class Linear(nn.Linear, Fusing):
    def forward(self, x: Tensor, ends: Ends = BARE) -> Tensor:
        return self.with_weights(x, *weights_for(self, x), ends)

    def with_weights(
        self, x: Tensor, weight: Tensor, bias: Tensor | None = None, ends: Ends = BARE
    ) -> Tensor:
        """With parts of its own, or what was made from them."""
        return linear(x, weight, bias, ends) if self.is_fused else functional.linear(x, weight, bias)


class GroupNorm(nn.GroupNorm):
    def forward(self, x: Tensor) -> Tensor:
        return functional.group_norm(x, self.num_groups, *weights_for(self, x), self.eps)


class LayerNorm(nn.LayerNorm):
    """Takes and ignores a condition, so that it can stand where an adaptive norm can."""

    def forward(self, x: Tensor, condition: Tensor | None = None) -> Tensor:
        return functional.layer_norm(x, self.normalized_shape, *weights_for(self, x), self.eps)


class RmsNorm(nn.RMSNorm):
    def forward(self, x: Tensor, condition: Tensor | None = None) -> Tensor:
        return functional.rms_norm(x, self.normalized_shape, self.weight.to(x.dtype), self.eps)


class NormOptions(Section):
    rms: bool = False
    """Whether the norm divides by the root mean square, and neither takes off the mean nor adds a bias."""
    eps: Positive = 1e-5
    """What the norm adds to the variance."""
    modulation: Literal["silu", "linear", "given"] = "silu"
    """How a `condition` sets the norm's gain and shift. `silu`: by a linear map of its SiLU, and the gain of
    a post-norm starts at 0. `linear`: by a linear map of itself, and the gain starts at 1. `given`: it holds
    the shift and then the gain less 1, which follow the norm's own, so that layers can share one map."""
    modulation_std: NonNegative = 0.0
    """The deviation of that map's first weights. With 0, the condition has no effect at first."""

    def plain_norm(self, channels: int) -> nn.Module:
        return (RmsNorm if self.rms else LayerNorm)(channels, self.eps)


class Modulation(Linear):
    """From a condition to what adapts a layer."""

    keeps_init = True

    def __init__(self, condition_channels: int, channels: int, options: NormOptions) -> None:
        super().__init__(condition_channels, channels)
        self.activates = options.modulation == "silu"
        zero_parameters(self)
        if options.modulation_std:
            nn.init.normal_(self.weight, std=options.modulation_std)

    def forward(self, x: Tensor, ends: Ends = BARE) -> Tensor:
        return super().forward(functional.silu(x) if self.activates else x, ends)


class AdaptiveNorm(TableHolder):
    """A norm whose shift and gain are computed from a condition. The gain starts at `start`."""

    def __init__(
        self, channels: int, condition_channels: int, options: NormOptions, start: float, fuses: bool
    ) -> None:
        super().__init__()
        is_given, self.is_rms, self.eps = options.modulation == "given", options.rms, options.eps
        fuses = fuses and not is_given and not options.rms
        self.fuses = self.takes(fuses, "a condition that all points share folded into the norm")
        self.start = start if options.modulation == "silu" else 1.0
        self.modulation = None if is_given else Modulation(condition_channels, 2 * channels, options)
        self.own = options.plain_norm(channels) if is_given else None

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        if self.fuses:
            return as_kernel(self, x, condition)(x)
        shift, gain = self.shift_and_gain(condition)
        return torch.addcmul(shift, self.standardised(x), gain)

    def standardised(self, x: Tensor) -> Tensor:
        if self.own:
            return self.own(x)
        return (functional.rms_norm if self.is_rms else functional.layer_norm)(x, x.shape[-1:], eps=self.eps)

    def shift_and_gain(self, condition: Tensor) -> tuple[Tensor, Tensor]:
        shift, gain = (self.modulation(condition) if self.modulation else condition).chunk(2, -1)
        return shift, gain + self.start


def suits_kernels(norm: nn.Module) -> bool:
    return isinstance(norm, LayerNorm) or (isinstance(norm, AdaptiveNorm) and norm.fuses)


def as_kernel(norm: Any, x: Tensor, condition: Any) -> Norm:
    """A norm that `suits_kernels`, for inputs like `x`."""
    if isinstance(norm, LayerNorm):
        return Norm(*weights_for(norm, x), norm.eps)
    shift, gain = norm.shift_and_gain(condition)
    if condition.shape[0] == 1:
        gain, shift = (each.flatten().to(x.dtype) for each in (gain, shift))
    return Norm(gain, shift, norm.eps)


def layer_norm(
    x: Field, condition: Field | None, options: NormOptions, optimize: bool, start: float = 1.0
) -> nn.Module:
    """A norm over the channels of `x`, called as `norm(x, condition)`."""
    if condition is None:
        return options.plain_norm(x.channels)
    check_condition(x, condition, options, ["shift", "gain"])
    fuses = optimize and condition.shape[:3] == (1, 1, 1)
    return AdaptiveNorm(x.channels, condition.channels, options, start, fuses)


def check_condition(x: Field, condition: Field, options: NormOptions, parts: list[str]) -> None:
    if broadcast([x, condition]).shape != x.shape:
        raise mismatch("do not fit", x, condition, "A condition may not have an axis that the input lacks.")
    if options.modulation == "given" and condition.channels != (needed := len(parts) * x.channels):
        cause = f"its condition has {condition.channels} channels, and its {', '.join(parts)} take {needed}"
        raise SpecError(cause, f"Give the condition the width {needed}.", key="modulation")


def silence(norm: nn.Module) -> None:
    """Makes a norm start by returning zeros."""
    zero_parameters(norm)
    if isinstance(norm, AdaptiveNorm) and norm.modulation and norm.start:
        nn.init.constant_(norm.modulation.bias[len(norm.modulation.bias) // 2 :], -norm.start)
