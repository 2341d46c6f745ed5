"""Each kernel against plain torch."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from wxspec.blocks.spatial.spherical_transform import Analysis, Synthesis
from wxspec.kernels.attention import attend_in_windows
from wxspec.kernels.dense import BARE, Affine, Ends, Norm, dense
from wxspec.kernels.gathers import Runs, Slots, from_slots, sum_of_members, to_members, to_slots
from wxspec.kernels.instance_norm import standardise_points
from wxspec.sphere.harmonics import Spectrum, gauss_legendre_grid
from wxspec.sphere.latlon import LatLonGrid


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def leaf(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype, requires_grad=True)


def assert_same(ours, expected, leaves, tolerance=1e-9):
    incoming = torch.randn_like(expected)
    for own, other in zip(
        *([result, *torch.autograd.grad(result, leaves, incoming)] for result in (ours, expected)),
        strict=True,
    ):
        assert own.shape == other.shape and (own - other).norm() <= tolerance * other.norm()


def runs_of(owners, count):
    sizes = owners.bincount(minlength=count)
    return Runs(owners, owners.argsort(stable=True), sizes.cumsum(0) - sizes)


# Only float32 takes the native back ends.
PRECISIONS = pytest.mark.parametrize("dtype, tolerance", [(torch.float64, 1e-9), (torch.float32, 1e-5)])


@PRECISIONS
@pytest.mark.parametrize(
    "tables, is_masked, channels", [(0, False, 4), (0, True, 16), (1, True, 4), (2, True, 16), (6, False, 4)]
)
def test_attention_in_windows(tables, is_masked, channels, dtype, tolerance):
    parts = leaf(3, 6, 5, 3, 2, channels, dtype=dtype)
    bias, kinds = leaf(tables, 2, 5, 5, dtype=dtype) if tables else None, torch.tensor([0, 0, 0, 1, 0, 1])
    masks = torch.stack([torch.zeros(5, 5), torch.full((5, 5), -torch.inf).triu(1)]).to(dtype)
    added = masks[kinds, None] if is_masked else 0
    if tables:
        added = added + bias.repeat_interleave(6 // tables, 0)
    query, key, value = parts.permute(3, 0, 1, 4, 2, 5)
    expected = ((query @ key.mT / channels**0.5 + added).softmax(-1) @ value).transpose(2, 3)
    ours = attend_in_windows(parts, bias, *((masks, kinds) if is_masked else (None, None)), 1)
    assert_same(ours, expected, [parts, bias] if tables else [parts], tolerance)


@PRECISIONS
@pytest.mark.parametrize("channels", [3, 24], ids=["recomputed", "kept"])
@pytest.mark.parametrize("activation", ["gelu", "silu"])
def test_a_perceptron_with_its_norm_and_residual(channels, activation, dtype, tolerance):
    x, gain, shift = (leaf(*shape, dtype=dtype) for shape in ((3, 237, channels), [channels], [channels]))
    first, out = nn.Linear(channels, 32, dtype=dtype), nn.Linear(32, channels, dtype=dtype)
    ends = Ends(Norm(gain, shift, 1e-2), skip=x)
    ours = dense(x, Affine(*first.parameters()), Affine(*out.parameters()), activation, [], ends)
    normed = functional.layer_norm(x, [channels], gain, shift, 1e-2)
    expected = x + out(getattr(functional, activation)(first(normed)))
    assert_same(ours, expected, [x, gain, shift, *first.parameters(), *out.parameters()], tolerance)


@PRECISIONS
@pytest.mark.parametrize("samples", [1, 3], ids=["shared rows", "own rows"])
def test_a_perceptron_gathers_and_broadcasts_its_terms(samples, dtype, tolerance):
    x, points, shared = (leaf(*shape, dtype=dtype) for shape in ((samples, 70, 4), (3, 7, 8), (1, 70, 8)))
    first, out, owners = nn.Linear(4, 8, dtype=dtype), nn.Linear(8, 8, dtype=dtype), torch.randint(6, (70,))
    terms = [(points, runs_of(owners, 7)), (shared, None)]
    ours = dense(x, Affine(*first.parameters()), Affine(*out.parameters()), "silu", terms, BARE)
    expected = out(functional.silu(first(x) + points[:, owners] + shared))
    assert_same(ours, expected, [x, points, shared, *first.parameters(), *out.parameters()], tolerance)


def test_gathers_and_segment_sums_allow_a_point_without_edges():
    owners, points, edges = torch.tensor([3, 0, 3, 1, 3]), leaf(2, 5, 3), leaf(2, 5, 3)
    runs = runs_of(owners, 5)
    assert_same(to_members(points, runs), points[:, owners], [points])
    assert_same(sum_of_members(edges, runs), torch.zeros_like(points).index_add(1, owners, edges), [edges])


def test_empty_slots_hold_the_filling():
    slots = Slots(torch.tensor([2, 2, 0, 1, 2]), torch.tensor([2, 3, 0]), torch.tensor([1, 4]))
    x, filling, filled = leaf(2, 3, 4), leaf(4), leaf(2, 5, 4)
    expected = torch.cat([x, filling.expand(2, 1, 4)], 1)[:, [2, 3, 0, 1, 3]]
    assert_same(to_slots(x, slots, filling), expected, [x, filling])
    assert_same(from_slots(filled, slots), filled[:, slots.places], [filled])


def test_instance_norm():
    x, gain, shift = leaf(2, 30, 4), leaf(4), leaf(4)
    expected = functional.instance_norm(x.mT, weight=gain, bias=shift, eps=1e-3).mT
    assert_same(standardise_points(x, gain, shift, 1e-3), expected, [x, gain, shift])


@pytest.mark.parametrize(
    "grid, spectrum",
    [
        (LatLonGrid.from_coordinates(np.linspace(90, -90, 51), np.arange(100) * 3.6 + 1.8), Spectrum(51, 50)),
        (gauss_legendre_grid(48, 30), Spectrum(48, 15)),
        (gauss_legendre_grid(196, 392), Spectrum(195, 195)),
    ],
    ids=["an equator and a phase", "few orders", "by FFT"],
)
def test_folded_transforms_equal_the_whole_ones(grid, spectrum):
    for transform, points in ((Analysis, grid.size), (Synthesis, spectrum.size)):
        fast, plain = (transform(grid, spectrum, optimize) for optimize in (True, False))
        assert fast.legendre.numel() < 0.5 * plain.legendre.numel()
        x = leaf(2, 1, 1, points, 2, dtype=torch.float32)
        assert_same(fast(x), plain(x), [x], 1e-5)


def test_the_inverse_fft_gets_no_imaginary_part_where_cufft_leaves_the_result_undefined(monkeypatch):
    grid, spectrum, given = gauss_legendre_grid(6, 12), Spectrum(6, 6), []
    irfft = torch.fft.irfft
    monkeypatch.setattr(
        torch.fft, "irfft", lambda x, *rest, **named: given.append(x) or irfft(x, *rest, **named)
    )
    Synthesis(grid, spectrum)(torch.randn(1, 1, 1, spectrum.size, 2))
    assert not given[0][:, 0].imag.any() and given[0][:, 1].imag.all() and given[0].shape[1] <= 12 // 2
