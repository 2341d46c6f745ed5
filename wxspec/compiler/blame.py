"""Naming the node behind a mistake, and the line of a plugin that made one."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor

from wxspec.blocks.block import Block
from wxspec.blocks.field import Field
from wxspec.compiler.node import Node
from wxspec.compiler.precision import is_foreign
from wxspec.errors import SpecError, UserError
from wxspec.plugins import place_of
from wxspec.spec.chain import MAIN_PORT
from wxspec.spec.tree import Map

_TOO_LARGE = re.compile("Overflow when unpacking|size calculation overflowed")


@contextmanager
def blaming(owner: str, tree: Map, block: type | None) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        if error.where:
            raise
        raise SpecError(
            f"{owner}: {error.cause}", error.fix, tree.place(getattr(error, "key", None))
        ) from None
    except Exception as error:
        if isinstance(error, RuntimeError | TypeError) and _TOO_LARGE.search(str(error)):
            raise SpecError(
                f"{owner}: a weight is too large for any tensor", "Make it smaller.", tree.where
            ) from None
        # Torch's own kinds are no plugin's fault: memory has run out, or a recomputation has all it needs.
        if not (block and is_foreign(block)) or type(error).__module__.startswith("torch"):
            raise
        cause = f"{owner}: the plugin fails at {place_of(block, error)}: {type(error).__name__}: {error}"
        raise SpecError(cause, None, tree.where) from error


def outputs_of(block: Block) -> dict[str, Field | None]:
    """By port, once what the constructor has declared is found sound."""
    output: Any = getattr(block, "output", None)
    outputs = output if isinstance(output, dict) else {MAIN_PORT: output}
    if not output or not all(isinstance(field, Field | None) for field in outputs.values()):
        raise TypeError("its constructor must set `output` to a Field, such as `x`, or to a dict of those")
    if set(block.effects) - {"keyed", "random", "dropout", "stateful", "unknown"}:
        known = "'keyed', 'random', 'dropout' and 'stateful'"
        raise ValueError(f"`effects` is {block.effects!r}, not a set of {known}")
    if not isinstance(block.flops_forward, int | None):
        raise TypeError(f"`flops_forward` is {block.flops_forward!r}, not an int")
    return outputs


def checked(node: Node, run: Callable[[], Any]) -> Any:
    """What a plugin's `forward` returns, if that is what its constructor promised."""
    with blaming(node.owner, Map(node.where), type(node.module)):
        result = run()
        by_port: Any = result if isinstance(result, dict) else {MAIN_PORT: result}
        for port, field in node.outputs.items():
            if field and not isinstance(tensor := by_port.get(port), Tensor):
                raise TypeError(f"`forward` returns a {type(tensor).__name__} as '{port}', not a tensor")
            if field and tensor.shape[1:] != field.shape and not node.is_split:
                promised = ", ".join(map(str, ["batch", *field.shape]))
                raise ValueError(f"`forward` returns {tuple(tensor.shape)}, and `output` says ({promised})")
    return result
