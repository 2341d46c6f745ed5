"""What `count` finds of a model and its training, and how that is shown."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from wxspec.amounts import in_hours, with_prefix
from wxspec.compiler.cost.count import ModelCount
from wxspec.experiment.length import model_calls
from wxspec.result import Part, Table, data_frame, html
from wxspec.spec.spec import Spec
from wxspec.train.cards import KNOWN_ERROR

if TYPE_CHECKING:
    import pandas as pd

_MOST_LISTED = 8
_SIMULATED = "What the spec leaves to the data is as in the simulated data. Give --data for your own."


@dataclass(frozen=True)
class Count(ModelCount):
    memory_bytes: int
    """An estimate for a training step on the CPU in float32, on `memory_samples` samples at once."""
    memory_samples: int
    simulated: bool = field(default=False, kw_only=True)
    """Whether what the spec leaves to the data is as in the simulated data."""

    def to_pandas(self) -> "pd.DataFrame":
        """A row for each node."""
        return data_frame(map(vars, self.nodes))

    def _repr_html_(self) -> str:
        return html(self._parts(1))

    def _parts(self, depth: int) -> list[Part]:
        nodes, stage = [["Node", "Block", "Output", "Parameters", "FLOPs", "Share"]], None
        for node in self.nodes:
            *holders, name = node.name.split(".")
            if not holders and stage != (stage := node.stage):
                nodes.append([f"{stage}:", *[""] * 5])
            if len(holders) < depth:
                block = node.block if node.repeat is None else f"{node.block} ×{node.repeat}"
                flops = (
                    with_prefix(node.flops_forward),
                    f"{node.flops_forward / (self.flops_forward or 1):.1%}",
                )
                numbers = f"{node.params:,}" * bool(node.params), *(flops if node.flops_forward else ("", ""))
                nodes.append(["  " * len(holders) + name, block, node.output, *numbers])
        by_paper = iter(
            [f"{self.params_paper:,}", "" if self.flops_paper is None else with_prefix(self.flops_paper)]
        )
        totals = [[label, value, next(by_paper, "")] for label, value in self._totals().items()]
        header = ["Total", "Counted", "By the paper's method"]
        return [Table(nodes, 3), "", Table([header, *totals], 1), "", *self._remarks(), *self._caveats()]

    def _totals(self) -> dict[str, str]:
        memory = f"{with_prefix(self.memory_bytes, 'B')} for {self.memory_samples} at once"
        return {
            "Parameters": f"{self.params:,}",
            "Forward FLOPs, one sample": with_prefix(self.flops_forward),
            "  after optimisation": with_prefix(self.flops_executed),
            **(
                {"Parameters that train": f"{self.params_trained:,}"}
                if self.params_trained != self.params
                else {}
            ),
            "Training FLOPs, one sample": with_prefix(self.flops_train),
            **(self._of_ensembles() if self.members > 1 or self.passes > 1 else {}),
            "Training memory, float32": memory,
        }

    def _of_ensembles(self) -> dict[str, str]:
        return {
            "Members in training": str(self.members),
            "  forward FLOPs that they share": with_prefix(self.flops_shared),
            "FLOPs of a training step": with_prefix(self.flops_train_step),
            "FLOPs of a member's forecast step": with_prefix(self.flops_forecast_step),
            "  passes in it": str(self.passes),
        }

    def _remarks(self) -> list[str]:
        lines = ["Rewrites:"] * bool(self.rewrites)
        for rewrite, nodes in self.rewrites.items():
            lines.append(f"  {rewrite}: {', '.join(nodes) if len(nodes) < 4 else f'{len(nodes)} nodes'}")
        return lines + [f"Skipped, as the data lacks what they read: {', '.join(self.skipped)}"] * bool(
            self.skipped
        )

    def _caveats(self) -> list[str]:
        return [_SIMULATED] * self.simulated


@dataclass(frozen=True)
class DevicePlan:
    """Estimates for training on a card."""

    device: str
    devices: int
    precision: str
    micro_batch: int
    recomputed: list[str]
    fits: bool
    device_memory_bytes: int
    step_seconds: float
    """Of one sample."""
    bytes_moved: int
    """For one sample."""
    launches: int
    """In one pass."""
    space: int = 1
    """The devices that share a sample. The bytes and launches are those of the first."""
    bytes_exchanged: int = 0
    """What it receives from the others for one sample, forward and backward."""
    unsplit: dict[str, int] = field(default_factory=dict)
    """The nodes that have all points on each, with the bytes that a call reads and returns there."""
    space_that_fits: int | None = None
    """Where no plan fits, a `train.space` with which one does."""
    gpu_hours: float | None = None
    """Of all devices for the whole training, if its length is known."""
    estimate_error: str = KNOWN_ERROR

    def lasting(self, spec: Spec, steps: int) -> "DevicePlan":
        """A rank with fewer samples than the others waits for them."""
        train = spec.train
        paid = -(-train.batch * self.space // self.devices) * self.devices / train.batch
        samples = paid * model_calls(train, steps) / train.rollout
        return replace(self, gpu_hours=samples * self.step_seconds / 3600)


@dataclass(frozen=True)
class DeviceCount(DevicePlan, Count):
    def _totals(self) -> dict[str, str]:
        exchanged = f"{with_prefix(self.bytes_exchanged, 'B')} for each device"
        return super()._totals() | {
            f"Estimates for {self.devices} × {self.device.upper()}": f"in {self.precision}",
            **({"  devices for a sample": str(self.space)} if self.space > 1 else {}),
            "  samples in a pass": str(self.micro_batch),
            "  nodes recomputed": str(len(self.recomputed)),
            "  memory of each device": with_prefix(self.device_memory_bytes, "B")
            + ", too much" * (not self.fits),
            "  step, one sample": f"{self.step_seconds:.3g} s",
            "  bytes moved, one sample": with_prefix(self.bytes_moved, "B"),
            **({"  bytes exchanged, one sample": exchanged} if self.space > 1 else {}),
            "  launches in a pass": f"{self.launches:,}",
            "  GPU-hours of the training": "unknown" if self.gpu_hours is None else in_hours(self.gpu_hours),
        }

    def _remarks(self) -> list[str]:
        recomputed = f"Recomputed on the {self.device.upper()}: {', '.join(self.recomputed)}"
        lines = super()._remarks() + [recomputed] * bool(self.recomputed)
        if self.unsplit:
            lines.append("Not split, with the bytes that each device then reads and returns in a call:")
            largest = sorted(self.unsplit, key=self.unsplit.__getitem__, reverse=True)
            lines += [f"  {path}: {with_prefix(self.unsplit[path], 'B')}" for path in largest[:_MOST_LISTED]]
            lines += [f"  and {len(largest) - _MOST_LISTED} smaller ones"] * (len(largest) > _MOST_LISTED)
        return lines

    def _caveats(self) -> list[str]:
        lines = [f"The estimates come from a traced step. {self.estimate_error}"]
        if self.gpu_hours is None:
            lines.append(
                "For GPU-hours, give --data or set train.steps: the length of an epoch is not known."
            )
        if not self.fits:
            lines.append(
                "Where memory is too much, no plan fits: the leanest is shown, and `run` would refuse."
            )
        if space := self.space_that_fits:
            lines.append(f"It fits with each sample on {space}: --devices {space} --set train.space={space}")
        return lines + super()._caveats()


def side_by_side(counts: dict[str, Count], depth: int) -> list[Part]:
    """With a row for each node that has weights or FLOPs in any of the models."""

    def table(title: str, columns: list[dict[str, str]]) -> Table:
        labels = dict.fromkeys(label for column in columns for label in column)
        return Table(
            [["", *counts], *([n, *(each.get(n, "") for each in columns)] for n in labels)], 1, title
        )

    nodes = [
        {
            node.name: f"{node.params:,}  {with_prefix(node.flops_forward):>6}"
            for node in count.nodes
            if node.name.count(".") < depth and (node.params or node.flops_forward)
        }
        for count in counts.values()
    ]
    totals = table("Totals", [count._totals() for count in counts.values()])
    caveats = dict.fromkeys(line for count in counts.values() for line in count._caveats())
    return [totals, *caveats, "", table("Parameters and FLOPs by node", nodes), ""]
