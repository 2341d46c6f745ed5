import numpy as np
import pytest
import torch

import wxspec
from tests.helpers import model_from
from wxspec.blocks.block import Context
from wxspec.blocks.field import Field
from wxspec.blocks.physics.advection import Advect
from wxspec.blocks.physics.derivatives import Gradient
from wxspec.sphere.domain import EARTH_RADIUS
from wxspec.sphere.latlon import LatLonGrid

GLOBE = LatLonGrid.regular(64, 128)
WITH_POLES = LatLonGrid.regular(73, 144, "both")
REGION = LatLonGrid.from_coordinates(np.arange(70, 40, -1), np.arange(-10, 30))
LEVELS = (200, 500, 700, 1000)
COLUMN = tuple(f"temperature@{level}" for level in LEVELS)


def tensor(*channels):
    return torch.tensor(np.stack(channels, -1), dtype=torch.float32)[None, None, None]


def advect(grid, names=("2m_temperature",), **options):
    x = Field(grid, len(names), names=names)
    return Advect(Advect.Options(**options), x, Field(grid, 2 * len(names)), Context(None, None, None))


def solid_body_wind(grid, tilt, speed):
    """Williamson et al. (1992), test case 1."""
    lat, lon = np.deg2rad(grid.coordinates)
    east = np.cos(lat) * np.cos(tilt) + np.sin(lat) * np.cos(lon) * np.sin(tilt)
    return tensor(speed * east, -speed * np.sin(lon) * np.sin(tilt))


def hill(grid, centre):
    return tensor(np.exp(4 * (grid.unit_vectors @ centre - 1)))


@pytest.mark.parametrize("grid", [GLOBE, WITH_POLES, REGION], ids=str)
def test_the_gradient_of_a_known_field(grid):
    lat, lon = np.deg2rad(grid.coordinates)
    gradient = Gradient(Gradient.Options(), Field(grid, 1, names=("2m_temperature",)))
    result = gradient(tensor(np.cos(lat) * np.sin(lon))) * EARTH_RADIUS / gradient.unit
    expected = tensor(np.cos(lon) * (np.abs(lat) < 1.57), -np.sin(lat) * np.sin(lon), 0 * lat)
    torch.testing.assert_close(result, expected, atol=0.012, rtol=0)


@pytest.mark.parametrize(
    ("grid", "tilt", "speed", "options"),
    [
        (GLOBE, 0, 10, {"courant": "unlimited"}),
        (GLOBE, 0, 10, {}),
        (GLOBE, 0, 240, {"scheme": "semi-lagrangian"}),
        (GLOBE, np.pi / 2, 80, {"scheme": "semi-lagrangian"}),
        (WITH_POLES, np.pi / 2, 80, {"scheme": "semi-lagrangian"}),
    ],
)
def test_solid_body_rotation_moves_a_hill_across_longitude_zero_or_the_pole(grid, tilt, speed, options):
    hours = 1920 // speed
    angle = speed * hours * 3600 / EARTH_RADIUS
    axis = np.array([-np.sin(tilt), 0, np.cos(tilt)])
    middle = np.array([np.cos(tilt), 0, np.sin(tilt)])
    start, end = (
        middle * np.cos(turn) + np.cross(axis, middle) * np.sin(turn) for turn in (-angle / 2, angle / 2)
    )
    block, wind, x = advect(grid, **options), solid_body_wind(grid, tilt, speed), hill(grid, start)
    for _ in range(hours):
        x = x + block(x, wind)
    assert (x - hill(grid, end)).abs().max() < 0.04
    assert (hill(grid, start) - hill(grid, end)).abs().max() > 0.8


@pytest.mark.parametrize("scheme", ["centred", "semi-lagrangian"])
@pytest.mark.parametrize("grid", [WITH_POLES, REGION], ids=str)
def test_still_air_changes_nothing_and_has_finite_gradients(grid, scheme):
    x, motion = hill(grid, np.array([0.6, 0, 0.8])), torch.zeros(1, 1, 1, grid.size, 2, requires_grad=True)
    rate = advect(grid, scheme=scheme)(x, motion)
    rate.sum().backward()
    assert rate.abs().max() < 1e-5
    assert motion.grad.isfinite().all()
    assert motion.grad.abs().max() > 0


def test_omega_integrates_a_known_divergence_from_the_top():
    lat, lon = np.deg2rad(GLOBE.coordinates)
    # The gradient of a harmonic of degree 1, growing in proportion to pressure.
    east, north = -np.sin(lon), -np.sin(lat) * np.cos(lon)
    divergence = -2 * np.cos(lat) * np.cos(lon) / EARTH_RADIUS
    names = ("2m_temperature", *COLUMN)
    motion = [
        tensor(*(way * level / 100 for level in (1000, *LEVELS))).unflatten(-2, GLOBE.shape)
        for way in (east, north)
    ]
    omega = advect(GLOBE, names).omega(*motion)
    expected = tensor(0 * lat, *(-divergence * (level**2 - LEVELS[0] ** 2) / 200 for level in LEVELS))
    inner = (..., slice(4, -4), slice(None), slice(None))
    torch.testing.assert_close(omega[inner], expected.unflatten(-2, GLOBE.shape)[inner], atol=1.5e-5, rtol=0)
    assert omega.abs().max() > 1e-3


def test_sinking_air_brings_down_the_values_from_above():
    lat, _ = np.deg2rad(GLOBE.coordinates)
    x = tensor(*(0 * lat + level / 1000 for level in LEVELS))
    motion = tensor(*[0 * lat] * 4, *[np.cos(lat)] * 4)
    rate = advect(GLOBE, COLUMN, courant="unlimited")(x, motion)
    omega = tensor(*(2 * np.sin(lat) / EARTH_RADIUS * (level - LEVELS[0]) for level in LEVELS))
    torch.testing.assert_close(rate[..., 128:-128, :], -3.6 * omega[..., 128:-128, :], atol=1e-5, rtol=0.01)
    upwind = advect(GLOBE, COLUMN, scheme="semi-lagrangian")(x, motion)
    torch.testing.assert_close(upwind[..., :-1], rate[..., :-1], atol=1e-5, rtol=0.01)
    assert not advect(GLOBE, COLUMN, vertical=False)(x, motion).any()


def test_each_channel_gets_the_wind_of_its_own_level_or_none():
    model = model_from("model: {nodes: {wind: {block: wind}}, outputs: state}")
    state = model.example_batch().state.unsqueeze(2)
    motion = dict(zip(model.wind.output.names, model.wind(state).unbind(-1), strict=True))
    channels = dict(zip(model.signature.state, state.unbind(-1), strict=True))
    assert motion["east:temperature@850"].equal(channels["u_component_of_wind@850"])
    assert motion["north:u_component_of_wind@500"].equal(channels["v_component_of_wind@500"])
    assert not motion["east:2m_temperature"].any()


@pytest.mark.parametrize(
    ("pattern", "level"),
    [("era5/era5_tl31_19590102T00.nc", 250), ("ncep/*.nc", 250), ("era5/*_pressure_levels.nc", 700)],
)
def test_a_day_on_real_winds_stays_bounded_unless_the_scheme_is_plain(real_data, pattern, level):
    data = wxspec.open_data(str(real_data / pattern)).isel(time=0).sortby("latitude", ascending=False)
    data = data.sel(level=[p for p in data.level.values if level <= p <= 850])
    grid = LatLonGrid.from_coordinates(data.latitude.values, data.longitude.values)
    values = {
        name: data[name].transpose("level", "latitude", "longitude").values.reshape(-1, grid.size)
        for name in ("temperature", "u_component_of_wind", "v_component_of_wind")
    }
    names = tuple(f"temperature@{p:g}" for p in data.level.values)
    wind = tensor(*values["u_component_of_wind"], *values["v_component_of_wind"])
    start = tensor(*((field - field.mean()) / field.std() for field in values["temperature"]))

    def largest_after_a_day(**options):
        block = advect(grid, names, **options)
        x = start
        for _ in range(24):
            x = x + block(x, wind)
        return x.abs().max()

    assert largest_after_a_day(scheme="semi-lagrangian") <= start.abs().max() + 1e-3
    assert largest_after_a_day() < 100
    assert not largest_after_a_day(courant="unlimited") < 100
