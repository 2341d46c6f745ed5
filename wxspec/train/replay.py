"""Passes that are recorded once and then replayed, so that no kernel waits for Python."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from wxspec.batch import Batch
from wxspec.compiler.model import Model
from wxspec.errors import RunError
from wxspec.inference.replay import is_opaque
from wxspec.kernels.dispatch import kind_of
from wxspec.train.objective import Horizon, Objective
from wxspec.train.planner import Planner, StepPlan

Replay = Callable[[], None]
Record = Callable[[Callable[[], list[Tensor]]], tuple[Replay, list[Tensor]]]
"""Given a function, returns what repeats its work on the same memory, and the tensors that this fills."""

_WARM_UPS = 3


def can_replay(objective: Objective) -> bool:
    """A replay cannot restore the generator to recompute. Leads that take turns would be recorded anew."""
    recomputes = objective.recomputes_calls or any(node.recompute for _, node in objective.model.walk())
    return not is_opaque(objective) and not recomputes and not objective.model.task.longer_leads


def should_replay(planner: Planner, plan: StepPlan, is_joined: bool) -> bool:
    """Passes of two sizes have a recording each, which holds its memory. Validation needs room beside."""
    train = planner.spec.train
    # FSDP gathers weights between the nodes, and fp16 scales the loss between the two passes.
    is_whole = (train.parallel == "ddp" or not is_joined) and train.precision != "fp16" and train.space == 1
    is_small = not plan.recomputed and 3 * plan.memory_bytes <= plan.limit
    is_allowed = train.optimize and train.compile is not False
    pays = kind_of(planner.machine.device) == "cpu" or planner.waits_for_host(plan)
    return is_allowed and is_whole and is_small and pays and can_replay(planner.objective)


@contextmanager
def leaving_no_trace(model: Model, device: torch.device) -> Iterator[None]:
    """For passes that are no part of the training: the generators and running statistics are put back."""
    saved = model.state_dict().keys()
    before = [(each, each.clone()) for name, each in model.named_buffers() if name in saved]
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            yield
    finally:
        for buffer, values in before:
            buffer.copy_(values)


class CudaGraphs:
    """A `Record`. A failure in recording leaves torch unusable, so what can fail is tried before that."""

    def __init__(self) -> None:
        # Streams are dealt out in turn, and one of this priority is never the one that reads ahead.
        self.stream, self.is_first = torch.cuda.Stream(priority=-1), True

    def __call__(self, work: Callable[[], list[Tensor]]) -> tuple[Replay, list[Tensor]]:
        self._warm_up(work)
        graph = torch.cuda.CUDAGraph()
        try:
            # Another thread may be copying batches to the device meanwhile.
            with torch.cuda.graph(graph, stream=self.stream, capture_error_mode="thread_local"):
                results = work()
        except RuntimeError as error:
            cause = f"a pass cannot be recorded as a CUDA graph: {str(error).strip().partition(chr(10))[0]}"
            raise RunError(f"{cause}\n  Repeat the command with --set train.compile=false.") from error
        return graph.replay, results

    def _warm_up(self, work: Callable[[], list[Tensor]]) -> None:
        """Libraries allocate and tune at first, which cannot be recorded. Nor can a wait for the device."""
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            for _ in range(_WARM_UPS):
                work()
            if (
                self.is_first
            ):  # The mode holds for all threads, and later that which reads ahead would trip it.
                self.is_first, mode = False, torch.cuda.get_sync_debug_mode()
                torch.cuda.set_sync_debug_mode("error")
                try:
                    work()
                finally:
                    torch.cuda.set_sync_debug_mode(mode)
        torch.cuda.current_stream().wait_stream(self.stream)


@dataclass(frozen=True)
class _Recorded:
    batch: Batch
    weights: list[nn.Parameter]
    replay: Replay
    results: list[Tensor]
    """The loss, and then its gradients."""


class Replayed(nn.Module):
    """An objective whose forward and backward passes are one replay. To DDP and autograd it is the same."""

    def __init__(self, objective: Objective, record: Record, seed: float) -> None:
        """`seed` is the loss's usual gradient. Starting from that, a replay rounds as a plain pass does."""
        super().__init__()
        self.both_ways, self.record, self.is_on = _BothWays(objective, seed), record, True
        self._recorded: dict[tuple[int, Horizon], _Recorded] = {}

    @contextmanager
    def paused(self) -> Iterator[None]:
        before, self.is_on = self.is_on, False
        try:
            yield
        finally:
            self.is_on = before

    def forward(self, batch: Batch, horizon: Horizon) -> Tensor:
        if not self.is_on:
            return self.both_ways.objective(batch, horizon)
        if (form := (len(batch.time), horizon)) not in self._recorded:
            if any(other != horizon for _, other in self._recorded):
                self._recorded.clear()  # All at once: a graph's end frees the workspace that they share.
            self._recorded[form] = self._record(batch, horizon)
        recorded = self._recorded[form]
        for fixed, values in zip(recorded.batch.tensors, batch.tensors, strict=True):
            fixed.copy_(values)
        for weight, gradient in zip(recorded.weights, recorded.results[1:], strict=True):
            if weight.grad is not None and weight.grad.data_ptr() == gradient.data_ptr():
                weight.grad = gradient.clone()  # of an earlier pass of this step
        recorded.replay()
        return _Known.apply(recorded.results, self.both_ways.seed, *recorded.weights)

    def _record(self, batch: Batch, horizon: Horizon) -> _Recorded:
        weights = {name: each for name, each in self.both_ways.named_parameters() if each.requires_grad}
        fixed = batch.map(torch.clone)
        # Other leaves on the same memory, since DDP ties the real ones to a stream that is not recorded.
        aliases: dict[str, Tensor] = {name: nn.Parameter(each.detach()) for name, each in weights.items()}

        def work() -> list[Tensor]:
            return torch.func.functional_call(self.both_ways, aliases, (fixed, horizon, [*aliases.values()]))

        with leaving_no_trace(self.both_ways.objective.model, batch.time.device):
            return _Recorded(fixed, [*weights.values()], *self.record(work))


class _BothWays(nn.Module):
    def __init__(self, objective: Objective, seed: float) -> None:
        super().__init__()
        self.objective, self.seed = objective, seed

    def forward(self, batch: Batch, horizon: Horizon, weights: list[Tensor]) -> list[Tensor]:
        """No two gradients share memory."""
        results, seen = [(loss := self.objective(batch, horizon)).detach()], set()
        for gradient in torch.autograd.grad(loss * self.seed, weights, materialize_grads=True):
            results.append(gradient.clone() if gradient.untyped_storage() in seen else gradient.contiguous())
            seen.add(results[-1].untyped_storage())
        return results


class _Known(torch.autograd.Function):
    """A loss whose gradients have been found already. The weights take them where they lie."""

    @staticmethod
    def forward(kept: Any, results: list[Tensor], seed: float, *weights: Tensor) -> Tensor:
        kept.gradients, kept.seed = results[1:], seed
        return results[0].clone()

    @staticmethod
    def backward(kept: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        torch._foreach_mul_(kept.gradients, grad / kept.seed)
        return None, None, *(each.detach() for each in kept.gradients)
