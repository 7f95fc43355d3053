"""The PyTorch examples, run small."""

import importlib.util
from pathlib import Path

from optional import require
from torch_cases import HAS_TORCHSCRIPT, torch


def example(name):
    path = Path(__file__).parents[3] / "examples" / f"{name}.py"
    spec = importlib.util.spec_from_file_location(name, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def test_the_bandit_learns_the_order_of_its_arms():
    bandit = example("masked_bandit")
    preferences, before, after = bandit.main(steps=200)
    # The two worst arms are never the best of three, so their order is not learnt.
    assert torch.equal(preferences.topk(4).indices, bandit.PAYOFFS.topk(4).indices)
    assert after < before / 10


if HAS_TORCHSCRIPT:

    def test_the_pyro_model_recovers_the_covariance():
        require("pyro")
        script = example("pyro_model")
        sigma, correlation = script.main(steps=400)
        torch.testing.assert_close(sigma, script.SIGMA, rtol=0.15, atol=0)
        torch.testing.assert_close(correlation, script.CORRELATION, rtol=0, atol=0.15)
