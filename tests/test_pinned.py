"""What a change that is not meant to alter results must leave as it is.

`python -m tests.test_pinned` writes the pins again, for a new spec or a corrected result.
"""

import hashlib
import inspect
import json
from dataclasses import replace
from pathlib import Path

import pytest
import torch
import typer

import wxspec
from tests.test_shipped_specs import AT_THE_TOP, name, small
from wxspec.blocks.library import library
from wxspec.cli.main import app
from wxspec.kernels.dispatch import dispatching
from wxspec.tasks.choice import task_of
from wxspec.train.distributed.ranks import Ranks
from wxspec.train.schedule import Schedule
from wxspec.train.trainer import MicroBatch, Trainer

PINS = Path(__file__).parent / "fixtures" / "pinned.json"
STEPS, SAMPLED = 10, 8


@dispatching(references_only=True)
def behaviour(path):
    """In plain torch, since Adam magnifies the back ends' rounding. Other tests hold them to it."""
    gentle = {"train.batch": 2, "train.optimizer.lr": 1e-3, "train.schedule.warmup": 0}
    spec = wxspec.load(path, "quick", small(path) | gentle)
    count = wxspec.count(spec)
    torch.manual_seed(0)
    model = wxspec.compile(spec)
    shapes = [(key, list(value.shape)) for key, value in model.state_dict().items()]
    if spec.train.members > 1:  # Members that start alike leave the sign of the CRPS's gradient to rounding.
        for weight in model.parameters():
            weight.data += 0.02 * torch.randn_like(weight)
    objective = task_of(spec).objective(model, spec)
    batch, horizon = model.example_batch(2), objective.horizon(1)
    signature = model.signature
    shape = 2, len(horizon.window.targets), signature.grid.size, len(signature.state + signature.diagnostic)
    work = MicroBatch(replace(batch, target=torch.randn(shape)), horizon, counts=True, is_last=True)
    trainer = Trainer(objective, spec, Schedule(spec.train, 100), Ranks(torch.device("cpu")))
    losses = [trainer.step(step, [work])[0].item() for step in range(1, STEPS + 1)]
    with torch.no_grad():
        outputs = model.eval().predict(batch).flatten()
    return {
        "weights": hashlib.sha256(json.dumps(shapes).encode()).hexdigest()[:16],
        "counts": [count.params, count.params_paper, count.flops_forward, count.flops_paper],
        "losses": [float(f"{loss:.7g}") for loss in losses],
        "outputs": [round(value, 5) for value in outputs[:: len(outputs) // SAMPLED + 1].tolist()],
    }


def public_names():
    """Each as a line, such as `wxspec count --json`."""
    lines = [f"wxspec.{each}" for each in wxspec.__all__]
    for each in wxspec.__all__:
        if inspect.isfunction(function := getattr(wxspec, each)):
            lines += [f"wxspec.{each}({argument})" for argument in inspect.signature(function).parameters]
    pending = [("wxspec", typer.main.get_command(app))]
    while pending:
        words, command = pending.pop()
        lines += [f"{words} {flag}" for each in command.params for flag in each.opts if flag[0] == "-"]
        pending += [(f"{words} {word}", inner) for word, inner in getattr(command, "commands", {}).items()]
    for word, block in library().items():
        if block.__module__.startswith("wxspec."):
            lines += [f"block {word}", *(f"block {word}: {key}" for key in block.Options.model_fields)]
    count = wxspec.count(wxspec.load("pear_era5", "quick", small(AT_THE_TOP[0])))
    return sorted([*lines, *(f"count: {key}" for key in count.to_json())])


@pytest.fixture(scope="module")
def pins():
    return json.loads(PINS.read_text(encoding="utf-8"))


@pytest.mark.slow
@pytest.mark.parametrize("path", AT_THE_TOP, ids=name)
def test_a_quick_spec_has_the_same_weights_counts_losses_and_outputs(pins, path):
    found, pinned = behaviour(path), pins[name(path)]
    assert (found["weights"], found["counts"]) == (pinned["weights"], pinned["counts"])
    # Processors round differently, and Adam magnifies that where a gradient is nearly zero.
    assert found["losses"] == pytest.approx(pinned["losses"], rel=1e-3)
    assert found["outputs"] == pytest.approx(pinned["outputs"], abs=2e-2)


def test_no_public_name_is_gone(pins):
    assert set(pins["public"]) - set(public_names()) == set()


if __name__ == "__main__":
    found = {name(path): behaviour(path) for path in AT_THE_TOP} | {"public": public_names()}
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in found.items())
    PINS.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
