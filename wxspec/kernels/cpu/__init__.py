"""Back ends for the CPU. The first that suits a call always takes it, so runs repeat bit for bit."""

from wxspec.kernels.cpu import frames, segments
from wxspec.kernels.cpu.native import (
    attention,
    batched,
    channels,
    convolution,
    dense,
    departure,
    edges,
    instance_norm,
)

__all__ = [
    "attention",
    "batched",
    "channels",
    "convolution",
    "dense",
    "departure",
    "edges",
    "frames",
    "instance_norm",
    "segments",
]
