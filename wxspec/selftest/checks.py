"""The checks themselves. `python -m wxspec.selftest.checks` makes some, each a line of JSON."""

import gc
import json
import statistics
import sys
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch

from wxspec.batch import Batch
from wxspec.compiler.compile import compile_model
from wxspec.compiler.model import Model
from wxspec.compiler.sources import share_of
from wxspec.experiment.launch import launch_call
from wxspec.experiment.plan import size_up
from wxspec.experiment.provenance import device_name
from wxspec.kernels.allocator import keep_freed_memory
from wxspec.kernels.dispatch import KERNELS, kind_of
from wxspec.kernels.trials import Trial, try_backends
from wxspec.kernels.tuning import triton_version
from wxspec.selftest.examples import Examples
from wxspec.selftest.suite import COMPILED, DEFAULT, NO_OPTIMIZE, SPLIT, Row, suite
from wxspec.spec.load import load
from wxspec.spec.spec import Spec
from wxspec.tasks.choice import task_of
from wxspec.train.cards import card_of
from wxspec.train.distributed.ranks import Ranks
from wxspec.train.distributed.watch import launched
from wxspec.train.logs.meter import matrix_product_rate, peak_memory
from wxspec.train.machine import Machine
from wxspec.train.precision import Precision
from wxspec.train.readying import Readying
from wxspec.train.schedule import Schedule
from wxspec.train.trainer import MicroBatch, seed_device

_WARM_UP, _TIMED = 2, 5
_OF_FORECAST, _OF_GRADIENTS = 4096, 64
"""The values that are compared, and those of each tensor of weights."""
_SETTINGS: dict[str, dict[str, Any]] = {
    DEFAULT: {},
    SPLIT: {},
    NO_OPTIMIZE: {"train.optimize": False},
    COMPILED: {"train.compile": True},
}


def machine(ranks: Ranks) -> Iterator[Row]:
    device = ranks.device
    precision = Precision.choose(
        load(next(iter(suite()["specs"])), overrides={"train.precision": "auto"}), device
    )
    yield {
        "device": device_name(device),
        "kind": device.type,
        "torch": torch.__version__,
        "triton": triton_version(),
        "precision": precision.name,
        "matrix_flops_per_second": matrix_product_rate(precision),
    }


def backends(ranks: Ranks) -> Iterator[Row]:
    """Each against its reference, forward and backward, in float32 and in bf16."""
    device = ranks.device
    has_bf16 = device.type == "cpu" or torch.cuda.is_bf16_supported(including_emulation=False)
    dtypes = torch.float32, torch.bfloat16 if has_bf16 else torch.float16
    examples = [example for dtype in dtypes for example in Examples(0, dtype, device)]
    for kernel in KERNELS.values():
        for backend in (each for each in kernel.backends if kind_of(device) in each.devices):
            calls = [
                given
                for its, given in examples
                if its is kernel and backend in its.suited(kind_of(device), given)
            ]
            if not calls:  # as without a compiler
                continue
            try:
                trials = [try_backends(kernel, given, [backend], timed=0)[0] for given in calls]
            except Exception as error:  # as after a fault that leaves the device unusable
                trials = [Trial(backend.name, failure=_described(error))]
            failure = next((trial.failure for trial in trials if trial.failure), None)
            error_ = None if failure else max(trial.error or 0.0 for trial in trials)
            yield {"kernel": kernel.name, "backend": backend.name, "error": error_, "failure": failure}


def steps(ranks: Ranks, name: str, *variants: str) -> Iterator[Row]:
    keep_freed_memory()
    settings = suite()[ranks.device.type]
    for variant in variants:
        try:
            changes = settings["set"] | suite()["specs"][name] | _SETTINGS[variant]
            row = _step(load(name, settings["profile"], changes | {"train.space": ranks.size}), ranks)
        except Exception as error:
            if ranks.joined:  # The others may be waiting for this one.
                raise
            row = {"failure": _described(error)}
        yield {"spec": name, "variant": variant} | row
        gc.collect()
        torch.cuda.empty_cache()


def _step(spec: Spec, ranks: Ranks) -> Row:
    """As `run` takes it, on noise."""
    device, signature, said = ranks.device, task_of(spec).signature(), list[str]()
    sized = size_up(spec, signature, Machine(device, ranks.size, ranks.size))
    planner, schedule = sized.planner, Schedule(spec.train, 10**6)
    whole = task_of(spec).objective(sized.outline, spec).example_batch(spec.train.batch, planner.horizon)
    batch, share = _noise(whole, device), share_of(signature, ranks.group)
    batch = share.of(batch) if share else batch
    work = MicroBatch(batch, planner.horizon, counts=True, is_last=True)
    build = partial(_model, spec, sized.outline)
    readying = Readying(planner, sized.step, schedule, ranks, build, lambda _: work, sized.count, said.append)
    with planner.precision.kernels():
        trainer = readying.trainer({})
        with trainer.evaluating(), trainer.model.policy.using(trainer.precision.dtype):
            forecast = _sampled(trainer.model.whole(trainer.model.predict(batch)), _OF_FORECAST)
        trainer.backward(1, [work])
        weights = trainer.update.parameters.values()
        gradient = [value for each in weights for value in _sampled(each.grad, _OF_GRADIENTS)]
        trainer.model.zero_grad()
        if device.type == "cuda":
            torch.cuda.reset_peak_memory_stats(device)
        times = []
        for step in range(1, _WARM_UP + _TIMED + 1):
            start = time.perf_counter()
            loss, _, _, halted = trainer.step(step, [work]).tolist()  # which also waits for the device
            times.append(time.perf_counter() - start)
    if halted:
        return {"failure": "the loss or its gradient is not finite"}
    record, plan = readying.record(), readying.plan
    return {
        "seconds": statistics.median(times[_WARM_UP:]) / plan.samples,
        "estimated_seconds": planner.seconds_for_a_sample(plan) if card_of(device) else None,
        "memory_bytes": peak_memory(device),
        "estimated_memory_bytes": record["planned_memory_bytes"],
        "ranks": ranks.size,
        "flops": sized.count.flops_train,
        "recomputed": len(plan.recomputed),
        **trainer.form,
        "kernels": record["kernels"] if spec.train.optimize else [],
        "warnings": [text for text in said if text.startswith("Warning") or "out of memory" in text],
        "loss": loss,
        "forecast": forecast,
        "gradient": gradient,
        "failure": None,
    }


def _sampled(values: Any, most: int) -> list[float]:
    return values.flatten()[:: values.numel() // most + 1].tolist()


def _noise(outline: Batch, device: torch.device) -> Batch:
    seed_device(0, device)
    return outline.map(partial(torch.randn_like, device=device))


def _model(spec: Spec, outline: Model) -> Model:
    torch.default_generator.manual_seed(0)
    model = compile_model(spec, outline.signature)
    for weight in model.parameters():
        if not weight.any():  # Layers that start at zero would hide all before them.
            torch.nn.init.normal_(weight, std=0.02)
    return model


def _described(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"


def check(words: list[str]) -> None:
    """The number of ranks, the name of a check, and its arguments."""
    count, name, *arguments = words
    checks: dict[str, Any] = {each.__name__: each for each in (machine, backends, steps)}
    with launched(int(count) > 1) as ranks:
        for found in checks[name](ranks.splitting(ranks.size), *arguments):
            if ranks.is_first:
                print(f"\n{json.dumps({name: found})}", flush=True)


if __name__ == "__main__":
    if int(sys.argv[1]) > 1:
        launch_call("wxspec.selftest.checks:check", sys.argv[1:], int(sys.argv[1]))
    else:
        check(sys.argv[1:])
