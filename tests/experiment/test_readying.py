"""What a run does before its first step: tuning, compiling, and seeing that a pass fits."""

import os
import subprocess
import sys
from contextlib import contextmanager

import pytest
import torch

import wxspec
from tests.runs import assert_alike, assert_identical, run_here, run_on_ranks
from wxspec.experiment.folder import RunFolder
from wxspec.kernels import trials
from wxspec.kernels.cpu.playback import record_on_cpu
from wxspec.kernels.dispatch import dispatching
from wxspec.train import optimizer
from wxspec.train.objective import Objective

SHORT = {"train.steps": 3}
FULL_ON_ONE_RANK = """
import torch
from wxspec.train.objective import Objective
plain = Objective.forward
def forward(self, batch, horizon):
    if os.environ["RANK"] in {ranks} and not batch.time.is_meta and len(batch.time) > 2:
        raise torch.OutOfMemoryError
    return plain(self, batch, horizon)
Objective.forward = forward
"""


def run_out_of_memory(monkeypatch, when):
    plain = Objective.forward

    def forward(self, batch, horizon):
        if not batch.time.is_meta and torch.is_grad_enabled() and when(self.model, len(batch.time)):
            raise torch.OutOfMemoryError("CUDA out of memory")
        return plain(self, batch, horizon)

    monkeypatch.setattr(Objective, "forward", forward)


def test_a_first_step_that_runs_out_of_memory_is_planned_tighter_and_resumes_so(
    tiny, finished, tmp_path, monkeypatch, capsys
):
    run_out_of_memory(monkeypatch, lambda model, samples: samples > 2)
    run_here(tiny, tmp_path, {"train.steps": 15})
    assert "planned tighter" in capsys.readouterr().out
    folder = run_here(tiny, tmp_path)
    assert "planned tighter" not in capsys.readouterr().out
    assert [start["micro_batch"] for start in folder.record["starts"]] in ([2, 2], [1, 1])
    assert folder.weights().keys() == finished.weights().keys()
    torch.testing.assert_close(folder.log()[-1]["loss"], finished.log()[-1]["loss"], rtol=1e-3, atol=0)


def test_with_a_set_pass_it_recomputes_and_at_last_gives_up(tiny, tmp_path, monkeypatch):
    settings = SHORT | {"train.micro_batch": 5}
    expected = run_here(tiny, tmp_path / "plain", settings)
    run_out_of_memory(monkeypatch, lambda model, _: not any(node.recompute for _, node in model.walk()))
    folder = run_here(tiny, tmp_path / "tight", settings)
    assert folder.record["starts"][0]["recomputed"]
    assert_identical(folder, expected)
    run_out_of_memory(monkeypatch, lambda *_: True)
    with pytest.raises(wxspec.RunError, match="no plan is leaner"):
        run_here(tiny, tmp_path / "full", settings)


@pytest.mark.slow
@pytest.mark.parametrize(("parallel", "ranks"), [("ddp", ["1"]), ("fsdp", ["0", "1"])])
def test_all_ranks_plan_tighter_together(tiny, tmp_path, parallel, ranks):
    settings = SHORT | {"train.batch": 6}
    run = {"spec": tiny, "out": tmp_path / "ranks", "overrides": settings | {"train.parallel": parallel}}
    run_on_ranks(2, [run], FULL_ON_ONE_RANK.format(ranks=ranks))
    assert RunFolder(tmp_path / "ranks").record["starts"][0]["micro_batch"] <= 2
    assert_alike(tmp_path / "ranks", run_here(tiny, tmp_path / "alone", settings))


@pytest.mark.slow
def test_fsdp_gathers_16_bits_and_learns_as_ddp_does(tiny, tmp_path):
    watch = """
from wxspec.blocks.layers import Linear
plain = Linear.forward
def forward(self, x):
    if self.training and not x.is_meta:
        print("gathered", self.weight.dtype)
    return plain(self, x)
Linear.forward = forward
"""
    settings = SHORT | {"train.precision": "bf16"}
    runs = [{"spec": tiny, "out": tmp_path / "fsdp", "overrides": settings | {"train.parallel": "fsdp"}}]
    output = run_on_ranks(2, runs, watch)[0]
    assert "gathered torch.bfloat16" in output and "gathered torch.float32" not in output
    ours, expected = RunFolder(tmp_path / "fsdp"), run_here(tiny, tmp_path / "alone", settings)
    assert ours.log()[-1]["loss"] == pytest.approx(expected.log()[-1]["loss"], rel=0.01)
    assert all(weight.dtype == torch.float32 for weight in ours.weights().values())


@contextmanager
def as_a_gpu(monkeypatch, cache, fastest, graphs=lambda: record_on_cpu):
    """The CPU takes a GPU's back ends, with nothing tuned yet."""
    monkeypatch.setenv("WXSPEC_CACHE", str(cache))
    monkeypatch.setattr(trials, "_seconds", lambda backend, _: 1.0 + (backend.name != fastest))
    monkeypatch.setattr("wxspec.train.readying.CudaGraphs", graphs)
    with dispatching(device="cuda", choices={}):
        yield


def chosen(start):
    return {each["backend"] for each in start["kernels"]}


@pytest.mark.slow
@pytest.mark.skipif(torch.cuda.is_available(), reason="Triton's interpreter is off where there is a GPU")
def test_the_choice_of_back_ends_is_recorded_and_a_resumed_run_repeats_it(tiny, tmp_path, monkeypatch):
    pytest.importorskip("triton")
    for steps, fastest in ((2, "triton"), (3, "reference")):
        with as_a_gpu(monkeypatch, tmp_path / fastest, fastest):
            folder = run_here(tiny, tmp_path / "run", {"train.steps": steps, "train.validate_every": 1})
    first, second = folder.record["starts"]
    assert chosen(first) == {"triton"} and first["kernels"] == second["kernels"] and first["cuda_graphs"]
    assert_alike(folder, run_here(tiny, tmp_path / "cpu", SHORT | {"train.validate_every": 1}))


@pytest.mark.slow
def test_all_ranks_take_the_first_ones_choice(tiny, tmp_path):
    preamble = """
import atexit
from wxspec.kernels import trials
from wxspec.kernels.dispatch import state
state.device, fastest = "cuda", ["reference", "triton"][int(os.environ["RANK"])]
trials._seconds = lambda backend, _: 1.0 + (backend.name != fastest)
atexit.register(lambda: print("chose", sorted(set(state.choices.values()))))
"""
    run = {"spec": tiny, "out": tmp_path / "run", "overrides": SHORT | {"train.compile": False}}
    outputs = run_on_ranks(2, [run], preamble, {"WXSPEC_CACHE": str(tmp_path), "TRITON_INTERPRET": "1"})
    assert all("chose ['reference']" in output for output in outputs)


def test_a_run_goes_on_without_graphs_or_compiled_code_that_fail(tiny, tmp_path, monkeypatch, capsys):
    def fail(*_, **__):
        raise RuntimeError("not on this machine")

    settings = SHORT | {"model.nodes.mix.activation": "tanh"}  # which leaves nothing to tune
    with dispatching(references_only=True):
        expected = run_here(tiny, tmp_path / "plain", settings)
    monkeypatch.setattr("wxspec.train.readying.why_not_compile", lambda _: None)
    monkeypatch.setattr(torch, "compile", lambda *_, **__: fail)
    with as_a_gpu(monkeypatch, tmp_path / "cache", "reference", lambda: fail):
        folder = run_here(tiny, tmp_path / "run", settings | {"train.compile": True})
    said, start = capsys.readouterr().out, folder.record["starts"][0]
    assert "without CUDA graphs" in said and "without torch.compile" in said
    assert not start["compiled"] and not start["cuda_graphs"]
    assert_identical(folder, expected)


@pytest.mark.slow
def test_processes_that_live_at_once_compile_into_different_folders(tmp_path):
    script = "import os; from wxspec.compiler.passes.regions import use_own_cache; use_own_cache()\n"
    script += "print(os.environ['TORCHINDUCTOR_CACHE_DIR'], flush=True); input()"
    environment = os.environ | {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": environment}
    processes = [subprocess.Popen([sys.executable, "-c", script], **pipes) for _ in range(2)]
    folders = {process.stdout.readline().strip() for process in processes}
    for process in processes:
        process.communicate("\n")
    assert folders == {str(tmp_path / "0"), str(tmp_path / "1")}


@pytest.mark.parametrize("on_device", [True, False])
def test_a_skipped_step_changes_nothing_with_or_without_torchs_private_switch(monkeypatch, on_device):
    assert optimizer._skips_on_device()
    monkeypatch.setattr(optimizer, "_skips_on_device", lambda: on_device)
    weight = torch.zeros(3)
    weight.grad, adam = torch.ones(3), torch.optim.AdamW([weight], fused=True)
    optimizer.step_unless(adam, torch.tensor(True))
    assert not weight.any()
    optimizer.step_unless(adam, torch.tensor(False))
    assert weight.all()
