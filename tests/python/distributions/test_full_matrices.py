"""Normal and Student-t distributions from a covariance, precision or scale matrix."""

import pickle

import elliptope as el
import numpy as np
import pytest
from accuracy import DTYPES
from cases import assert_same
from differences import derivative
from numpy.testing import assert_allclose
from optional import require
from scipy import stats

# Both sides of a pack, and of the largest matrices that are factored side by side.
DIMS = [1, 2, 9, 32, 35]
TWINS = [[1, 1, 0.8], [1, 1, 0.8], [0.8, 0.8, 1]]
INVALID = np.array([[1, 0.9, 0.9], [0.9, 1, -0.9], [0.9, -0.9, 1]])


def normal(cov, **options):
    return el.MultivariateNormal(0.0, covariance_matrix=cov, **options)


def covariances(dim, *batch):
    roots = np.random.default_rng(dim).normal(size=(*batch, dim, dim + 3))
    return roots @ roots.swapaxes(-1, -2)


def test_a_matrix_by_position_is_refused_with_the_keywords():
    cov = np.diag([4.0, 9.0])
    for call in (
        lambda: el.MultivariateNormal(0, cov),
        lambda: el.MultivariateNormal(0),
        lambda: el.MultivariateNormal(0, covariance_matrix=cov, scale_tril=cov),
    ):
        with pytest.raises(TypeError, match="covariance_matrix=, precision_matrix= or scale_tril="):
            call()
    with pytest.raises(TypeError, match="covariance_matrix=, scale_matrix= or scale_tril="):
        el.MultivariateStudentT(5, 0, cov)
    assert normal(cov).variance.tolist() == [4, 9]


@pytest.mark.parametrize("dim", DIMS)
@pytest.mark.parametrize("df", [None, np.array([[3.0], [7.5]])], ids=["normal", "student"])
def test_every_matrix_gives_the_same_distribution(dim, df):
    cov = covariances(dim, 11)
    if df is None:
        family, first = el.MultivariateNormal, (1.0,)
        matrices = {"precision_matrix": np.linalg.inv(cov), "scale_tril": np.linalg.cholesky(cov)}
    else:
        family, first = el.MultivariateStudentT, (df, 1.0)
        scale = cov * ((df - 2) / df)[..., None, None]
        matrices = {"scale_matrix": scale, "scale_tril": np.linalg.cholesky(scale)}
    matrices["covariance_matrix"] = cov
    expected = family(*first, scale_tril=matrices["scale_tril"])
    draws = expected.sample(3, rng=1)
    for name, matrix in matrices.items():
        dist = family(*first, **{name: matrix})
        assert f"{name}=" in repr(dist)
        assert_allclose(dist.sample(3, rng=1), draws, atol=1e-9)
        assert_allclose(dist.log_prob(draws), expected.log_prob(draws), rtol=1e-9)
        gradients = [it.log_prob_grad(draws)["scale_tril"] for it in (dist, expected)]
        assert_allclose(*gradients, atol=1e-7)
        assert_same(pickle.loads(pickle.dumps(dist)).sample(3, rng=1), dist.sample(3, rng=1))
        for other, wanted in matrices.items():
            assert_allclose(*np.broadcast_arrays(getattr(dist, other), wanted), atol=1e-9)
            assert not getattr(dist, other).flags.writeable


def test_a_scale_matrix_is_scipys_shape():
    shape, value = covariances(3), [1.0, -2.0, 0.5]
    dist = el.MultivariateStudentT([0.5, 2.0], 0, scale_matrix=shape)
    expected = [stats.multivariate_t(None, shape, df).logpdf(value) for df in dist.df]
    assert_allclose(dist.log_prob(value), expected, rtol=1e-12)
    assert_same(dist.covariance_matrix.diagonal(0, 1, 2), dist.variance)


def test_the_gradient_by_df_holds_the_given_covariance_fixed():
    cov, values = covariances(3), np.random.default_rng(1).normal(size=(20, 1, 3))

    def make(df):
        return el.MultivariateStudentT(df, 0, covariance_matrix=cov)

    df, direction = np.array([3.0, 9.0]), np.array([0.1, 0.3])
    slope = derivative(lambda df: make(df).log_prob(values).sum(), df, direction)
    assert_allclose(make(df).log_prob_grad(values)["df"] @ direction, slope, rtol=1e-7)


def test_an_ill_conditioned_precision_keeps_the_digits_of_its_density():
    precision = np.array([[1, 1, 0], [1, 1 + 2.0**-36, 0], [0, 0, 1]])
    dist = el.MultivariateNormal(0, precision_matrix=precision)
    assert_allclose(dist.log_prob([0, 0, 0]) - dist.log_prob([3, 0, 0]), 4.5, rtol=1e-9)


def test_a_labelled_covariance_is_aligned_and_may_be_a_triangle():
    pd = require("pandas")
    cov = pd.DataFrame(covariances(3), list("abc"), list("abc"))
    loc, triangle = pd.Series({"c": 3.0, "a": 1.0, "b": 2.0}), cov.where(np.tri(3, dtype=bool))
    dist = el.MultivariateNormal(loc, covariance_matrix=triangle[list("bca")])
    assert (dist.labels, dist.mean.tolist()) == (("a", "b", "c"), [1, 2, 3])
    assert_same(dist.covariance_matrix, cov.to_numpy())
    other = el.MultivariateNormal(loc, covariance_matrix=cov.loc[loc.index, loc.index])
    assert el.kl_divergence(dist, other) < 1e-14


@pytest.mark.parametrize("dtype", DTYPES)
def test_variables_that_are_the_same_are_drawn_the_same(dtype):
    dist = normal(TWINS, dtype=dtype)
    draws = dist.sample(20_000, rng=1)
    assert_same(draws[:, 0], draws[:, 1])
    assert_allclose(np.cov(draws.T), TWINS, atol=0.05)
    assert_allclose(dist.variance, 1, rtol=1e-6)


@pytest.mark.parametrize(("variances", "rank"), [([0, 4, 0], 1), ([0], 0), ([1e-300, 0, 1e300], 2)])
def test_a_variance_may_be_zero(variances, rank):
    dist = el.MultivariateStudentT(5, 2.0, covariance_matrix=np.diag(variances))
    assert_allclose(dist.variance, variances, rtol=1e-14)
    assert (dist.sample(100, rng=1)[:, np.equal(variances, 0)] == 2).all()
    with pytest.raises(ValueError, match=f"rank {rank} of {len(variances)}"):
        dist.entropy()


#: Each with how far it can take a draw from its subspace, in standard deviations.
ROUNDINGS = {
    "none": (lambda cov: cov, 1e-11),
    "float32": (lambda cov: cov.astype("float32"), 1e-4),
    "widened": (lambda cov: cov.astype("float32").astype(float), 1e-4),
    "six digits": (np.vectorize(lambda entry: float(f"{entry:.6g}")), 2e-3),
}


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize(("rows", "dim"), [(2, 4), (4, 12), (20, 60), (60, 200)])
def test_a_covariance_of_few_rows_is_drawn_from_in_their_span(rows, dim, rounding):
    rng, (rounded, allowed) = np.random.default_rng(dim), ROUNDINGS[rounding]
    data = rng.normal(size=(rows, dim)) * 10 ** rng.uniform(-6, 6, dim)
    cov, sigma = np.cov(data.T), data.std(axis=0, ddof=1)
    dist = normal(rounded(cov))
    null = np.linalg.svd((data - data.mean(axis=0)) / sigma)[2][rows - 1 :]
    assert abs(dist.sample(100, rng=rng) / sigma @ null.T).max() < allowed
    factor = dist.scale_tril / sigma[:, None]
    assert not np.triu(factor, 1).any()
    assert_allclose(factor @ factor.T, np.corrcoef(data.T), atol=allowed)
    with pytest.raises(ValueError, match=f"covariance_matrix has rank {rows - 1} of {dim}"):
        dist.log_prob(np.zeros(dim))


@pytest.mark.parametrize("gap", [1e-5, 1e-7, 1e-8, 1e-9])
def test_the_order_of_the_variables_does_not_matter(gap):
    # In this order, the second pivot is mostly rounding, and the later entries are divided by it.
    angles = np.array([0.3, 0.3 + gap, 1.5, 2.5])
    root = np.column_stack([np.cos(angles), np.sin(angles)])
    factor = normal(root @ root.T).scale_tril
    assert_allclose(factor @ factor.T, root @ root.T, atol=1e-14)


def test_a_small_direction_survives_beside_a_null_one():
    root = np.array([[1, 0], [1, 0], [1, 1e-5]])
    draws = normal(root @ root.T).sample(10_000, rng=1)
    assert_allclose((draws[:, 2] - draws[:, 0]).std(), 1e-5, rtol=0.05)


@pytest.mark.parametrize("seed", range(10))
def test_float32_rounding_does_not_give_a_total_a_density(seed):
    parts = np.random.default_rng(seed).normal(size=(50, 3))
    dist = normal(np.cov(parts.T, parts.sum(axis=1)).astype("float32"))
    for dtype in DTYPES:
        with pytest.raises(ValueError, match="rank 3 of 4"):
            dist.log_prob(np.zeros(4, dtype))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("dim", [3, 40])
def test_every_drawn_covariance_has_a_density(dim, dtype):
    draws = el.LKJCov(dim, 0.02, el.HalfCauchy(1.0), dtype=dtype).sample(200, rng=1)
    assert np.isfinite(normal(draws).entropy()).all()


def test_whatever_needs_a_density_gives_the_rank_and_a_way_out():
    dist, regular = normal([np.eye(3), TWINS]), normal(np.eye(3))
    for call in (
        lambda: dist.log_prob(np.zeros(3)),
        lambda: dist.prob(np.zeros(3)),
        lambda: dist.log_prob_grad(np.zeros(3)),
        lambda: dist.precision_matrix,
        dist.entropy,
        lambda: el.kl_divergence(dist, regular),
        lambda: el.kl_divergence(regular, dist),
    ):
        with pytest.raises(ValueError, match=r"covariance_matrix\[1\] has rank 2 of 3.*drop the"):
            call()
    assert np.isfinite(normal(dist.covariance_matrix[:, 1:, 1:]).entropy()).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: normal([TWINS, INVALID]), r"covariance_matrix\[1\] is not.*nearest_covariance"),
        (lambda: normal([[1e8, 1.001], [1.001, 1e-8]]), "nearest_covariance"),
        (lambda: normal([[0, 1e-9], [1e-9, 1]]), "nearest_covariance"),
        (lambda: normal(np.diag([1, -1e-9])), r"covariance_matrix\[1, 1\] is -1e-9"),
        (lambda: normal([[1, 0], [0.5, 1]]), "Cholesky factor"),
        (lambda: normal([4, 9]), r"covariance_matrix has shape \(2,\)"),
        (lambda: el.MultivariateNormal(0, precision_matrix=TWINS), "precision_matrix is not pos"),
        (lambda: el.MultivariateStudentT(3, 0, scale_matrix=INVALID), "scale_matrix is not pos"),
        (
            lambda: el.MultivariateStudentT([3, 2], 0, covariance_matrix=np.eye(2)),
            r"df\[1\] is 2.0.*scale_matrix",
        ),
    ],
)
def test_refusals_name_the_argument(call, message):
    with pytest.raises(ValueError, match=message):
        call()
