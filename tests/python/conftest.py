import elliptope as el
import pytest
from hypothesis import HealthCheck, settings
from optional import unavailable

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


@pytest.fixture(scope="module")
def device():
    adapters = el.gpu.adapters()
    if not adapters:
        unavailable("there is no GPU adapter: install mesa-vulkan-drivers and libvulkan1")
    return adapters[0]
