import elliptope as el
import pytest
from hypothesis import HealthCheck, settings
from optional import require, unavailable

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _restore_threads():
    threads = el.get_num_threads()
    yield
    el.set_num_threads(threads)


@pytest.fixture(params=["numpy", "torch"])
def library(request):
    """The NumPy classes, and then those on tensors, whose formulas are their own."""
    if request.param == "numpy":
        return el
    require("torch")
    return require("torch_as_numpy")


@pytest.fixture
def _as_accelerator(monkeypatch):
    """CPU tensors are treated as those of an accelerator are, which the core cannot reach."""
    require("torch")
    monkeypatch.setattr("elliptope.torch._core_draws.is_accelerator", lambda device: True)


@pytest.fixture(params=["core", "accelerator"])
def _on_either_device(request):
    if request.param == "accelerator":
        request.getfixturevalue("_as_accelerator")


@pytest.fixture(params=["core", "accelerator"])
def sampler(request):
    """The NumPy classes, and then the samplers that PyTorch runs on an accelerator."""
    if request.param == "core":
        return el
    request.getfixturevalue("_as_accelerator")
    return require("torch_as_numpy")


@pytest.fixture(scope="module")
def device():
    adapters = el.gpu.adapters()
    if not adapters:
        unavailable("there is no GPU adapter: install mesa-vulkan-drivers and libvulkan1")
    return adapters[0]
