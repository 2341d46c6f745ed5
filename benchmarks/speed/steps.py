"""One whole step of a model: ours as the runner takes it, and an original's as its users would write it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor, nn
from torch.nn import functional

import wxspec
from benchmarks.speed.cases import Case
from benchmarks.speed.peers import PEERS
from wxspec.api.specs import check_spec
from wxspec.compiler.passes.regions import LEAST_SHARE, compile_regions
from wxspec.inference.replay import ReplayedCalls
from wxspec.kernels.cpu.playback import record_on_cpu
from wxspec.spec.spec import Spec
from wxspec.tasks.choice import task_of
from wxspec.train.distributed.ranks import Ranks
from wxspec.train.machine import Machine
from wxspec.train.planner import Planner
from wxspec.train.replay import should_replay
from wxspec.train.schedule import Schedule
from wxspec.train.trainer import MicroBatch, Trainer

_RATE = 1e-6
"""Of both optimisers: on noise, the weights are to stay about as they are."""


@dataclass
class Steps:
    module: nn.Module
    train: Callable[[], object] | None
    forecast: Callable[[], object]
    fixed: list[Tensor] = field(default_factory=list)
    """What stays the same over a rollout."""


def spec_of(case: Case) -> Spec:
    train = {"train.batch": case.batch, "train.precision": case.precision, "train.optimizer.lr": _RATE}
    return wxspec.load(case.spec, overrides=case.settings | train)


def ours(case: Case, device: torch.device, optimize: bool, compiles: bool) -> Steps:
    spec = spec_of(case)
    model = wxspec.compile(spec, optimize=optimize)
    objective = task_of(spec).objective(model, spec)
    record = record_on_cpu if device.type == "cpu" and optimize and not compiles and _replays(spec) else None
    trainer = Trainer(objective, spec, Schedule(spec.train, 10**6), Ranks(device), record=record)
    horizon = objective.horizon(1)
    work = MicroBatch(objective.example_batch(case.batch, horizon), horizon, counts=True, is_last=True)

    calls, dtype, batch = ReplayedCalls(model), trainer.precision.dtype, replace(work.batch, target=None)

    def forecast() -> Tensor:
        with model.policy.using(dtype):
            return calls(batch, False, None, None)[0]

    if compiles:
        trainer.step(1, [work])  # A GPU's back ends are tuned at first use, which compiled code cannot do.
        compile_regions(model, wxspec.count(spec).flops_by_node, LEAST_SHARE[device.type])
    return Steps(model, lambda: trainer.step(1, [work]), forecast, [work.batch.static])


def _replays(spec: Spec) -> bool:
    planner = Planner(task_of(spec).objective(check_spec(spec), spec), spec, Machine(torch.device("cpu")))
    return should_replay(planner, planner.traced(spec.train.batch, [], planner.machine.usable_bytes), False)


def original(case: Case, device: torch.device, compiles: bool) -> Steps:
    """With the mean squared error, fused AdamW, and clipping where our spec has it."""
    spec = spec_of(case)
    subject = PEERS[case.model](check_spec(spec), spec.params, case.batch, device)
    torch._dynamo.config.recompile_limit = 512  # as ours has
    for region in subject.regions if compiles else ():
        region.compile()
    weights, targets = list(subject.module.parameters()), list[Tensor]()
    can_fuse = not any(each.is_complex() for each in weights)
    optimizer = torch.optim.AdamW(weights, _RATE, fused=can_fuse, foreach=not can_fuse or None)

    def forward() -> list[Tensor]:
        with torch.autocast(device.type, torch.bfloat16, enabled=case.precision == "bf16"):
            return list(subject.forward())

    def train() -> None:
        for _ in range(subject.passes):
            outputs = forward()
            targets[:] = targets or [torch.randn_like(each, dtype=torch.float32) for each in outputs]
            loss = sum(
                functional.mse_loss(each.float(), true) for each, true in zip(outputs, targets, strict=True)
            )
            del outputs
            loss.backward()
        if spec.train.clip_norm:
            nn.utils.clip_grad_norm_(weights, spec.train.clip_norm, foreach=True)
        optimizer.step()
        optimizer.zero_grad()

    def forecast() -> None:
        for _ in range(subject.passes):
            forward()

    return Steps(subject.module, train, forecast)
