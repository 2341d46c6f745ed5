"""Calls that are recorded give what plain ones do."""

from dataclasses import replace

import pytest
import torch

import wxspec
from tests.helpers import spec_from
from tests.test_shipped_specs import AT_THE_TOP, name, small
from wxspec.inference import replay

SPEC = """
model:
  nodes:
    now:    {block: at-time}
    ground: {block: linear, from: static, width: 4}
    both:   {block: concat, from: [now, ground]}
    mix:    {block: mlp, dropout: 0.3}
    out:    {block: linear, like: target}
"""


@pytest.fixture(autouse=True)
def recorded_soon(monkeypatch):
    monkeypatch.setattr(replay, "PLAIN_CALLS", 1)


def outcomes(step, batches):
    torch.manual_seed(0)
    found, carried = [], None
    with torch.no_grad():
        for batch in batches:
            prediction, carried = step(batch, True, None, carried)
            found.append(prediction)
    return found


def assert_replays(model, batches):
    calls = replay.ReplayedCalls(model)
    ours, expected = outcomes(calls, batches), outcomes(model.step, batches)
    assert calls._recorded
    torch.testing.assert_close(ours, expected, rtol=0, atol=0, equal_nan=True)


def test_other_sizes_other_static_fields_and_dropout_are_followed():
    model = wxspec.compile(spec_from(SPEC))
    static = model.example_batch().static
    batches = [replace(model.example_batch(size), static=static) for size in (2, 2, 2, 1, 1, 2)]
    assert_replays(model, [*batches, model.example_batch(2), batches[0]])


def test_a_large_call_is_not_recorded():
    model = wxspec.compile(spec_from(SPEC))
    calls = replay.ReplayedCalls(model, most_points=model.signature.grid.size)
    outcomes(calls, [model.example_batch(2)] * 3)
    assert not calls._recorded


@pytest.mark.parametrize("register", ["register_forward_hook", "register_forward_pre_hook"])
def test_a_users_hook_sees_every_call(register):
    model, seen = wxspec.compile(spec_from(SPEC)), []
    getattr(model.mix, register)(lambda *given: seen.append(given))
    outcomes(replay.ReplayedCalls(model), [model.example_batch()] * 6)
    assert len(seen) == 6


@pytest.mark.slow
@pytest.mark.parametrize("path", AT_THE_TOP, ids=name)
def test_every_model_forecasts_the_same_bit_for_bit(path):
    model = wxspec.compile(wxspec.load(path, "quick", small(path))).eval()
    for weight in model.parameters():  # Many start at zero.
        weight.data += 0.02 * torch.randn_like(weight)
    first, *others = (model.example_batch() for _ in range(4))
    later = [
        replace(each, static=first.static, time=each.time + 30 * at) for at, each in enumerate(others, 1)
    ]
    assert_replays(model, [first, *later])
