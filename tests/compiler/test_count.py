import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

import wxspec
from tests.helpers import spec_from
from wxspec.amounts import with_prefix
from wxspec.errors import SpecError
from wxspec.train.planner import ALLOCATOR_SLACK

SPEC = """
params: {width: 16, again: false}
model:
  nodes:
    dead: {block: linear, width: 3}
    embed: {block: conv, from: state, width: $width}
    layers:
      repeat: 4
      recompute: $again
      nodes:
        attend: {block: attention, heads: 2, residual: pre-norm}
        mix: {block: mlp, ratio: 4, residual: pre-norm}
    out: {block: linear, like: target}
paper:
  terms: {tokens: $(points('embed'))}
  params: "$(params('layers', 'out.*.bias'))"
  flops: $(tokens * channels('embed'))
"""


def test_counts_match_closed_forms():
    points, width = 128, 16
    count = wxspec.count(spec_from(SPEC))
    nodes = {node.name: (node.params, node.flops_forward) for node in count.nodes}
    layer = (12 * width**2 + 13 * width, 24 * points * width**2 + 4 * points**2 * width)
    assert nodes["layers.2"] == layer
    assert nodes["layers"] == (4 * layer[0], 4 * layer[1])
    assert nodes["embed"] == (9 * 8 * width + width, 2 * points * 9 * 8 * width)
    outermost = [counts for name, counts in nodes.items() if "." not in name]
    assert (count.params, count.flops_forward) == tuple(map(sum, zip(*outermost, strict=True)))
    assert count.flops_executed == count.flops_forward - nodes["dead"][1]
    assert (count.params_paper, count.flops_paper) == (4 * layer[0] + 8, points * width)


def test_counts_match_torch_on_the_real_module():
    spec = spec_from(SPEC)
    count, model = wxspec.count(spec), wxspec.compile(spec, optimize=False)
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        model(model.example_inputs())
    assert counter.get_total_flops() == count.flops_forward
    assert sum(weight.numel() for weight in model.parameters()) == count.params


def test_the_memory_estimate_covers_what_autograd_keeps_and_falls_with_recomputation():
    spec = spec_from(SPEC)
    model, kept = wxspec.compile(spec), {}

    def keep(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        result = model.predict(model.example_batch(spec.train.batch))
    count = wxspec.count(spec)
    assert result.requires_grad
    assert sum(kept.values()) < count.memory_bytes / ALLOCATOR_SLACK < 1.3 * sum(kept.values())
    assert wxspec.count(spec_from(SPEC, overrides={"again": True})).memory_bytes < 0.6 * count.memory_bytes


def test_a_formula_that_names_no_node_is_reported_at_its_line():
    with pytest.raises(SpecError, match=r"spec.yaml:14: .*'embde'.*\n.*'embed'"):
        wxspec.count(spec_from(SPEC.replace("points('embed')", "points('embde')")))


@pytest.mark.parametrize(
    ("number", "text"), [(0, "0"), (999, "999"), (999_800, "1.00 M"), (32.0013e12, "32.0 T")]
)
def test_prefixes(number, text):
    assert with_prefix(number) == text
