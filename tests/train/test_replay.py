"""Replayed passes, as recorded on the CPU and as CUDA graphs."""

from contextlib import nullcontext

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import wxspec
from tests.helpers import spec_from
from tests.test_shipped_specs import AT_THE_TOP, name, small
from tests.train.test_trainer import alone
from wxspec.api.specs import check_spec
from wxspec.compiler.adapters import adapt
from wxspec.kernels.cpu.playback import record_on_cpu
from wxspec.tasks.choice import task_of
from wxspec.train.distributed.cluster import Place
from wxspec.train.distributed.ranks import join
from wxspec.train.machine import Machine
from wxspec.train.objective import Objective, RolloutObjective
from wxspec.train.planner import Planner
from wxspec.train.replay import CudaGraphs, can_replay
from wxspec.train.schedule import Schedule
from wxspec.train.trainer import MicroBatch, Trainer

SPEC = """
params: {dropout: 0.2}
model:
  nodes:
    now:  {block: at-time}
    conv: {block: conv, width: 8, norm: batch}
    mix:  {block: mlp, repeat: 2, residual: pre-norm, dropout: $dropout}
    out:  {block: linear, like: target}
train: {batch: 5, steps: 6, precision: float32}
"""
WITH_LEADS = """
task: {longer_leads: [12h]}
model:
  nodes:
    now:   {block: at-time}
    ahead: {block: duration, from: lead}
    both:  {block: concat, from: [now, ahead]}
    out:   {block: linear, like: target}
"""


def trained(ranks, record, dropout):
    """Passes of three sizes with fresh samples, and two lengths of rollout."""
    spec = spec_from(SPEC, overrides={"dropout": dropout})
    torch.manual_seed(0)
    trainer = Trainer(
        RolloutObjective(wxspec.compile(spec), spec), spec, Schedule(spec.train, 100), ranks, record=record
    )
    losses = []
    for step, sizes in enumerate([(2, 2, 1), (2, 2, 1), (3, 2), (2, 2, 1)], 1):
        horizon = trainer.objective.horizon(1 + (step > 3))
        batches = [trainer.objective.example_batch(size, horizon) for size in sizes]
        passes = [MicroBatch(batch, horizon, True, batch is batches[-1]) for batch in batches]
        losses.append(trainer.step(step, passes)[0].item())
    with trainer.evaluating():
        losses.append(trainer.summed_loss(passes))
    return losses, trainer.model.state_dict()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("is_joined", [False, True], ids=["alone", "ddp"])
def test_replays_train_as_plain_passes_do(device, is_joined, tmp_path, monkeypatch):
    for library in ("GLOO", "NCCL"):
        monkeypatch.setenv(f"{library}_SOCKET_IFNAME", "lo")
    if device == "cpu":
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    record, dropout = (record_on_cpu, 0.2) if device == "cpu" else (CudaGraphs(), 0)
    place = Place(0, 1, 0, 1, f"file://{tmp_path}/store")
    with join(place) if is_joined else nullcontext(alone(device)) as ranks:
        ours, expected = (trained(ranks, each, dropout) for each in (record, None))
    slack = 0 if device == "cpu" else 1e-4
    torch.testing.assert_close(ours, expected, rtol=10 * slack, atol=slack)


def two_steps(spec, record):
    torch.manual_seed(0)
    objective = task_of(spec).objective(model := wxspec.compile(spec), spec)
    adapt(model, spec, model.unused_parameters())
    trainer = Trainer(objective, spec, Schedule(spec.train, 100), alone("cpu"), record=record)
    horizon = objective.horizon(1)
    passes = [MicroBatch(objective.example_batch(1, horizon), horizon, True, True) for _ in range(2)]
    return [trainer.step(step, [work]) for step, work in enumerate(passes, 1)], model.state_dict()


@pytest.mark.slow
@pytest.mark.parametrize("path", AT_THE_TOP, ids=name)
def test_every_model_replays_on_the_cpu_bit_for_bit(path):
    spec = wxspec.load(path, "quick", small(path))
    ours, expected = (two_steps(spec, record) for record in (record_on_cpu, None))
    torch.testing.assert_close(ours, expected, rtol=0, atol=0)


def test_leads_that_take_turns_are_not_replayed():
    spec = spec_from(WITH_LEADS)
    assert not can_replay(RolloutObjective(wxspec.compile(spec), spec))


@pytest.mark.parametrize(
    ("node", "expected"),
    [("solver: rk4", True), ("solver: dopri5", False), ("adjoint: true", False), ("recompute: true", False)],
)
def test_what_waits_for_values_or_recomputes_is_not_replayed(node, expected):
    flow = f"{{block: ode-step, {node}, nodes: {{rate: {{block: linear}}}}}}"
    spec = spec_from(f"model: {{nodes: {{now: {{block: at-time}}, flow: {flow}}}}}")
    assert can_replay(Objective(wxspec.compile(spec), spec)) == expected


class FromHost(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.found = set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if any(isinstance(each, torch.Tensor) and not each.is_meta and each.ndim for each in args):
            self.found.add(func.name())
        return func(*args, **(kwargs or {}))


@pytest.mark.slow
@pytest.mark.parametrize("path", AT_THE_TOP, ids=name)
def test_no_pass_copies_from_the_host_which_a_graph_could_not_record(path):
    spec = wxspec.load(path, "quick", small(path))
    planner = Planner(task_of(spec).objective(check_spec(spec), spec), spec, Machine.with_card("h100"))
    forward = planner.forward(2)
    with planner.as_planned(), FromHost() as mode:  # Reading a value would fail on the meta device.
        forward().backward()
    assert mode.found == set() and can_replay(planner.objective) != bool(spec.task.longer_leads)
