import numpy as np
import pytest
import torch

from tests.maps import RADIUS, grid_of, smooth
from wxspec.blocks.block import Context
from wxspec.blocks.field import Field
from wxspec.blocks.physics.advection import Advect
from wxspec.blocks.physics.derivatives import Differences, Gradient
from wxspec.sphere.domain import east_and_north

KINDS = ["lambert", "rotated", "polar", "listed-polar", "ocean"]
SLOPE = np.array([3.0, -2.0, 5.0])


def inner(values, grid):
    return np.reshape(values, (*grid.shape, -1))[1:-1, slice(None) if grid.periodic else slice(1, -1)]


def tensor(*channels):
    return torch.tensor(np.stack(channels, -1), dtype=torch.float32)[None, None, None]


@pytest.mark.parametrize("kind", KINDS)
def test_the_gradient_points_true_east_and_north(kind):
    grid = grid_of(kind)
    block = Gradient(Gradient.Options(vertical=False), Field(grid, 1))
    found = block(tensor(smooth(*grid.coordinates))).numpy() * RADIUS / block.unit
    expected = np.stack([way @ SLOPE for way in east_and_north(grid)], -1)
    np.testing.assert_allclose(inner(found, grid), inner(expected, grid), atol=0.01)


@pytest.mark.parametrize("kind", KINDS)
def test_the_divergence_of_a_first_harmonics_gradient_is_minus_twice_it(kind):
    grid = grid_of(kind)
    east, north = (tensor(way @ SLOPE).unflatten(3, grid.shape) for way in east_and_north(grid))
    found = Differences(Field(grid, 1)).divergence(east, north).numpy() * RADIUS
    expected = -2 * smooth(*grid.coordinates)
    np.testing.assert_allclose(inner(found, grid)[1:-1, 1:-1], inner(expected, grid)[1:-1, 1:-1], atol=0.1)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("scheme", ["centred", "semi-lagrangian"])
def test_a_rigid_rotation_carries_a_field_at_the_true_rate(kind, scheme):
    grid = grid_of(kind)
    velocity = 20 * np.cross([0.6, 0.8, 0.0], grid.unit_vectors)
    motion = tensor(*(np.vecdot(velocity, way) for way in east_and_north(grid)))
    options = Advect.Options(scheme=scheme, courant="unlimited", vertical=False)
    block = Advect(options, Field(grid, 1), Field(grid, 2), Context(None, None, None))
    found = block(tensor(smooth(*grid.coordinates)), motion)
    expected = -3600 * velocity @ SLOPE / RADIUS
    share = 0.003 if scheme == "centred" else 0.06
    np.testing.assert_allclose(
        inner(found.numpy(), grid), inner(expected, grid), atol=share * np.abs(expected).max()
    )
