"""A spec's model measured as it would train here: on this device, in its precision and in passes that fit."""

from dataclasses import replace

from wxspec.amounts import with_prefix
from wxspec.compiler.compile import check_structure, compile_model
from wxspec.compiler.cost.profile import profile_model
from wxspec.compiler.cost.recomputation import recompute
from wxspec.experiment.plan import size_up
from wxspec.experiment.provenance import device_name
from wxspec.experiment.request import Data, spec_on
from wxspec.kernels.allocator import keep_freed_memory
from wxspec.result import Result, Table
from wxspec.spec.load import Overrides, SpecLike
from wxspec.tasks.choice import task_of
from wxspec.train.distributed.ranks import Ranks
from wxspec.train.machine import Machine
from wxspec.train.precision import Precision


def profile(
    spec: SpecLike,
    data: Data = None,
    *,
    profile: str | None = None,
    overrides: Overrides | None = None,
    steps: int = 3,
    nesting: int = 1,
) -> Result:
    """The time and the memory of each node in a training step on noise: the median of so many `steps`."""
    spec = spec_on(spec, data, profile, overrides)
    spec = replace(spec, train=spec.train.model_copy(update={"space": 1}))  # It times one process.
    check_structure(spec)
    keep_freed_memory()
    signature, device = task_of(spec).signature(), Ranks.alone().device
    plan = size_up(spec, signature, Machine(device)).step
    model, precision = compile_model(spec, signature).to(device), Precision.choose(spec, device)
    recompute(model, plan.recomputed)
    with precision.kernels(), model.policy.using(precision.dtype):
        whole, *nodes = profile_model(model, model.example_batch(plan.samples), steps)
    cells = [["Node", "Block", "Forward", "Backward", "Share", "Kept for backward"]]
    for node in (*(node for node in nodes if node.name.count(".") < nesting), whole):
        *holders, name = (node.name or "whole").split(".")
        times = node.forward_seconds, node.backward_seconds
        share = sum(times) / (whole.forward_seconds + whole.backward_seconds)
        figures = [*(f"{1000 * each:,.1f} ms" for each in times), f"{share:.1%}"]
        cells.append(["  " * len(holders) + name, node.block, *figures, with_prefix(node.kept_bytes, "B")])
    setting = {"device": device_name(device), "precision": precision.name, "samples": plan.samples}
    totals, rows = {k: v for k, v in vars(whole).items() if k not in ("name", "block")}, [*map(vars, nodes)]
    table = Table(cells, 2, "{samples} at once, in {precision}, on {device}".format(**setting))
    return Result(setting | totals | {"nodes": rows}, rows, [table])
