import os
from pathlib import Path

import pytest
import torch

from wxspec.experiment.rank import collect_garbage_less_often

collect_garbage_less_often()
# All tests and their processes share one build of the native kernels, whatever cache they are given.
os.environ.setdefault("TORCH_EXTENSIONS_DIR", str(Path(__file__).parents[1] / ".native"))
if not torch.cuda.is_available():  # Triton reads this when it is imported, and then runs on CPU tensors.
    os.environ["TRITON_INTERPRET"] = "1"


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Tests neither read nor fill the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WXSPEC_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder of real ERA5, NCEP and CMIP6 files."""
    folder = os.environ.get("WXSPEC_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("WXSPEC_TEST_DATA does not name the folder of real data")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def cases(real_data):
    """The folder of small inputs that follow public bug reports."""
    folder = real_data.parent / "cases" / "inputs"
    if not folder.is_dir():
        pytest.skip("there is no cases/inputs beside WXSPEC_TEST_DATA")
    return folder


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")


@pytest.fixture(scope="session")
def small_run(tmp_path_factory):
    """A finished run on `tests.forecasts.weather()`, which tests only read."""
    from tests.forecasts import untrained_run, weather

    return untrained_run(tmp_path_factory.mktemp("small") / "run", weather())
