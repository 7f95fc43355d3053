"""Each side of a comparison, behind one interface. Optional libraries are imported on use."""

import math
from functools import partial
from importlib import import_module
from types import SimpleNamespace

import by_hand
import by_hand_matrices
import elliptope as el
import numpy as np
from scipy import stats
from scipy.stats.sampling import DiscreteGuideTable

THREADS = el.get_num_threads()
_KEYWORDS = {"probs", "logits", "scale_tril"}  # The libraries agree on the order of the others.


class Side:
    """A method named as a case's stands in for the law's own, and takes the law first."""

    threads = THREADS
    exact = True  # Whether its draws have the right law.

    def __init__(self, case, dtype):
        self.case, self.dtype = case, dtype

    def array(self, x):
        return x

    def constructor(self, name):
        return getattr(self.module, name)

    def build(self, *parameters):
        named = dict(zip(self.case.parameters, parameters, strict=True))
        keywords = {name: named.pop(name) for name in _KEYWORDS & named.keys()}
        if self.case.law == "LKJCov":
            named["scale"] = self.constructor("HalfCauchy")(named["scale"])
        return self.constructor(self.case.law)(*named.values(), **keywords)

    def _method(self, inputs):
        name, count = self.case.method, len(self.case.parameters)
        law = self.build(*inputs[:count])
        if not name:
            return lambda: law
        method = partial(getattr(self, name), law) if hasattr(self, name) else getattr(law, name)
        return partial(method, *inputs[count:])

    def bind(self, inputs):
        return (lambda: self._method(inputs)()) if self.case.building else self._method(inputs)

    def prepare(self, inputs):
        """The call to time, with the parameters and arguments already in the library's arrays."""
        return self.bind([self.array(x) if isinstance(x, np.ndarray) else x for x in inputs])

    def variance(self, law):
        return law.variance

    def kl(self, law, *other):
        return self.module.kl_divergence(law, self.build(*other))


class Elliptope(Side):
    module = el

    def constructor(self, name):
        own = super().constructor(name)
        return own if self.case.validate is None else partial(own, validate_args=self.case.validate)


class OneThread(Elliptope):
    threads = 1


class FullLKJ:
    """`LKJ` or `LKJCov`, put together from a library's own parts as its users would."""

    def __init__(self, side, dim, eta, prior=None):
        self.side, self.dim, self.eta, self.prior = side, dim, eta, prior
        self.factors = side.constructor("LKJCholesky")(dim, eta)
        self.at_identity = self.factors.log_prob(side.xp.eye(dim, dtype=eta.dtype))

    def sample(self, shape):
        factors = self.factors.sample(shape)
        if self.prior is not None:
            factors = factors * self.prior.sample(shape)[..., None]
        return self.side.gram(factors)

    def log_prob(self, value):
        xp, result = self.side.xp, self.at_identity
        diagonal = xp.linalg.cholesky(value).diagonal(0, -2, -1)
        if self.prior is not None:
            sigma = xp.sqrt(value.diagonal(0, -2, -1))
            diagonal = diagonal / sigma
            log_jacobian = self.dim * xp.log(sigma) + math.log(2)
            result = result + (self.prior.log_prob(sigma) - log_jacobian).sum(-1)
        return result + 2 * (self.eta - 1) * xp.log(diagonal).sum(-1)


class Peer(Side):
    """A library with an array namespace `xp`, and distribution classes in `module`."""

    def constructor(self, name):
        if name in ("LKJ", "LKJCov"):
            return partial(FullLKJ, self)
        if name == "HalfStudentT" and not hasattr(self.module, name):
            return self._folded_student_t
        return super().constructor(name)

    def _folded_student_t(self, df, scale):
        law = self.constructor("StudentT")(df, 0.0, scale)
        return SimpleNamespace(
            sample=lambda shape: abs(law.sample(shape)),
            log_prob=lambda x: law.log_prob(x) + math.log(2),
        )

    def gram(self, factors):
        return factors @ factors.swapaxes(-1, -2)

    def sample_quadratic_form(self, law, weights, shape):
        return ((weights @ law.sample(shape)) ** 2).sum(-1)

    def sample_and_score(self, law, shape=()):
        return law.log_prob(law.sample(shape))


class NumPy(Peer):
    xp = np
    module = SimpleNamespace(
        **vars(by_hand) | vars(by_hand_matrices), kl_divergence=by_hand.Categorical.kl
    )
    gram = staticmethod(by_hand_matrices.gram)

    def sample_quadratic_form(self, law, weights, shape):
        return law.sample_quadratic_form(weights, shape)

    def rsample(self, law):
        return law.sample(())


class Torch(Peer):
    def __init__(self, case, dtype):
        super().__init__(case, dtype)
        self.xp = import_module("torch")
        self.module, self.array = self.xp.distributions, self.xp.from_numpy
        self.exact = "LKJ" not in case.law  # Its sampler is biased from the third row on.
        # The default, unlike the argument, also reaches the distributions inside a distribution.
        self.module.Distribution.set_default_validate_args(bool(case.validate))

    def constructor(self, name):
        if name == "ExpRelaxedCategorical":
            return self.module.relaxed_categorical.ExpRelaxedCategorical
        return super().constructor(name)

    def sample_and_score(self, law, shape=()):
        # PyTorch's LKJ draws have no gradient, so ours take none either.
        pathwise = law.has_rsample and "LKJ" not in self.case.law
        return law.log_prob(law.rsample(shape) if pathwise else law.sample(shape))

    def forward(self, inputs):
        return super().bind(inputs)

    def bind(self, inputs):
        if not self.case.backward:
            return self.forward(inputs)
        parameters = inputs[: len(self.case.parameters)]
        leaves = [x.requires_grad_() for x in parameters if self.xp.is_tensor(x)]
        forward, grad = self.forward(inputs), self.xp.autograd.grad
        cotangent = self.xp.rand_like(forward()) + 0.5

        def step():
            result = forward()
            grad(result, leaves, cotangent)
            return result.detach()

        step()  # A compiled backward pass is built on its first use.
        return step


class ElliptopeTorch(Torch):
    def __init__(self, case, dtype):
        super().__init__(case, dtype)
        self.module, self.exact = el.torch, True

    def constructor(self, name):
        return partial(getattr(self.module, name), validate_args=self.case.validate)


class CompiledTorch(Torch):
    def __init__(self, case, dtype):
        super().__init__(case, dtype)
        self.xp.compiler.reset()  # Or it would reach its limit of recompilations, and run eagerly.

    def forward(self, inputs):
        return self.xp.compile(super().forward(inputs), dynamic=False)


class CompiledElliptopeTorch(CompiledTorch, ElliptopeTorch):
    pass


class NumPyro(Peer):
    def __init__(self, case, dtype):
        super().__init__(case, dtype)
        self.jax, self.module = import_module("jax"), import_module("numpyro.distributions")
        self.xp, self.array = self.jax.numpy, self.jax.numpy.asarray
        self.jax.config.update("jax_enable_x64", dtype == "float64")
        import_module("numpyro").enable_validation(False)

    def constructor(self, name):
        if name in ("LKJ", "LKJCov", "HalfStudentT"):
            return super().constructor(name)
        return partial(self._keyed, name)

    def _keyed(self, name, *parameters, **keywords):
        """The law, with a `sample` that needs no key."""
        if "probs" in keywords:  # NumPyro alone leaves normalising to its caller.
            keywords["probs"] /= keywords["probs"].sum(-1, keepdims=True)
        law = getattr(self.module, name.removeprefix("OneHot"))(*parameters, **keywords)
        self.key, key = self.jax.random.split(self.key)
        law.sample = draw = partial(law.sample, key)
        if name != "OneHotCategorical":
            return law
        return SimpleNamespace(
            sample=lambda shape: self.jax.nn.one_hot(draw(shape), law.probs.shape[-1]),
            log_prob=lambda rows: law.log_prob(rows.argmax(-1)),
        )

    def bind(self, inputs):
        def traced(key, arrays):
            self.key = key
            return self._method([arrays.get(i, x) for i, x in enumerate(inputs)])()

        # Every array is an argument, so that the compiler can fold none of the work away.
        arrays = {i: x for i, x in enumerate(inputs) if isinstance(x, self.jax.Array)}
        key = self.jax.random.key(by_hand.rng.integers(2**31))
        compiled = self.jax.jit(traced).lower(key, arrays).compile()
        return lambda: self.jax.block_until_ready(compiled(key, arrays))


class SciPy(Side):
    def build(self, *parameters):
        name, rng = self.case.law, by_hand.rng
        if name == "Categorical":
            weights = NumPy(self.case, self.dtype).build(*parameters).weights
            return SimpleNamespace(sample=DiscreteGuideTable(weights, random_state=rng).rvs)
        if name == "SpectralCorrelation":
            eigenvalues = parameters[0].astype(float)
            law = stats.random_correlation(eigenvalues / eigenvalues.mean(), rng, tol=1e-10)

            def draw():
                order = rng.permutation(len(eigenvalues))
                return law.rvs()[order][:, order]

            return SimpleNamespace(sample=lambda shape: np.array([draw() for _ in range(*shape)]))
        law = {
            "HalfCauchy": lambda scale: stats.halfcauchy(0, scale),
            "HalfNormal": lambda scale: stats.halfnorm(0, scale),
            "Exponential": lambda rate: stats.expon(0, 1 / rate),
            "LogNormal": lambda loc, scale: stats.lognorm(scale, 0, np.exp(loc)),
            "Wishart": lambda df, scale: stats.wishart(float(df), scale),
            "InverseWishart": lambda df, scale: stats.invwishart(float(df), scale),
            "MultivariateNormal": lambda loc, c: stats.multivariate_normal(loc, c @ c.T),
            "MultivariateStudentT": lambda df, loc, c: stats.multivariate_t(loc, c @ c.T, df[()]),
        }[name](*parameters)
        return SimpleNamespace(
            sample=lambda shape: law.rvs(shape or parameters[0].shape, random_state=rng),
            log_prob=lambda x: law.logpdf(np.moveaxis(x, 0, -1) if "Wishart" in name else x),
        )


class Statsmodels(Side):
    def build(self, matrix):
        return import_module("statsmodels.stats.correlation_tools").corr_nearest(matrix, 1e-8)


PEERS = {
    "numpy": NumPy,
    "scipy": SciPy,
    "torch": Torch,
    "torch-compiled": CompiledTorch,
    "numpyro": NumPyro,
    "statsmodels": Statsmodels,
}
SIDES = PEERS | {
    "elliptope": Elliptope,
    "elliptope.torch": ElliptopeTorch,
    "elliptope.torch-compiled": CompiledElliptopeTorch,
    "one-thread": OneThread,
}
