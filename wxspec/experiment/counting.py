"""A model's count with what its training takes, by the planner that `run` follows."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch

from wxspec.compiler.compile import check_shapes, check_structure
from wxspec.compiler.cost.count import FlopCounter, count_model
from wxspec.compiler.passes.split import unsplit_nodes
from wxspec.errors import SpecError, UserError
from wxspec.experiment.costs import Count, DeviceCount, DevicePlan
from wxspec.experiment.length import training_steps
from wxspec.result import warn
from wxspec.spec.sections.train import LossSection
from wxspec.spec.signature import Signature
from wxspec.spec.spec import Spec
from wxspec.tasks.choice import task_of
from wxspec.train.machine import Machine
from wxspec.train.planner import Planner


def count_spec(spec: Spec, counter: FlopCounter = "torch", machine: Machine | None = None) -> Count:
    check_structure(spec)
    if stages := spec.stages():
        warn([f"This counts {spec.name} without the changes of its {len(stages)} stages."])
    signature = task_of(spec).signature()
    counted = replace(count_training(spec, signature, counter), simulated=is_sized_by_simulation(spec))
    if machine is None:
        return counted
    plan = plan_for(spec, signature, machine)
    with suppress(SpecError):  # The length of an epoch may be left to data that is not named.
        plan = plan.lasting(spec, training_steps(spec, signature))
    return DeviceCount(**vars(counted), **vars(plan))


def is_sized_by_simulation(spec: Spec) -> bool:
    return spec.data.path in (None, "simulated") and spec.data.declared_signature() is None


def count_training(spec: Spec, signature: Signature, counter: FlopCounter = "torch") -> Count:
    size = count_model(spec, signature, counter)
    whole = _with(spec, precision="float32", space=1)
    plan = _planner(whole, signature, Machine(torch.device("cpu"))).plan(torch.inf)
    recomputed = {"recomputed to meet train.memory_budget": plan.recomputed} if plan.recomputed else {}
    fields: dict[str, Any] = vars(size) | {"rewrites": size.rewrites | recomputed}
    return Count(**fields, memory_bytes=plan.memory_bytes, memory_samples=plan.samples)


def plan_for(spec: Spec, signature: Signature, machine: Machine) -> DevicePlan:
    planner = _planner(spec, signature, machine)
    plan, value_bytes = planner.plan(), planner.precision.dtype.itemsize
    unsplit = unsplit_nodes(planner.outline, planner.group) if spec.train.space > 1 else ()
    return DevicePlan(
        device=machine.card.name,
        devices=machine.ranks,
        precision=planner.precision.name,
        micro_batch=plan.samples,
        recomputed=plan.recomputed,
        fits=plan.fits,
        device_memory_bytes=plan.memory_bytes,
        step_seconds=planner.seconds_for_a_sample(plan),
        bytes_moved=sum(each.bytes for each in plan.operations) // plan.samples,
        launches=len(plan.operations),
        space=spec.train.space,
        bytes_exchanged=plan.received_bytes // plan.samples,
        unsplit={path: values * value_bytes for path, values in unsplit},
        space_that_fits=None if plan.fits else planner.space_that_fits(plan),
    )


def _planner(spec: Spec, signature: Signature, machine: Machine) -> Planner:
    outline, objective = check_shapes(spec, signature), task_of(spec).objective
    try:
        return Planner(objective(outline, spec), spec, machine)
    except UserError:  # A model can be counted before its loss and rollout suit it. `run` names the mistake.
        spec = _with(spec, loss=LossSection(), rollout=1)
        return Planner(objective(outline, spec), spec, machine)


def _with(spec: Spec, **train: object) -> Spec:
    return replace(spec, train=spec.train.model_copy(update=train))
