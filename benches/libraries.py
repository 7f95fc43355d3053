"""Each side of a comparison behind one interface. A library is imported when it is first used.

A side that lacks what a cell asks for raises ``NotImplementedError``, and sits that cell out.
"""

import importlib
import math
from functools import partial
from types import SimpleNamespace
from typing import Any

import by_hand
import composed
import elliptope as el
import numpy as np
from cell import Array, Cell, Shape
from timing import Call

THREADS = el.get_num_threads()
_COMPOSED_LKJ = {"LKJ": True, "LKJCov": True, "LKJCholeskyCov": False}  # Whether each is full.


class Library:
    keeps_dtype = True

    def __init__(self, cell: Cell) -> None:
        self.cell = cell

    def array(self, x: Array) -> Any:
        return x

    def prepare(self, parameters: list[Array], arguments: list[Array]) -> Call:
        """The call to time, with its inputs already in the library's own arrays."""
        return self._bind([*map(self.array, parameters)], [*map(self.array, arguments)])

    def _bind(self, parameters: list[Any], arguments: list[Any]) -> Call:
        subject, call = self.cell.subject, self.cell.method.call
        if self.cell.building:
            return lambda: call(self, subject, subject.build(self, *parameters), *arguments)
        return partial(call, self, subject, subject.build(self, *parameters), *arguments)


class Elliptope(Library):
    threads = THREADS
    module: Any = el
    kl = staticmethod(el.kl_divergence)
    split_covariance = staticmethod(el.split_covariance)

    def prepare(self, parameters: list[Array], arguments: list[Array]) -> Call:
        if el.get_num_threads() != self.threads:
            el.set_num_threads(self.threads)
        return super().prepare(parameters, arguments)

    def distribution(self, kind: str) -> Any:
        own = getattr(self.module, kind)
        return partial(own, validate_args=False) if self.cell.validate is False else own

    def sample(self, dist: Any, shape: Shape) -> Any:
        return dist.sample(shape)

    def quadratic_form(self, dist: Any, weights: Any, shape: Shape) -> Any:
        return dist.sample_quadratic_form(weights, shape)

    def unconstrained(self, dist: Any, x: Any) -> Any:
        return dist.unconstrained_log_prob_and_grad(x)


class OneThread(Elliptope):
    threads = 1


class Peer(Library):
    """A library with an array namespace `xp`, and distribution classes in `module`."""

    xp: Any
    module: Any

    def distribution(self, kind: str) -> Any:
        if kind in _COMPOSED_LKJ:
            return partial(composed.LKJForm, self, _COMPOSED_LKJ[kind])
        if not hasattr(self.module, kind):
            raise NotImplementedError
        return getattr(self.module, kind)

    def sample(self, dist: Any, shape: Shape) -> Any:
        return dist.draw(shape) if hasattr(dist, "draw") else self._draw(dist, shape)

    def dot(self, x: Any, y: Any) -> Any:
        return (x * y).sum(-1)

    def quadratic_form(self, dist: Any, weights: Any, shape: Shape) -> Any:
        factors = dist.factors(shape) if hasattr(dist, "factors") else self._draw(dist, shape)
        product = weights @ factors
        return self.dot(product, product)

    def split_covariance(self, cov: Any) -> Any:
        sigma = self.xp.sqrt(cov.diagonal(0, -2, -1))
        correlation = cov / sigma[..., None]
        correlation /= sigma[..., None, :]
        return sigma, correlation


class NumPy(Peer):
    xp, module = np, by_hand
    dot = staticmethod(by_hand.dot)

    def __init__(self, cell: Cell) -> None:
        super().__init__(cell)
        self.rng = np.random.default_rng()

    def _draw(self, dist: Any, shape: Shape) -> Array:
        return dist.sample(shape, self.rng)

    def quadratic_form(self, dist: Any, weights: Array, shape: Shape) -> Array:
        if hasattr(dist, "quadratic_form"):
            return dist.quadratic_form(weights, shape, self.rng)
        return super().quadratic_form(dist, weights, shape)

    def kl(self, p: Any, q: Any) -> Array:
        return p.kl(q)

    unconstrained = Elliptope.unconstrained


class Torch(Peer):
    def __init__(self, cell: Cell) -> None:
        import torch

        super().__init__(cell)
        self.xp = torch
        self.module = SimpleNamespace(
            **vars(torch.distributions),
            ExpRelaxedCategorical=torch.distributions.relaxed_categorical.ExpRelaxedCategorical,
        )
        self.kl = torch.distributions.kl_divergence
        # The default, unlike the argument, also reaches the distributions inside a distribution.
        torch.distributions.Distribution.set_default_validate_args(self._validates())

    def _validates(self) -> bool:
        return self.cell.validate is True

    def array(self, x: Array) -> Any:
        return self.xp.from_numpy(x)

    def _draw(self, dist: Any, shape: Shape) -> Any:
        return dist.sample(shape)

    def _bind(self, parameters: list[Any], arguments: list[Any]) -> Call:
        if not self.cell.backward:
            return super()._bind(parameters, arguments)
        leaves = parameters + arguments if self.cell.backward == "all" else parameters
        for leaf in leaves:
            leaf.requires_grad_()
        forward, grad = self._forward(parameters, arguments, leaves), self.xp.autograd.grad
        weights = np.random.default_rng(0).uniform(0.5, 1.5, forward().shape)
        cotangent = self.array(np.asarray(weights, self.cell.dtype))

        def forward_and_backward() -> Any:
            result = forward()
            return result, *grad(result, leaves, cotangent)

        return forward_and_backward

    def _forward(self, parameters: list[Any], arguments: list[Any], leaves: list[Any]) -> Call:
        return super()._bind(parameters, arguments)


class ElliptopeTorch(Torch):
    def __init__(self, cell: Cell) -> None:
        super().__init__(cell)
        self.module = importlib.import_module("elliptope.torch")
        self.kl = self.module.kl_divergence

    def _validates(self) -> bool:
        return self.cell.validate is not False

    distribution = Elliptope.distribution


class CompiledTorch(Torch):
    def _forward(self, parameters: list[Any], arguments: list[Any], leaves: list[Any]) -> Call:
        self.xp.compiler.reset()
        return self.xp.compile(super()._forward(parameters, arguments, leaves), dynamic=False)


class CompiledElliptopeTorch(CompiledTorch, ElliptopeTorch):
    pass


class NumPyro(Peer):
    def __init__(self, cell: Cell) -> None:
        import jax
        import numpyro.distributions

        super().__init__(cell)
        jax.config.update("jax_enable_x64", cell.dtype == "float64")
        numpyro.enable_validation(False)
        self.jax, self.xp, self.module = jax, jax.numpy, numpyro.distributions

    def array(self, x: Array) -> Any:
        return self.xp.asarray(x)

    def distribution(self, kind: str) -> Any:
        if kind == "Categorical":
            return self._categorical
        if kind == "OneHotCategorical":
            return partial(composed.OneHot, self)
        return super().distribution(kind)

    def _categorical(self, probs: Any = None, logits: Any = None) -> Any:
        # Every other side normalises its probabilities. NumPyro leaves that to its caller.
        probs = None if probs is None else probs / probs.sum(-1, keepdims=True)
        return self.module.Categorical(probs, logits)

    def _draw(self, dist: Any, shape: Shape) -> Any:
        self.key, key = self.jax.random.split(self.key)
        return dist.sample(key, shape)

    def kl(self, p: Any, q: Any) -> Any:
        return self.module.kl_divergence(getattr(p, "labels", p), getattr(q, "labels", q))

    def unconstrained(self, dist: Any, x: Any) -> Any:
        transform = self.module.biject_to(dist.support)

        def log_density(x: Any) -> Any:
            value = transform(x)
            return dist.log_prob(value) + transform.log_abs_det_jacobian(x, value)

        return self.jax.value_and_grad(log_density)(x)

    def _bind(self, parameters: list[Any], arguments: list[Any]) -> Call:
        subject, call, count = self.cell.subject, self.cell.method.call, len(parameters)
        # Every array is an argument, so that the compiler can fold none of the work away.
        inputs = parameters + arguments
        random = self.cell.method.statistics is not None
        if random:
            inputs.append(self.jax.random.key(np.random.default_rng().integers(2**31)))

        def traced(*inputs: Any) -> Any:
            if random:
                *inputs, self.key = inputs
            return call(self, subject, subject.build(self, *inputs[:count]), *inputs[count:])

        compiled = self.jax.jit(traced).lower(*inputs).compile()
        self.jax.block_until_ready(inputs)
        if isinstance(compiled.out_info, tuple):
            return lambda: [part.block_until_ready() for part in compiled(*inputs)]
        return lambda: compiled(*inputs).block_until_ready()


class SciPy(Library):
    keeps_dtype = False  # It often answers in float64.

    def __init__(self, cell: Cell) -> None:
        import scipy.special
        import scipy.stats.sampling

        super().__init__(cell)
        self.stats, self.softmax = scipy.stats, scipy.special.softmax
        self.rng = np.random.default_rng()

    def distribution(self, kind: str) -> Any:
        if kind == "HalfCauchy":
            return self._half_cauchy
        if kind in ("Categorical", "OneHotCategorical"):
            return partial(self._categorical, kind == "Categorical")
        raise NotImplementedError

    def _half_cauchy(self, scale: Array) -> Any:
        names = {"log_prob": "logpdf", "prob": "pdf", "icdf": "ppf"}
        names |= {name: name for name in ("cdf", "sf", "isf", "entropy")}
        law = self.stats.halfcauchy
        return SimpleNamespace(
            **{ours: partial(getattr(law, its), scale=scale) for ours, its in names.items()},
            draw=lambda shape: law.rvs(0, scale, shape + scale.shape, random_state=self.rng),
        )

    def _categorical(self, labels: bool, probs: Any = None, logits: Any = None) -> Any:
        method = self.cell.method.name
        one_row = not self.cell.subject.batch
        if method not in ("entropy", "kl") and not (method == "sample" and labels and one_row):
            raise NotImplementedError
        probs = self.softmax(logits, -1) if probs is None else probs
        if method == "sample":
            table = self.stats.sampling.DiscreteGuideTable(probs, random_state=self.rng)
            return SimpleNamespace(draw=lambda shape: table.rvs(shape or None))
        return SimpleNamespace(probs=probs, entropy=partial(self.stats.entropy, probs, axis=-1))

    def sample(self, dist: Any, shape: Shape) -> Array:
        return dist.draw(shape)

    def kl(self, p: Any, q: Any) -> Array:
        return self.stats.entropy(p.probs, q.probs, axis=-1)


class ElliptopeDask(Elliptope):
    def sample(self, dist: Any, shape: Shape) -> Array:
        return el.dask.sample(dist, *shape).compute()

    def quadratic_form(self, dist: Any, weights: Array, shape: Shape) -> Array:
        return el.dask.sample_quadratic_form(dist, weights, *shape).compute()


class Dask(NumPy):
    """``map_blocks`` of the hand-written NumPy, with a block for each core."""

    def sample(self, dist: Any, shape: Shape) -> Array:
        return self._blocks(lambda library, n: library.sample(dist, n), *shape)

    def quadratic_form(self, dist: Any, weights: Array, shape: Shape) -> Array:
        return self._blocks(lambda library, n: library.quadratic_form(dist, weights, n), *shape)

    def _blocks(self, draw: Any, count: int) -> Array:
        import dask.array

        if not hasattr(self, "empty"):
            self.empty = draw(NumPy(self.cell), (0,))
        step = math.ceil(count / THREADS)
        sizes = tuple(min(step, count - start) for start in range(0, count, step))
        return dask.array.map_blocks(
            lambda block_id: draw(NumPy(self.cell), (sizes[block_id[0]],)),
            chunks=(sizes, *((n,) for n in self.empty.shape[1:])),
            dtype=self.empty.dtype,
            meta=self.empty,
            name="draws",
        ).compute()


LIBRARIES: dict[str, type[Library]] = {
    "elliptope": Elliptope,
    "elliptope.torch": ElliptopeTorch,
    "elliptope.torch-compiled": CompiledElliptopeTorch,
    "elliptope.dask": ElliptopeDask,
    "numpy": NumPy,
    "torch": Torch,
    "numpyro": NumPyro,
    "scipy": SciPy,
    "dask": Dask,
    "torch-compiled": CompiledTorch,
    "one-thread": OneThread,
}
