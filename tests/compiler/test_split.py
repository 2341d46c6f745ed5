"""One sample on several ranks, against one process."""

import random

import numpy as np
import pytest
import torch

import wxspec
from tests.helpers import SPECS, model_from, spec_from
from tests.random_graphs import BLOCKS, RandomGraph
from tests.splits import errors_on_ranks
from tests.test_shipped_specs import small
from wxspec.blocks.draws import normal, normal_at
from wxspec.compiler.passes.exchange import Group
from wxspec.compiler.passes.split import split_model
from wxspec.errors import UserError
from wxspec.sphere.graphs.edges import AdjacentEdges
from wxspec.sphere.harmonics import Spectrum, gauss_legendre_grid
from wxspec.sphere.healpix import HealpixGrid
from wxspec.sphere.mesh import IcosahedralMesh

MODELS = [
    "aurora_w384",
    "pangu_w192",
    "pear_era5",
    "graphcast_w512",
    "aifs_w512",
    "sfno_w384",
    "deepprim_era5",
]
GLOBE = {
    "grid": {"latlon": [11, 20]},
    "step": "6h",
    "surface": ["t2m", "msl", "u10", "v10"],
    "static": ["lsm"],
}
AREA = GLOBE | {"grid": {"latitude": list(range(70, 26, -4)), "longitude": list(range(0, 40, 4))}}
HEALPIX = GLOBE | {"grid": {"healpix": 4}}
PLUGINS = """
import torch, wxspec
class Roll(wxspec.Block, name="roll"):
    def __init__(self, options: wxspec.Block.Options, x: wxspec.Field):
        super().__init__()
        self.output, self.keep = x, torch.nn.Linear(x.channels, x.channels)
    def forward(self, x):
        return self.keep(x.roll(7, 3)) + torch.rand_like(x)
class Square(wxspec.Block, name="square", effects=(), reach="point"):
    def __init__(self, options: wxspec.Block.Options, x: wxspec.Field):
        super().__init__()
        self.output = x
    def forward(self, x):
        return x.square()
class Speed(wxspec.Loss, name="speed"):
    def forward(self, error, target):
        return self.area_mean(error.square().sum(-1, keepdim=True)).sqrt().expand(-1, error.shape[-1])
"""


def chain(*nodes, data=GLOBE, **sections):
    named = {f"n{number}": node for number, node in enumerate(nodes)}
    first = {"past": {"block": "fold"}, "lift": {"block": "linear", "width": 8}}
    return {
        "data": data,
        "model": {"nodes": first | named | {"head": {"block": "linear", "like": "target"}}},
    } | sections


def assert_match(count, cases, gathered=(), preamble=""):
    results = errors_on_ranks(count, cases, preamble)
    assert [(case, each) for case, each in zip(cases, results, strict=True) if not each["error"] < 1e-9] == []
    assert {name for each in results for name in each["gathered"]} <= set(gathered)
    return results


@pytest.mark.slow
def test_the_seven_models_match_on_three_ranks():
    cases = [
        {"spec": name, "profile": "quick", "overrides": small(SPECS / f"{name}.yaml")} for name in MODELS
    ]
    cases[0] |= {
        "training": True,
        "recomputing": True,
        "overrides": cases[0]["overrides"] | {"drop_path": 0.5},
    }
    cases[3]["overrides"] |= {"train.rollout": 2, "train.recompute_calls": True}
    cases[6]["overrides"] |= {"advection": "centred"}
    assert_match(3, cases)


@pytest.mark.slow
def test_random_graphs_with_every_block_match_on_three_ranks():
    rng, wanted, cases = random.Random(0), sorted(BLOCKS), []
    while wanted:
        rng.shuffle(wanted)
        graph = RandomGraph(rng)
        if taken := [block for block in [*wanted[:5], *rng.sample(sorted(BLOCKS), 2)] if graph.add(block)]:
            spec = graph.finish() | {"train": {"optimize": rng.random() < 0.7}}
            cases.append({"spec": spec, "recomputing": rng.random() < 0.3})
        wanted = [block for block in wanted if block not in taken]
    assert_match(3, cases, ["advect", "attention", "patch-recover", "conv"])


def conv(**options):
    return {"block": "conv", "norm": "group"} | options


def windows(**options):
    return {"block": "sw-mha", "heads": 2, "window": [3, 4], "shift": True} | options


def of_mesh(block, **options):
    return [
        {"block": "mesh", "resolution": 1},
        {"block": "linear", "width": 8},
        {"block": "edges", "from": {"x": "n1", "sender": "lift"}, "rule": "radius", "radius": 0.6},
        {"block": block, "from": {"x": "n1", "edges": "n2", "sender": "lift"}} | options,
        {"block": "attention", "heads": 2, "hops": 1},
        {"block": "attention", "heads": 1, "reach": 5, "rotary": 10},
        {"block": "edges", "from": {"x": "lift", "sender": "n5"}, "rule": "triangle"},
        {"block": block, "from": {"x": "lift", "edges": "n6", "sender": "n5"}} | options,
    ]


NOISE = [{"block": "noise", "like": "lift", "width": 8}, {"block": "add", "from": ["lift", "n0"]}]
SMOOTH = [NOISE[0] | {"width": 4, "lengths": [500, 9000], "memory": "6h"}, NOISE[1]]
SPATIAL = [
    chain(conv(stride=2), conv(kernel=5, dilation=2), conv(up="transposed"), conv(norm="batch")),
    chain(conv(stride=[3, 2], kernel=5), conv(up="shuffle"), {"block": "res-conv"}, data=AREA),
    chain(conv(stride=2, kernel=4), {"block": "res-conv"}, conv(up="transposed", kernel=2), data=HEALPIX),
    chain({"block": "pool", "patch": 4}, conv(up="shuffle"), windows(window=16), data=HEALPIX),
    chain({"block": "conv-gru"}, {"block": "instance-norm"}, train={"rollout": 2}),
    chain(windows(position_bias="earth"), windows(window=[8, 20], padding="centre"), windows(wrap="none")),
    chain(windows(position_bias="per-latitude", wrap="none"), train={"optimize": False}),
    chain(
        {"block": "attention", "heads": 2, "rotary": 9},
        {"block": "attention", "heads": 2, "neighbourhood": [3, 5]},
    ),
    chain({"block": "pad-points", "multiple": 8}, conv(), {"block": "crop-points", "like": "lift"}),
    chain(
        {"block": "patch-embed", "patch": 3, "width": 8, "edge": "centre"},
        {"block": "patch-merge"},
        {"block": "patch-recover", "like": "lift"},
    ),
    chain(
        {"block": "patch-embed", "patch": 2, "width": 8, "edge": "crop"},
        {"block": "patch-recover", "like": "lift"},
    ),
    chain({"block": "to-waves"}, {"block": "complex-linear"}, {"block": "from-waves"}),
    chain({"block": "to-spectrum", "degrees": 3}, {"block": "spectral-mix"}, {"block": "from-spectrum"}),
    chain({"block": "to-spectrum"}, {"block": "from-spectrum"}, data=GLOBE | {"grid": {"latlon": [49, 200]}}),
    chain({"block": "regrid", "grid": {"healpix": 2}}, {"block": "regrid", "like": "lift"}),
    chain(
        {"block": "activation", "function": "relu"},
        {"block": "pool", "function": "max"},
        NOISE[1] | {"from": ["lift", "n1"]},
    ),
    chain({"block": "gradient", "vertical": False}, data=AREA),
    chain(*of_mesh("message-pass", aggregate="mean")),
    chain(*of_mesh("graph-attention", heads=2, residual="pre-norm")),
    chain(*NOISE, train={"members": 3, "loss": {"name": "crps", "plus": {"energy": 1, "spectral-crps": 1}}}),
    chain(*SMOOTH, train={"members": 2, "loss": {"name": "crps", "multiscale": [2000]}}),
    chain(*SMOOTH, data=AREA, train={"loss": {"name": "amse", "plus": {"relative-mse": 1}}}),
]


@pytest.mark.slow
def test_each_way_of_reaching_matches_on_five_ranks_and_gathers_nothing():
    assert_match(5, [{"spec": spec, "training": True} for spec in SPATIAL])


def test_tasks_and_plugins_match_on_two_ranks():
    given = {"block": "concat", "from": ["lift", "boundary", "prescribed", "noisy"]}
    task = {"predict": "change", "prescribed": ["u10"], "bounds": {"t2m": [-1, None]}}
    masked = {"missing": "mask"}
    budget = {"a": [0, 0.1, 0], "b": [0, 0.5, 1], "water": "q"}
    moist = GLOBE | {"surface": ["sp"], "upper": ["q"], "levels": [500, 850]}
    cases = [
        {
            "spec": chain(
                given, data=AREA | masked | {"boundary": {"width": 2}}, task=task, train={"rollout": 2}
            ),
            "masked": True,
        },
        {
            "spec": chain(
                conv(), data=GLOBE | masked, task={"conserve": ["t2m"]}, train={"loss": {"region": "land"}}
            ),
            "masked": True,
        },
        {"spec": chain(data=moist, task={"budget": budget})},
        {"spec": chain(given, train={"objective": "diffusion"}, evaluate={"sampler": {"steps": 2}})},
        {"spec": chain({"block": "roll"}, {"block": "square"}, train={"loss": "speed"})},
    ]
    assert assert_match(2, cases, ["roll"], PLUGINS)[-1]["gathered"] == ["roll"]


MESH = IcosahedralMesh(2)


@pytest.mark.parametrize("count", [2, 3, 7])
@pytest.mark.parametrize(
    "domain",
    [gauss_legendre_grid(9, 18), HealpixGrid(2), MESH, AdjacentEdges(MESH, MESH), Spectrum(9, 8)],
    ids=str,
)
def test_every_point_lies_on_one_rank(domain, count):
    parts = domain.parts(count)
    assert len(parts) == count and all((np.diff(each) > 0).all() and len(each) for each in parts)
    assert sorted(np.concatenate(parts)) == list(range(domain.size))


def test_noise_at_some_points_is_that_of_the_whole_field():
    key, points = torch.tensor([3, 11]), torch.tensor([0, 4, 5, 16])
    torch.testing.assert_close(
        normal_at(key, 5, (2, 17, 3), points), normal(key, 5, (2, 17, 3))[:, :, points]
    )


def test_ranks_drop_other_values_and_the_same_paths():
    text = """
    model:
      nodes:
        drop: {block: dropout, rate: 0.5}
        mix:  {block: mlp, residual: plain, drop_path: 0.5}
        head: {block: linear, like: target}
    """
    masks, following = [], []
    for rank in range(3):
        model = split_model(model_from(text), Group(rank, 3))
        masks.append(model.drop(torch.ones(1, 1, 1, 48 - 16 * (rank == 2), 8)) > 0)
        following.append(torch.rand(4))
    assert 0.3 < (masks[0] != masks[1]).float().mean() < 0.7
    assert following[0].equal(following[1]) and following[0].equal(following[2])


DEEP = """
data: {grid: {latlon: [256, 512]}, step: 6h, surface: [t2m, msl, u10, v10], upper: [], static: []}
model:
  nodes:
    lift: {block: linear, width: 64}
    mix:  {block: conv, repeat: 4}
    head: {block: linear, like: target}
train: {batch: 1, precision: float32}
"""


def planned(space, **overrides):
    return wxspec.count(
        spec_from(DEEP, overrides={"train.space": space} | overrides), device="h100", devices=space
    )


def test_count_gives_a_ranks_memory_and_the_bytes_of_its_halos():
    whole, split = planned(1), planned(4)
    assert (whole.bytes_exchanged, split.unsplit) == (0, {})
    assert split.bytes_exchanged == 2 * 4 * 512 * 64 * 4  # one row for each layer, and back its gradient
    assert split.device_memory_bytes < 0.4 * whole.device_memory_bytes


def test_count_says_what_is_gathered():
    nodes = {"lift": {"block": "wind"}, "mix": {"block": "advect", "repeat": 1, "scheme": "semi-lagrangian"}}
    nodes["mix"]["from"] = {"x": "state", "motion": "lift"}
    overrides = {"model.nodes.lift.width": None} | {
        f"model.nodes.{name}": node for name, node in nodes.items()
    }
    count = planned(2, **overrides)
    assert count.unsplit == {"mix.0": 256 * 512 * (4 + 8 + 4) * 4}
    assert "  mix.0: 8.39 MB" in count._parts(1)


def test_a_sample_that_does_not_fit_names_the_split_that_does(tmp_path):
    budget = {"train.memory_budget": "40MB"}
    space = planned(1, **budget).space_that_fits
    assert planned(space, **budget).fits and not planned(space // 2, **budget).fits
    with pytest.raises(UserError, match=r"split each sample with --devices (\d+) --set train.space=\1"):
        wxspec.run(spec_from(DEEP, overrides=budget), "simulated", tmp_path)


@pytest.mark.parametrize(
    ("space", "devices", "message"),
    [(2, 3, "split over 2 ranks, of 3 in all"), (300, 1, "256 rows of 256×512 cannot be split over 300")],
)
def test_a_split_that_cannot_work_is_refused_before_any_rank_starts(tmp_path, space, devices, message):
    with pytest.raises(UserError, match=message):
        wxspec.run(
            spec_from(DEEP, overrides={"train.space": space}), "simulated", tmp_path / "run", devices=devices
        )
    assert not (tmp_path / "run").exists()
