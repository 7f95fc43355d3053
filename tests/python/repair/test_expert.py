"""Repairs with weights, bounds, blanks and decimals, and those of covariances."""

import io

import elliptope as el
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from optional import require
from repairs import KINDS, assert_is_best, problem, symmetric

nan = np.nan
A = np.array([[1, 0.9, 0.7], [0.9, 1, -0.4], [0.7, -0.4, 1]])


def above(matrix):
    return np.asarray(matrix)[np.triu_indices(len(matrix), 1)]


def one_entry(dim, i, j, value):
    matrix = np.full((dim, dim), nan)
    matrix[i, j] = value
    return matrix


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dim", [3, 5, 8, 14, 25])
def test_it_is_the_best(kind, dim):
    for seed in range(40 // dim + 1):
        matrix, options = problem(kind, dim, seed, noise=[0.4, 0.2, 0.05][seed % 3])
        floor = [1e-8, 1e-3][seed % 2]
        result = el.nearest_correlation(matrix, min_eigenvalue=floor, **options)
        assert_is_best(result, matrix, options, floor)


@pytest.mark.parametrize("kind", ["weights", "bounds", "blanks"])
def test_the_check_fails_a_repair_of_another_problem(kind):
    matrix, options = problem(kind, 8, 0, noise=0.05 if kind == "blanks" else 0.4)
    result = el.nearest_correlation(np.nan_to_num(matrix, nan=0.45))
    with pytest.raises(AssertionError):
        assert_is_best(result, matrix, options)


@pytest.mark.parametrize(
    ("matrix", "options", "expected"),
    [
        (A, {"weights": one_entry(3, 1, 0, 100)}, [0.893131, 0.367772, -0.089803]),
        (A, {"lower": one_entry(3, 1, 2, 0)}, [0.789352, 0.613941, 0]),
        (
            [[1, 0.9, 0.7, 0.3], [nan, 1, -0.4, nan], [nan] * 4, [nan] * 4],
            {},
            [0.694218, 0.525864, 0.3, -0.247144, 0.208266, 0.157759],
        ),
        (
            [[1, nan, 0.22, 0.08], [nan, 1, -0.45, -0.24], [nan] * 4, [nan] * 4],
            {},
            [-0.109288, 0.22, 0.08, -0.45, -0.24, 0.117296],
        ),
        ([[1, 1, 0.5], [1, 1, 0.2], [0.5, 0.2, 1]], {"fixed": A == 0.9}, [1, 0.35, 0.35]),
    ],
)
def test_values_from_other_solvers(matrix, options, expected):
    result = el.nearest_correlation(matrix, min_eigenvalue=0, **options)
    assert_allclose(above(result), expected, atol=1.5e-6)


def test_scattered_blanks_get_the_largest_determinant_and_the_rest_stays():
    matrix = np.where(np.eye(8), 1, 0.3)
    matrix[[0, 1, 2, 3], [1, 0, 3, 2]] = nan
    result, blank = el.nearest_correlation(matrix), np.isnan(matrix)
    assert_array_equal(result[~blank], matrix[~blank])
    assert_allclose(result[blank], 0.218573, atol=1e-6)
    assert_allclose(el.ConditionalLKJ(matrix, 2.0).mode, result, atol=1e-7)


def test_a_part_that_needs_no_repair_keeps_every_bit():
    matrix = np.full((6, 6), nan)
    matrix[:3, :3], matrix[3:, 3:], matrix[0, 3] = A, el.LKJ(3).sample(rng=1), 0.3
    result = el.nearest_correlation(matrix)
    assert_array_equal(above(result[3:, 3:]), above(matrix[3:, 3:]))
    assert result[0, 3] == 0.3


def test_options_may_be_numbers_and_only_the_ratios_of_weights_count():
    matrix, options = problem("weights", 6, 1, noise=0.5)
    result = el.nearest_correlation(matrix, lower=0, upper=0.6, **options)
    assert (above(result).min(), above(result).max()) == (0, 0.6)
    full = {"lower": np.zeros((6, 6)), "upper": np.where(np.tri(6), nan, 0.6)}
    scaled = el.nearest_correlation(matrix, weights=1e-9 * options["weights"], **full)
    assert_allclose(scaled, result, atol=1e-9)
    assert_array_equal(el.nearest_correlation(matrix, weights=7), el.nearest_correlation(matrix))


@pytest.mark.parametrize("decimals", [1, 2, 4, 6])
@pytest.mark.parametrize("kind", ["weights", "blanks"])
def test_a_rounded_result_is_valid_as_written(kind, decimals):
    matrix, options = problem(kind, 12, decimals, noise=0.4)
    result = el.nearest_correlation(matrix, decimals=decimals, upper=0.777_777_77, **options)
    written = np.array([[float(f"{entry:.{decimals}f}") for entry in row] for row in result])
    assert_array_equal(written, result)
    assert np.linalg.eigvalsh(written)[0] >= 1e-8
    assert above(result).max() <= 0.777_777_77
    exact = el.nearest_correlation(matrix, upper=0.777_777_77, **options)
    assert abs(result - exact)[~np.isnan(matrix)].max() < 30 * 10.0**-decimals


def test_a_covariance_is_repaired_by_its_correlations():
    sigma = np.array([1e-6, 3.0, 1e9])
    result = el.nearest_covariance(A * np.outer(sigma, sigma), lower=-0.2)
    assert_array_equal(result.diagonal(), sigma**2)
    assert_allclose(el.split_covariance(result)[1], el.nearest_correlation(A, lower=-0.2))
    valid = el.Wishart(9, np.diag(sigma**2)).sample(5, rng=1)
    assert_array_equal(el.nearest_covariance(valid), valid)
    assert_allclose(el.nearest_covariance([[0.5, 2], [2, 2]]), [[0.5, 1], [1, 2]], atol=1e-7)
    constant = el.nearest_covariance([[0, 0.1, nan], [0.1, 1, 5], [nan, 5, 4]])
    assert_allclose(constant, [[0, 0, 0], [0, 1, 2], [0, 2, 4]], atol=1e-7)


def test_the_advice_for_an_indefinite_covariance_works():
    cov = 4 * A
    with pytest.raises(ValueError, match="mend it with nearest_covariance"):
        el.MultivariateNormal([0, 0, 0], covariance_matrix=cov)
    el.MultivariateNormal([0, 0, 0], covariance_matrix=el.nearest_covariance(cov))
    with pytest.raises(ValueError, match=r"set the diagonal to 1.* use el\.nearest_covariance"):
        el.nearest_correlation(cov)


@pytest.mark.parametrize(
    ("matrix", "options", "message"),
    [
        (np.where(A == 0.7, 25, A), {}, r"matrix\[0, 2\] is 25.0: .* slip"),
        ([[1, 0.5, nan], [nan] * 3, [nan] * 3], {}, "every entry of variable 2"),
        ([[0.7, nan], [0.3, 0.9]], {}, "reliabilities .* set the diagonal to 1"),
        (A, {"upper": -0.6}, "bounds .* among the variables 0, 1 and 2 cannot all hold"),
        (A, {"lower": 0.5, "upper": 0.4}, r"lower\[0, 1\] is 0.5, but its upper bound is 0.4"),
        (A, {"lower": 0, "fixed": A < 0}, r"matrix\[1, 2\] is -0.4, but its lower bound is 0"),
        (A, {"lower": 30}, "lower is 30.0: a bound on a correlation must be from -1 to 1"),
        (A, {"lower": np.triu(A)}, r"lower\[0, 1\] is 0.9, but lower\[1, 0\] is 0"),
        (A, {"upper": np.ones(3)}, r"upper has shape \(3,\)"),
        (A, {"weights": -1}, "weights is -1.0: a weight must be positive"),
        (A, {"weights": one_entry(3, 0, 1, 0)}, r"weights\[0, 1\] is 0.0"),
        (A, {"weights": one_entry(3, 0, 1, 1e7)}, "more than 1e6 times another"),
        (A / 1.07 + np.eye(3) * 0.07 / 1.07, {"fixed": A < 0, "decimals": 2}, "round it first"),
        (A, {"decimals": -1}, "decimals is -1"),
    ],
)
def test_refusals_name_their_cause(matrix, options, message):
    with pytest.raises(ValueError, match=message):
        el.nearest_correlation(matrix, **options)


def test_a_sheet_with_spaces_and_a_blank_diagonal_is_read():
    pd = require("pandas")
    sheet = "risk, Fire, Flood, Theft\nFire,,0.9,0.7\nFlood,0.9,,-0.4\nTheft,0.7,-0.4,\n"
    table = pd.read_csv(io.StringIO(sheet), index_col=0)
    lower = pd.DataFrame(one_entry(3, 0, 1, 0), *[["Theft", "Flood", "Fire"]] * 2)
    result = el.nearest_correlation(table, lower=lower)
    assert_array_equal(result, el.nearest_correlation(A, lower=one_entry(3, 1, 2, 0)))
    assert list(result.index) == ["Fire", "Flood", "Theft"]
    with pytest.raises(ValueError, match=r"matrix\['Fire', 'Theft'\] is 7"):
        el.nearest_correlation(table.replace(0.7, 7))


@pytest.mark.parametrize("seed", range(12))
def test_a_few_trusted_entries_among_many_blanks(seed):
    """A weight of 1e6 all but fixes an entry, if those entries agree with each other."""
    rng, truth = np.random.default_rng(seed), el.LKJ(12, 4.0).sample(rng=seed)
    matrix, _ = problem("blanks", 12, seed, noise=0.5)
    trusted = symmetric(rng.random((12, 12)) < 0.15) & ~np.isnan(matrix)
    matrix = np.where(trusted, symmetric(truth), matrix)
    weighted = el.nearest_correlation(matrix, weights=np.where(trusted, 1e6, 1))
    known = ~np.isnan(matrix)
    assert_allclose(
        weighted[known], el.nearest_correlation(matrix, fixed=trusted)[known], atol=1e-4
    )


@pytest.mark.parametrize("room", [1e-10, 1e-4])
def test_a_tight_fixed_block_beside_weights_and_blanks(room):
    matrix, options = problem("weights", 9, 0)
    block = np.add.outer(np.arange(9) // 3, np.arange(9) // 3) == 0
    matrix = np.where(block & (matrix != 1), 1 - 1e-8 - room, matrix)
    plain = el.nearest_correlation(matrix, fixed=block)
    assert_allclose(el.nearest_correlation(matrix, fixed=block, lower=-0.999), plain, atol=1e-7)
    matrix[7, 1] = matrix[1, 7] = nan
    result = el.nearest_correlation(matrix, fixed=block, **options)
    assert np.linalg.eigvalsh(result)[0] >= 1e-8
    assert_allclose(result[7, 1], result[7, 0], atol=3 * np.sqrt(room))


def test_a_covariance_may_imply_any_correlation():
    cov = np.array([[1, 1e9, 0.2], [1e9, 1, 0.6], [0.2, 0.6, 1]])
    assert_allclose(above(el.nearest_covariance(cov)), [1, 0.4, 0.4], atol=1e-4)


@pytest.mark.parametrize("seed", range(24))
def test_mostly_blanks_beside_bounds_are_repaired(seed):
    matrix, options = problem("weights", 25, seed, noise=[0.1, 0.25, 0.5][seed % 3])
    is_far = abs(np.subtract.outer(range(25), range(25))) > 2
    chances = np.random.default_rng(seed).random((25, 25))
    matrix[is_far & symmetric(chances < [0.5, 0.8, 1][seed // 3 % 3])] = nan
    options |= {"lower": 0.2, "upper": 0.7}
    assert_is_best(el.nearest_correlation(matrix, **options), matrix, options)


def test_fixed_entries_that_leave_no_face_are_a_conflict():
    ring = np.array([[1, 0.9, 0, -0.9], [0.9, 1, 0.9, 0], [0, 0.9, 1, 0.9], [-0.9, 0, 0.9, 1]])
    with pytest.raises(ValueError, match="0, 1, 2 and 3"):
        el.nearest_correlation(ring, fixed=ring != 0, min_eigenvalue=0.1)


def test_a_range_around_an_estimate_may_reach_past_1():
    estimate = np.array([[1, 0.95], [0.95, 1]])
    for sign in 1, -1:
        ranges = {"lower": sign * estimate - 0.1, "upper": sign * estimate + 0.1}
        assert el.nearest_correlation(np.eye(2), **ranges)[0, 1] == pytest.approx(sign * 0.85)
        drawn = sign * el.ConditionalLKJ(2, **ranges).sample(1000, rng=0)[:, 0, 1]
        assert 0.85 <= drawn.min() < 0.86 < 0.99 < drawn.max() < 1


def test_a_plain_mask_cannot_follow_rows_and_columns_that_differ_in_order():
    sheet = require("pandas").DataFrame(A, list("abc"), list("abc"))[["b", "a", "c"]]
    with pytest.raises(ValueError, match="fixed has no labels, and the rows and the columns of"):
        el.nearest_correlation(sheet, fixed=sheet.to_numpy() == 0.7)
    assert el.nearest_correlation(sheet, fixed=sheet == 0.7).loc["a", "c"] == 0.7


def test_a_polars_matrix_may_hold_the_index_of_pandas():
    columns = {"b": A[:, 1], "a": A[:, 0], "c": A[:, 2], "__index_level_0__": list("abc")}
    repaired = el.nearest_correlation(require("polars").DataFrame(columns))
    assert repaired.columns == list("abc")
    assert_array_equal(repaired.to_numpy(), el.nearest_correlation(A))
