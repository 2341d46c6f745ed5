import numpy as np
import pytest
from matplotlib.figure import Figure

from tests.forecasts import store_of
from wxspec.errors import UserError
from wxspec.inference.features import node_features
from wxspec.report.maps import colour_scale, forecast_maps
from wxspec.report.raster import Raster
from wxspec.scoring.example import correlation, nearest_point
from wxspec.spec.frame import Window
from wxspec.sphere.gaussian import ReducedGaussianGrid
from wxspec.sphere.healpix import HealpixGrid
from wxspec.sphere.latlon import LatLonGrid

REGION = LatLonGrid.from_coordinates(np.arange(58, 49, -1), np.arange(-10, 3))


@pytest.mark.parametrize(
    "grid", [LatLonGrid.regular(36, 72), HealpixGrid(16), ReducedGaussianGrid.octahedral(18)], ids=str
)
def test_a_global_map_keeps_areas_and_has_north_up_and_east_right(grid):
    latitude, longitude = grid.coordinates
    raster = Raster(grid)
    assert np.nanmean(raster.image(1.0 * (latitude > 30))) == pytest.approx(0.25, abs=0.015)
    rows, columns = np.nonzero(raster.image(1.0 * ((latitude > 10) & (abs(longitude - 90) < 60))) == 1)
    height, width = raster.image(latitude).shape
    assert rows.min() > height / 2
    assert columns.min() >= width / 2


def test_a_regions_coast_lies_where_its_land_mask_crosses_a_half():
    axes = Figure().add_subplot()
    Raster(REGION, 1.0 * (REGION.coordinates[1] > -4)).draw(axes, "viridis")
    (coast,) = axes.collections[0].get_segments()
    np.testing.assert_allclose(coast[:, 0], -3.5, atol=0.01)
    assert axes.get_xlim() == (-10.5, 2.5)


def test_only_fields_of_both_signs_get_colours_centred_on_zero():
    assert colour_scale(np.linspace(-10, 20, 201)) == ("PuOr_r", pytest.approx(-19.85), pytest.approx(19.85))
    assert colour_scale(np.linspace(250, 300, 201), "K")[:2] == ("RdYlBu_r", pytest.approx(250.25))


def test_levels_correlate_by_the_cosine_of_their_shift():
    grid = LatLonGrid.regular(4, 16)
    waves = 7 + np.cos(np.deg2rad(grid.coordinates[1][:, None] - [0, 60, 180]))
    np.testing.assert_allclose(correlation(waves, grid.area_weights)[0], [1, 0.5, -1])


def test_a_point_is_found_across_the_meridian_and_refused_outside():
    assert [axis[nearest_point(REGION, (51.4, 359.8))] for axis in REGION.coordinates] == [51, 0]
    with pytest.raises(UserError, match="outside"):
        nearest_point(REGION, (40, 0))


def test_feature_maps_are_a_nodes_own_values(small_run):
    batch, statistics = store_of(small_run).batch([5], Window((-6, 0), (6,))), small_run.statistics
    features = node_features(small_run.model(), batch, "fold")
    standardised = (batch.state[0].numpy() - statistics.mean[:3]) / statistics.deviation[:3]
    np.testing.assert_allclose(np.sort(features.values), np.sort(np.hstack(standardised)), atol=1e-4)


def test_the_numbers_of_a_colour_bar_stay_apart_when_its_scale_changes():
    truth = np.linspace(0, 0.01, REGION.size)
    fields = {6.0: (truth, 1.016 * truth), 12.0: (truth, 1.07 * truth)}
    for _, figure in forecast_maps(Raster(REGION), "q", "kg kg**-1", "2020-01-01", fields):
        figure.draw_without_rendering()
        boxes = [each.get_window_extent() for each in figure.axes[-1].get_xticklabels()]
        assert len(boxes) >= 3 and all(box.count_overlaps(boxes) == 1 for box in boxes)
