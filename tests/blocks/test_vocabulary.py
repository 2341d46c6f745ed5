"""Gates, norms, waves and attention's options, each against its formula or torch's own layer."""

import itertools
import math

import cftime
import numpy as np
import pytest
import torch
from einops import rearrange
from torch.nn import functional

import wxspec
from tests.helpers import model_from, random_like, spec_from
from wxspec.blocks.block import Context
from wxspec.blocks.field import Field
from wxspec.blocks.library import library
from wxspec.blocks.ports import ports_of
from wxspec.errors import SpecError
from wxspec.spec.signature import Signature
from wxspec.sphere.domain import Everywhere
from wxspec.sphere.healpix import HealpixGrid
from wxspec.sphere.latlon import LatLonGrid

GLOBE = LatLonGrid.from_coordinates(np.linspace(75, -75, 6), np.arange(0, 360, 36))
REGION = LatLonGrid.from_coordinates(np.arange(70, 63, -1), np.arange(9))
FIELD, VECTOR = Field(GLOBE, 8, levels=(500.0, 700.0, 850.0)), Field(Everywhere(), 3)


def build(name, x, ports=None, optimize=True, calendar="standard", **options):
    torch.manual_seed(0)
    block = library()[name]
    context = Context(Signature(GLOBE, 6.0, (), calendar=calendar), None, None, optimize)
    extras = {ports_of(block).context: context} if ports_of(block).context else {}
    module = block(block.Options(**options), x, **(ports or {}), **extras).double()
    for weight in module.parameters():
        weight.data += 0.3 * torch.randn_like(weight)
    return module


def noise(field):
    return random_like(field).double()


def test_a_product_repeats_what_its_inputs_lack():
    fields = [Field(GLOBE, 1), FIELD, Field(Everywhere(), 8)]
    block, parts = build("multiply", fields), [noise(field) for field in fields]
    assert block.output == FIELD and block(parts).equal(parts[0] * parts[1] * parts[2])
    with pytest.raises(SpecError, match="differ in their channels"):
        build("multiply", [FIELD, VECTOR])


def test_a_gated_mlp_with_an_rms_norm_and_a_layer_scale():
    block, x = (
        build("mlp", FIELD, glu=True, activation="silu", residual="pre-norm", rms=True, layer_scale=0.1),
        noise(FIELD),
    )
    normed = block.norm.weight * x / (x.square().mean(-1, keepdim=True) + 1e-5).sqrt()
    branch = block.out(functional.silu(block.hidden[0](normed)) * block.gated(normed))
    torch.testing.assert_close(block(x), x + block.layer_scale * branch)


@pytest.mark.parametrize("residual", ["plain", "pre-norm", "post-norm"])
def test_a_gate_starts_shut_and_can_learn_to_open(residual):
    kind = library()["mlp"]
    block = kind(
        kind.Options(residual=residual, gate=True), FIELD, Context(None, None, None), condition=VECTOR
    )
    x, condition = random_like(FIELD), random_like(VECTOR)
    result = block(x, condition)
    assert result.equal(x)
    result.square().sum().backward()
    assert block.gate.weight.grad.abs().min() > 0


def test_a_given_condition_holds_the_shift_the_gain_and_the_gate():
    given = Field(Everywhere(), 24)
    options = {"residual": "pre-norm", "modulation": "given", "gate": True}
    block, x, condition = build("mlp", FIELD, {"condition": given}, **options), noise(FIELD), noise(given)
    shift, gain, gate = condition.chunk(3, -1)
    torch.testing.assert_close(
        block(x, condition), x + gate * block.branch(block.norm.own(x) * (1 + gain) + shift)
    )
    with pytest.raises(SpecError, match="its shift, gain, gate take 24"):
        build("mlp", FIELD, {"condition": VECTOR}, **options)


def test_a_branch_around_a_block_is_that_blocks_own_residual():
    nodes = "model: {nodes: {lift: {block: linear, width: 6}, mix: %s, out: {block: linear, like: target}}}"
    own = model_from(nodes % "{block: mlp, residual: pre-norm}")
    around = model_from(nodes % "{block: branch, residual: pre-norm, nodes: {inner: {block: mlp}}}")
    around.load_state_dict(
        {name: own.state_dict()[name.replace("body.inner.", "")] for name in around.state_dict()}
    )
    batch = own.example_batch(2)
    torch.testing.assert_close(around.predict(batch), own.predict(batch))


def test_channels_are_parted_and_unfolded():
    x = noise(FIELD)
    assert build("take-channels", FIELD, part=1, of=4)(x).equal(x[..., 2:4])
    assert build("take-channels", FIELD, part=1, interleaved=True)(x).equal(x[..., 1::2])
    fold = build("fold", FIELD, axis="level")
    unfold = build("unfold", fold.output, {"like": FIELD}, axis="level")
    assert unfold.output == FIELD and unfold(fold(x)).equal(x)


@pytest.mark.parametrize("grid", [GLOBE, REGION], ids=["even columns", "odd columns"])
@pytest.mark.parametrize("optimize", [True, False], ids=["products", "fft"])
def test_waves_are_numpys_and_mix_as_complex_numbers(grid, optimize):
    field = Field(grid, 4)
    to_waves, x = build("to-waves", field, optimize=optimize), noise(field)
    mix = build("complex-linear", to_waves.output, blocks=2, width=6)
    waves = np.fft.rfft2(x.unflatten(3, grid.shape).numpy(), axes=(3, 4), norm="ortho")
    (real, imaginary), bias = mix.weight.detach(), torch.complex(*mix.bias.detach()).numpy()
    mixed = waves @ torch.block_diag(*torch.complex(real, imaginary)).numpy() + bias
    expected = np.fft.irfft2(mixed, grid.shape, axes=(3, 4), norm="ortho")
    result = build("from-waves", mix.output, optimize=optimize)(mix(to_waves(x)))
    np.testing.assert_allclose(result.detach().unflatten(3, grid.shape), expected, atol=1e-12)


@pytest.mark.parametrize("counter", ["torch", "fvcore"])
def test_ffts_and_complex_products_are_counted_in_plugins_too(counter):
    class Filter(wxspec.Block, name=f"filter-for-{counter}"):
        def __init__(self, options: wxspec.Block.Options, x: wxspec.Field):
            super().__init__()
            self.output, self.weight = x, torch.nn.Parameter(torch.ones(8, 8, 2))

        def forward(self, x):
            waves = torch.fft.rfft2(x.unflatten(3, (8, 16)), dim=(3, 4)) @ torch.view_as_complex(self.weight)
            return torch.fft.irfft2(waves, (8, 16), dim=(3, 4)).flatten(3, 4)

    spec = spec_from(f"model: {{nodes: {{filter: {{block: filter-for-{counter}}}}}}}")
    fft, product = 8 * 2.5 * 128 * math.log2(128), 8 * 9 * 8 * 8 * 8
    assert wxspec.count(spec, counter=counter).flops_forward == 2 * fft + product


@pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day", "julian"])
def test_the_month_is_the_calendars(calendar):
    hours = np.random.default_rng(0).integers(-3 * 10**6, 5 * 10**6, 500)
    block = build(
        "fourier-time",
        Field(Everywhere(), 1, is_time=True),
        calendar=calendar,
        of="month",
        width=2,
        wavelengths=(48, 48),
    )
    months = [date.month for date in cftime.num2date(hours, "hours since 1970-01-01", calendar)]
    found = block(torch.tensor(hours).double().view(-1, 1, 1, 1, 1))[..., 1].flatten()
    np.testing.assert_allclose(found, np.cos(2 * np.pi * np.array(months) / 48), atol=1e-9)


def attended(block, x, logits_of):
    """Over levels and space, with `logits_of` the queries and keys."""
    qkv = functional.linear(x, *block.qkv_weights(x))
    query, key, value = rearrange(qkv, "b 1 l s (n h d) -> n b h (l s) d", n=3, h=block.heads)
    result = logits_of(query, key).softmax(-1) @ value
    return block.out(rearrange(result, "b h (l s) d -> b 1 l s (h d)", l=x.shape[2]))


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize(("grid", "box"), [(GLOBE, (3, 3, 5)), (REGION, (1, 5, 3)), (GLOBE, (5, 7, 11))])
def test_a_neighbourhood_is_a_box_that_wraps_or_moves_inwards(grid, box, optimize):
    field = Field(grid, 8, levels=FIELD.levels)
    block = build("attention", field, optimize=optimize, heads=2, over=["level", "space"], neighbourhood=box)
    extent, sees = (3, *grid.shape), torch.zeros(3 * grid.size, 3, *grid.shape, dtype=torch.bool)
    for token, place in enumerate(itertools.product(*map(range, extent))):
        along = []
        for axis, (at, side, end) in enumerate(zip(place, box, extent, strict=True)):
            first = at - side // 2 if axis == 2 and grid.periodic else max(min(at - side // 2, end - side), 0)
            along.append([(first + step) % end for step in range(min(side, end))])
        sees[token][np.ix_(*along)] = True
    x = noise(field)
    expected = attended(block, x, lambda q, k: (q @ k.mT / 2).masked_fill(~sees.flatten(1), -torch.inf))
    torch.testing.assert_close(block(x), expected)


def test_rotary_logits_are_those_of_complex_turns_and_have_no_seam():
    block, x = build("attention", FIELD, heads=1, over=["level", "space"], rotary=100), noise(FIELD)
    level, row, column = torch.tensor(np.indices((3, 6, 10)).reshape(3, -1)).double()
    turns = torch.polar(torch.ones(()).double(), torch.stack([level, row, 2 * 2 * math.pi * column / 10], -1))

    def logits(query, key):
        turned = [torch.complex(each[..., :3], each[..., 3:6]) * turns for each in (query, key)]
        return ((turned[0] @ turned[1].mH).real + query[..., 6:] @ key[..., 6:].mT) / 8**0.5

    torch.testing.assert_close(block(x), attended(block, x, logits), atol=1e-6, rtol=0)
    rolled = lambda values: values.unflatten(3, (6, 10)).roll(3, 4).flatten(3, 4)  # noqa: E731
    torch.testing.assert_close(block(rolled(x)), rolled(block(x)), atol=1e-5, rtol=0)


@pytest.mark.parametrize("optimize", [True, False])
def test_one_window_with_cosines_and_a_relative_bias(optimize):
    options = {"heads": 2, "window": (6, 10), "levels": 3, "cosine": True, "position_bias": "relative"}
    block, x = build("sw-mha", FIELD, optimize=optimize, **options), noise(FIELD)
    places = np.indices((3, 6, 10)).reshape(3, -1)
    level, row, column = places[:, :, None] - places[:, None] + np.array([2, 5, 9])[:, None, None]
    bias = block.position_bias.weight.view(2, 5, 11, 19)[:, level, row, column]

    def logits(query, key):
        cosines = functional.cosine_similarity(query[..., None, :], key[..., None, :, :], dim=-1)
        return cosines * block.log_scale.exp()[:, None, None] + bias

    torch.testing.assert_close(block(x), attended(block, x, logits))


@pytest.mark.parametrize(("wrap", "sees"), [("longitude", [1, 0]), ("none", [0, 0]), ("all", [1, 1])])
def test_where_shifted_windows_wrap(wrap, sees):
    field = Field(GLOBE, 4)
    block, x = (
        build("sw-mha", field, heads=1, window=2, shift=True, wrap=wrap, rotary=10),
        noise(field).requires_grad_(),
    )
    reach = torch.autograd.grad(block(x)[:, 0, 0, 0].square().sum(), x)[0].abs().sum((0, 1, 2, 4)).view(6, 10)
    assert [int(reach[0, -1] > 0), int(reach[-1, 0] > 0)] == sees


def test_padded_points_are_zeros_and_are_cut_off_again():
    pad, x = build("pad-points", FIELD, multiple=(4, 7)), noise(FIELD)
    padded = pad(x).unflatten(3, (8, 14))
    assert padded[:, :, :, 1:7, 2:12].flatten(3, 4).equal(x) and padded.count_nonzero() == x.numel()
    latitude = pad.output.domain.coordinates[0].reshape(8, 14)[:, 0]
    np.testing.assert_allclose(latitude, [75, *GLOBE.latitude, -75], atol=1e-9)
    assert build("crop-points", pad.output, {"like": FIELD})(pad(x)).equal(x)


@pytest.mark.parametrize(
    ("name", "x", "options", "message"),
    [
        ("mlp", FIELD, {"gate": True, "residual": "plain"}, "a gate and no condition"),
        ("mlp", FIELD, {"layer_scale": 1}, "needs a residual connection"),
        ("take-channels", FIELD, {"part": 2}, "no part 2 of 2"),
        ("complex-linear", FIELD, {}, "works on complex values"),
        ("attention", FIELD, {"heads": 2, "neighbourhood": (4, 4)}, "has an odd side"),
        ("attention", FIELD, {"heads": 4, "rotary": 10}, "cannot be turned along 2 axes"),
        ("sw-mha", Field(HealpixGrid(4), 8), {"heads": 2, "window": 16, "rotary": 9}, "rows and columns"),
    ],
)
def test_mistakes_are_named(name, x, options, message):
    with pytest.raises(SpecError, match=message):
        build(name, x, **options)
