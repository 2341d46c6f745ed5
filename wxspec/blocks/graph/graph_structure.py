"""Blocks that lay out a graph: its nodes, its edges and their features. None reads its input's values."""

from functools import partial
from typing import Literal, Self

from pydantic import Field as Constraint
from pydantic import model_validator
from torch import Tensor

from wxspec.blocks.block import Block, Shape
from wxspec.blocks.encodings.features import Coordinates
from wxspec.blocks.field import Field
from wxspec.errors import SpecError
from wxspec.spec.section import Count, Natural, Positive, Section
from wxspec.sphere.coarser import lattice_over, mesh_over, resolution_for
from wxspec.sphere.domain import Grid
from wxspec.sphere.graphs.closest_triangles import ClosestTriangleEdges
from wxspec.sphere.graphs.edge_features import FEATURE_COUNT, EdgeFeatures, edge_features
from wxspec.sphere.graphs.edges import (
    AdjacentEdges,
    CoveringEdges,
    Edges,
    MultiscaleEdges,
    NearestEdges,
    RadiusEdges,
    TriangleEdges,
)
from wxspec.sphere.graphs.listed_edges import NAME, ListedEdges, table_of


class Mesh(Coordinates, name="mesh", effects=(), reach="point"):
    """The nodes of a mesh, with their coordinates as channels. Over a region, only those that cover it."""

    class Options(Coordinates.Options):
        kind: Literal["icosahedral", "octahedral", "lattice"] = "icosahedral"
        """A refined icosahedron, an octahedral reduced Gaussian grid numbered from north to south, or a
        lattice along the input's own rows and columns. A lattice over a lattice is a coarser level."""
        resolution: Natural | None = None
        """The refinements of the icosahedron, or the rows in a hemisphere: 48 for O48. By default the mesh
        has about one node for four points of the input."""
        spacing: Count | None = None
        """The rows and columns of the input for each node of a lattice, by default 2. A lattice keeps at
        least two rows and two columns."""

        @model_validator(mode="after")
        def _suits_kind(self) -> Self:
            if (self.resolution if self.kind == "lattice" else self.spacing) is not None:
                raise ValueError("a lattice has a `spacing`, and other meshes a `resolution`. Give that one")
            return self

    def __init__(self, options: Options, x: Shape) -> None:
        grid, resolution = x.on(Grid, "a grid"), options.resolution
        if options.kind == "lattice":
            mesh: Grid = lattice_over(x.structured(), options.spacing or 2)
        else:
            resolution = resolution_for(grid, options.kind) if resolution is None else resolution
            mesh = mesh_over(grid, options.kind, resolution)
        super().__init__(options, Field(mesh, 1))


class DrawEdges(Block, name="edges", effects=(), reach="point"):
    """Edges into the points of the input, from those of `sender` or its own. Channels are their geometry."""

    values: Tensor
    tables_by_point = ("values",)

    class Options(Section):
        rule: Literal["adjacent", "radius", "nearest", "triangle", "closest-triangle"] = "adjacent"
        """Who sends to a point. `adjacent`: the cells around it, or its neighbours at every refinement of a
        mesh. `radius`: all within `radius`. `nearest`: the `count` nearest. `triangle`: the corners of the
        mesh's triangle that holds it. `closest-triangle`: those of the flat triangle that is closest to it,
        as in DeepMind's code, which differs only beside a border."""
        stored: str | None = Constraint(None, pattern=f"^{NAME}$")
        """In place of a rule, the name of edges and features that came with imported weights."""
        radius: Positive | None = None
        """In spacings of the receivers: a mesh's longest edge, or the longest way to a nearest point."""
        count: Count | None = None
        """Senders for each point. With `radius`, the most that it keeps."""
        scales: Count = 1
        """With `adjacent` among rows and columns: 2 also joins the neighbours among every third row and
        column, 3 those among every ninth, and so on while there are any."""
        cover: bool = False
        """Whether a sender or a receiver that the rule leaves out is joined to the nearest point."""
        features: EdgeFeatures = "offset"
        """`offset`: the length, and the sender's place up, east and north of the receiver. `bearing`: the
        length, and the sine and cosine of the direction."""
        unit: Positive | None = None
        """What `offset` is divided by, in radii of the sphere. By default the longest edge."""

        @model_validator(mode="after")
        def _suits_rule(self) -> Self:
            if (self.rule == "radius") != (self.radius is not None):
                raise ValueError("`radius` and `rule: radius` go together. Give both or neither")
            if self.rule != "radius" and (self.rule == "nearest") != (self.count is not None):
                raise ValueError("`count` and `rule: nearest` go together. Give both or neither")
            if self.scales > 1 and self.rule != "adjacent":
                raise ValueError("`scales` are those of `rule: adjacent`. Remove one of the two")
            if self.unit and self.features != "offset":
                raise ValueError("`unit` is that of `features: offset`. Remove one of the two")
            return self

        def between(self, sender: Grid, receiver: Grid) -> Edges:
            if self.stored:
                return ListedEdges(sender, receiver, self.stored)
            edges = self._by_rule(sender, receiver)
            return CoveringEdges(sender, receiver, edges) if self.cover else edges

        def _by_rule(self, sender: Grid, receiver: Grid) -> Edges:
            if self.scales > 1:
                return MultiscaleEdges(sender, receiver, self.scales)
            if self.radius:
                return RadiusEdges(sender, receiver, self.radius, self.count)
            if self.count:
                return NearestEdges(sender, receiver, self.count)
            kinds = {"triangle": TriangleEdges, "closest-triangle": ClosestTriangleEdges}
            return kinds.get(self.rule, AdjacentEdges)(sender, receiver)

    def __init__(self, options: Options, x: Shape, sender: Shape | None = None) -> None:
        super().__init__()
        edges = options.between((sender or x).on(Grid, "a grid"), x.on(Grid, "a grid"))
        if not edges.size:
            raise SpecError(f"it finds no edges {edges}", "Use a larger radius or a finer mesh.", key="rule")
        if options.stored:
            self.table("values", table_of(options.stored)[2:].T)
        else:
            features = partial(edge_features, edges, options.features, options.unit)
            self.table("values", features, shape=(edges.size, FEATURE_COUNT[options.features]))
        self.output = Field(edges, self.values.shape[1])

    def forward(self) -> Tensor:
        return self.values[None, None, None]
