"""Blocks that pick channels by their names."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from einops import rearrange
from torch import Tensor

from wxspec.blocks.basic.combine import concatenate
from wxspec.blocks.block import Block, Context, Fusing, Shape, TableHolder
from wxspec.blocks.field import Field, broadcast
from wxspec.errors import SpecError, suggest
from wxspec.kernels.channels import pick_channels
from wxspec.spec.section import Section
from wxspec.spec.signature import split_channel


class Picker(TableHolder, Fusing):
    """Gathers `names`, on `levels` if any are given, from the channels and levels of several fields."""

    index: Tensor

    def __init__(
        self, fields: Sequence[Field], names: Sequence[str], levels: Sequence[float | None] = ()
    ) -> None:
        super().__init__()
        joint = broadcast([replace(field, levels=()) for field in fields])
        self.output = replace(joint.with_channels(len(names), names), levels=tuple(levels))
        offered = [name for field in fields if field.named() for name in field.flat_names]
        counts, places = Counter(offered), {name: place for place, name in enumerate(offered)}
        for name in self.output.flat_names:
            if name not in counts:
                raise SpecError(f"there is no channel '{name}' in what it reads", suggest(name, counts))
            if counts[name] > 1:
                raise SpecError(
                    f"the channel '{name}' is twice in what it reads", "Leave one out.", key="from"
                )
        index = [places[name] for name in self.output.flat_names]
        self.takes_all = index == list(range(len(offered)))
        self.table("index", index)

    def forward(self, tensors: Sequence[Tensor]) -> Tensor:
        flat = concatenate([rearrange(tensor, "b t l s c -> b t 1 s (l c)") for tensor in tensors], -1)
        picked = flat if self.takes_all else pick_channels.when(self.is_fused)(flat, self.index)
        return picked.reshape(*flat.shape[:2], flat.shape[3], -1, self.output.channels).transpose(2, 3)


class Select(Block, name="select", effects=(), reach="point"):
    """Picks named channels from its inputs: those listed, or those of `like`, with its levels."""

    needs_first = False

    class Options(Section):
        channels: list[str] = []
        """Such as `[t2m, z500]`."""

    def __init__(self, options: Options, x: list[Field], context: Context, like: Shape | None = None) -> None:
        super().__init__()
        if bool(options.channels) == bool(like):
            raise SpecError("it is not clear what to select", "Give one of `channels` and `like`.")
        if like:
            self.pick = Picker(x, like.named(), like.levels)
        else:
            offered = {name for field in x if field.named() for name in field.flat_names}
            self.pick = Picker(x, [context.channel(name, offered) for name in options.channels])
        self.output = self.pick.output

    def forward(self, x: list[Tensor]) -> Tensor:
        return self.pick(x)


def by_level(names: Sequence[str], levels: Sequence[float]) -> tuple[list[str], list[str]]:
    """The channels that stand alone, and the variables that are on all of `levels`."""
    parts = [split_channel(name) for name in names]
    counts = Counter(variable for variable, level in parts if level in levels)
    upper = [variable for variable, count in counts.items() if count == len(levels)]
    alone = [
        name
        for name, (variable, level) in zip(names, parts, strict=True)
        if variable not in upper or level not in levels
    ]
    return alone, upper


class SplitLevels(Block, name="split-levels", effects=(), reach="point"):
    """Parts named channels into two outputs: `surface`, and `upper` with a level axis. `select` undoes it."""

    def __init__(self, options: Block.Options, x: Field, context: Context) -> None:
        super().__init__()
        levels = context.signature.levels
        alone, upper = by_level(x.flat_names if x.named() else (), levels)
        self.surface = Picker([x], alone) if alone else None
        self.upper = Picker([x], upper, levels) if upper else None
        self.output = {
            "surface": self.surface.output if self.surface else None,
            "upper": self.upper.output if self.upper else None,
        }

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        return {port: pick([x]) for port, pick in self.named_children()}
