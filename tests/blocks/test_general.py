from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy import ndimage
from torch import nn

from tests.helpers import model_from, random_like
from wxspec.blocks.attention.self_attention import Attention
from wxspec.blocks.basic.axes import Fold, TakeLevels
from wxspec.blocks.basic.combine import Concat, Products, Stack
from wxspec.blocks.basic.dense import Mlp
from wxspec.blocks.block import Context
from wxspec.blocks.field import Field
from wxspec.blocks.spatial.convolution import Convolution, ResidualConvolution
from wxspec.sphere.domain import Everywhere
from wxspec.sphere.latlon import LatLonGrid

GLOBE = LatLonGrid.regular(4, 8)
REGION = LatLonGrid.from_coordinates([60, 59, 58, 57], range(8))
FIELD = Field(GLOBE, 6, times=(-12, -6, 0), levels=(500, 850))

CONTEXT = SimpleNamespace(optimize=True)


@pytest.mark.parametrize(("over", "axes"), [(["space"], [3]), (["level"], [2]), (["time", "space"], [1, 3])])
def test_attention_is_torchs_along_the_chosen_axes(over, axes):
    block, reference = (
        Attention(Attention.Options(heads=2, over=over), FIELD, CONTEXT),
        nn.MultiheadAttention(6, 2, batch_first=True),
    )
    reference.in_proj_weight, reference.in_proj_bias, reference.out_proj = (
        block.qkv.weight,
        block.qkv.bias,
        block.out,
    )
    x, last = random_like(FIELD), list(range(4 - len(axes), 4))
    moved = x.movedim(axes, last)
    tokens = moved.flatten(last[0], 3).flatten(0, -3)
    expected = reference(tokens, tokens, tokens)[0].reshape(moved.shape).movedim(last, axes)
    torch.testing.assert_close(block(x), expected)


@pytest.mark.parametrize("along_time", [False, True])
@pytest.mark.parametrize("grid", [GLOBE, REGION], ids=str)
def test_a_convolution_wraps_only_around_the_globe(grid, along_time):
    field = Field(grid, 1, times=(1, 2, 3))
    block = Convolution(Convolution.Options(along_time=along_time), field, CONTEXT)
    x = random_like(field, 1)
    padded = np.pad(x.reshape(3, 4, 8), [(0, 0), (0, 0), (1, 1)], "wrap" if grid.periodic else "constant")
    expected = ndimage.correlate(padded, block.conv.weight.detach().reshape(-1, 3, 3), mode="constant")[
        ..., 1:-1
    ]
    torch.testing.assert_close(block(x).reshape(3, 4, 8), torch.tensor(expected) + block.conv.bias)


def test_a_residual_convolution_commutes_with_turning_the_globe_and_ignores_the_batch():
    block = ResidualConvolution(ResidualConvolution.Options(width=8), FIELD, CONTEXT)
    x = random_like(FIELD)

    def turned(values):
        return values.unflatten(3, GLOBE.shape).roll(3, 4).flatten(3, 4)

    torch.testing.assert_close(block(turned(x)), turned(block(x)))
    torch.testing.assert_close(block(x[:1]), block(x)[:1])


def test_drop_path_leaves_whole_samples_out_and_keeps_the_mean():
    torch.manual_seed(0)
    field = Field(Everywhere(), 2)
    block = Mlp(Mlp.Options(residual="plain", drop_path=0.25), field, CONTEXT)
    x = torch.ones(4000, *field.shape)
    kept = (block(x) - x) / (block.eval()(x) - x)
    assert kept.round(decimals=2).unique().tolist() == pytest.approx([0, 1.33])
    assert kept.mean().item() == pytest.approx(1, abs=0.03)


def test_an_adaptive_post_norm_starts_as_the_identity_and_then_follows_its_condition():
    condition = Field(Everywhere(), 3)
    block = Mlp(Mlp.Options(residual="post-norm"), FIELD, CONTEXT, condition=condition)
    x, c = random_like(FIELD), random_like(condition)
    assert block(x, c).equal(x)
    nn.init.normal_(block.norm.modulation.weight)
    shift, gain = nn.functional.linear(nn.functional.silu(c), *block.norm.modulation.parameters()).chunk(
        2, -1
    )
    torch.testing.assert_close(block(x, c), x + gain * nn.functional.layer_norm(block.branch(x), [6]) + shift)


@pytest.mark.parametrize("kind", [Concat, Products])
def test_joining_repeats_the_axes_that_an_input_lacks(kind):
    fields = [Field(Everywhere(), 2, times=FIELD.times), Field(GLOBE, 3, levels=FIELD.levels)]
    context = [Context(None, None, None)] if kind is Concat else []
    block, (a, b) = (
        kind(kind.Options(), fields, *context),
        (random_like(fields[0]), random_like(fields[1], 1)),
    )
    result = block([a, b])
    assert result.shape[1:] == block.output.shape
    here, there = a[1, 2, 0, 0], b[0, 0, 1, 7]
    assert result[1, 2, 1, 7].equal(
        torch.cat([here, there]) if kind is Concat else torch.outer(here, there).flatten()
    )


def test_stacked_levels_can_be_taken_apart():
    fields = [Field(GLOBE, 6, FIELD.times), FIELD]
    stack, parts = Stack(Stack.Options(), fields), [random_like(field) for field in fields]
    for end, like, part in zip(("first", "last"), fields, parts, strict=True):
        take = TakeLevels(TakeLevels.Options(end=end), stack.output, like)
        assert take.output == like
        assert take(stack(parts)).equal(part)


def test_folded_levels_keep_their_names():
    field = Field(GLOBE, 2, levels=(500, 850), names=("a", "b"))
    fold, x = Fold(Fold.Options(axis="level"), field), random_like(field)
    assert fold(x)[..., 0, :, fold.output.names.index("a@850")].equal(x[..., 1, :, 0])


def test_select_undoes_split_levels():
    model = model_from("""
        model:
          nodes:
            parts: {block: split-levels}
            air: {block: scale, from: parts.upper, by: -1}
            joined: {block: select, from: [air, parts.surface], like: state}
        """)
    batch = model.example_batch()
    assert model.parts.output["upper"].shape == (1, 2, 128, 3)
    assert model.predict(batch).equal(batch.state * torch.tensor([1, 1, -1, -1, -1, -1, -1, -1]))


def test_the_local_clock_and_the_sun_agree_on_noon():
    model = model_from(
        "model: {nodes: {hour: {block: clock, local: true}, sun: {block: sunlight}}, outputs: state}"
    )
    six_utc = torch.tensor(24 * 20_000 + 6, dtype=torch.float64).reshape(1, 1, 1, 1, 1)
    cos_hour, sun = model.hour(time=six_utc)[..., 1].reshape(8, 16), model.sun(time=six_utc).reshape(8, 16)
    assert cos_hour[3].argmin() == sun[3].argmax() == 4  # 90° east
    assert sun[3, 12] == 0
