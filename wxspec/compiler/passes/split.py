"""Splitting a sample over ranks: each block is given the points that it says it needs, or else all."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from wxspec.blocks.block import Block, own_modules
from wxspec.blocks.field import Field
from wxspec.blocks.parts import Move, Parts, Reach
from wxspec.compiler.graph import Graph, graph_in
from wxspec.compiler.model import Model
from wxspec.compiler.node import Node
from wxspec.errors import UserError
from wxspec.spec.chain import MAIN_PORT
from wxspec.sphere.domain import Domain, Everywhere, Grid


def check_split(grid: Grid, count: int) -> None:
    if grid.parts(count) is None:
        unit = "rows" if len(grid.shape) > 1 else "points"
        cause = f"the {grid.shape[0]:,} {unit} of {grid} cannot be split over {count:,} ranks"
        raise UserError(cause, f"Split a sample over at most {grid.shape[0]:,}.")


def split_model(model: Model, parts: Parts) -> Model:
    """In place, and before the model is moved or cast. It then takes and returns one rank's points."""
    if parts.count > 1:
        check_split(model.signature.grid, parts.count)
        with model.device:
            for each in filter(None, (model, model.frozen)):
                each.narrow_to(parts)
                _split_graph(each, parts)
    return model


def unsplit_nodes(graph: Graph, parts: Parts, prefix: str = "") -> Iterator[tuple[str, int]]:
    """Those that every rank runs on all points, each with the values that it reads and returns there."""
    for node in graph.live_nodes:
        inner, fields = graph_in(node), [each for each in _fields(node) if each.domain != Everywhere()]
        is_small = isinstance(node.module, Block) and any(not parts.is_split(each.domain) for each in fields)
        if node.is_gathered or (is_small and inner is None):
            whole = (each for each in fields if node.is_gathered or not parts.is_split(each.domain))
            yield prefix + node.name, sum(math.prod(each.shape) for each in whole)
        elif inner is not None:
            yield from unsplit_nodes(inner, parts, f"{prefix}{node.name}.")


def _split_graph(graph: Graph, parts: Parts) -> None:
    for node in graph.live_nodes:
        if isinstance(node.module, Block) and any(parts.is_split(each.domain) for each in _fields(node)):
            _split_block(node, node.module, parts)
        if not node.is_gathered and (inner := graph_in(node)) is not None:
            _split_graph(inner, parts)


def _fields(node: Node) -> list[Field]:
    return [*node.given.values(), *filter(None, node.outputs.values())]


def _split_block(node: Node, block: Block, parts: Parts) -> None:
    # A plugin may have changed what it inherits, and would draw for as many points as it is given.
    reach = (
        (None if node.effects else Block.narrow_to(block, parts))
        if node.is_plugin
        else block.narrow_to(parts)
    )
    node.is_gathered, node.is_split = reach is None, True
    moves = Moves(node, parts, reach)
    if moves.before or moves.after:
        block.add_module("_moves", moves)
        block.register_forward_pre_hook(moves.of_inputs, with_kwargs=True)
        block.register_forward_hook(moves.of_results)
    if reach is not None:
        for layer in own_modules(block):
            for name, child in layer.named_children():
                if isinstance(child, nn.Dropout) and child.p:
                    setattr(layer, name, OwnDropout(child, parts))


class Moves(nn.Module):
    """The exchanges around one block, by the argument or the port that each is for."""

    def __init__(self, node: Node, parts: Parts, reach: Reach | None) -> None:
        super().__init__()
        reads, makes = reach or (None, None)

        def points(domain: Domain, declared: Any) -> Any:
            if reach is None:
                return [np.arange(domain.size)] * parts.count
            return parts.of(domain) if declared is None or domain == Everywhere() else declared

        outputs = {port: field.domain for port, field in node.outputs.items() if field}
        to_block = {
            each: parts.fetch(each, points(each, reads)) for each in {f.domain for f in node.given.values()}
        }
        back = {each: parts.move(points(each, makes), parts.of(each)) for each in set(outputs.values())}
        self.arguments = node.arguments
        self.before = _exchanges({key: to_block[field.domain] for key, field in node.given.items()})
        self.after = _exchanges({port: back[domain] for port, domain in outputs.items()})
        self.held = nn.ModuleList([*self.before.values(), *self.after.values()])

    def of_inputs(self, _: nn.Module, first: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, Any]:
        moved = {name: self._moved(self.arguments[name], given) for name, given in named.items()}
        return tuple(self._moved(self.arguments[MAIN_PORT], given) for given in first), moved

    def _moved(self, keys: Any, given: Any) -> Any:
        if isinstance(keys, str):
            return self.before[keys](given) if keys in self.before else given
        if isinstance(keys, dict):
            return {name: self._moved(key, given[name]) for name, key in keys.items()}
        return list(map(self._moved, keys, given))

    def of_results(self, _: nn.Module, given: Any, result: Tensor | dict[str, Tensor]) -> Any:
        if isinstance(result, Tensor):
            return self.after[MAIN_PORT](result) if self.after else result
        return {port: self.after[port](x) if port in self.after else x for port, x in result.items()}


def _exchanges(moves: dict[str, Move]) -> dict[str, nn.Module]:
    return {name: move for name, move in moves.items() if isinstance(move, nn.Module)}


class OwnDropout(nn.Dropout):
    """Ranks that shared the generator's numbers would drop the same places in their parts."""

    def __init__(self, shared: nn.Dropout, parts: Parts) -> None:
        super().__init__(shared.p)
        self.parts, self.training = parts, shared.training

    @torch.compiler.disable
    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return x
        with self.parts.drawing_apart():
            return super().forward(x)
