"""The tensor classes and PyTorch's, each built from one tensor, and all that they can do."""

import elliptope as el
import pytest
from optional import require

torch = require("torch")
et = require("elliptope.torch")
td = torch.distributions

PYTORCH = vars(td) | {"ExpRelaxedCategorical": td.relaxed_categorical.ExpRelaxedCategorical}
NUMPY = vars(el) | {"OneHotCategoricalStraightThrough": el.OneHotCategorical}
OURS = vars(et)

CHOICES = ["Categorical", "OneHotCategorical", "OneHotCategoricalStraightThrough"]
RELAXED = ["RelaxedOneHotCategorical", "ExpRelaxedCategorical"]
MATRICES = ["LKJCholesky", "LKJ", "LKJCholeskyCov", "LKJCov"]
SHARED = ["HalfCauchy", "LKJCholesky", *CHOICES, *RELAXED]
ALL = ["HalfCauchy", *MATRICES, *CHOICES, *RELAXED]
CONTINUOUS = ["HalfCauchy", *MATRICES, *RELAXED]

#: PyTorch 2.16 has removed TorchScript, without which Pyro 1.9 does not import.
HAS_TORCHSCRIPT = torch.__version__ < "2.16"

each_class = pytest.mark.parametrize("name", ALL)
each_parameterization = pytest.mark.parametrize(
    ("name", "given"),
    [(name, "logits") for name in ALL] + [(name, "probs") for name in CHOICES + RELAXED],
)
#: PyTorch's forward mode and compiler use parts of it that it has deprecated.
ignore_pytorchs_own_warnings = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning:torch",
    "ignore::FutureWarning:torch",
    # The compiler pickles its graphs, and pickle then looks into every module that is loaded.
    "ignore:the .* module is deprecated:DeprecationWarning",
    # PyTorch 2.13 copies a class that it has deprecated, and the warning is laid at `copyreg`.
    "ignore:`isinstance.treespec, LeafSpec.` is deprecated:FutureWarning",
    # PyTorch 2.6 warns of its own doings in these.
    "ignore:Attempted to insert a get_attr Node:UserWarning",
    "ignore:Node .* does not reference an nn.Module:UserWarning",
    "ignore:Additional .* warnings suppressed about get_attr:UserWarning",
    "ignore:Skipping serialization of skipfiles:UserWarning",
)


def weights(dtype=torch.float64):
    return torch.tensor([[1.5, 2.0, 4.0], [3.0, 1.0, 2.5]], dtype=dtype)


def build(name, x=None, library=OURS, given="logits", **options):
    """The class of that name in a library, with every parameter taken from x, of shape (2, 3)."""
    x, cls = weights() if x is None else x, library[name]
    if name == "HalfCauchy":
        return cls(x, **options)
    if name in MATRICES:
        prior = [library["HalfCauchy"](x, **options)] if "Cov" in name else []
        return cls(3, x[:, 0], *prior, **options)
    return cls(*([x[0, 0]] if name in RELAXED else []), **{given: x}, **options)


def results(name, x, value, given="logits"):
    """Every result that is a function of x and a value, but not of random numbers."""
    dist, other = (build(name, z, given=given, validate_args=False) for z in (x, x.flip(0) + 1))
    found = [dist.log_prob(value), dist.prob(value)]
    if name != "RelaxedOneHotCategorical":
        found.append(dist.entropy())
    if name not in RELAXED:
        found.append(et.kl_divergence(dist, other))
    if name == "HalfCauchy":
        share = value / (1 + value)
        found += [dist.cdf(value), dist.sf(value), dist.icdf(share), dist.isf(share)]
    if name in CHOICES + RELAXED:
        found += [dist.probs, dist.logits]
    if name in ("LKJ", "LKJCholesky") or name.startswith("OneHot"):
        found += [dist.mean, dist.variance, dist.stddev]
    return found


def transformed(name, x):
    """The results of a class's bijection, at coordinates made from x."""
    transform = td.biject_to(build(name, x, validate_args=False).support)
    coordinates = (x.flatten() if "Cov" in name else x).cos()
    value = transform(coordinates)
    return [value, transform.log_abs_det_jacobian(coordinates, value), transform.inv(value)]


def flat(tensors):
    return torch.cat([tensor.reshape(-1) for tensor in tensors])
