"""Importing the originals that `make parity` installs, giving their weights to our models, and comparing."""

import re
import sys
import types
from dataclasses import replace

import pytest
import torch
from einops import rearrange

import wxspec
from benchmarks.speed import peers

TOLERANCE = 1e-4


def original(module, bare=(), **stand_ins):
    """`bare` packages are entered without running their `__init__`, which would import all their extras."""
    if not (peers.FOLDER / "installed").exists():
        pytest.skip("the originals are not installed: make parity")
    for name in bare:
        sys.modules.setdefault(name, package := types.ModuleType(name))
        package.__path__ = [str(peers.FOLDER.joinpath(*name.split(".")))]
    return peers.without_extras(module, **stand_ins)


def randomised(module):
    """Also what starts at zero or one, behind which a mistake could hide."""
    torch.manual_seed(0)
    with torch.no_grad():
        for weight in module.parameters():
            weight += 0.1 * torch.randn_like(weight)
    return module.eval()


def ours(spec, **settings):
    """As it runs, with all rewrites. Its statistics are 0 and 1."""
    overrides = {key.replace("__", "."): value for key, value in settings.items()}
    return wxspec.compile(wxspec.load(spec, None, overrides)).eval()


def take_weights(model, theirs, names, special=None, unused=()):
    """`names` are substitutions that turn each of our names into theirs, in order.

    `special` has, by a pattern of our names, an einops pattern or a function of `take` and the new name.
    """
    tensors, taken = dict(theirs.named_parameters()), set()

    def take(name):
        taken.add(name)
        return tensors[name].detach()

    for name, weight in model.named_parameters():
        renamed = name
        for pattern, replacement in names.items():
            renamed = re.sub(pattern, replacement, renamed)
        how = next((how for pattern, how in (special or {}).items() if re.search(pattern, name)), None)
        value = how(take, renamed) if callable(how) else take(renamed)
        value = rearrange(value, how) if isinstance(how, str) else value
        assert value.squeeze().shape == weight.squeeze().shape, name
        weight.data.copy_(value.reshape(weight.shape))
    assert [name for name in tensors.keys() - taken if not any(word in name for word in unused)] == []


def as_images(values, model):
    """(..., space, channel) to (..., channel, row, column)."""
    return values.mT.unflatten(-1, model.signature.grid.shape)


def as_points(images):
    return images.flatten(-2).mT


def assert_same_function(model, theirs, batch=None, forecast=None):
    """Both map a batch to (batch, time, space, channel). Errors are the largest, over the deviation."""
    torch.manual_seed(1)
    batch = batch or model.example_batch(2)
    batch = replace(batch, time=batch.time + 480_000 + 1000 * torch.arange(len(batch.time)))
    state = batch.state.requires_grad_()
    found, expected = (forecast or model.predict)(batch), theirs(batch)
    assert found.shape == expected.shape
    direction = torch.randn_like(expected)
    gradients = [
        torch.autograd.grad(values, state, direction, retain_graph=True)[0] for values in (found, expected)
    ]
    errors = [
        ((one - other).abs().max() / other.std()).item() for one, other in [(found, expected), gradients]
    ]
    print("errors of the outputs and of the gradients:", *(f"{error:.1e}" for error in errors))
    assert max(errors) < TOLERANCE
