"""Torch's 3D convolutions are slow for one sample on the CPU."""

from torch import Tensor

from wxspec.kernels.convolution import convolve_frames, convolve_images


@convolve_frames.backend("frame-by-frame", "cpu", suits=lambda images, weight, *_: weight.shape[2] > 1)
def _frame_by_frame(images: Tensor, weight: Tensor, bias: Tensor | None, padding: tuple[int, ...]) -> Tensor:
    """This also skips the zeros before and after the times."""
    frames, times, reach = images.movedim(1, -1), images.shape[2], weight.shape[2] // 2

    def shifted(by: int, bias: Tensor | None) -> Tensor:
        read = frames[:, max(by, 0) : times + min(by, 0)].flatten(0, 1).movedim(-1, 1)
        result = convolve_images(read, weights[reach + by], bias, padding[1:])
        return result.movedim(1, -1).unflatten(0, (-1, times - abs(by)))

    weights = weight.unbind(2)
    total = shifted(0, bias).clone()
    for by in range(-min(reach, times - 1), min(reach, times - 1) + 1):
        if by:
            total[:, max(-by, 0) : times - max(by, 0)] += shifted(by, None)
    return total.movedim(-1, 1)
