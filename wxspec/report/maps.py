"""Maps of forecasts and of a model's inner features."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure

from wxspec.report.raster import Raster
from wxspec.report.style import plain_numbers
from wxspec.scoring.labels import units_label
from wxspec.sphere.domain import Floats, Grid

_COLOURS_BY_UNITS = {"K": "RdYlBu_r", "kg kg**-1": "YlGnBu", "(0 - 1)": "YlGnBu", "mm day**-1": "YlGnBu"}
_WIDTH_INCHES = 12.0


def colour_scale(values: Floats, units: str = "") -> tuple[str, float, float]:
    """A colour map and its limits. Fields of both signs, such as winds, get one that is centred on zero."""
    finite = values[np.isfinite(values)]
    low, high = np.percentile(finite, [0.5, 99.5]) if finite.size else (0.0, 0.0)
    if low == high:
        return "viridis", low - 1, high + 1
    if min(-low, high) > 0.1 * max(-low, high):
        return "PuOr_r", -max(-low, high), max(-low, high)
    return _COLOURS_BY_UNITS.get(units, "viridis"), low, high


def forecast_maps(
    raster: Raster, label: str, units: str, start: str, fields: Mapping[float, tuple[Floats, Floats]]
) -> Iterator[tuple[float, Figure]]:
    """From truth and forecast by lead, one figure redrawn for each lead. Only the error's scale changes."""
    height = 3.6 * raster.height_over_width + 1.45
    figure = Figure((_WIDTH_INCHES, height))
    colours, low, high = colour_scale(np.array([truth for truth, _ in fields.values()]), units)
    scales = {"truth": (colours, low, high), "forecast": (colours, low, high)}
    images = []
    for column, (name, scale) in enumerate((scales | {"forecast − truth": ("RdBu_r", -1, 1)}).items()):
        labels = 0 if raster.is_globe else 0.022  # room for a region's degrees, on either side
        box = 0.036 + labels + column * 0.328, 0.85 / height, 0.3 - 1.7 * labels, 1 - 1.45 / height
        axes = figure.add_axes(box)
        axes.set_title(name)
        images.append(raster.draw(axes, scale[0]))
        images[-1].set_clim(*scale[1:])
    for image, left, width in ((images[0], 0.2, 0.3), (images[2], 0.72, 0.24)):
        _colour_bar(figure, image, (left, 0.42 / height, width, 0.1 / height), units_label(units))
    title = figure.suptitle("", y=1 - 0.08 / height, size=11)
    for lead, (truth, forecast) in fields.items():
        title.set_text(f"{label}, {lead:g} h from {start}")
        for image, values in zip(images, (truth, forecast, forecast - truth), strict=True):
            image.set_data(raster.image(values))
        reach = colour_scale(np.abs(forecast - truth))[2]
        images[2].set_clim(-reach, reach)
        yield lead, figure


def change_maps(
    raster: Raster, name: str, units: str, changes: Mapping[str, Mapping[str, Floats]]
) -> Iterator[Figure]:
    """A figure for each title, on one colour scale: each source's change, and its error from any `truth`."""
    _, _, reach = colour_scale(np.abs([values for maps in changes.values() for values in maps.values()]))
    colours, cell = "BrBG" if "mm" in units else "RdBu_r", 3.6 * raster.height_over_width + 0.45
    labels = 0 if raster.is_globe else 0.45
    for title, maps in changes.items():
        rows = [(maps, reach)]
        if "truth" in maps:
            errors = {f"{key} − truth": part - maps["truth"] for key, part in maps.items() if key != "truth"}
            rows.append((errors, colour_scale(np.abs(list(errors.values())))[2]))
        width, height = 3.66 * len(maps) + 1.1, len(rows) * cell + 0.5
        figure = Figure((width, height))
        figure.suptitle(f"Change of {name} in {title}", y=1 - 0.08 / height, size=11)
        for row, (panels, limit) in enumerate(rows):
            bottom, tall = ((len(rows) - 1 - row) * cell + 0.15) / height, (cell - 0.5) / height
            for column, (label, values) in enumerate(panels.items(), start=len(maps) - len(panels)):
                axes = figure.add_axes(
                    (
                        (0.2 + labels + 3.66 * column) / width,
                        bottom + labels / 3 / height,
                        (3.5 - labels) / width,
                        tall - labels / 3 / height,
                    )
                )
                axes.set_title(label)
                image = raster.draw(axes, colours)
                image.set_data(raster.image(values))
                image.set_clim(-limit, limit)
            box = figure.add_axes((1 - 0.85 / width, bottom, 0.1 / width, tall))
            figure.colorbar(image, box, extend="both", label=units).ax.tick_params(labelsize=7.5)
        yield figure


def feature_maps(raster: Raster, grid: Grid, features: Floats, names: Sequence[str], title: str) -> Figure:
    """One small map for each column of `features` (space, channel), which lie on `grid`."""
    columns = min(4, len(names))
    rows, cell = math.ceil(len(names) / columns), 2.6 * raster.height_over_width + 0.85
    width, height = 3.0 * max(columns, 2), rows * cell + 0.45
    figure = Figure((width, height))
    figure.suptitle(title, y=1 - 0.08 / height, size=11)
    for index, (name, values) in enumerate(zip(names, features.T, strict=True)):
        left, bottom = 3.0 * (index % columns) + 0.55, (rows - 1 - index // columns) * cell + 0.1
        axes = figure.add_axes((left / width, (bottom + 0.55) / height, 2.25 / width, (cell - 0.85) / height))
        axes.set_title(name, size=8.5)
        colours, low, high = colour_scale(values)
        image = raster.draw(axes, colours)
        image.set_data(raster.image(values, grid))
        image.set_clim(low, high)
        _colour_bar(
            figure, image, ((left + 0.05) / width, (bottom + 0.22) / height, 2.15 / width, 0.07 / height)
        )
    return figure


def _colour_bar(
    figure: Figure, image: ScalarMappable, box: tuple[float, float, float, float], label: str = ""
) -> None:
    bar = figure.colorbar(image, figure.add_axes(box), orientation="horizontal", extend="both")
    bar.set_label(label, labelpad=1)
    bar.ax.tick_params(labelsize=7.5)
    plain_numbers(axis := bar.ax.xaxis)
    # When its limits change, a bar puts its own back on the axis.
    bar.locator, bar.formatter = axis.get_major_locator(), axis.get_major_formatter()
