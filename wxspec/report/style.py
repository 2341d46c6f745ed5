"""What all figures share. Nothing here touches pyplot or the caller's matplotlib settings."""

import io
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import matplotlib.style
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

# Okabe and Ito's palette, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7b3294", "#8c510a")
_MARKERS = "os^Dv"
REFERENCE_LINES: dict[str, dict[str, Any]] = {
    "truth": {"color": "black"},
    "persistence": {"color": "#555555", "linestyle": "--"},
    "climatology": {"color": "#999999", "linestyle": ":"},
    "interpolation": {"color": "#b08968", "linestyle": "-."},
    "a constant probability": {"color": "#999999", "linestyle": ":"},
}
_SETTINGS = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.titley": 1.02,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-6, 7),
    "legend.frameon": False,
    "lines.markersize": 3.5,
    "text.parse_math": False,  # Users' names may hold dollar signs.
    "svg.fonttype": "none",
    "svg.hashsalt": "wxspec",
}
_DPI, _QUALITY = 110, 60
_PANEL_INCHES = (3.9, 2.75)


@dataclass(frozen=True)
class Picture:
    content: bytes
    kind: Literal["svg", "png"]
    preview: bytes | None = None
    """A smaller WebP, which a page holds in its place."""


@contextmanager
def drawing() -> Iterator[None]:
    """Figures are made and rendered inside this."""
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def render(figure: Figure, kind: Literal["svg", "png"] = "svg", simulated: bool = False) -> Picture:
    """A figure of simulated data says so itself, since its file may travel without the report."""
    if simulated:
        mark = figure.text(0.997, 0.004, "simulated data", ha="right", va="bottom", color="#b00020", size=8)
    picture = _as_svg(figure) if kind == "svg" else _as_pixels(figure)
    if simulated:
        mark.remove()
    return picture


def _as_svg(figure: Figure) -> Picture:
    figure.savefig(buffer := io.BytesIO(), format="svg", dpi=_DPI, metadata={"Date": None})
    return Picture(buffer.getvalue(), "svg")


def _as_pixels(figure: Figure) -> Picture:
    figure.set_dpi(_DPI)
    (canvas := FigureCanvasAgg(figure)).draw()
    image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    exact, small = io.BytesIO(), io.BytesIO()
    image.save(exact, "png", compress_level=3, dpi=(_DPI, _DPI))
    image.save(small, "webp", quality=_QUALITY, method=2)
    return Picture(exact.getvalue(), "png", small.getvalue())


def panels(
    count: int, columns: int = 3, inches: tuple[float, float] = _PANEL_INCHES
) -> tuple[Figure, list[Axes]]:
    """Axes in rows, with room for a legend on top. Fixed margins cost a third of a layout engine's time."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    width, height = columns * inches[0], rows * inches[1] + 0.5
    figure = Figure((width, height))
    cells = [divmod(index, columns) for index in range(count)]
    boxes = [
        (column * inches[0] + 0.9, (rows - 1 - row) * inches[1] + 0.6, inches[0] - 1.05, inches[1] - 0.95)
        for row, column in cells
    ]
    return figure, [figure.add_axes((x / width, y / height, w / width, h / height)) for x, y, w, h in boxes]


def legend(figure: Figure, axes: Axes) -> None:
    """One legend above all panels. Labels are passed by hand, as matplotlib hides those that start with _."""
    lines = [line for line in axes.lines if line.get_gid() == "named"]
    longest = max(len(str(line.get_label())) for line in lines)
    columns = max(1, int(figure.get_figwidth() / (0.6 + 0.07 * longest)))
    rows = math.ceil(len(lines) / columns)
    if rows > 2:
        height = figure.get_figheight()
        figure.set_figheight(height + 0.2 * (rows - 2))
        shrink = height / figure.get_figheight()
        for each in figure.axes:
            x, y, w, h = each.get_position().bounds
            each.set_position((x, y * shrink, w, h * shrink))
    figure.legend(lines, [str(line.get_label()) for line in lines], loc="upper center", ncols=columns)
    for line in (line for each in figure.axes for line in each.lines):
        line.set_gid(None)


def line_style(name: str, index: int) -> dict[str, Any]:
    """The same look for the same line in every figure. `legend` lists the lines drawn with it."""
    own = {"color": _COLOURS[index % len(_COLOURS)], "marker": _MARKERS[index % len(_MARKERS)]}
    return {"label": name, "gid": "named", **REFERENCE_LINES.get(name, own)}


def plain_numbers(axis: Axis) -> None:
    """Ticks such as 2e-05 that stand alone, also on a log scale."""
    axis.set_major_formatter(
        ticker.FuncFormatter(lambda value, _: ticker.Formatter.fix_minus(f"{value:.6g}"))
    )
    if axis.get_scale() == "log":
        low, high = axis.get_view_interval()
        decades = math.log10(high / low)
        axis.set_major_locator(ticker.LogLocator(subs=(1,) if decades > 2 else (1, 2, 5), numticks=7))
        if decades < 1:
            axis.set_major_locator(ticker.MaxNLocator(5))
        axis.set_minor_locator(ticker.NullLocator())
    else:
        axis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))


def hour_ticks(axes: Axes, hours: list[float]) -> None:
    axes.set_xlabel("lead time (h)")
    if len(hours) <= 9:
        axes.set_xticks(hours, [f"{hour:g}" for hour in hours])
    else:
        axes.xaxis.set_major_locator(ticker.MaxNLocator(7, steps=[1, 1.2, 2.4, 3, 4.8, 6, 10]))
