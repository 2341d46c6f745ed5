"""What a node inside a model puts out, for drawing on a map."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from wxspec.batch import Batch
from wxspec.blocks.field import Field
from wxspec.compiler.model import Model
from wxspec.compiler.node import Node
from wxspec.errors import UserError, suggest
from wxspec.sphere.domain import Floats, Grid

_MOST_MAPS = 12


@dataclass(frozen=True)
class Features:
    grid: Grid
    values: Floats
    """(space, map)"""
    names: list[str]
    total: int
    """How many maps the node has."""


def drawable_node(model: Model, path: str) -> tuple[Node, Field, Grid]:
    """The node at a dotted path, with its main output and the points that this lies on."""
    nodes = dict(model.walk())
    if path not in nodes:
        raise UserError(f"the model has no node '{path}'", suggest(path, nodes))
    field = next(iter(nodes[path].outputs.values()))
    if field is None or not isinstance(field.domain, Grid):
        cause = f"the output of node '{path}' ({field or 'none'}) does not lie on points of the sphere"
        raise UserError(cause, "Choose a node on a grid or a mesh.")
    return nodes[path], field, field.domain


def node_features(model: Model, batch: Batch, path: str) -> Features:
    """Of the first sample, the node's first call and its last time: the maps that vary most in space."""
    node, field, grid = drawable_node(model, path)
    outputs: list[Any] = []
    with node.module.register_forward_hook(lambda _, __, output: outputs.append(output)), torch.no_grad():
        model.predict(model.own(batch))
    if not outputs:
        raise UserError(f"node '{path}' is never run, since nothing reads it", "Choose another node.")
    output = outputs[0][next(iter(node.outputs))] if isinstance(outputs[0], dict) else outputs[0]
    values = (
        model.whole(output, grid)[0, -1]
        .expand(field.shape[1:])
        .transpose(0, 1)
        .flatten(1)
        .float()
        .cpu()
        .numpy()
    )
    levels = [f", {level:g} hPa" if level else f", level {n}" for n, level in enumerate(field.levels)] or [""]
    channels = field.names or [f"channel {number}" for number in range(field.channels)]
    names = [channel + level for level in levels for channel in channels]
    chosen = np.sort(np.argsort(-values.std(0), kind="stable")[:_MOST_MAPS])
    return Features(grid, values[:, chosen], [names[index] for index in chosen], len(names))
