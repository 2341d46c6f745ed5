"""Rows and columns of zeros that the following nodes treat like any others, until they are cut off."""

from dataclasses import replace

from torch import Tensor
from torch.nn import functional

from wxspec.blocks.block import Block, Shape
from wxspec.blocks.field import Field
from wxspec.blocks.parts import Parts, Reach, on_lines
from wxspec.errors import SpecError
from wxspec.spec.section import Count, Section
from wxspec.sphere.domain import Domain
from wxspec.sphere.padded import PaddedGrid


def _margins(inner: Field, padded: Field) -> tuple[int, ...]:
    """As `pad` takes them: none for the channels, then west, east, north and south."""
    spare = [whole - part for whole, part in zip(padded.domain.shape, inner.domain.shape, strict=True)]
    return 0, 0, *(side for more in reversed(spare) for side in (more // 2, more - more // 2))


class _Margins(Block):
    shape: tuple[int, int]
    margins: tuple[int, ...]

    def forward(self, x: Tensor) -> Tensor:
        return functional.pad(x.unflatten(3, (-1, self.shape[1])), self.margins).flatten(3, 4)

    def _padded_parts(self, parts: Parts, inner: Domain, padded: Domain) -> Reach:
        """The first and the last of the inner rows take the margins with them."""
        north, rows = abs(self.margins[-2]), parts.lines(inner)
        ends = {0: 0, inner.shape[0]: padded.shape[0]}
        lines = [range(*(ends.get(end, end + north) for end in (each.start, each.stop))) for each in rows]
        own = rows[parts.rank]
        outer = self.margins[-2] * (own.start in ends), self.margins[-1] * (own.stop in ends)
        self.margins = *self.margins[:-2], *outer
        return Reach(parts.of(inner), on_lines(padded, lines))


class PadPoints(_Margins, name="pad-points", effects=()):
    """Puts zeros on all sides, until the rows and columns are multiples. The longitude then has a seam."""

    class Options(Section):
        multiple: Count | tuple[Count, Count]
        """For the rows and for the columns. One number stands for both."""

    def __init__(self, options: Options, x: Field) -> None:
        super().__init__()
        grid, multiple = x.structured(), options.multiple
        padded = PaddedGrid.around(grid, (multiple, multiple) if isinstance(multiple, int) else multiple)
        self.output = output = x if padded.shape == grid.shape else replace(x, domain=padded, finer=None)
        self.shape, self.margins = grid.shape, _margins(x, output)

    def narrow_to(self, parts: Parts) -> Reach:
        assert isinstance(self.output, Field)
        return self._padded_parts(parts, self.inputs["x"].domain, self.output.domain)


class CropPoints(_Margins, name="crop-points", effects=()):
    """Undoes `pad-points`, back to the points of `like`."""

    def __init__(self, options: Block.Options, x: Field, like: Shape) -> None:
        super().__init__()
        grid = x.structured()
        is_padded = (
            isinstance(grid, PaddedGrid) and grid.inner == like.domain and grid.rows[1] - grid.rows[0] == 1
        )
        if not is_padded and grid != like.domain:
            cause = f"its input, on {grid}, is not a padded {like.domain}"
            raise SpecError(cause, "Give `like` the input of `pad-points`.", key="like")
        self.shape, self.margins = grid.shape, tuple(-side for side in _margins(like, x))
        self.output = replace(x, domain=like.domain, finer=like.finer)

    def narrow_to(self, parts: Parts) -> Reach:
        return Reach(
            *reversed(self._padded_parts(parts, self.inputs["like"].domain, self.inputs["x"].domain))
        )
