"""Runs, forecasts and scores with each sample on several ranks."""

import json
from contextlib import ExitStack

import numpy as np
import pytest
import xarray as xr

from tests.experiment.test_ranks import FAIL
from tests.regional.conftest import area
from tests.regional.conftest import tiny as regional
from tests.runs import (
    COMMAND,
    arguments,
    assert_alike,
    finish,
    free_port,
    run_here,
    run_on_ranks,
    slurm_task,
    started,
)

pytestmark = pytest.mark.slow

SPATIAL = {
    "model.nodes.mix.dropout": None,
    "model.nodes.mix.block": "res-conv",
    "model.nodes.mix.residual": None,
}
SPATIAL |= {"train.steps": 12, "evaluate.track": ["rmse"]}


def test_a_mesh_of_data_and_space_gives_the_result_of_one_rank_and_resumes_with_another_split(tiny, tmp_path):
    area().to_netcdf(data := tmp_path / "area.nc")
    limited = regional(["state", "boundary"], data={"boundary": {"width": 2}, "path": str(data)})
    variants = {
        "ddp": {"train.space": 2, "train.micro_batch": 2, "model.nodes.mix.recompute": True},
        "fsdp": {"train.space": 2, "train.parallel": "fsdp"},
        "resumed": {"train.space": 4},
    }
    runs = [
        {
            "spec": tiny,
            "out": tmp_path / "resumed",
            "overrides": SPATIAL | {"train.space": 2, "train.steps": 6},
        }
    ]
    runs += [
        {"spec": tiny, "out": tmp_path / name, "overrides": SPATIAL | own} for name, own in variants.items()
    ]
    runs += [{"spec": limited, "out": tmp_path / "limited", "overrides": {"train.space": 4}}]
    assert "from step 6" in run_on_ranks(4, runs)[0]
    alone = run_here(tiny, tmp_path / "alone", SPATIAL)
    assert_alike(tmp_path / "ddp", alone)
    assert_alike(tmp_path / "fsdp", alone)
    assert_alike(tmp_path / "limited", run_here(limited, tmp_path / "whole"))
    np.testing.assert_allclose(
        *([row["loss"] for row in each.log()] for each in (alone, type(alone)(tmp_path / "resumed"))), 1e-4
    )


def test_forecast_and_evaluate_split_a_run_that_was_trained_whole(tiny, tmp_path):
    run = run_here(tiny, tmp_path / "run", SPATIAL)
    with started(
        *COMMAND,
        "forecast",
        run,
        "--members",
        2,
        "--lead",
        "12h",
        "--out",
        tmp_path / "split.nc",
        "--devices",
        2,
    ) as process:
        assert finish(process).count("Wrote") == 1
    with xr.open_dataset(tmp_path / "split.nc", decode_timedelta=True) as split:
        for name, values in run.forecast(lead="12h", members=2).items():
            np.testing.assert_allclose(split[name], values, atol=1e-4 * float(values.std()), rtol=1e-6)
    flags = "--devices", 2, "--space", 2, "--features", "mix", "--out", tmp_path / "scores"
    with started(*COMMAND, "evaluate", run, *flags) as process:
        finish(process)
    ours, theirs = json.loads((tmp_path / "scores" / "scores.json").read_text()), run.scores()
    rmse = [[row["value"] for row in each["scores"] if row["metric"] == "rmse"] for each in (ours, theirs)]
    np.testing.assert_allclose(*rmse, rtol=1e-5)
    assert (tmp_path / "scores" / "report.html").exists()


def test_a_failed_rank_ends_one_that_waits_in_an_exchange(tiny, tmp_path):
    port, words = free_port(), arguments(tiny, tmp_path, SPATIAL | {"train.space": 2})
    script = FAIL.format(fault="1 / 0").replace("time.sleep(3600)", "None") + COMMAND[1]
    with ExitStack() as stack:
        places = [slurm_task(rank, 2, port) for rank in (0, 1)]
        tasks = [stack.enter_context(started("-c", script, *words, environment=place)) for place in places]
        assert all("ZeroDivisionError" in finish(task, 1) for task in tasks)
