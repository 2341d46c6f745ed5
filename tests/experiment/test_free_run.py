"""Free runs of a linear model whose course is known, against xarray on the whole forecast."""

import json
import shutil
from contextlib import nullcontext
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch
import xarray as xr

import wxspec
from tests.forecasts import store_of, untrained_run, weather
from tests.helpers import command, write
from tests.runs import run_here
from wxspec.errors import UserError
from wxspec.scoring.free_run import climate
from wxspec.scoring.free_run.averages import Averages
from wxspec.scoring.free_run.climate import Climate
from wxspec.scoring.free_run.summary import summary
from wxspec.scoring.free_run.watch import Watch
from wxspec.sphere.healpix import HealpixGrid
from wxspec.sphere.sunlight import cos_zenith
from wxspec.sphere.unstructured import UnstructuredGrid

SPEC = """\
data:
  split: {train: [2020-01-01, 2020-02-20], validation: [2020-02-21, 2020-02-25], test: [2020-02-26, 2020-03]}
task: {history: 1, predict: change}
model: {nodes: {fold: {block: fold, from: state}, head: {block: linear, like: target}}}
train: {steps: 1}
evaluate: {leads: [6h]}
"""
T, START, LEAD = "2m_temperature", "2020-01-25T00:00", "prediction_timedelta"


def seasons():
    """February is warmer than January, and more so in the north."""
    data = weather(steps=240)
    data[T] += ((data.time.dt.month == 2) * (2 + data.latitude / 90)).astype("f4")
    return data


def area_mean(field):
    return field.weighted(np.cos(np.deg2rad(field.latitude))).mean(["latitude", "longitude"])


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("free")
    seasons().to_netcdf(folder / "data.nc")
    return run_here(write(folder / "linear.yaml", SPEC), folder / "run", data=folder / "data.nc")


@pytest.fixture
def undrawn():
    with mock.patch("wxspec.report.free_run.add_free_run"), mock.patch("wxspec.report.raster.Raster"):
        yield


def steered(folder, warming=0.0, growth=0.0):
    """Each step adds `warming` to the temperature, and `growth` times its departure from the mean."""
    run = wxspec.load_run(folder, "cpu")
    weight, bias = (each.data.zero_() for each in run.model().parameters())
    bias[0] = warming / run.statistics.change_deviation[0]
    weight[0, 0] = growth * run.statistics.deviation[0] / run.statistics.change_deviation[0]
    return run


def test_the_numbers_are_those_of_the_whole_forecast_and_of_the_training_months(trained, tmp_path, undrawn):
    run, asked = steered(trained, 0.02, 0.002), {"start": [START, "2020-01-27"], "lead": "20d", "members": 2}
    found = run.forecast(**asked, report=tmp_path / "r.html").sel(channel=T, shown=T)
    whole = run.forecast(**asked)[T].astype(float)
    months = seasons()[T].sel(time=slice(None, "2020-02-20")).astype(float).groupby("time.month").mean()
    usual = months.sel(month=(whole.time + whole[LEAD]).dt.month)
    for source, fields in (("run", whole), ("climatology", usual)):
        ours, others = found.sel(source=source), set(fields.dims) - {"latitude", "longitude"}
        np.testing.assert_allclose(ours.area_mean, area_mean(fields).mean(others - {LEAD}), atol=1e-4)
        np.testing.assert_allclose(ours.time_mean, fields.mean(others).values.ravel(), atol=1e-3)
        np.testing.assert_allclose(ours.zonal_mean, fields.mean([*others, "longitude"])[::-1], atol=1e-4)
    np.testing.assert_allclose(found.highest_area_mean, area_mean(whole).max(["time", "number"]), atol=1e-4)
    late = whole.isel({LEAD: slice(27, None)})
    power = 2 * np.abs(np.fft.rfft(late, norm="forward")) ** 2
    rows = np.cos(np.deg2rad(whole.latitude.values))
    energy = (rows**2 / rows.sum() * 2 * np.pi * 6_367_500) @ power.mean((0, 1, 2))
    assert (found.first_lead_hours[-1], found.last_lead_hours[-1]) == (28 * 6, 480)
    np.testing.assert_allclose(found.spectrum[-1, 1:], energy[1:], rtol=1e-5)
    arrays = json.loads((tmp_path / "r.json").read_text())["arrays"]
    assert arrays["drift"]["values"][0] == pytest.approx(found.drift.item())


def test_a_sample_of_the_training_times_leaves_no_error_in_the_mean_of_all_months(trained, monkeypatch):
    monkeypatch.setattr(climate, "_MOST_TIMES", 20)
    kept = climate.measure(store_of(trained), [T])
    sampled = Climate(trained.signature, [T], trained.statistics, trained.training_mean, kept)
    assert kept["times"].sum() == 20
    shares = np.append(kept["times"] / 20, np.zeros(10))
    np.testing.assert_allclose(sampled.maps(shares), trained.training_mean[:, :1], atol=1e-3)


@pytest.mark.parametrize("name", [None, "f.nc", "f.zarr"])
def test_a_drift_is_warned_of_in_any_forecast(trained, tmp_path, capsys, name):
    out = name and tmp_path / name
    assert "warnings" not in steered(trained).forecast(start=START, lead="2d", out=None).attrs
    with steered(trained, 0.5).forecast(start=START, lead="2d", out=out) as made:
        first, last = area_mean(made[T]).values[0, [0, -1]]
        assert f"{T} drifted from {first:.1f} K to {last:.1f} K in 48 h" in made.warnings
        assert (made.drifting_channels, "blow_up_channel" in made.attrs) == (T, False)
    assert capsys.readouterr().err == f"warning: {made.warnings}\n"


def test_a_blow_up_is_dated_and_ends_the_sums_but_not_the_file(trained, tmp_path, capsys, undrawn):
    run, asked = steered(trained, growth=0.5), {"start": START, "lead": "60d"}
    made = run.forecast(**asked, out=tmp_path / "f.nc", report=tmp_path / "with.html").load()
    is_out = (made[T] > 345 + 3 * run.statistics.deviation[0]).any(["latitude", "longitude"]).values[0]
    assert (made.blow_up_channel, made.blow_up_lead_hours) == (T, 6 * (1 + is_out.argmax()))
    assert made[T].isel({LEAD: -1}).isnull().all() and capsys.readouterr().err.count("blew up") == 1
    with run.model().head.register_forward_hook(step := mock.Mock(return_value=None)):
        alone = run.forecast(**asked, report=tmp_path / "alone.html")
    assert step.call_count == 32 and alone.sizes["lead_hours"] == is_out.argmax()
    assert (tmp_path / "with.json").read_text() == (tmp_path / "alone.json").read_text()


class Scripted:
    """Two members that keep the training mean, but for what `change` does to a step."""

    members, origin, leads = 2, None, (6.0, 12.0, 18.0, 24.0)

    def __init__(self, run, change):
        self.channels, self.usual, self.change = run.signature.state, run.training_mean, change

    def steps(self, starts):
        for hour in self.leads:
            self.change(hour, fields := torch.tensor(self.usual).repeat(2, len(starts), 1, 1))
            yield hour, fields


def watched(run, change, masked=()):
    forecast, signature = Scripted(run, change), replace(run.signature, masked=masked)
    usual = Climate(signature, forecast.channels, run.statistics, run.training_mean, run.climate)
    watch = Watch(forecast, forecast.leads, usual, run.units, torch.device("cpu"), summing=True)
    assert len(list(watch.steps(np.array([0.0, 24.0])))) == 4
    return watch, summary(watch, {})


@pytest.mark.parametrize(
    ("place", "value", "masked", "limit"),
    [
        ((3, 0), np.nan, (), "not_finite"),
        ((3, 0), np.inf, (T,), "not_finite"),
        ((slice(None), 0), np.nan, (T,), "not_finite"),
        ((3, 1), np.nan, (T,), "not_finite"),
        ((3, 0), 120, (), "physical"),
        ((slice(None), 2), 9e4, (), "statistical"),
    ],
)
def test_one_trajectory_that_blows_up_is_named_and_left_out(trained, place, value, masked, limit):
    def change(hour, fields):
        if hour == 18:
            fields[1, 0][place] = value

    watch, found = watched(trained, change, masked)
    (only,) = watch.blow_ups
    assert (only.channel, only.limit, only.member) == (watch.channels[place[1]], limit, 1)
    assert (only.start, only.time) == ("1970-01-01T00:00", "1970-01-01T18:00")
    assert found.states.values.tolist() == [4, 4, 3, 3] and np.isfinite(found.spectrum).all()
    np.testing.assert_allclose(found.time_mean[0, :, 0], trained.training_mean[:, 0], rtol=1e-6)


def test_masked_points_are_no_blow_up_and_stay_out_of_the_means(trained):
    def change(hour, fields):
        fields[:, :, : 16 if hour > 6 else 32, 0] = np.nan

    watch, found = watched(trained, change, (T,))
    weights, usual = trained.signature.grid.area_weights, trained.training_mean[:, 0]
    assert watch.close() == {} and np.isnan(found.time_mean[:, :16, 0]).all()
    np.testing.assert_allclose(found.time_mean[0, 16:, 0], usual[16:], rtol=1e-6)
    expected = [np.average(usual[first:], weights=weights[first:]) for first in (32, 16, 16, 16)]
    np.testing.assert_allclose(found.area_mean[0, :, 0], expected, rtol=1e-6)


def test_the_series_are_binned_in_whole_days_and_see_the_steps_that_a_file_skips(trained, tmp_path, undrawn):
    run = steered(trained, 0.01)
    with mock.patch("wxspec.scoring.free_run.running_sums._MOST_BINS", 7):
        made = run.forecast(
            start=START, lead="10d", step="5d", out=tmp_path / "f.nc", report=tmp_path / "r.html"
        )
    arrays = json.loads((tmp_path / "r.json").read_text())["arrays"]
    assert made.sizes[LEAD] == 2 and arrays["lead_hours"]["values"] == list(range(27, 240, 48))
    rise = np.diff(np.array(arrays["area_mean"]["values"])[0, :, 0])
    np.testing.assert_allclose(rise, 0.08, atol=1e-3)


def test_bands_are_rings_where_a_grid_has_them():
    assert len(Averages(HealpixGrid(4)).latitude) == 15
    height, around = np.random.default_rng(0).uniform([[-1], [0]], [[1], [360]], (2, 800))
    averages = Averages(grid := UnstructuredGrid.of(np.rad2deg(np.arcsin(height)), around))
    assert len(averages.latitude) == 20
    np.testing.assert_allclose(averages.zonal(grid.coordinates[0][:, None])[:, 0], averages.latitude)


def test_the_report_needs_only_the_folder_and_names_its_reference(trained, tmp_path, capsys):
    folder = shutil.copytree(trained, tmp_path / "<run>")
    seasons().isel(time=[-1]).to_netcdf(initial := tmp_path / "initial.nc")
    flags = "--data", initial, "--lead", "2d", "--report", (page := tmp_path / "r.html"), "--json"
    status, out, _ = command(capsys, "forecast", folder, *flags)
    assert (status, json.loads(out)["numbers"]) == (0, str(tmp_path / "r.json"))
    text = page.read_text(encoding="utf-8")
    assert "each calendar month, from 204 of its times. It has none in Mar" in text
    assert "<run>" not in text and text.count("<img") == 7 and not (tmp_path / "figures").exists()
    (folder / "climate.safetensors").unlink()
    with mock.patch("wxspec.report.free_run.render"), mock.patch("wxspec.report.page.Page.figure"):
        found = wxspec.load_run(folder, "cpu").forecast(initial, lead="2d", report=page)
    assert found.reference == "training_mean" and "without seasons" in page.read_text(encoding="utf-8")
    np.testing.assert_allclose(found.time_mean[1, :, 0], trained.training_mean[:, 0])


@pytest.mark.parametrize("content", [None, b"damaged"])
def test_repeating_a_run_measures_its_climate_again(trained, tmp_path, content):
    path = shutil.copytree(trained, tmp_path / "run") / "climate.safetensors"
    path.write_bytes(content) if content else path.unlink()
    with (
        pytest.raises(UserError, match=r"climate\.safetensors is missing or dam")
        if content
        else nullcontext()
    ):
        steered(path.parent).forecast()
    run_here(trained.spec, path.parent)
    assert path.read_bytes() == trained.climate_path.read_bytes()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "nothing to write"),
        ("--report r.pdf", "End it in .html"),
        ("--report mine.html", "not the report of a free run"),
        ("--report also.html", "also.json exists"),
        ("--out f.nc --lead 110000d --step 11000d", "292 years"),
    ],
)
def test_a_mistake_is_told_before_the_first_step(trained, tmp_path, capsys, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("wxspec.inference.ensemble.rollout", None)
    monkeypatch.setattr("wxspec.inference.ensemble.rollout_window", lambda *_: None)
    write(tmp_path / "mine.html", "mine"), write(tmp_path / "also.json", "{}")
    status, _, error = command(capsys, "forecast", trained.path, *flags.split())
    assert (status, message in error, len(list(tmp_path.iterdir()))) == (2, True, 2), error


def test_sunlight_that_the_files_hold_goes_on_beyond_them_and_other_forcings_do_not(tmp_path):
    data, text = weather(), SPEC[SPEC.index("task") :].replace("from: state", "from: forcing")
    hours = (data.time - np.datetime64("1970")) / np.timedelta64(1, "h")
    data["insolation"] = xr.apply_ufunc(
        cos_zenith, *xr.broadcast(hours, data.latitude, data.longitude), 365.24219
    )
    data["insolation"].attrs = {"units": "(0 - 1)"}
    spec = write(tmp_path / "s.yaml", text)
    run = untrained_run(tmp_path / "sun", data, {"data.forcing": ["insolation"]}, spec)
    within, beyond = (run.forecast(start="2020-01-15", lead=lead) for lead in ("18h", "2d"))
    assert "warnings" not in within.attrs and "insolation is computed throughout" in beyond.warnings
    xr.testing.assert_allclose(beyond.isel({LEAD: slice(3)}), within)
    with pytest.raises(UserError, match="what wxspec would compute differs"):
        run.forecast(data.assign(insolation=data.insolation.roll(longitude=2)))
    run = untrained_run(tmp_path / "given", data.drop_vars("insolation"), {"data.forcing": [T]}, spec)
    with mock.patch.object(run.model(), "predict", None), pytest.raises(UserError) as error:
        run.forecast(start="2020-01-10", lead="30d")
    assert f"the forcing {T} is missing on 2020-01-16T00:00" in str(error.value)
