"""Ends every rank soon after one of them fails. NCCL alone would leave them waiting."""

import json
import os
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import asdict, dataclass

from wxspec.errors import RunError, UserError
from wxspec.train.distributed.cluster import MEETING, find_place
from wxspec.train.distributed.ranks import Ranks, join

_BEAT_SECONDS = 1.0
_MISSED_BEATS = 40  # beats rather than seconds, so that a job that is suspended as a whole lives on


@dataclass(frozen=True)
class Failure:
    """Why a rank ended, in a form that can pass to another process."""

    message: str
    status: int = 1

    @classmethod
    def of(cls, error: BaseException, rank: int) -> "Failure":
        if isinstance(error, UserError | RunError):
            message = f"rank {rank}: {error}" if rank and isinstance(error, UserError) else str(error)
            return cls(message, 2 if isinstance(error, UserError) else 1)
        return cls(f"rank {rank} failed:\n{''.join(traceback.format_exception(error)).rstrip()}")

    def dumps(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def loads(cls, text: str | bytes) -> "Failure":
        return cls(**json.loads(text))

    def error(self) -> Exception:
        return UserError(self.message) if self.status == 2 else RunError(self.message)


@contextmanager
def launched(distributed: bool) -> Iterator[Ranks]:
    """The ranks of a launcher. Only on request, since a job's tasks may as well do a thing each."""
    if not distributed:
        yield Ranks.alone()
    elif place := find_place(os.environ):
        with join(place) as ranks, nullcontext() if MEETING in os.environ else watched(ranks):
            yield ranks
    else:
        raise UserError(
            "--distributed needs ranks, and this process is alone", "Start it with torchrun or srun."
        )


@contextmanager
def watched(ranks: Ranks) -> Iterator[None]:
    """Posts this rank's error for the others, and ends this process when one of them posts or goes silent."""
    done = threading.Event()
    thread = threading.Thread(target=_watch, args=(ranks, done), daemon=True)
    thread.start()
    try:
        yield
    except Exception as error:
        done.set()
        own = Failure.of(error, ranks.rank)
        first = _post(ranks, own)
        if first != own:
            raise first.error() from None
        raise
    ranks.any(False)  # no rank stops beating while another still works
    done.set()
    thread.join()
    ranks.any(False)  # and the store outlives every watcher


def _post(ranks: Ranks, failure: Failure) -> Failure:
    """Returns the first failure that any rank posted. Later ones are only its echo."""
    with suppress(RuntimeError):  # the store may have ended with its rank
        failure = Failure.loads(ranks.store.compare_set("failure", "", failure.dumps()))
        time.sleep(3 * _BEAT_SECONDS)  # the store may end with this one
    return failure


def _watch(ranks: Ranks, done: threading.Event) -> None:
    neighbour = (ranks.rank + 1) % ranks.size
    seen, missed = 0, 0
    try:
        store = ranks.store.clone()
        while not done.wait(_BEAT_SECONDS):
            store.add(f"beats/{ranks.rank}", 1)
            beats = store.add(f"beats/{neighbour}", 0)
            seen, missed = beats, 0 if beats > seen else missed + 1
            if missed == _MISSED_BEATS:
                _end(_post(ranks, Failure(f"rank {neighbour} has stopped answering")), done)
            if store.check(["failure"]):
                _end(Failure.loads(store.get("failure")), done)
    except RuntimeError as error:
        _end(Failure(f"rank 0 or its node has ended: {error}"), done)


def _end(failure: Failure, done: threading.Event) -> None:
    # The main thread may be about to raise the same error. If it is blocked, nothing can wake it.
    if not done.wait(_BEAT_SECONDS):
        print(failure.message, file=sys.stderr, flush=True)
        os._exit(failure.status)
