"""Back ends for the CPU. The first that suits a call always takes it, so runs repeat bit for bit."""

from wxspec.kernels.cpu import convolution, segments
from wxspec.kernels.cpu.native import attention, batched, channels, dense, departure, edges, instance_norm

__all__ = [
    "attention",
    "batched",
    "channels",
    "convolution",
    "dense",
    "departure",
    "edges",
    "instance_norm",
    "segments",
]
