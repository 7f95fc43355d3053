"""nearest_correlation is optimal, keeps what it must, and names what cannot hold."""

import re

import elliptope as el
import numpy as np
import pytest
from children import in_child, needs_linux, peak_growth
from numpy.testing import assert_allclose, assert_array_equal
from optional import require

FLOOR = 1e-8


def uniform(dim, *batch, seed=0):
    upper = np.triu(np.random.default_rng(seed).uniform(-1, 1, (*batch, dim, dim)), 1)
    return upper + upper.swapaxes(-1, -2) + np.eye(dim)


def equal_correlations(dim, correlation):
    return np.where(np.eye(dim), 1.0, correlation)


def with_block(matrix, block):
    """The matrix with its leading block replaced, and the mask of that block."""
    matrix, fixed, size = matrix.copy(), np.zeros(matrix.shape[-2:], bool), len(block)
    matrix[..., :size, :size], fixed[:size, :size] = block, True
    return matrix, fixed


def with_cycle(dim, room):
    """Four fixed entries in a ring, whose best completion has ``room`` as its least eigenvalue."""
    matrix, fixed = uniform(dim), np.zeros((dim, dim), bool)
    for i, j, sign in (1, 2, 1), (2, 4, 1), (4, 5, 1), (1, 5, -1):
        matrix[i, j] = matrix[j, i] = sign * (1 - room) / np.sqrt(2)
        fixed[i, j] = True
    return matrix, fixed


def kept_entries(matrix, fixed):
    return np.eye(len(matrix), dtype=bool) | (False if fixed is None else fixed | fixed.T)


def assert_is_valid(result, matrix, fixed=None, floor=FLOOR):
    kept = kept_entries(matrix, fixed)
    assert result.dtype == np.float64
    assert_array_equal(result, result.T)
    assert_array_equal(result[kept], matrix[kept])
    assert np.linalg.eigvalsh(result)[0] >= floor
    assert el.constraints.corr_matrix.check(result)
    assert_array_equal(el.nearest_correlation(result, fixed=fixed, min_eigenvalue=floor), result)


def assert_is_nearest(result, matrix, fixed=None, floor=FLOOR, atol=1e-8):
    """X is optimal if, off the kept entries, X − G is some S ⪰ 0 for which S · (X − τI) = 0."""
    assert_is_valid(result, matrix, fixed, floor)
    dim, kept = len(matrix), kept_entries(matrix, fixed)
    values, vectors = np.linalg.eigh(result)
    room = vectors[:, values > floor + 1e-7]
    # The kept entries of S are found by least squares.
    slack = np.where(kept, 0, result - matrix)
    rows, columns = np.nonzero(np.triu(kept))
    each = np.arange(len(rows))
    effects = np.zeros((len(rows), dim, room.shape[1]))
    effects[each, rows], effects[each, columns] = room[columns], room[rows]
    system = effects.reshape(len(rows), -1).T
    slack[rows, columns] = slack[columns, rows] = np.linalg.lstsq(
        system, -(slack @ room).ravel(), rcond=None
    )[0]
    assert abs(slack @ room).max() < atol
    assert np.linalg.eigvalsh(slack)[0] > -atol


def test_the_check_of_optimality_can_fail():
    matrix = uniform(6)
    values, vectors = np.linalg.eigh(matrix)
    _, clipped = el.split_covariance((vectors * np.maximum(values, 1e-7)) @ vectors.T)
    assert_is_valid(clipped, matrix)
    with pytest.raises(AssertionError):
        assert_is_nearest(clipped, matrix)


@pytest.mark.parametrize("floor", [0, FLOOR, 0.3, 0.99])
@pytest.mark.parametrize("dim", [2, 3, 5, 12, 24, 25, 70])
def test_it_is_the_nearest(dim, floor):
    for matrix in uniform(dim, 3, seed=dim) * equal_correlations(dim, 1.3):
        assert_is_nearest(el.nearest_correlation(matrix, min_eigenvalue=floor), matrix, None, floor)


@pytest.mark.parametrize("dim", [2, 7, 40, 400])
def test_equal_correlations_stop_at_their_bounds(dim):
    for given, bound in (-1.5, -(1 - FLOOR) / (dim - 1)), (1.0, 1 - FLOOR):
        matrix = equal_correlations(dim, given)
        result = el.nearest_correlation(matrix)
        assert_is_valid(result, matrix)
        assert_allclose(result, equal_correlations(dim, bound), rtol=0, atol=1e-10)


@pytest.mark.parametrize("dim", [8, 60])
def test_rounded_and_singular_estimates(dim):
    singular = np.corrcoef(np.random.default_rng(1).normal(size=(dim, dim // 2)))
    assert_allclose(el.nearest_correlation(singular), singular, rtol=0, atol=1e-7)
    assert_is_nearest(el.nearest_correlation(singular.round(2)), singular.round(2))


@pytest.mark.parametrize("seed", range(12))
def test_fixed_entries_in_any_pattern(seed):
    rng = np.random.default_rng(seed)
    dim, floor = int(rng.choice([5, 9, 30])), rng.choice([FLOOR, 0.01])
    groups = rng.integers(3, size=dim)
    fixed = [
        np.tril(rng.random((dim, dim)) < 0.3),
        groups[:, None] == groups,
        abs(groups[:, None] - groups) < 2,
        np.eye(dim, k=1, dtype=bool),
    ][seed % 4]
    possible = (el.LKJ(dim, 3.0).sample(rng=seed) + 0.1 * np.eye(dim)) / 1.1
    matrix = np.where(fixed | fixed.T, possible, uniform(dim, seed=seed))
    np.fill_diagonal(matrix, 1)
    result = el.nearest_correlation(matrix, fixed=fixed, min_eigenvalue=floor)
    assert_is_nearest(result, matrix, fixed, floor)


@pytest.mark.parametrize("dim", [8, 40])
@pytest.mark.parametrize("room", [1e-2, 1e-5])
def test_fixed_entries_that_are_nearly_singular(dim, room):
    block = equal_correlations(dim // 3, 1 - room)
    for matrix, fixed in with_block(uniform(dim), block), with_cycle(dim, room):
        assert_is_nearest(el.nearest_correlation(matrix, fixed=fixed), matrix, fixed, atol=1e-6)


@pytest.mark.parametrize("dim", [8, 40])
def test_a_block_that_was_repaired_can_be_fixed(dim):
    matrix, fixed = with_block(uniform(dim), el.nearest_correlation(uniform(dim // 2)))
    assert_is_valid(el.nearest_correlation(matrix, fixed=fixed), matrix, fixed)


def test_variables_fixed_as_one_share_their_mean_correlation():
    matrix = np.array([[1, 1 - FLOOR - 1e-12, 0.2], [1 - FLOOR - 1e-12, 1, 0.6], [0.2, 0.6, 1]])
    result = el.nearest_correlation(matrix, fixed=matrix > 0.9)
    assert_is_valid(result, matrix, matrix > 0.9)
    assert_allclose(result[2, :2], 0.4, atol=1e-6)


@pytest.mark.parametrize("dim", [6, 30])
@pytest.mark.parametrize("room", [-0.2, -1e-3])
def test_a_ring_that_cannot_hold_is_named(dim, room):
    matrix, fixed = with_cycle(dim, room)
    fixed[0, 3] = True
    with pytest.raises(ValueError, match="variables 1, 2, 4 and 5 cannot all hold") as error:
        el.nearest_correlation(matrix, fixed=fixed)
    assert room * 1.001 <= float(re.search(r"eigenvalue of (\S+)", str(error.value))[1]) < 0


@pytest.mark.parametrize("room", [0, FLOOR - 1e-10, FLOOR, FLOOR + 1e-13])
def test_a_ring_without_room_is_named(room):
    matrix, fixed = with_cycle(8, room)
    with pytest.raises(ValueError, match=r"variables 1, 2, 4 and 5 (leave too little|cannot all)"):
        el.nearest_correlation(matrix, fixed=fixed)


def test_blocks_and_entries_that_cannot_hold_are_named():
    block = np.eye(5)
    block[1:4, 1:4] = equal_correlations(3, -0.8)
    matrix, fixed = with_block(uniform(9), block)
    stack = np.stack([np.eye(9), matrix])
    with pytest.raises(
        ValueError, match=r"matrix\[1\] among the variables 1, 2 and 3 .* of -0.6 or"
    ):
        el.nearest_correlation(stack, fixed=fixed)
    matrix, fixed = with_block(uniform(9), np.ones((2, 2)))
    with pytest.raises(ValueError, match=r"variables 0 and 1 cannot all hold: .* of 0 or less"):
        el.nearest_correlation(matrix, fixed=fixed)
    matrix, fixed = with_block(uniform(9), equal_correlations(3, 0.95))
    with pytest.raises(ValueError, match=r"below 0.1: .* of 0.05 or less.* lower min_eigenvalue"):
        el.nearest_correlation(matrix, fixed=fixed, min_eigenvalue=0.1)


@pytest.mark.parametrize("floor", [1 - 1e-4, 1 - 1e-12])
def test_a_floor_near_one(floor):
    matrix = uniform(30)
    assert_is_valid(el.nearest_correlation(matrix, min_eigenvalue=floor), matrix, None, floor)


def test_a_valid_matrix_keeps_every_bit_in_a_new_array():
    valid = el.LKJ(6).sample(rng=1)
    for floor in 0, FLOOR, np.linalg.eigvalsh(valid)[0]:
        result = el.nearest_correlation(valid, min_eigenvalue=floor)
        assert_array_equal(result, valid)
        assert not np.shares_memory(result, valid)
    assert_array_equal(el.nearest_correlation(valid, min_eigenvalue=1), np.eye(6))
    assert el.nearest_correlation([[1]]).tolist() == [[1.0]]
    assert el.nearest_correlation(np.zeros((0, 3, 3))).shape == (0, 3, 3)


@pytest.mark.parametrize("dim", [4, 20, 130])
def test_a_stack_is_its_matrices_one_by_one(dim):
    stack = uniform(dim, 2, 3 if dim > 20 else 40)
    stack[1, 1] = valid = el.LKJ(dim, 5.0).sample(rng=1)
    before = stack.copy()
    result = el.nearest_correlation(stack)
    assert_array_equal(stack, before)
    assert_array_equal(result[1, 1], valid)
    for index in np.ndindex(stack.shape[:2]):
        assert_array_equal(result[index], el.nearest_correlation(stack[index]))
    assert (np.linalg.eigvalsh(result) >= FLOOR).all()


def test_masks_broadcast_with_a_stack():
    stack, masks = uniform(5, 2, 1), np.stack([np.eye(5, k=k) for k in (0, 1, -3)])
    result = el.nearest_correlation(stack, fixed=masks)
    shared = el.nearest_correlation(stack, fixed=masks[1])
    assert result.shape == (2, 3, 5, 5)
    for i, j in np.ndindex(2, 3):
        assert_is_nearest(result[i, j], stack[i, 0], masks[j] == 1)
        assert_is_nearest(shared[i, 0], stack[i, 0], masks[1] == 1)
    repeated = el.nearest_correlation(np.broadcast_to(stack[0], (4, 5, 5)))
    assert repeated.flags.writeable
    assert_array_equal(repeated, [result[0, 0]] * 4)


def test_a_table_gives_a_table_and_its_mask_is_aligned():
    pd = require("pandas")
    names, moved = list("abcde"), list("cdeba")
    matrix, fixed = with_block(uniform(5), equal_correlations(2, 0.9))
    table, mask = (pd.DataFrame(array, names, names) for array in (matrix, fixed))
    expected = pd.DataFrame(el.nearest_correlation(matrix, fixed=fixed), names, names)
    result = el.nearest_correlation(table[moved], fixed=mask.loc[moved])
    pd.testing.assert_frame_equal(result, expected, check_exact=True)
    with pytest.raises(ValueError, match="variables 'a' and 'b' cannot all hold"):
        el.nearest_correlation(table, fixed=mask, min_eigenvalue=0.2)
    with pytest.raises(ValueError, match="'z' only in the rows of fixed"):
        el.nearest_correlation(table, fixed=mask.rename({"a": "z"}))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_eigenvalue": -0.1}, "min_eigenvalue is -0.1: it must be from 0 to 1"),
        ({"min_eigenvalue": 1.5}, "min_eigenvalue is 1.5"),
        ({"min_eigenvalue": np.nan}, "min_eigenvalue is NaN"),
        ({"min_eigenvalue": [0.1, 0.2]}, "must be one number"),
        ({"fixed": np.eye(4)}, r"fixed has shape \(4, 4\), but matrix has shape \(2, 3, 3\)"),
        ({"fixed": np.ones((3, 3, 3))}, r"fixed has shape \(3, 3, 3\)"),
        ({"fixed": equal_correlations(3, 0.5)}, r"fixed\[0, 1\] is 0.5, but must be True or"),
        ({"matrix": [[1, 1e300], [1e300, 1]]}, r"matrix\[0, 1\] is 1e300: .* a slip"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        el.nearest_correlation(**{"matrix": uniform(3, 2), **options})


def test_a_matrix_past_the_limit_is_refused_before_it_is_copied():
    with pytest.raises(ValueError, match=r"40,?000"):
        el.nearest_correlation(np.broadcast_to(1.0, (40_000, 40_000)))


def test_threads_do_not_change_the_result():
    results = []
    for count in 1, 3:
        el.set_num_threads(count)
        results.append([el.nearest_correlation(it) for it in (uniform(8, 200), uniform(200))])
    for alone, shared in zip(*results, strict=True):
        assert_array_equal(alone, shared)


def extra_mebibytes():
    # Most are valid, to be quick, and all have a blank triangle.
    stack = np.tile(np.eye(20, dtype=np.float32), (20_000, 1, 1))
    stack[:400] = uniform(20, 400)
    stack[:, *np.triu_indices(20, 1)] = np.nan
    el.nearest_correlation(stack[:2])
    size, growth = peak_growth(lambda: el.nearest_correlation(stack).nbytes)
    return (growth - size) >> 20


@needs_linux
def test_a_stack_needs_little_more_than_its_result():
    assert in_child(extra_mebibytes) < 16
