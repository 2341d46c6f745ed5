"""One node of a built graph: its module, and the values that it reads and makes."""

from dataclasses import dataclass, field

from torch import nn

from wxspec.blocks.block import effects_of
from wxspec.blocks.field import Field
from wxspec.compiler.plan import CARRIED, Reference
from wxspec.compiler.precision import is_foreign, rule_of
from wxspec.errors import Location

Arguments = dict[str, "str | list[str] | dict[str, str]"]
"""For each argument of a node's `forward`, the keys of the values that it gets."""


@dataclass
class Node:
    name: str
    owner: str
    """How messages call it."""
    block: str
    """The name of its block or composite, or `group`."""
    module: nn.Module
    """A block, a `Graph` or a `Repeat`."""
    inputs: dict[str, list[Reference]]
    """By port, with what the nodes inside it capture, and with those of which only the shape is read."""
    outputs: dict[str, Field | None]
    """By port, the main one first."""
    arguments: Arguments
    where: Location
    recompute: bool = False
    stage: str | None = None
    samples: str | None = None
    """Of a block that may draw: the key of a value with a row for each of the draws that it is to make."""
    given: dict[str, Field] = field(default_factory=dict)
    """Of the values that its arguments name, by key."""
    writes_as: str | None = None
    """The node with which it has changed places."""
    is_split: bool = False
    """Whether it takes or returns only one rank's points."""
    is_gathered: bool = False
    """Whether it then works on all points all the same."""

    def __post_init__(self) -> None:
        self.effects = effects_of(self.module)
        """With none, the same inputs and weights are sure to give the same result."""
        self.precision, self.is_plugin = rule_of(self.module), is_foreign(self.module)

    def key(self, port: str) -> str:
        return f"{self.writes_as or self.name}.{port}"

    @property
    def fields(self) -> dict[str, Field]:
        """The outputs that a spec can read."""
        return {port: field for port, field in self.outputs.items() if field and not port.startswith(CARRIED)}

    @property
    def reads(self) -> list[str]:
        groups = (
            [keys] if isinstance(keys, str) else keys.values() if isinstance(keys, dict) else keys
            for keys in self.arguments.values()
        )
        return [key for group in groups for key in group] + ([self.samples] if self.samples else [])
