"""The kernels in C++, on seeded random shapes with ragged edges."""

import os
import subprocess
import sys

import pytest
import torch

from tests.helpers import SPECS
from wxspec.kernels.channels import join_channels
from wxspec.kernels.cpu.native import convolution, library
from wxspec.kernels.dense import dense
from wxspec.kernels.dispatch import KERNELS, tensors
from wxspec.kernels.trials import try_backends, with_tensors
from wxspec.selftest.examples import Examples


@pytest.fixture(autouse=True)
def threads_as_before():
    before = torch.get_num_threads()
    yield
    torch.set_num_threads(before)


@pytest.fixture(autouse=True)
def whatever_the_processor(monkeypatch):
    monkeypatch.setattr(convolution, "PAYS", True)


def native_calls(seed, dtype=torch.float32):
    return [
        (kernel, backend, given)
        for kernel, given in Examples(seed, dtype)
        for backend in kernel.suited("cpu", given)
        if backend.name == "native"
    ]


def failures(seed, dtype):
    calls = native_calls(seed, dtype)
    assert len(calls) > 15
    trials = (
        (kernel, try_backends(kernel, given, [backend], timed=0)[0]) for kernel, backend, given in calls
    )
    return [(kernel.name, trial.failure) for kernel, trial in trials if trial.failure]


def results(backend, given):
    found = tensors(backend.run(*given))
    leaves = [each for each in tensors(given) if each.requires_grad]
    incoming = [torch.linspace(-1, 2, each.numel()).view_as(each) for each in found]
    return [*found, *torch.autograd.grad(found, leaves, incoming, materialize_grads=True)]


def python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(
        command, env=os.environ | environment, cwd=SPECS.parent, capture_output=True, text=True, check=True
    )


def test_every_native_back_end_has_an_example():
    native = {name for name, kernel in KERNELS.items() if any(b.name == "native" for b in kernel.backends)}
    assert {kernel.name for kernel, _, _ in native_calls(0)} == native


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    "seed, threads",
    [(0, 1), (1, 2), *(pytest.param(seed, 1 + seed % 5, marks=pytest.mark.slow) for seed in range(2, 8))],
)
def test_results_and_gradients_are_the_references(seed, threads, dtype):
    torch.set_num_threads(threads)
    assert not failures(seed, dtype)


def test_calls_repeat_bit_for_bit_and_need_no_gradient():
    torch.set_num_threads(3)
    for kernel, backend, given in native_calls(3):
        first = results(backend, given)
        assert all(map(torch.equal, first, results(backend, given))), kernel.name
        with torch.no_grad():
            assert all(map(torch.equal, first, tensors(backend.run(*given)))), kernel.name


@pytest.mark.parametrize("seed", range(3))
def test_any_argument_may_be_frozen(seed):
    torch.manual_seed(seed)
    for kernel, backend, given in native_calls(seed):
        some = with_tensors(lambda x: x.detach() if torch.rand(()) < 0.5 else x, given)
        assert not try_backends(kernel, some, [backend], timed=0)[0].failure, kernel.name


def test_a_nan_reaches_the_result_so_that_a_run_that_diverges_is_stopped():
    for kernel, backend, given in native_calls(0):
        for spoilt in (each for each in tensors(given) if each.requires_grad):
            changed = with_tensors(lambda x, spoilt=spoilt: x * torch.nan if x is spoilt else x, given)
            ours, expected = (tensors(each.run(*changed))[0] for each in (backend, kernel.reference))
            assert ours.isnan().any() or not expected.isnan().any(), kernel.name


@pytest.mark.parametrize(
    "compiler, cause", [("no-such-c++", "there is no C++ compiler"), ("false", "cannot")]
)
def test_without_a_compiler_one_line_says_so_and_the_references_run(tmp_path, monkeypatch, compiler, cause):
    given = next(given for kernel, _, given in native_calls(0) if kernel is dense)
    expected, said = dense(*given), []
    monkeypatch.setenv("CXX", compiler)
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path))
    monkeypatch.setattr(library, "warn", said.extend)
    library.library.cache_clear()
    try:
        for _ in range(2):
            torch.testing.assert_close(dense(*given), expected, atol=1e-4, rtol=1e-4)
    finally:
        library.library.cache_clear()
    assert len(said) == 1 and cause in said[0] and "\n" not in said[0]


@pytest.mark.slow
@pytest.mark.skipif(not torch.backends.cpu.get_cpu_capability().startswith("AVX"), reason="needs x86")
@pytest.mark.parametrize("vectors, products", [("avx2", "AVX2"), ("default", "SSE41")])
def test_older_processors_give_the_same(vectors, products):
    code = f"from {__name__} import *; print(failures(0, torch.float32), failures(1, torch.bfloat16))"
    assert python(code, ATEN_CPU_CAPABILITY=vectors, ONEDNN_MAX_CPU_ISA=products).stdout.strip() == "[] []"


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("count", [2, 3])
def test_compiled_code_joins_every_part(count):
    parts = [torch.randn(2, 1, 1, 900, 20 + each) for each in range(count)]
    compiled = torch.compile(lambda: join_channels(parts), fullgraph=True, backend="eager")
    assert torch.equal(compiled(), torch.cat(parts, -1))
