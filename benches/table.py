"""The table of cases, by row of the report."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

from case import Case, Values, correlations, factors, indefinite, known, one_hot, uniform, weights

Rows = Iterator[tuple[str, Case]]

ARRAYS = ("numpy", "torch", "numpyro")
EVERY = (*ARRAYS, "scipy")
SCALES = {
    "HalfNormal": ["scale"],
    "Exponential": ["rate"],
    "LogNormal": ["loc", "scale"],
    "HalfStudentT": ["df", "scale"],
}


@dataclass(frozen=True)
class Sizes:
    entries: int  # About so many numbers are in a large input or result.
    counts: tuple[int, ...]  # Of scalar draws or values.
    largest_dim: int

    def matrices(self, *dims: int) -> list[tuple[int, int]]:
        """Each dimension that is in reach, and how many matrices of it make up the entries."""
        return [(d, max(self.entries // d**2, 2)) for d in dims if d <= self.largest_dim]


def _lkj(dim: int, concentration: object, law: str = "LKJ") -> dict[str, object]:
    """A covariance's standard deviations are half-Cauchy."""
    prior = {"scale": uniform(0.5, 2, dim)} if law.endswith("Cov") else {}
    return {"dim": dim, "concentration": concentration, **prior}


def _factors(sizes: Sizes) -> Rows:
    case = partial(Case, "LKJCholesky", peers=ARRAYS)
    etas = {2: 1.0, 3: 0.3, 8: 1.5, 32: 50.0, 128: 1.5, 512: 1.5}
    laws = [(_lkj(dim, etas[dim]), n) for dim, n in sizes.matrices(*etas)]
    laws += [(_lkj(dim, uniform(0.3, 50, 10)), n // 10) for dim, n in sizes.matrices(6, 64)]
    for law, n in laws:
        yield "LKJCholesky.sample", case(law, "sample", ((n,),))
        score = partial(case, law, "log_prob", (Values((n,)),))
        yield "LKJCholesky.log_prob, checked", score(validate=True, peers=("torch",))
        yield "LKJCholesky.log_prob, unchecked", score(validate=False)
    for dim, n in sizes.matrices(8):
        law, values = _lkj(dim, uniform(0.3, 50, 100)), factors(dim, n // 10, 1)
        yield "LKJCholesky.log_prob, unchecked", case(law, "log_prob", (values,), validate=False)
    for dim, n in sizes.matrices(5, 50, 200):
        forms = partial(case, _lkj(dim, 1.5), "sample_quadratic_form")
        yield "Quadratic forms", forms((uniform(0.5, 1.5, dim), (n,)))
        if dim <= 50:
            portfolios = min(20_000, sizes.entries // 50)
            draws = max(sizes.entries // (dim * portfolios), 8)
            yield "Quadratic forms", forms((uniform(-1, 1, portfolios, dim), (draws,)))


def _matrices(sizes: Sizes) -> Rows:
    for law, dims in (("LKJ", (4, 128)), ("LKJCov", (8, 32))):
        for dim, n in sizes.matrices(*dims):
            case = partial(Case, law, peers=ARRAYS)
            yield "LKJ and LKJCov", case(_lkj(dim, 1.5, law), "sample", ((n,),))
            yield "LKJ and LKJCov", case(_lkj(dim, 10.0, law), "log_prob", (Values((n,)),))
    laws = ("Wishart", "InverseWishart", "WishartCorrelation")
    for law, (dim, n) in product(laws, sizes.matrices(2, 8, 64, 500)):
        case = partial(Case, law, {"df": 2.0 * dim + 10, "matrix": correlations(dim)})
        # SciPy loops over matrices in Python, so it is a peer only for large ones.
        peers = ("numpy", "scipy") if dim >= 64 and law != "WishartCorrelation" else ("numpy",)
        yield "Wishart distributions, draws", case("sample", ((n,),), peers=peers)
        yield "Wishart distributions, draws", case("sample_cholesky", ((n,),))
        if law != "WishartCorrelation":
            yield "Wishart distributions, log_prob", case("log_prob", (Values((n,)),), peers=peers)
    for pattern, (dim, n) in product(("entry", "blocks", "band"), sizes.matrices(4, 30, 200)):
        parameters = {"known": known(dim, pattern), "concentration": 1.0}
        yield "ConditionalLKJ.sample", Case("ConditionalLKJ", parameters, "sample", ((n,),))
    for dim, n in sizes.matrices(3, 10, 30, 100, 200):
        # SciPy draws one matrix a call, so a few thousand are enough.
        spectrum, shape = {"eigenvalues": uniform(0.1, 2, dim)}, (min(n, 2000, 8000 // dim),)
        spectral = Case("SpectralCorrelation", spectrum, "sample", (shape,), peers=("scipy",))
        yield "SpectralCorrelation.sample", spectral


def _nearest(sizes: Sizes) -> Rows:
    case = partial(Case, "nearest_correlation", dtypes=("float64",), building=True)
    for dim, _ in sizes.matrices(4, 20, 50, 200, 1000):
        yield "nearest_correlation", case({"matrix": indefinite(dim)})
    yield "nearest_correlation", case({"matrix": indefinite(20, sizes.counts[-1] // 1000 + 2)})
    for dim, _ in sizes.matrices(50, 100):
        slow = case({"matrix": indefinite(dim)}, peers=("statsmodels",))
        yield "nearest_correlation, beside statsmodels", slow


def _data(sizes: Sizes) -> Rows:
    for (dim, _), rows in product(sizes.matrices(2, 10, 100), (1, 1000)):
        draws = max(sizes.entries // (dim * (dim + rows)), 2)
        yield "sample_data", Case("LKJCholesky", _lkj(dim, 1.5), "sample_data", (rows, (draws,)))
    for dim, _ in sizes.matrices(2, 10, 100):
        normal = {"loc": uniform(-1, 1, dim), "scale_tril": factors(dim)}
        shape = (sizes.entries // dim,)
        for law, parameters, peers in (
            ("MultivariateNormal", normal, EVERY),
            ("MultivariateStudentT", {"df": 5.0, **normal}, ("numpy", "numpyro", "scipy")),
        ):
            for method, argument in (("sample", shape), ("log_prob", Values(shape))):
                yield (
                    "Multivariate distributions",
                    Case(law, parameters, method, (argument,), peers=peers),
                )


def _scales(sizes: Sizes) -> Rows:
    for n, batched in product(sizes.counts, (False, True)):
        parameter, shape = (uniform(2, 5, n), ()) if batched else (3.0, (n,))
        case = partial(Case, "HalfCauchy", {"scale": parameter}, peers=EVERY, building=True)
        yield "HalfCauchy", case("sample", (shape,))
        yield "HalfCauchy", case("log_prob", (Values(shape),))
        yield "HalfCauchy", case("cdf", (Values(shape),), peers=("numpy", "torch"))
        yield "HalfCauchy", case("icdf", (uniform(0.001, 0.999, n),), peers=("numpy", "torch"))
        for law, names in SCALES.items():
            peers = ARRAYS if law == "HalfStudentT" else EVERY
            case = partial(Case, law, dict.fromkeys(names, parameter), peers=peers)
            yield "Other scale distributions, sample", case("sample", (shape,))
            yield "Other scale distributions, log_prob", case("log_prob", (Values(shape),))
            row, case = (
                "Other scale distributions, cdf, icdf and variance",
                partial(case, peers=("numpy",)),
            )
            if law != "Exponential":
                yield row, case("cdf", (Values(shape),))
                yield row, case("icdf", (uniform(0.001, 0.999, n),))
            if batched and law in ("HalfNormal", "LogNormal"):
                yield row, case("variance")


def _choices(sizes: Sizes) -> Rows:
    n, case = sizes.entries, partial(Case, peers=ARRAYS, building=True)
    batches = [(n // 32, 32), (64, n // 64)]
    for given in ("probs", "logits"):
        for shape in [(7,), (100,), *batches]:
            parameters, one_row = {given: weights(given, *shape)}, len(shape) == 1
            for law, count in (("Categorical", n // 10), ("OneHotCategorical", n // shape[-1])):
                draws = (count,) if one_row else ()
                peers = EVERY if one_row and law == "Categorical" else ARRAYS
                yield "Categoricals, sample", case(law, parameters, "sample", (draws,), peers=peers)
                yield "Categoricals, log_prob", case(law, parameters, "log_prob", (Values(draws),))
        for shape in batches:
            law = partial(case, "Categorical", {given: weights(given, *shape)})
            yield "Categoricals, entropy and KL", law("entropy")
            peers = ARRAYS if given == "probs" else ("numpy", "torch")  # NumPyro's KL takes probs.
            yield "Categoricals, entropy and KL", law("kl", (weights(given, *shape),), peers=peers)
    for k in (32, 200):
        each, rows = weights("logits", n // 3200 + 8, 1, k), weights("logits", 100, k)
        pairs = partial(case, "OneHotCategorical", peers=("numpy",))
        yield "Categoricals, all pairs", pairs({"logits": each}, "kl", (rows,))
        yield (
            "Categoricals, all pairs",
            pairs({"logits": rows}, "log_prob", (one_hot(n // 3200 + 8, 1, k),)),
        )
    for name, shape in product(("RelaxedOneHotCategorical", "ExpRelaxedCategorical"), batches):
        parameters = {"temperature": 0.7, "logits": weights("logits", *shape)}
        law = partial(case, name, parameters, peers=("numpy", "torch"))
        yield "Relaxed categoricals", law("sample", ((),))
        yield "Relaxed categoricals", law("log_prob", (Values(()),))


def _torch(sizes: Sizes) -> Rows:
    """A step of training: build, draw, score and go backward."""
    sides = {"ours": "elliptope.torch", "peers": ("torch",)}
    case = partial(Case, dtypes=("float32",), building=True, **sides)
    compiled = {"ours": "elliptope.torch-compiled", "peers": ("torch-compiled",), "validate": False}
    for n, categories in ((50, 10), (4608, 18), (960_000, 32), (3_200_000, 50_000)):
        if n > sizes.entries:
            break
        logits = {"logits": weights("logits", n // categories, categories)}
        probs = {"probs": weights("probs", n // categories, categories)}
        relaxed = {"temperature": 0.7, **logits}
        for call in (
            ("LKJCholesky", _lkj(4, 1.5), "sample_and_score", ((n // 16,),)),
            ("HalfCauchy", {"scale": uniform(2, 5, n)}, "sample_and_score"),
            ("Categorical", logits, "sample_and_score"),
            ("Categorical", probs, "sample_and_score"),
            ("OneHotCategorical", logits, "sample_and_score"),
            ("ExpRelaxedCategorical", relaxed, "sample_and_score"),
            ("RelaxedOneHotCategorical", relaxed, "rsample"),
            ("Categorical", logits, "kl", (logits["logits"],)),
        ):
            # Both sides validate, as by default, but PyTorch refuses its own sums of long rows.
            step = case(*call, validate=categories < 100, backward=True)
            yield "elliptope.torch, eager", step
            if categories in (18, 32):
                yield "elliptope.torch, compiled", replace(step, **compiled)
        for dim in (4, 50) if n > 2 * 50**2 else (4,):
            draws = case("LKJCholesky", _lkj(dim, 1.5), "sample", ((n // dim**2,),), validate=True)
            yield "elliptope.torch, LKJ draws", draws


def _overheads(sizes: Sizes) -> Rows:
    logits = {"logits": weights("logits", 10)}
    laws = {"LKJCholesky": _lkj(4, 1.5), "HalfCauchy": {"scale": 3.0}}
    laws |= {"Categorical": logits, "OneHotCategorical": logits}
    for law, parameters in laws.items():
        yield "One draw or one value", Case(law, parameters, "sample", ((),), single=True)
        yield "One draw or one value", Case(law, parameters, "log_prob", (Values(()),))
    row, case = "Every thread, beside one", partial(Case, peers=("one-thread",))
    for dim, n in sizes.matrices(3, 64, 1000):
        yield row, case("LKJ" if dim == 1000 else "LKJCholesky", _lkj(dim, 1.5), "sample", ((n,),))
    for dim, n in sizes.matrices(50):
        arguments = uniform(0.5, 1.5, dim), (n,)
        yield row, case("LKJCholesky", _lkj(dim, 1.5), "sample_quadratic_form", arguments)
    for law in ("HalfCauchy", "Categorical"):
        yield row, case(law, laws[law], "sample", ((sizes.counts[-1],),))


def table(sizes: Sizes) -> dict[str, list[Case]]:
    rows: dict[str, list[Case]] = {}
    for group in (_factors, _matrices, _nearest, _data, _scales, _choices, _torch, _overheads):
        for row, case in group(sizes):
            rows.setdefault(row, []).append(case)
    return rows
