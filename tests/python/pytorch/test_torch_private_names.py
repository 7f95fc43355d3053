"""What elliptope.torch uses of PyTorch's internals, for want of a public equivalent.

This file does not import elliptope.torch, so it names the cause even when that import fails.
"""

import math
import operator
import re
from pathlib import Path

import elliptope as el
import pytest
from optional import require

torch = require("torch")
td = torch.distributions


def one_answer_for_a_whole_vmap(is_all_true):
    def answer(flag):
        return torch.tensor(bool(is_all_true(flag)))

    return torch.func.vmap(answer)(torch.tensor([True, False])).tolist() == [False, False]


def gamma_variates(standard_gamma):
    draws = standard_gamma(torch.full((10_000,), 4.0), torch.Generator().manual_seed(0))
    return abs(draws.mean() - 4) < 0.1 and abs(draws.var() - 4) < 0.4


def slope_of_a_beta_variate(dirichlet_grad):
    """Beta(a, 1) is U^(1/a), whose derivative by a is −y ln y / a."""
    y, a = torch.tensor(0.25), torch.tensor(2.0)
    return math.isclose(dirichlet_grad(y, a, a + 1) * (1 - y), -y * y.log() / a, rel_tol=1e-3)


#: Each name, with a check of what is assumed of it.
INTERNALS = {
    "_is_all_true": one_answer_for_a_whole_vmap,
    "_standard_gamma": gamma_variates,
    "_dirichlet_grad": slope_of_a_beta_variate,
    "distributions.kl._KL_REGISTRY": lambda registry: callable(registry[td.Normal, td.Normal]),
    "distributions.constraints._CorrCholesky": lambda cls: type(td.LKJCholesky.support) is cls,
    "distributions.constraints._PositiveDefinite": lambda cls: type(td.Wishart.support) is cls,
    "fx.experimental.proxy_tensor.get_proxy_mode": lambda get_mode: get_mode() is None,
}


@pytest.mark.parametrize("name", INTERNALS)
def test_pytorch_still_has_an_internal(name):
    try:
        member = operator.attrgetter(name)(torch)
    except AttributeError:
        pytest.fail(f"elliptope.torch uses torch.{name}, which PyTorch {torch.__version__} lacks")
    assert INTERNALS[name](member), f"torch.{name} has changed in PyTorch {torch.__version__}"


def test_every_private_name_in_a_module_of_pytorch_is_checked():
    files = (Path(el.__file__).parent / "torch").glob("*.py")
    source = "".join(file.read_text(encoding="utf-8") for file in files)
    used = re.findall(r"\b(?:torch|distributions|constraints)(?:\.[a-z]\w*)*\.(_[^\W_]\w*)", source)
    listed = {name.rpartition(".")[2] for name in INTERNALS}
    assert set(used) == {name for name in listed if name.startswith("_")}


@pytest.mark.parametrize(
    ("instance", "names"),
    [
        (td.Normal(0, 1), "_batch_shape _event_shape _validate_args _validate_sample"),
        (td.Normal(0, 1), "_extended_shape _get_checked_instance"),
        (td.Categorical(torch.ones(2)), "_param _num_events"),
        (td.OneHotCategorical(torch.ones(2)), "_categorical _param"),
        (td.relaxed_categorical.ExpRelaxedCategorical(1, torch.ones(2)), "_categorical"),
        (td.ExpTransform(), "_call _inverse"),
    ],
    ids=lambda x: x if isinstance(x, str) else type(x).__name__,
)
def test_pytorchs_classes_still_have_the_attributes_that_subclasses_share(instance, names):
    missing = [name for name in names.split() if not hasattr(instance, name)]
    assert not missing, f"elliptope.torch relies on these, which PyTorch {torch.__version__} lacks"
