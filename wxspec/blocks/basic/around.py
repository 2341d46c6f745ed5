"""Blocks that put something around a sub-graph: a residual connection, or a memory."""

from typing import Any, Literal

from torch import Tensor

from wxspec.blocks.block import Block, Body, Context, Shape, SubGraph
from wxspec.blocks.field import Field, broadcast, mismatch
from wxspec.blocks.residual import ResidualBlock, ResidualOptions
from wxspec.errors import SpecError
from wxspec.spec.section import Count, Section


def _result(body: SubGraph) -> Field:
    if len(body.results) > 1 or (result := next(iter(body.results.values()))) is None:
        raise SpecError("its nodes do not return one field", "End them with one that the data allows.")
    return result


class Branch(ResidualBlock, name="branch", effects=(), reach="point"):
    """Any nodes as the branch of a residual connection, with the norm, gate and drop path of one block."""

    loops = False

    class Options(ResidualOptions):
        residual: Literal["plain", "pre-norm", "post-norm"] = "plain"
        """x + f(x), x + f(norm(x)) or x + norm(f(x)). A `condition` adapts the norm."""

    def __init__(
        self, options: Options, x: Field, body: Body, context: Context, condition: Field | None = None
    ) -> None:
        super().__init__()
        self.body = body({"x": x} | ({"condition": condition} if condition else {}))
        result = _result(self.body)
        self.connect(options, x, broadcast([x, result]).with_channels(result.channels), condition, context)

    def forward(self, x: Tensor, condition: Tensor | None = None, **others: Any) -> Tensor:
        given = others["captured"] | ({} if condition is None else {"condition": condition})
        return super().forward(x, condition, given=given)

    def branch(self, x: Tensor, given: dict[str, Tensor]) -> Tensor:
        return next(iter(self.body(given | {"x": x}).values()))


class Carry(Block, name="carry", effects=(), reach="point"):
    """A field that lives on from one call of the model to the next. It has the shape of the input.

    The sub-graph reads its last value as `x`, which starts at zero, and any other node by its name. It
    returns the new value. The [task](spec.md#the-task-and-the-output) can warm it up and reset it.
    """

    loops, carries = False, True

    class Options(Section):
        width: Count | None = None
        """Its channels. By default as many as the input has."""

    def __init__(self, options: Options, x: Shape, body: Body) -> None:
        super().__init__()
        self.output = kept = x.with_channels(options.width or x.channels)
        self.body = body({"x": kept})
        if ((result := _result(self.body)).domain, result.shape) != (kept.domain, kept.shape):
            raise mismatch(
                "and its nodes' result differ", kept, result, "Let the nodes keep the shape of `x`."
            )

    def forward(self, carried: Tensor, captured: dict[str, Tensor]) -> Tensor:
        return next(iter(self.body(captured | {"x": carried}).values()))
