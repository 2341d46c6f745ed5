"""Reads batches, and sends them to the device, while the model works on earlier ones."""

from collections.abc import Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

import torch
from numpy.typing import ArrayLike

from wxspec.batch import Batch, Share
from wxspec.data.samples.ahead import ahead
from wxspec.data.samples.samples import Samples
from wxspec.spec.frame import Window

AHEAD = 2


def prefetched(
    samples: Samples,
    row_lists: Iterable[ArrayLike],
    window: Window,
    device: torch.device | str = "cpu",
    share: Share | None = None,
) -> Generator[Batch, None, None]:
    """One batch for each list of rows, in order. Two are held ahead of the caller on the device, and the rest
    of the store's `read_ahead` on the host.

    The work is unpacking and copying, which free the interpreter's lock, so nothing is forked.
    """
    device, read_ahead = torch.device(device), samples.store.read_ahead
    static = (share.at(samples.static) if share else samples.static).to(device)
    stream = torch.cuda.Stream(device) if device.type == "cuda" else None

    def send(reading: Future[Batch]) -> Batch:
        if stream is None:
            return reading.result().map(lambda tensor: tensor.to(device), static)
        with torch.cuda.stream(stream):
            batch = reading.result().map(lambda tensor: tensor.to(static.device, non_blocking=True), static)
        stream.synchronize()
        return batch

    # A new thread starts on the first GPU, where pinning memory would open a context for every rank.
    choose_device = partial(torch.cuda.set_device, static.device) if stream is not None else None
    with (
        ThreadPoolExecutor(max(1, read_ahead), "read", choose_device) as readers,
        ThreadPoolExecutor(1, "prefetch", choose_device) as sender,
    ):
        read = partial(samples.batch, pinned=stream is not None, share=share)
        reads = (readers.submit(read, rows, window) for rows in row_lists)
        sends = (sender.submit(send, reading) for reading in ahead(reads, max(0, read_ahead - AHEAD)))
        for sending in ahead(sends, AHEAD):
            batch = sending.result()
            if stream is not None:
                for tensor in batch.tensors:
                    tensor.record_stream(torch.cuda.current_stream(static.device))
            yield batch
