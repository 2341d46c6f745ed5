"""Holding a split objective to the whole one, in float64, on ranks that are started once for many specs."""

import json
import os
from contextlib import ExitStack
from dataclasses import replace

import torch
import torch.distributed as dist

from tests.runs import finish, free_port, started


def errors_on_ranks(count, cases, preamble=""):
    """For each case, which has the arguments of `errors`, what it returns."""
    script = f"{preamble}\nfrom tests.splits import serve\nserve({json.dumps(cases, default=str)!r})"
    shared = {"WORLD_SIZE": str(count), "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    with ExitStack() as stack:
        ranks = [
            stack.enter_context(started("-c", script, environment=shared | {"RANK": str(rank)}))
            for rank in range(count)
        ]
        said, *_ = map(finish, ranks)
    return [json.loads(line[5:]) for line in said.splitlines() if line.startswith("case ")]


def serve(cases):
    from wxspec.train.distributed.cluster import find_place
    from wxspec.train.distributed.ranks import join
    from wxspec.train.distributed.watch import watched

    with join(find_place(os.environ)) as ranks, watched(ranks):
        group = ranks.splitting(ranks.size).group
        for case in json.loads(cases):
            try:
                print("case", json.dumps(errors(group, **case)), flush=True)
            except Exception as error:
                error.add_note(str(case))
                raise


def errors(group, spec, profile=None, overrides=None, training=False, recomputing=False, masked=False):
    """The largest relative ones, and the nodes that gather."""
    import wxspec
    from wxspec.compiler.cost.recomputation import recompute
    from wxspec.compiler.passes.regions import holders, regions
    from wxspec.compiler.passes.split import split_model
    from wxspec.tasks.choice import task_of

    spec = wxspec.load(spec, profile, overrides)
    models = noisy(wxspec.compile, spec), split_model(noisy(wxspec.compile, spec), group)
    whole, split = (task_of(spec).objective(model, spec) for model in models)
    if recomputing:
        recompute(split.model, [path for path, _ in (*regions(split.model), *holders(split.model))])
    horizon = whole.horizon(spec.train.rollout)
    batch = whole.double().example_batch(2, horizon)
    batch = replace(batch, target=batch.target.double())
    if masked:
        gaps = torch.rand(batch.state.shape[2], 1) < 0.3
        (
            batch.state[..., :1].masked_fill_(gaps, torch.nan),
            batch.target[..., :1].masked_fill_(gaps, torch.nan),
        )
    expected, found = (step(each.double().train(training), batch, horizon) for each in (whole, split))
    for name in found.keys() - {"forecast", *whole.model.state_dict()}:
        dist.all_reduce(found[name], group=group.process_group)
    # A gradient that is zero but for rounding, such as that of a bias before a norm, has no relative error.
    floor = 1e-5 * max(each.norm() for name, each in expected.items() if name.startswith("grad"))
    apart = {
        name: float((found[name] - each).norm() / (each.norm() + floor * name.startswith("grad") + 1e-300))
        for name, each in expected.items()
    }
    worst = max(apart, key=lambda name: apart[name] if apart[name] == apart[name] else torch.inf)
    gathered = sorted({node.block for _, node in split.model.walk() if node.is_gathered})
    return {"error": apart[worst], "of": worst, "gathered": gathered}


def noisy(build, spec):
    torch.manual_seed(0)
    model = build(spec)
    with torch.no_grad():
        for weight in model.parameters():
            weight += 0.05 * torch.randn_like(weight)
    return model


def step(objective, batch, horizon):
    model, state = objective.model, batch.state.clone().requires_grad_()
    own = model.own(replace(batch, state=state))
    torch.manual_seed(1)
    loss = objective(own, horizon)
    leaves = {"state": state, **dict(model.named_parameters())}
    gradients = torch.autograd.grad(loss, list(leaves.values()), materialize_grads=True)
    with torch.no_grad():
        forecast = model.whole(model.predict(own)).nan_to_num(123.0)
    found = {f"gradient of {name}": each.contiguous() for name, each in zip(leaves, gradients, strict=True)}
    statistics = {name: each for name, each in model.state_dict().items() if "running" in name}
    return found | statistics | {"loss": loss.detach(), "forecast": forecast}
