"""Every back end against its reference. Without a GPU, Triton's programs run under its interpreter."""

import json
import os
import subprocess
import sys

import pytest
import torch
from torch.nn import functional
from torch.nn.attention.flex_attention import create_block_mask

from tests.helpers import SPECS
from wxspec.kernels import attention
from wxspec.kernels.cuda import attention as on_cuda
from wxspec.kernels.dispatch import KERNELS, dispatching
from wxspec.kernels.trials import try_backends
from wxspec.selftest.examples import Examples

GPU = "cuda" if torch.cuda.is_available() else "cpu"
BACKENDS = [
    pytest.param(
        kernel,
        backend,
        kind,
        id=f"{kernel.name} {backend.name} {kind}",
        marks=[pytest.mark.cuda] * (kind == GPU == "cuda"),
    )
    for kernel in KERNELS.values()
    for backend in kernel.backends
    for kind in backend.devices
    if backend.name != "native"  # which has a file of its own
]
DRAWS = [(0, torch.float32), pytest.param(1, torch.bfloat16, marks=pytest.mark.slow)]
DRAWS += [pytest.param(2, torch.float16, marks=pytest.mark.slow)]


@pytest.mark.parametrize(("seed", "dtype"), DRAWS)
@pytest.mark.parametrize(("kernel", "backend", "kind"), BACKENDS)
def test_a_back_end_gives_the_references_result_and_gradients(kernel, backend, kind, seed, dtype):
    if backend.name == "triton":
        pytest.importorskip("triton")
    if backend.name == "flex" and GPU == "cpu":
        pytest.skip("FlexAttention has no backward pass on the CPU")
    examples = Examples(seed, dtype, GPU if kind == "cuda" else "cpu")
    calls = [given for its, given in examples if its is kernel and backend in kernel.suited(kind, given)]
    with dispatching(device=kind, choices={}, choose=None):
        failures = [try_backends(kernel, given, [backend], timed=0)[0].failure for given in calls]
    assert failures and not any(failures)


@pytest.mark.slow
def test_every_triton_program_compiles_for_hopper(tmp_path):
    pytest.importorskip("triton")
    environment = {key: value for key, value in os.environ.items() if key != "TRITON_INTERPRET"}
    environment["TRITON_CACHE_DIR"] = str(tmp_path)
    command = [sys.executable, "-m", "tests.kernels.compile_for_hopper"]
    found = json.loads(subprocess.check_output(command, env=environment, cwd=SPECS.parent))
    assert set(found["compiled"]) == set(found["defined"]) and len(found["defined"]) >= 4
    assert all(size > 0 for sizes in found["compiled"].values() for size in sizes)


@pytest.mark.filterwarnings("ignore:flex_attention called without")
@pytest.mark.parametrize(("tokens", "reach"), [(700, 30), (640, 255), (1100, 300), (900, 128)])
def test_flex_attention_is_given_the_blocks_of_the_band(tokens, reach, monkeypatch):
    ours = on_cuda._band(tokens, reach, torch.device("cpu"))
    theirs = create_block_mask(lambda b, h, i, j: (i - j).abs() <= reach, None, None, tokens, tokens, "cpu")
    assert torch.equal(ours.to_dense(), theirs.to_dense())
    assert torch.equal(ours.full_kv_num_blocks, theirs.full_kv_num_blocks)
    monkeypatch.setattr(on_cuda, "_compiled_flex", lambda: torch.nn.attention.flex_attention.flex_attention)
    parts = torch.randn(3, 1, 2, tokens, 16, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(on_cuda._flex(*parts, reach), attention.attend_nearby(*parts, reach))


@pytest.mark.parametrize("masks", [0, 1, 11], ids=["no mask", "one mask", "a mask each"])
def test_a_batch_beyond_the_limit_of_a_launch_is_split(monkeypatch, masks):
    torch.manual_seed(0)
    parts, mask = torch.randn(3, 11, 2, 5, 8), torch.randn(masks, 1, 5, 5) if masks else None
    fused, sizes = functional.scaled_dot_product_attention, []
    monkeypatch.setattr(attention, "_MOST_IN_A_LAUNCH", 4)
    monkeypatch.setattr(
        functional,
        fused.__name__,
        lambda *given, **named: sizes.append(len(given[0])) or fused(*given, **named),
    )
    with dispatching(device="cuda"):
        torch.testing.assert_close(
            attention.attend.reference.run(*parts, mask, 0.0, None), fused(*parts, mask)
        )
    assert sizes == [4, 4, 3]


def test_a_head_of_524_channels_is_padded_for_the_fused_kernels(monkeypatch):
    fused, sizes = functional.scaled_dot_product_attention, []
    monkeypatch.setattr(
        functional,
        fused.__name__,
        lambda *given, **named: sizes.append(given[0].shape[-1]) or fused(*given, **named),
    )
    parts = torch.randn(3, 2, 1, 4, 524, dtype=torch.bfloat16)
    assert all(
        each.run(*parts, None, 0.0, None).shape == parts[0].shape for each in attention.attend.backends
    )
    assert set(sizes) == {528}


@pytest.mark.parametrize(("keys", "is_allowed"), [(64, False), (192, False), (144, True)])
def test_cudnn_is_kept_from_masked_lengths_at_which_its_gradients_can_be_nan(monkeypatch, keys, is_allowed):
    monkeypatch.setattr(
        functional, "scaled_dot_product_attention", lambda *_, **__: torch.backends.cuda.cudnn_sdp_enabled()
    )
    parts = torch.zeros(3, 1, 1, keys, 16)
    with dispatching(device="cuda"):
        assert attention.attend.reference.run(*parts, torch.zeros(keys, keys), 0.0, None) == is_allowed
