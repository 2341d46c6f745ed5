"""Convolution along rows and columns, and along time too."""

from torch import Tensor
from torch.nn import functional

from wxspec.kernels.dispatch import Kernel


@Kernel
def convolve_images(images: Tensor, weight: Tensor, bias: Tensor | None, padding: tuple[int, ...]) -> Tensor:
    """Of (batch, channel, row, column), with no stride, dilation or groups."""
    return functional.conv2d(images, weight, bias, padding=padding)


@Kernel
def convolve_frames(images: Tensor, weight: Tensor, bias: Tensor | None, padding: tuple[int, ...]) -> Tensor:
    """Of (batch, channel, time, row, column). The padding keeps the number of times."""
    return functional.conv3d(images, weight, bias, padding=padding)
