"""Compiles for sm_90 each launch that the examples and the papers' models make, and prints the sizes.

A process of its own, since Triton either interprets or compiles from the moment that it is imported.
"""

import json
from collections import defaultdict

import torch
import triton
from torch.utils._python_dispatch import TorchDispatchMode
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

import wxspec
from wxspec.experiment.plan import size_up
from wxspec.kernels.cuda import perceptron, programs, segments
from wxspec.kernels.dispatch import dispatching, tensors
from wxspec.kernels.trials import with_tensors
from wxspec.selftest.examples import Examples
from wxspec.tasks.choice import task_of
from wxspec.train.machine import Machine

TYPES = {torch.float32: "*fp32", torch.bfloat16: "*bf16", torch.float16: "*fp16", torch.int64: "*i64"}
BODIES = {
    f"wxspec::{name}": getattr(module, f"_{name}")._init_fn
    for module, names in (
        (perceptron, "add_and_activate through_activation"),
        (segments, "segment_sums edge_dots"),
    )
    for name in names.split()
}
launches = {}


def note(program, count, *arguments, num_warps=4, **constants):
    """With the types that Triton gives the arguments, which takes None and 1 for constants."""
    assert 0 < count < 2**31
    signature = {}
    for name, value in zip(getattr(programs, program).arg_names, arguments, strict=False):
        if isinstance(value, torch.Tensor):
            signature[name] = TYPES[value.dtype]
        elif value in (None, 1):
            constants[name] = value
        else:
            signature[name] = "i32" if value < 2**31 else "i64"
    signature = {name: signature.get(name, "constexpr") for name in getattr(programs, program).arg_names}
    launches[repr((program, signature, constants, num_warps))] = program, signature, constants, num_warps


class Launching(TorchDispatchMode):
    """Runs the operations' real bodies on the meta device, where their fakes would stand in."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        return BODIES.get(func.name(), func)(*args, **(kwargs or {}))


def main():
    perceptron.launch = segments.launch = note
    with dispatching(device="cuda"), Launching():
        for kernel, arguments in (each for dtype in list(TYPES)[:3] for each in Examples(0, dtype)):
            on_meta = with_tensors(lambda x: x.detach().to("meta").requires_grad_(x.requires_grad), arguments)
            sum(each.sum() for each in tensors(kernel(*on_meta))).backward()
    for spec in map(wxspec.load, ("graphcast_w512", "aifs_w512")):
        planner = size_up(spec, task_of(spec).signature(), Machine.with_card("h200")).planner
        with planner.as_planned(), Launching():
            planner.forward(1)().backward()
            with torch.no_grad():
                planner.forward(1)()
    compiled = defaultdict(list)
    for program, signature, constants, warps in launches.values():
        source = ASTSource(getattr(programs, program), signature, constants)
        binary = triton.compile(source, GPUTarget("cuda", 90, 32), {"num_warps": warps})
        compiled[program].append(len(binary.asm["cubin"]))
    defined = [name for name, each in vars(programs).items() if isinstance(each, triton.JITFunction)]
    print(json.dumps({"compiled": compiled, "defined": [name for name in defined if name[0] != "_"]}))


if __name__ == "__main__":
    main()
