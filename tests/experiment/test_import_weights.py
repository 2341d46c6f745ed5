"""Against the `microsoft-aurora` package, with randomised weights."""

import datetime
import json

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import wxspec
from tests.aurora_package import import_aurora
from tests.helpers import SPECS, command, write
from wxspec.data.timeline_source import TimelineSource
from wxspec.experiment.weights.checkpoint import Checkpoint
from wxspec.kernels.dispatch import dispatching

OFFICIAL = SPECS / "aurora_official.yaml"
SURFACE = {
    "2m_temperature": "2t",
    "10m_u_component_of_wind": "10u",
    "10m_v_component_of_wind": "10v",
    "mean_sea_level_pressure": "msl",
}
UPPER = {
    "geopotential": "z",
    "u_component_of_wind": "u",
    "v_component_of_wind": "v",
    "temperature": "t",
    "specific_humidity": "q",
}
STATIC = {"land_sea_mask": "lsm", "geopotential_at_surface": "z", "soil_type": "slt"}
SMALL = {"width": 64, "depth": [2, 2, 2], "data.grid": {"latlon": [17, 32]}}


def package_model(**options):
    sizes = {"encoder_depths": (2, 2, 2), "decoder_depths": (2, 2, 2), "embed_dim": 64, "use_lora": False}
    heads = {"encoder_num_heads": (1, 2, 4), "decoder_num_heads": (4, 2, 1)}
    return randomised(import_aurora().Aurora(**sizes | heads | options))


def randomised(model):
    """As built, the adaptive norms are zero, and no layer of the backbone has any effect."""
    torch.manual_seed(0)
    for name, weight in model.named_parameters():
        is_gain = weight.ndim == 1 and name.endswith("weight")
        weight.data.normal_(float(is_gain), weight[0].numel() ** -0.5 if weight.ndim > 1 else 0.2)
    return model.eval()


@pytest.fixture(scope="module")
def original():
    return package_model()


@pytest.fixture(scope="module")
def checkpoint(original, tmp_path_factory):
    path = tmp_path_factory.mktemp("checkpoint") / "aurora.ckpt"
    torch.save(original.state_dict(), path)
    return path


def flags(settings):
    return [f"--set={key}={json.dumps(value)}" for key, value in (SMALL | settings).items()]


def imported(capsys, checkpoint, out, *more, **settings):
    status, _, errors = command(
        capsys, "import-weights", OFFICIAL, checkpoint, "--out", out, *flags(settings), *more
    )
    assert status == 0, errors
    return wxspec.load_run(out, "cpu")


def refusal(capsys, checkpoint, out, *more, spec=OFFICIAL, **settings):
    status, _, errors = command(
        capsys, "import-weights", spec, checkpoint, "--out", out, *flags(settings), *more
    )
    assert status == 2 and not out.exists()
    return errors


def package_forecast(original, inputs, signature):
    aurora, grid = import_aurora(), signature.grid
    times = (datetime.datetime.fromtimestamp(3600 * float(hours), datetime.UTC) for hours in inputs["time"])
    metadata = aurora.Metadata(
        lat=torch.tensor(grid.latitude),
        lon=torch.tensor(grid.longitude),
        time=tuple(times),
        atmos_levels=tuple(map(int, signature.levels)),
    )
    groups = ({theirs: inputs[ours] for ours, theirs in names.items()} for names in (SURFACE, STATIC, UPPER))
    result = original(aurora.Batch(*groups, metadata))
    pairs = ((SURFACE, result.surf_vars), (UPPER, result.atmos_vars))
    return {ours: values[theirs][:, 0] for names, values in pairs for ours, theirs in names.items()}


def assert_agree(ours, theirs):
    """To 1e-4 of each field's variation, which is stricter than of its values."""
    assert ours.keys() == theirs.keys()
    for name, expected in theirs.items():
        error = (ours[name][..., : expected.shape[-2], :] - expected).abs().amax((-2, -1))
        assert (error / expected.std((-2, -1))).max() < 1e-4, name


@pytest.mark.parametrize(
    "grid, levels",
    [
        ([101, 200], [500, 850]),  # 25×50, 13×25 and 7×13 tokens: padded windows and merges at every scale
        ([36, 72], [50, 100, 150, 200, 250, 300, 400, 500, 600, 700, 850, 925, 1000]),  # shrunken windows
    ],
)
def test_outputs_agree_with_the_package(capsys, tmp_path, original, checkpoint, grid, levels):
    settings = {"data.grid": {"latlon": grid}, "data.levels": levels}
    model = imported(capsys, checkpoint, tmp_path / "run", **settings).model()
    inputs = model.example_inputs(2)
    inputs["time"] += 450_000
    with torch.no_grad():
        assert_agree(model(inputs), package_forecast(original, inputs, model.signature))


@pytest.mark.slow
def test_the_small_profile_computes_what_the_small_published_model_does(capsys, tmp_path):
    original = randomised(import_aurora().AuroraSmallPretrained())
    torch.save(original.state_dict(), tmp_path / "small.ckpt")
    options = ["--profile", "small", "--set", "data.grid={latlon: [17, 32]}", "--out", tmp_path / "run"]
    assert command(capsys, "import-weights", OFFICIAL, tmp_path / "small.ckpt", *options)[0] == 0
    model = wxspec.load_run(tmp_path / "run", "cpu").model()
    inputs = model.example_inputs()
    with torch.no_grad():
        assert_agree(model(inputs), package_forecast(original, inputs, model.signature))


def test_the_layout_of_the_published_files_gives_what_the_package_makes_of_it(capsys, tmp_path, original):
    old = {k: v for k, v in original.state_dict().items() if "_heads." not in k and ".weights." not in k}
    for part, inputs, outputs in (("surf", 7, 4), ("atmos", 5, 5)):
        old[f"encoder.{part}_token_embeds.weight"] = torch.randn(64, inputs, 2, 4, 4)
        old[f"decoder.{part}_head.weight"] = torch.randn(16 * outputs, 128)
        old[f"decoder.{part}_head.bias"] = torch.randn(16 * outputs)
    old = {f"net.{name}": tensor for name, tensor in old.items()}
    torch.save(old, tmp_path / "old.ckpt")
    adapted = original._adapt_checkpoint(dict(old))
    save_file(
        {name: tensor.contiguous().clone() for name, tensor in adapted.items()}, tmp_path / "new.safetensors"
    )
    runs = [
        imported(capsys, tmp_path / name, tmp_path / name[:3]) for name in ("old.ckpt", "new.safetensors")
    ]
    torch.testing.assert_close(runs[0].weights(), runs[1].weights(), rtol=0, atol=0)


def test_two_steps_from_files_are_the_packages(capsys, tmp_path, original, checkpoint):
    """The variables are in another order than the package's, and the static fields come with the data."""
    settings = {"data.levels": [500, 850], "data.surface": ["msl", "v10", "t2m", "u10"], "data.length": "5d"}
    run = imported(capsys, checkpoint, tmp_path / "run", **settings, **{"data.grid": {"latlon": [32, 64]}})
    source = TimelineSource.open(run.spec.with_data_path(["simulated"]).data)
    data = wxspec.open_data(*source.paths)
    forecast = run.forecast(data, lead="12h")
    inputs = {name: torch.tensor(data[name][-2:].values)[None] for name in SURFACE | UPPER}
    inputs |= {name: torch.tensor(data[name].values) for name in STATIC}
    for step in (0, 1):
        inputs["time"] = [data.time.values[-1].astype("datetime64[h]").astype(np.int64) + 6 * step]
        theirs = package_forecast(original, inputs, run.signature)
        assert_agree({name: torch.tensor(forecast[name].values[:, step]) for name in theirs}, theirs)
        inputs |= {name: torch.stack([inputs[name][:, 1], each], 1) for name, each in theirs.items()}


@pytest.mark.slow
def test_imported_weights_are_scored_exported_and_fine_tuned(capsys, tmp_path, checkpoint):
    settings = {"data.levels": [500], "data.length": "12d", "evaluate.leads": ["6h"], "train.batch": 1}
    run = imported(capsys, checkpoint, tmp_path / "run", "--data", "simulated", **settings)
    assert run.simulated
    scores = command(capsys, "evaluate", run, "--json")[1]
    assert command(capsys, "export", run, "--out", tmp_path / "model.pt2")[0] == 0
    barely = SMALL | settings | {"train.steps": 1, "train.optimizer.lr": 1e-12}
    tuned = wxspec.run(OFFICIAL, "simulated", tmp_path / "tuned", overrides=barely, init_from=run)
    documents = json.loads(scores), tuned.scores()
    before, after = ([s["value"] for s in each["scores"] if s["metric"] == "rmse"] for each in documents)
    np.testing.assert_allclose(after, before, rtol=1e-2)  # so it kept the published statistics


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"width": 128}, "gives 64×224 values, and the model's surface_embed.linear.weight has 128×224"),
        ({"depth": [1, 2, 2]}, "have no place, such as backbone.encoder_layers.0.blocks.1."),
        ({"depth": [3, 2, 2]}, "it has no backbone.encoder_layers.0.blocks.2."),
        ({"qk_norm": True}, "Use aurora_official.yaml"),
        ({"data.surface": ["t2m", "u10", "v10", "sp"]}, "weights.surface_pressure"),
        ({"data.levels": [70, 500]}, "how geopotential@70 is standardised"),
        ({"task.predict": "change"}, "how the change of 2m_temperature is scaled"),
        ({"task.predict": "anomaly"}, "Set task.predict to state or change"),
        ({"data.grid": "auto"}, "--data"),
    ],
)
def test_a_spec_that_does_not_fit_is_refused(capsys, tmp_path, checkpoint, settings, message):
    assert message in refusal(capsys, checkpoint, tmp_path / "run", **settings)


@dispatching(references_only=True)
def test_lora_is_merged_and_gradients_agree_too(capsys, tmp_path):
    """With the package's own operations, since float32 leaves its gradients 3e-4 off those in float64."""
    original = package_model(use_lora=True)
    torch.save(original.state_dict(), tmp_path / "lora.ckpt")
    model = imported(capsys, tmp_path / "lora.ckpt", tmp_path / "run", **{"data.levels": [500, 850]}).model()
    inputs = model.example_inputs()
    leaves = [inputs[name].requires_grad_() for name in SURFACE | UPPER]
    ours, theirs = model(inputs), package_forecast(original, inputs, model.signature)
    assert_agree(ours, theirs)
    probes = {name: torch.randn_like(each) / each.detach().std() for name, each in theirs.items()}
    slopes = (
        torch.autograd.grad(sum((each[name][..., :16, :] * probes[name]).sum() for name in probes), leaves)
        for each in (ours, theirs)
    )
    errors = [
        (found - expected).abs().max() / expected.std() for found, expected in zip(*slopes, strict=True)
    ]
    assert max(errors) < 1e-4, errors


def test_a_lora_for_each_step_is_refused(capsys, tmp_path):
    torch.save(
        package_model(use_lora=True, lora_mode="all", lora_steps=2).state_dict(), tmp_path / "lora.ckpt"
    )
    assert "for each step" in refusal(capsys, tmp_path / "lora.ckpt", tmp_path / "run")


def test_the_user_is_told_or_asked_how_far_a_checkpoint_steps(capsys, tmp_path, checkpoint):
    arguments = ["import-weights", OFFICIAL, checkpoint, "--out", tmp_path / "plain", *flags({})]
    assert "taken to step 6 h" in " ".join("".join(command(capsys, *arguments)[1:]).split())
    (named := tmp_path / "aurora-0.25-12h-pretrained.ckpt").symlink_to(checkpoint)
    assert "--set task.lead=12h" in refusal(capsys, named, tmp_path / "run")
    assert imported(capsys, named, tmp_path / "run", **{"task.lead": "12h"}).spec.task.lead == 12


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_files_that_are_not_tensors_alone_are_refused_and_not_run(capsys, tmp_path):
    torch.save({"weight": Touches(tmp_path / "touched")}, tmp_path / "object.ckpt")
    torch.save([torch.ones(1)], tmp_path / "list.ckpt")
    write(tmp_path / "text.ckpt", "not a checkpoint")
    messages = {"object": "never read", "list": "no mapping", "text": "damaged", "absent": "there is no file"}
    for name, message in messages.items():
        assert message in refusal(capsys, tmp_path / f"{name}.ckpt", tmp_path / "run")
    assert not (tmp_path / "touched").exists()


def test_objects_are_read_as_records_of_their_state_and_not_run(tmp_path):
    layer = torch.nn.Sequential(torch.nn.Linear(2, 3))
    layer.hook, layer.means = Touches(tmp_path / "touched"), np.arange(3.0)
    torch.save(layer, tmp_path / "whole.ckpt")
    found = Checkpoint.read(tmp_path / "whole.ckpt", objects=True).tensors([])
    torch.testing.assert_close(found, dict(layer.state_dict()) | {"means": torch.arange(3.0).double()})
    torch.save(layer, tmp_path / "older.ckpt", _use_new_zipfile_serialization=False)
    with pytest.raises(wxspec.UserError, match="damaged"):
        Checkpoint.read(tmp_path / "older.ckpt", objects=True)
    assert not (tmp_path / "touched").exists()


LINEAR = """\
data: {grid: {latlon: [4, 8]}, step: 6h, surface: [t2m], upper: [], static: []}
task: {statistics: {t2m: [280, 20]}}
model: {nodes: {head: {block: linear, like: target}}}
"""


def test_any_spec_takes_a_name_map_and_no_result_is_overwritten(capsys, tmp_path):
    spec, out = write(tmp_path / "linear.yaml", LINEAR), tmp_path / "run"
    torch.save({"fc.weight": torch.tensor([[0.5]]), "fc.bias": torch.tensor([1.0])}, tmp_path / "fc.pt")
    arguments = ["import-weights", spec, tmp_path / "fc.pt", "--out", out]
    assert "linear.weights.toml" in command(capsys, *arguments)[2]
    assert "unknown key 'name'" in command(capsys, *arguments, "--map", write(tmp_path / "m", "name = 1"))[2]
    write(tmp_path / "linear.weights.toml", 'format = 1\nnames = {"head.linear" = "fc"}')
    assert json.loads(command(capsys, *arguments, "--json")[1])["params"] == 2
    inputs = {"2m_temperature": torch.full((1, 1, 4, 8), 300.0), "time": torch.zeros(1)}
    assert wxspec.load_run(out, "cpu").model()(inputs)["2m_temperature"].unique().tolist() == [310]
    assert "already holds results" in command(capsys, *arguments)[2]


@pytest.mark.parametrize(
    "rules",
    [
        'names = {"head.linear" = "fc", "head.linear.weight" = {name = "fc.kernel", axes = "i o -> o i"}}',
        'names = {head = "fc"}\ninside.linear = {"linear.bias" = "bias", "linear.weight" = '
        '{name = "kernel", axes = "(i 1) (o k) -> (o k) i", sizes = {k = 2}}}',
    ],
)
def test_a_transposed_model_of_the_change_is_imported(capsys, tmp_path, rules):
    text = LINEAR.replace("[t2m]", "[t2m, msl]").replace(
        "statistics: {t2m: [280, 20]}", "predict: change, statistics: {t2m: [280, 20, 2], msl: [1000, 10, 4]}"
    )
    spec, _ = write(tmp_path / "own.yaml", text), write(tmp_path / "own.weights.toml", f"format = 1\n{rules}")
    torch.save({"fc.kernel": torch.tensor([[1.0, 2], [3, 4]]), "fc.bias": torch.ones(2)}, tmp_path / "fc.pt")
    assert command(capsys, "import-weights", spec, tmp_path / "fc.pt", "--out", tmp_path / "run")[0] == 0
    state = {"2m_temperature": 300.0, "mean_sea_level_pressure": 1020.0}  # 1 and 2 deviations
    inputs = {name: torch.full((1, 1, 4, 8), value) for name, value in state.items()}
    result = wxspec.load_run(tmp_path / "run", "cpu").model()(inputs | {"time": torch.zeros(1)})
    assert [result[name].unique().item() for name in state] == [300 + 2 * (1 + 6 + 1), 1020 + 4 * (2 + 8 + 1)]


def test_a_name_map_splits_joins_and_reorders(tmp_path):
    nodes = (
        "{a: {block: linear, width: 2, bias: false}, b: {block: linear, from: state, width: 2, bias: false}, "
    )
    nodes += "sum: {block: add, from: [a, b]}, head: {block: linear, like: target, bias: false}}"
    text = LINEAR.replace("[t2m]", "[t2m, msl]").replace("[280, 20]", "[280, 20], msl: [1000, 10]")
    spec = write(tmp_path / "own.yaml", text.replace("{head: {block: linear, like: target}}", nodes))
    write(
        tmp_path / "own.weights.toml",
        """
        format = 1
        renamed = [
            {ours = '^a.linear', theirs = "both", part = [0, 2]},
            {ours = '^b.linear', theirs = "both", part = [1, 2]},
            {ours = '^head.linear', theirs = ["first", "second"]},
        ]
        ordered.a.reads = [{variables = ["msl", "t2m"]}]
        """,
    )
    both, rows = torch.arange(8.0).view(4, 2), torch.tensor([[8.0, 9], [10, 11]])
    torch.save(
        {"both.weight": both, "first.weight": rows[:1], "second.weight": rows[1:]}, tmp_path / "own.pt"
    )
    expected = {"a.linear.weight": both[:2].flip(1), "b.linear.weight": both[2:], "head.linear.weight": rows}
    found = wxspec.import_weights(spec, tmp_path / "own.pt", out=tmp_path / "run").weights()
    torch.testing.assert_close(found, expected)
