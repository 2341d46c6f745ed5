"""Recorded passes on the CPU, against the same work done again."""

import random
from itertools import combinations

import pytest
import torch
from torch.nn import functional

from wxspec.kernels.cpu.playback import _packed, record_on_cpu
from wxspec.kernels.dense import linear

SIDE = 50
STEPS = [
    lambda x, y: x + y,
    lambda x, y: x * x.T,
    lambda x, y: (x @ y).tanh(),
    lambda x, y: linear(x, y.tanh()) / SIDE,
    lambda x, y: x[:1].expand_as(y) - y,
    lambda x, y: torch.cat([x[3:], y[:3]]),
    lambda x, y: torch.stack([x, y])[1].sin(),
    lambda x, y: functional.pad(x, (2, 0))[:, :SIDE],
    lambda x, y: functional.layer_norm(x, [SIDE]),
    lambda x, y: functional.dropout(x, 0.3),
    lambda x, y: x.clone().add_(y).T,
    lambda x, y: torch.where(x > y, x, 0.5),
    lambda x, y: x * torch.tensor([1.0] * SIDE).add_(1),
    lambda x, y: torch.fft.fft(torch.complex(x, y).conj(), norm="ortho").conj().imag,
    lambda x, y: x.bfloat16().float(),
]


@pytest.mark.parametrize("seed", range(8))
def test_a_random_program_replays_on_new_values_as_it_would_run(seed):
    draw = random.Random(seed)
    program = [(draw.choice(STEPS), *draw.choices(range(max(at - 3, 0), at + 2), k=2)) for at in range(30)]
    inputs = [torch.randn(SIDE, SIDE, requires_grad=True) for _ in range(2)]

    def work():
        values = list(inputs)
        for step, first, second in program:
            values.append(step(values[first], values[second]))
        loss = sum(each.square().mean() for each in values[-4:])
        return [values[-1].detach(), *torch.autograd.grad(loss, inputs, materialize_grads=True)]

    replay, results = record_on_cpu(work)
    for number in range(2):
        for each in inputs:
            each.detach().normal_()
        torch.manual_seed(number)
        replay()
        torch.manual_seed(number)
        torch.testing.assert_close(results, work(), rtol=1e-5, atol=1e-6)


def test_what_was_there_before_is_changed_by_each_replay():
    count = torch.zeros(())
    replay, _ = record_on_cpu(lambda: [count.add_(1) * 0])
    replay(), replay()
    assert count == 3


def test_a_pass_that_reads_a_value_is_refused():
    x = torch.ones(3)
    with pytest.raises(RuntimeError, match="reads a tensor's values"):
        record_on_cpu(lambda: [x * x.sum().item()])


def test_a_chain_takes_the_memory_of_two_links():
    x = torch.randn(64, 64)

    def work():
        y = x
        for _ in range(20):
            y = (y @ x).tanh()
        return [y]

    assert record_on_cpu(work)[1][0].untyped_storage().nbytes() < 2.1 * x.nbytes


@pytest.mark.parametrize("seed", range(3))
def test_buffers_that_are_alive_together_never_overlap(seed):
    draw = random.Random(seed)
    sizes, lives = draw.choices(range(5000), k=80), [sorted(draw.choices(range(60), k=2)) for _ in range(80)]
    placed = zip(_packed(sizes, lives), sizes, lives, strict=True)
    for (start, size, (first, last)), (other, length, (begin, end)) in combinations(placed, 2):
        assert last < begin or end < first or start + size <= other or other + length <= start
