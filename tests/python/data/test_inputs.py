"""Arrays as users hold them: as parameters, as values and as `out`. Also copies and pickles."""

import copy
import decimal
import fractions
import functools
import pickle
import tempfile

import elliptope as el
import numpy as np
import pytest
from cases import COVARIANCES, assert_same, assert_same_distribution, cases
from optional import require


def strided(array):
    room = np.zeros([2 * n for n in array.shape], array.dtype)
    view = room[(*[slice(None, None, 2)] * array.ndim, ...)]
    view[...] = array
    return view


def unaligned(array):
    view = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    view[...] = array
    return view


def field(array):
    """Its strides are no multiple of its item size."""
    records = np.zeros(array.shape, [("number", array.dtype), ("flag", "u1")])
    records["number"] = array
    return records["number"]


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def mapped(array):
    with tempfile.TemporaryFile() as file:
        memory = np.memmap(file, array.dtype, "w+", shape=array.size).reshape(array.shape)
    memory[...] = array
    return memory


#: The same numbers in the same precision, laid out differently.
LAYOUTS = [
    lambda array: array.copy("F"),
    lambda array: np.flip(np.flip(array).copy()),
    lambda array: array.astype(array.dtype.newbyteorder()),
    lambda array: np.ma.array(array, mask=False),
    *(strided, unaligned, field, read_only, mapped, memoryview),
]
#: The same small whole numbers, in types that mean float64.
TYPES = [np.float16, np.longdouble, np.int8, np.int64, ">i4", object]


@cases()
def test_parameters_in_any_layout(case):
    for layout in LAYOUTS:
        held = {name: layout(array) for name, array in case.arrays().items()}
        assert_same_distribution(case, case.make(**held), case.make())


@cases(lambda case: case.dtype == "float64")
def test_parameters_of_any_real_type(case):
    for convert in (np.ndarray.tolist, *(lambda array, t=t: array.astype(t) for t in TYPES)):
        held = {name: convert(array) for name, array in case.arrays().items()}
        assert_same_distribution(case, case.make(**held), case.make())


@cases(lambda case: case.has_density)
def test_values_in_any_layout(case):
    dist = case.make()
    values = dist.sample((3, 7), rng=1)
    expected = dist.log_prob(values)
    for layout in LAYOUTS:
        assert_same(dist.log_prob(layout(values)), expected)
        assert dist.support.check(layout(values)).all()
    assert_same(dist.log_prob(values[::2, 1::3]), expected[::2, 1::3])
    assert_same(dist.log_prob(values.swapaxes(0, 1)), expected.swapaxes(0, 1))
    repeated = np.broadcast_to(values[:, :1], values.shape)
    assert_same(dist.log_prob(repeated), dist.log_prob(repeated.copy()))
    scattered = np.broadcast_to(strided(values)[:, :1], values.shape)
    assert_same(dist.log_prob(scattered), dist.log_prob(repeated))


@pytest.mark.parametrize("dim", [2, 5])
def test_unvalidated_factors_in_any_layout(dim):
    dist = el.LKJCholesky(dim, [0.5, 2.0, 3.0], validate_args=False)
    factors = dist.sample(7, rng=1)
    for layout in (*LAYOUTS, lambda array: array.swapaxes(-1, -2).copy().swapaxes(-1, -2)):
        assert_same(dist.log_prob(layout(factors)), dist.log_prob(factors))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("family", "arguments", "value"),
    [
        (el.HalfCauchy, [3.0], [0, 1]),
        (el.LKJCholesky, [2, 3.0], [[1, 0], [0, 1]]),
        (el.Categorical, [[1.0, 3.0]], [0, 1]),
        (el.OneHotCategorical, [[1.0, 3.0]], [0, 1]),
    ],
)
def test_values_of_any_real_type(family, arguments, value, dtype):
    dist = family(*arguments, dtype=dtype)
    expected = dist.log_prob(np.array(value, dtype))
    for held in (value, *(np.array(value, t) for t in (*TYPES, bool, np.uint64))):
        result = dist.log_prob(held)
        assert result.dtype == (np.float64 if np.asarray(held).dtype.char in "gO" else dtype)
        np.testing.assert_allclose(result, expected, rtol=4 * np.finfo(dtype).eps)


def test_numbers_of_the_standard_library():
    numbers = [fractions.Fraction(1, 4), decimal.Decimal("0.5"), 2**70, True]
    assert el.HalfCauchy(numbers).scale.tolist() == [0.25, 0.5, 2.0**70, 1.0]


@pytest.mark.parametrize("shape", [(2_500_000,), (2500, 1000), (2, 1_100_000)])
def test_a_large_array_is_converted_whole(shape):
    numbers = np.random.default_rng(1).random(shape) + 1
    assert_same(el.HalfCauchy(numbers, dtype="float32").scale, numbers.astype(np.float32))
    numbers.flat[-1] = 1e39
    with pytest.raises(ValueError, match=rf"{shape[-1] - 1}\] is 1e39"):
        el.HalfCauchy(numbers, dtype="float32")


def test_long_doubles_never_overflow_silently():
    largest = np.finfo(np.longdouble).max
    if largest == np.finfo(np.float64).max:
        assert el.HalfCauchy(1.0).sf(largest) > 0
    else:
        with pytest.raises(ValueError, match=r"value\[1\] is too large"):
            el.HalfCauchy(1.0).sf([np.inf, largest])


def test_pandas():
    pd = require("pandas")
    probs = np.array([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])
    expected = el.Categorical(probs).log_prob([2, 0])
    for dtype in ("float64", "int64", "Float64", "Int64"):
        dist = el.Categorical(pd.DataFrame(probs).astype(dtype))
        assert_same(dist.log_prob(pd.Series([2, 0], index=[7, 3], dtype=dtype)), expected)
    with pytest.raises(ValueError, match=r"scale\[1\] is NaN"):
        el.HalfCauchy(pd.Series([1.0, np.nan]))


@pytest.mark.parametrize(
    ("held", "error", "message"),
    [
        (np.array([1, 2j]), TypeError, r"\[0\] is .*complex"),
        (np.zeros(0, complex), TypeError, "complex"),
        ([1, 2j], TypeError, r"\[1\] is 2j.*complex"),
        ([1, "2"], TypeError, r"\[1\] is '2'.*text"),
        (np.array([b"1"]), TypeError, r"\[0\] is .*text"),
        ("1.5", TypeError, " is .*text"),
        ([1, None], TypeError, r"\[1\] is None"),
        (np.array([1], "m8[s]"), TypeError, "duration"),
        (np.array([1.0, [1, [2]]], object), TypeError, r"\[1\] is .*list"),
        ({1.0}, TypeError, "set"),
        (np.ma.array([[1, 1]], mask=[[0, 1]]), ValueError, r"\[0, 1\] is masked"),
        ([[1, 1], np.ma.array([1, 1], mask=[1, 0])], ValueError, r"\[1, 0\] is masked"),
        ([1, np.ma.masked], ValueError, r"\[1\] is masked"),
        ([[1], [1, 1]], ValueError, "not an array"),
        ([1, decimal.Decimal("-1e400")], ValueError, r"\[1\] is too large"),
        (functools.reduce(lambda inner, _: [inner], range(5000), 1), ValueError, "not an array"),
        ([1, 10**400], ValueError, r"\[1\] is too large"),
    ],
)
def test_what_is_not_real_numbers_is_refused_by_name(held, error, message):
    for name, use in [
        ("scale", el.HalfCauchy),
        ("probs", el.Categorical),
        ("value", el.HalfCauchy(1.0).cdf),
        ("value", el.Categorical([1, 1]).log_prob),
        ("value", el.constraints.positive.check),
    ]:
        with pytest.raises(error, match=f"^{name}.*{message}"):
            use(held)


@cases()
def test_out_is_filled_and_returned(case):
    dist = case.make()
    for shape in ((), (0,), (37,)):
        expected = np.asarray(dist.sample(shape, rng=1))
        # Kernels store whole vectors, and must not do so past the end.
        room = np.full(expected.size + 33, 77, case.draw_dtype)
        out = room[1 : 1 + expected.size].reshape(expected.shape)
        assert dist.sample(shape, rng=1, out=out) is out
        assert_same(out, expected)
        assert (np.delete(room, slice(1, 1 + expected.size)) == 77).all()


@cases()
def test_a_refused_call_leaves_out_untouched(case):
    dist = case.make()
    good = np.full((4, 2, *case.batch_shape, *case.event_shape), 77, case.draw_dtype)
    for out in [
        good[:3],
        good[None],
        good.ravel(),
        good.astype(np.float32 if good.dtype == np.float64 else np.float64),
        good.astype(good.dtype.newbyteorder()),
        good.copy("F"),
        good.tolist(),
        np.ma.array(good),
        *(layout(good) for layout in (strided, unaligned, read_only)),
    ]:
        with pytest.raises((TypeError, ValueError), match=r"^out "):
            dist.sample((4, 2), out=out)
        assert (np.asarray(out) == 77).all()
    for options in ({"rng": -1}, {"rng": "7"}, {"start": 1}, {"rng": 1, "start": 2**48 - 7}):
        with pytest.raises((TypeError, ValueError), match=r"rng|start"):
            dist.sample((4, 2), out=good, **options)
        assert (good == 77).all()


@cases()
def test_changing_the_parameters_afterwards_changes_nothing(case):
    for layout in (np.copy, strided, mapped):
        arrays = {name: layout(array) for name, array in case.arrays().items()}
        dist = case.make(**arrays)
        for array in arrays.values():
            array[...] = np.nan
        assert_same_distribution(case, dist, case.make())


@cases()
def test_parameters_come_back_as_read_only_views(case):
    dist = case.make()
    over_categories = ["probs", "logits", "normalized_logits"] if hasattr(dist, "probs") else []
    for name in {*case.parameters, *over_categories}:
        owner = dist.scale_prior if case.family in COVARIANCES and name == "scale" else dist
        view = getattr(owner, name)
        assert np.shares_memory(view, getattr(owner, name))
        with pytest.raises(ValueError, match="read-only"):
            view[...] = 1
        with pytest.raises(ValueError, match="WRITEABLE"):
            view.flags.writeable = True
        with pytest.raises(AttributeError):
            setattr(owner, name, view)
        assert view.dtype == case.dtype


@cases()
def test_pickles_and_copies(case):
    dist = case.make() if case.family is el.Copula else case.make(validate_args=False)
    protocols = range(2, pickle.HIGHEST_PROTOCOL + 1)
    pickled = (pickle.loads(pickle.dumps(dist, protocol)) for protocol in protocols)
    for twin in (copy.copy(dist), copy.deepcopy(dist), *pickled):
        assert_same_distribution(case, twin, dist)
        assert repr(twin) == repr(dist)
    assert b"elliptope._" not in pickle.dumps(dist)


@cases(lambda case: not case.batch_shape and case.family is not el.Copula)
def test_repr_rebuilds_a_small_distribution(case):
    dist = case.make()
    assert_same_distribution(case, eval(repr(dist), vars(el) | {"nan": np.nan}), dist)


def test_repr_is_brief():
    dist = el.LKJCholesky(3, 0.1, validate_args=False, dtype="float32")
    assert (
        repr(dist) == "LKJCholesky(dim=3, concentration=0.1, validate_args=False, dtype='float32')"
    )
    assert repr(el.HalfCauchy(np.ones((50, 3)))) == "HalfCauchy(scale=<array of shape (50, 3)>)"


def test_masks_behind_lazy_arrays_are_refused():
    da = require("dask.array")

    class Variable:
        """As netCDF4 has it."""

        def __array__(self, dtype=None, copy=None):
            return np.ma.array([1.0, 2.0], mask=[0, 1])

    lazy = da.ma.masked_equal(da.from_array(np.array([1.0, 2.0]), chunks=1), 2.0)
    for held in (lazy, [lazy], Variable()):
        for use in (el.HalfCauchy, el.HalfCauchy(1.0).cdf, el.LKJ(2).sample_quadratic_form):
            with pytest.raises(ValueError, match=r"\[1\] is masked"):
                use(held)
    assert el.HalfCauchy(lazy[:1]).scale.tolist() == [1.0]


@cases(lambda case: case.dtype == "float32")
def test_bfloat16_counts_as_float32(case):
    bfloat16 = require("ml_dtypes").bfloat16
    held = {name: array.astype(bfloat16) for name, array in case.arrays().items()}
    assert_same_distribution(case, case.make(**held), case.make())


def test_bfloat16_values():
    values = np.array([0.1, 3.0, 1e30], require("ml_dtypes").bfloat16)
    dist = el.HalfCauchy(2.0, dtype="float32")
    assert_same(dist.log_prob(values), dist.log_prob(values.astype(np.float32)))


def test_a_frame_of_nullable_columns():
    pd = require("pandas")
    frame = pd.DataFrame({"a": [1, 2], "b": [0.5, 4.0], "c": [True, True]})
    expected = np.array([[1, 0.5, 1], [2, 4, 1]])
    for held in (frame, frame.convert_dtypes(), frame.astype({"a": "Int8"})):
        assert_same(el.HalfCauchy(held).scale, expected)
    assert_same(el.HalfCauchy(frame.astype("Float32")).scale, expected.astype(np.float32))
    frame = frame.convert_dtypes()
    with pytest.raises(TypeError, match=r"scale\['d'\]\[0\] is '1', which is text"):
        el.HalfCauchy(frame.assign(d="1"))
    frame.loc[1, "a"] = pd.NA
    with pytest.raises(ValueError, match=r"scale\[1, 0\] is NaN"):
        el.HalfCauchy(frame)


def test_a_random_state_is_its_bit_generator():
    dist, bits = el.HalfCauchy(1.0), np.random.MT19937(1)
    legacy = np.random.RandomState(copy.deepcopy(bits))
    for _ in range(2):
        assert_same(dist.sample(3, rng=legacy), dist.sample(3, rng=bits))
    with pytest.raises(ValueError, match="start is 1"):
        dist.sample(rng=legacy, start=1)


def test_the_package_shows_only_its_own_names():
    shown = {name for name in dir(el) if not name.startswith("_")}
    assert shown - set(el.__all__) <= {"dask", "gpu", "torch"}
