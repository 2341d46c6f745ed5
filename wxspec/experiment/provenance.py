"""What a run notes about the machine and the software each time that it starts."""

import platform
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import torch

from wxspec import __version__
from wxspec.train.logs.meter import Peak
from wxspec.train.trainer import Trainer


def describe_start(trainer: Trainer, step: int, peak: Peak) -> dict[str, Any]:
    ranks = trainer.ranks
    versions = {"wxspec": __version__, "python": platform.python_version(), "torch": torch.__version__}
    versions |= {name: version(name) for name in ("numpy", "safetensors")}
    if torch.version.cuda:
        versions["cuda"] = torch.version.cuda
    return {
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "step": step,
        "device": device_name(ranks.device),
        "ranks": ranks.size,
        "parallel": trainer.section.parallel if ranks.joined else None,
        "space": ranks.group.count,
        "threads": torch.get_num_threads(),
        "precision": trainer.precision.name,
        **trainer.form,
        "peak_flops_per_second": peak.flops_per_second,
        "peak_source": peak.source,
        "versions": versions,
    }


def last_start_on(device: torch.device, starts: list[dict[str, Any]]) -> dict[str, Any]:
    """The last start with such a device and this torch, whose choices still hold. Empty if there is none."""
    here = device_name(device), torch.__version__
    return next(
        (each for each in reversed(starts) if (each["device"], each["versions"]["torch"]) == here), {}
    )


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
