"""What is timed. Each model has a base size, and that with a batch of 4, four times the points, or bf16."""

from dataclasses import dataclass, field, replace
from typing import Any

import torch


@dataclass(frozen=True)
class Case:
    model: str
    spec: str
    settings: dict[str, Any]
    finer: dict[str, Any] = field(default_factory=dict)
    """The settings that give it four times the points."""
    peer: str | None = None
    """The package that has the original."""
    batch: int = 1
    size: str = "base"
    precision: str = "bf16" if torch.cuda.is_available() else "float32"
    is_slow: bool = False
    """If so, its other sizes always just train, with no baseline."""

    def sized(self, size: str) -> "Case":
        if size == "wide":
            return replace(self, size=size, settings=WIDE.get(self.model, self.settings | self.finer))
        if size == "bf16":
            return replace(self, size=size, precision=size)
        if size == "larger":
            return replace(self, size=size, settings=self.settings | self.finer)
        return replace(self, size=size, batch=self.batch * (4 if size == "batch" else 1))


def grid(rows: int, columns: int) -> dict[str, Any]:
    return {"data.grid": {"latlon": [rows, columns]}}


SIZES = ("base", "batch", "larger", "bf16")
WIDE = {
    "aurora": {"width": 384, "depth": [3, 5, 4]} | grid(360, 720),
    "graphcast": grid(361, 720),
    "aifs": grid(361, 720),
    "pangu": {"drop_path": 0} | grid(361, 720),
    "sfno": {"degrees": 120} | grid(361, 720),
}
"""For a GPU: the papers' widths and depths at 0.5°, where the originals too fit 80 GB without recomputing."""
_CASES = [
    Case(
        "aurora",
        "aurora_official",
        {"width": 64, "depth": [3, 5, 4]} | grid(96, 192),
        grid(192, 384),
        "microsoft-aurora",
    ),
    Case(
        "graphcast",
        "graphcast_w512",
        {"width": 128, "depth": 4, "mesh_level": 4} | grid(64, 128),
        {"mesh_level": 5} | grid(128, 256),
        "nvidia-physicsnemo",
    ),
    Case(
        "aifs",
        "aifs_w512",
        {"width": 128, "depth": 4, "hidden_rows": 16, "reach": 128} | grid(64, 128),
        {"hidden_rows": 36} | grid(128, 256),
        "anemoi-models",
    ),
    Case("pangu", "pangu_w192", {"width": 96, "drop_path": 0} | grid(97, 192), grid(193, 384)),
    Case(
        "pangu_physicsnemo",
        "examples/pangu_physicsnemo",
        {"width": 96, "drop_path": 0} | grid(97, 192),
        grid(193, 384),
        "nvidia-physicsnemo",
    ),
    Case(
        "fourcastnet",
        "fourcastnet",
        {"width": 128, "depth": 4, "patch": 2} | grid(64, 128),
        grid(128, 256),
        "nvidia-physicsnemo",
    ),
    Case(
        "sfno",
        "sfno_w384",
        {"width": 128, "depth": 4, "degrees": 21} | grid(64, 128),
        {"degrees": 42} | grid(128, 256),
        "fme",
    ),
    Case("pear", "pear_climateset", {}, {"nside": 64}, batch=12),
    Case("deepprim", "deepprim_era5", {"dropout": 0}, grid(64, 128), is_slow=True),
    Case(
        "transforms",
        "benchmarks/speed/transforms.yaml",
        grid(181, 360),
        grid(361, 720),
        "torch-harmonics",
    ),
]
CASES = {case.model: case for case in _CASES}

FULL_GRID = [
    Case("aurora", "aurora_w384", {"width": 128}, size="0.25°"),
    Case("graphcast", "graphcast_w512", {"width": 128}, size="0.25°"),
]
"""Forecasts at the papers' grid, for their memory."""
