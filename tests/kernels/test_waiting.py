import threading

import pytest
import torch

from wxspec.kernels.cpu import waiting


def test_a_sleeping_team_is_kept_from_a_busy_look_until_the_machine_has_been_calm(monkeypatch):
    calm = [False] * round(waiting._CALM_SECONDS / waiting._LOOK_SECONDS)
    script, looked, started = [False, True, *calm[1:], True, *calm, False, True], [], []
    monkeypatch.setattr(waiting, "_looks", lambda _: (looked.append(each) or each for each in script))
    waiting._watch(lambda: started.append(len(looked)), threading.Event())
    assert started == [2, len(script)]


@pytest.mark.parametrize(
    "threads, policy, watches", [(2, None, True), (1, None, False), (2, "ACTIVE", False)]
)
def test_threads_are_watched_unless_there_is_one_or_the_user_has_chosen(
    monkeypatch, threads, policy, watches
):
    if not waiting._team_starter():
        pytest.skip("torch is not built with GNU OpenMP")
    ended = threading.Event()
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    monkeypatch.setattr(waiting, "_watch", lambda start_team, done: (start_team(), done.wait(), ended.set()))
    if policy:
        monkeypatch.setenv("OMP_WAIT_POLICY", policy)
    with waiting.sharing_cores():
        assert not ended.is_set()
    assert ended.wait(30 if watches else 0.1) == watches
