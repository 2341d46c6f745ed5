import os
import pickle
import resource
import shutil
import signal
from contextlib import contextmanager

import pytest
import torch

import wxspec
from tests.runs import (
    COMMAND,
    STATEFUL,
    arguments,
    assert_identical,
    column,
    finish,
    run_here,
    started,
    wait_for_step,
)
from wxspec.errors import RunError, UserError
from wxspec.experiment.folder import RunFolder
from wxspec.tasks.choice import task_of
from wxspec.train.checkpoint import Checkpoints
from wxspec.train.trainer import Trainer


@contextmanager
def before_call(method, count, action):
    """Does something to a trainer just before it calls one of its methods for the `count`th time."""
    original, calls = getattr(Trainer, method), iter(range(1, 10**6))

    def counted(trainer, *args):
        if next(calls) == count:
            action(trainer)
        return original(trainer, *args)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Trainer, method, counted)
        yield


def saved_steps(folder):
    return [checkpoint.step for checkpoint in Checkpoints(RunFolder(folder).checkpoints_path).all()]


def contents(folder):
    return {
        path: path.read_bytes() for path in folder.path.rglob("*") if path.is_file() and path.name != ".lock"
    }


def test_signals_save_and_the_run_resumes_exactly_without_unpickling(tiny, unbroken, tmp_path, monkeypatch):
    for name in ("load", "loads", "Unpickler"):
        monkeypatch.setattr(pickle, name, None)
    monkeypatch.setattr(torch, "load", None)
    stops = [
        (signal.SIGTERM, "step", 3, 3),
        (signal.SIGUSR1, "summed_loss", 1, 9),  # during a validation
        (signal.SIGINT, "step", 21, 30),  # before the last one
    ]
    for number, method, count, step in stops:
        send = before_call(method, count, lambda _, number=number: os.kill(os.getpid(), number))
        with send, pytest.raises(RunError, match=f"signal at step {step} of 30"):
            run_here(tiny, tmp_path, STATEFUL)
        assert saved_steps(tmp_path)[0] == column(tmp_path, "step")[-1] == step
    assert_identical(run_here(tiny, tmp_path, STATEFUL), unbroken)
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_after_a_damaged_checkpoint_it_resumes_exactly_from_the_one_before(tiny, unbroken, tmp_path, capsys):
    folder = RunFolder(shutil.copytree(unbroken, tmp_path / "run"))
    os.truncate(next(folder.checkpoints_path.glob("step-00000030/*.safetensors")), 500)
    assert_identical(run_here(tiny, folder, STATEFUL), unbroken)
    assert "step-00000030 is damaged" in (said := capsys.readouterr().out) and "from step 28" in said


def test_a_full_disk_keeps_the_last_checkpoint(tiny, unbroken, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    fill = before_call("step", 7, lambda _: resource.setrlimit(resource.RLIMIT_FSIZE, (8000, limits[1])))
    try:
        with fill, pytest.raises(RunError, match=r"step 8 could not be written.*\n.*step-00000004 is kept"):
            run_here(tiny, tmp_path, STATEFUL)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == ["step-00000004"]
    assert_identical(run_here(tiny, tmp_path, STATEFUL), unbroken)


def spoil_output(trainer):
    trainer.model.get_parameter("mix.1.out.bias").data.fill_(float("inf"))


def spoil_gradient(trainer):
    """The root of zero is finite, and its slope is not."""
    trainer.model.get_submodule("mix.1").activation.forward = lambda x: x + (0 * x).sqrt()


@pytest.mark.parametrize(
    ("method", "count", "spoil", "message"),
    [
        ("step", 7, spoil_output, "loss is not finite at step 7.*output was 'mix.1'"),
        ("step", 7, spoil_gradient, "gradient is not finite at step 7.*gradient was 'mix.1'"),
        ("summed_loss", 1, spoil_output, "validation loss is not finite at step 9.*'mix.1'"),
    ],
)
def test_a_non_finite_value_stops_the_run_and_names_its_node(tiny, tmp_path, method, count, spoil, message):
    with before_call(method, count, spoil), pytest.raises(RunError, match=message):
        # A replay would not see that the code is changed.
        run_here(tiny, tmp_path, STATEFUL | ({"train.compile": False} if spoil is spoil_gradient else {}))
    kept = Checkpoints(tmp_path / "checkpoints").newest_intact(print)
    assert kept.step >= 4 and all(tensor.isfinite().all() for _, tensor in kept.tensors())


def test_reading_each_step_late_as_on_a_gpu_changes_nothing(tiny, unbroken, tmp_path, monkeypatch):
    monkeypatch.setattr("wxspec.train.loop._Report.is_on_its_way", True)
    with before_call("step", 6, spoil_output), pytest.raises(RunError, match=r"step 6.*'mix.1'"):
        run_here(tiny, tmp_path, STATEFUL)
    assert column(tmp_path, "step") == [1, 2, 3, 4, 5]
    assert_identical(run_here(tiny, tmp_path, STATEFUL), unbroken)


def test_more_steps_extend_a_finished_run(tiny, finished, tmp_path):
    run_here(tiny, tmp_path, {"train.steps": 20})
    assert_identical(run_here(tiny, tmp_path, {"train.checkpoint_every": 7}), finished)


def test_a_finished_run_is_not_trained_again_even_without_its_checkpoints(tiny, copied, capsys):
    shutil.rmtree(copied.checkpoints_path)
    before = contents(copied)
    run_here(tiny, copied)
    assert "already finished" in capsys.readouterr().out and contents(copied) == before
    with pytest.raises(UserError, match="no checkpoint to resume from"):
        run_here(tiny, copied, {"train.steps": 40})


def test_a_finished_run_is_scored_again_only_if_other_scores_are_asked_for(tiny, copied, capsys):
    copied.report_path.touch()
    run_here(tiny, copied)
    assert "test starts" in capsys.readouterr().out and copied.report_path.exists()
    scores = run_here(tiny, copied, {"evaluate.leads": ["12h"]}).scores()["scores"]
    assert {score["lead_hours"] for score in scores} == {12} and not copied.report_path.exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"width": 8}, "params.width was 7 and is now 8"),
        ({"train.optimizer.lr": 0.5}, "train.optimizer.lr was 0.01 and is now 0.5"),
        ({"model.nodes.mix.activation": "relu"}, "mix.activation was unset"),
        ({"data.seed": 1}, "data.seed"),
        ({"train.steps": 20}, "already at step 30"),
    ],
)
def test_a_changed_spec_is_refused_and_nothing_is_touched(tiny, copied, change, message):
    before = contents(copied)
    with pytest.raises(UserError, match=message):
        run_here(tiny, copied, change)
    assert contents(copied) == before


def test_files_may_move_but_not_change(tiny, finished, tmp_path):
    dataset = wxspec.open_data(task_of(finished.spec).open().paths).load()
    dataset.to_netcdf(tmp_path / "first.nc")
    shutil.copy(tmp_path / "first.nc", tmp_path / "moved.nc")
    dataset["2m_temperature"].values[3] += 1
    dataset.to_netcdf(tmp_path / "changed.nc")
    out, real = tmp_path / "run", {"data.length": None, "data.regrid": "bilinear"}
    assert not run_here(tiny, out, real | {"train.steps": 1}, data=tmp_path / "first.nc").simulated
    assert (
        len(run_here(tiny, out, real | {"train.steps": 2}, data=tmp_path / "moved.nc").record["starts"]) == 2
    )
    with pytest.raises(UserError, match="different data"):
        run_here(tiny, out, real | {"train.steps": 3}, data=tmp_path / "changed.nc")


def test_two_runs_cannot_share_a_folder(tiny, copied, monkeypatch):
    monkeypatch.setattr("wxspec.experiment.folder._LOCK_WAIT_SECONDS", 0)
    with copied.locked(), pytest.raises(UserError, match="in use by another run"):
        run_here(tiny, copied.path)


def test_a_users_own_file_is_not_overwritten(tiny, tmp_path):
    shutil.copy(tiny, tmp_path / "spec.yaml")
    with pytest.raises(UserError, match="would overwrite its spec"):
        run_here(tmp_path / "spec.yaml", tmp_path)
    assert (tmp_path / "spec.yaml").read_text() == tiny.read_text()


# Kills its process at the `count`th call of a function, when the call's work is half done or not begun.
KILL = """
import os, signal, {module}
original, calls = {module}.{name}, []
def dying(*args, **options):
    if {condition}:
        calls.append(1)
        if len(calls) == {count}:
            {last_act}
            os.kill(os.getpid(), signal.SIGKILL)
    return original(*args, **options)
{module}.{name} = dying
"""
MOMENTS = [
    ("safetensors.torch", "save_file", "'shard' in str(args[1])", 2, "args[1].write_bytes(b'half')"),
    ("wxspec.files", "write_json", "'state' in args[0].name", 2, "pass"),
    ("wxspec.train.logs.log", "append_row", "True", 7, "args[0].open('ab', 0).write(b'{\"step\": 1')"),
    ("shutil", "rmtree", "'.partial-old' in str(args[0])", 1, "next(args[0].iterdir()).unlink()"),
    ("safetensors.torch", "save_file", "'weights' in args[1].name", 1, "args[1].write_bytes(b'half')"),
]


@pytest.mark.slow
def test_sigkill_at_every_awkward_moment_loses_nothing(tiny, unbroken, tmp_path):
    threads = {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    words = arguments(tiny, tmp_path / "run", STATEFUL)
    for moment in MOMENTS:
        kill = KILL.format(
            **dict(zip(("module", "name", "condition", "count", "last_act"), moment, strict=True))
        )
        with started("-c", kill + COMMAND[1], *words, environment=threads) as process:
            assert "damaged" not in finish(process, -signal.SIGKILL)
    assert_identical(run_here(tiny, tmp_path / "run", STATEFUL), unbroken)
    assert saved_steps(tmp_path / "run") == [30, 28] and not list(tmp_path.glob("run/**/.partial*"))


@pytest.mark.slow
def test_a_second_command_is_refused_and_ctrl_c_saves_the_first(tiny, tmp_path):
    endless = {"train.steps": 10**6}
    with started(*COMMAND, *arguments(tiny, tmp_path, endless)) as process:
        wait_for_step(process, tmp_path, 5)
        with pytest.raises(UserError, match="in use"):
            run_here(tiny, tmp_path, endless)
        process.send_signal(signal.SIGINT)
        output = finish(process, 1)
    assert "Repeat the command to resume" in output and "Traceback" not in output
    assert saved_steps(tmp_path)[0] == column(tmp_path, "step")[-1]
