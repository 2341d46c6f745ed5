import json

import pytest
import torch

from tests.helpers import command, write
from wxspec.kernels.attention import attend_in_windows
from wxspec.kernels.cpu.native import convolution
from wxspec.kernels.dispatch import KERNELS, Backend
from wxspec.selftest import checks, suite
from wxspec.train.distributed.ranks import Ranks

MACHINE = {
    "device": "a card",
    "kind": "cuda",
    "torch": "2",
    "precision": "bf16",
    "matrix_flops_per_second": 100,
}
STEP = {
    "seconds": 1.0,
    "flops": 40,
    "ranks": 1,
    "loss": 1.0,
    "forecast": [1.0, 2.0],
    "gradient": [1.0, 2.0],
    "status": "passed",
    "failure": None,
}


@pytest.mark.slow
def test_it_proves_this_machine(capsys, tmp_path):
    status, text, _ = command(
        capsys, "selftest", "sfno_w384", "--minutes=20", f"--out={tmp_path / 'found.json'}"
    )
    found = json.loads((tmp_path / "found.json").read_text())
    kind = found["machine"]["kind"]
    offered = {
        (name, each.name) for name, its in KERNELS.items() for each in its.backends if kind in each.devices
    }
    if not convolution.PAYS:
        offered.discard(("convolve_images", "native"))
    assert status == 0 and found["passed"] and "no-optimize" in text
    assert {(row["kernel"], row["backend"]) for row in found["backends"]} == offered
    default, written = found["steps"][:2]
    assert (
        default["speedup"] == written["seconds"] / default["seconds"]
        and default["estimated_memory_bytes"] > 0
    )


def test_a_wrong_back_end_fails_alone(monkeypatch):
    wrong = Backend("wrong", lambda *given: 2 * attend_in_windows.reference.run(*given), ("cpu",))
    monkeypatch.setattr(attend_in_windows, "backends", [wrong, *attend_in_windows.backends])
    rows = list(checks.backends(Ranks(torch.device("cpu"))))
    assert [row["backend"] for row in rows if row["failure"]] == ["wrong"] and len(rows) > 5


def test_it_goes_on_after_a_crash_a_wrong_gradient_and_the_end_of_its_time(capsys, tmp_path, monkeypatch):
    def checked(words, seconds, ranks):
        if words[0] != "steps":
            return [MACHINE] if words[0] == "machine" else [], {"status": "passed", "failure": None}
        rows = [STEP | {"spec": words[1], "variant": variant} for variant in words[2:]]
        if words[2] == "compiled":
            return [], {"status": "not reached", "failure": None}
        if words[1] == "pangu_w192":
            return rows[:1], {"status": "failed", "failure": "its process ended with status -11"}
        rows[0] |= {"gradient": [0.0, 0.0]} if words[1] == "aifs_w512" else {"seconds": 0.5}
        return rows, {"status": "passed", "failure": None}

    monkeypatch.setattr(suite, "_checked", checked)
    out = f"--out={tmp_path / 'found.json'}"
    status, text, error = command(capsys, "selftest", "pangu_w192", "aifs_w512", "pear_era5", out)
    steps = json.loads((tmp_path / "found.json").read_text())["steps"]
    assert [row["status"][0] for row in steps] == list("pfn" + "fpn" + "ppn")
    assert (steps[6]["speedup"], steps[6]["rate_share"]) == (2, 0.8)
    assert (
        status == 1
        and "status -11" in text
        and "gradient is off" in text
        and "--minutes" in text
        and "not proven" in error
    )
    assert command(capsys, "selftest", "pear_era5", out)[0] == 0


@pytest.mark.slow
def test_a_process_that_fails_or_overruns_is_reported():
    assert suite._checked(["backends"], 0.2, 1) == ([], {"status": "not reached", "failure": None})
    rows, ending = suite._checked(["no such check"], 600, 1)
    assert rows == [] and ending["status"] == "failed" and "KeyError" in ending["failure"]


def test_it_replaces_no_other_file_and_knows_its_models(capsys, tmp_path):
    mine = write(tmp_path / "mine.json", '{"steps": 3}')
    assert command(capsys, "selftest", f"--out={mine}")[0] == 2 and mine.read_text() == '{"steps": 3}'
    assert "Did you mean 'pear_era5'" in command(capsys, "selftest", "pear_era")[2]
