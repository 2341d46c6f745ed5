"""Matrix products sheet by sheet, as transforms and spectral layers take them."""

import torch
from torch import Tensor

from wxspec.kernels.dispatch import Kernel


@Kernel
def batched_product(left: Tensor, right: Tensor) -> Tensor:
    """(sheet, m, k) times (sheet, k, n). A `left` of one sheet serves all."""
    return torch.bmm(left.expand(right.shape[0], -1, -1), right)
