"""A matrix as people hold it gives the clean one's result, or its fault's cause, everywhere."""

import io
import tracemalloc
from functools import partial

import elliptope as el
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from optional import require

pd, xr = require("pandas"), require("xarray")

NAMES = ["bond", "stock", "gold", "oil"]
MOVED = ["gold", "bond", "oil", "stock"]
CLEAN = np.array(
    [[1, -0.25, 0.1, -0.3], [-0.25, 1, 0.05, 0.45], [0.1, 0.05, 1, 0.2], [-0.3, 0.45, 0.2, 1]]
)
TABLE = pd.DataFrame(CLEAN, NAMES, NAMES)
LOWER = np.tri(4, dtype=bool)
TICKERS = [7203, 6758, 9984, 8306]
#: As a spreadsheet saves it, with a byte order mark, CRLF, and empty cells.
SPREADSHEET = (
    "\ufeff,bond,stock,gold,oil\r\nbond,1,,,\r\nstock,-0.25,1,,\r\n"
    "gold,0.10,0.05,1,\r\noil,-0.30,0.45,0.20,1\r\n"
)


def drawn(law):
    return law.sample(3, rng=1), law.labels


def repaired(matrix):
    result = el.nearest_correlation(matrix, min_eigenvalue=0.6)
    return np.asarray(result), tuple(result.index) if isinstance(result, pd.DataFrame) else None


#: The name of each entry point's argument, and a result with its labels.
ENTRY_POINTS = {
    "Wishart": ("scale", lambda m: drawn(el.Wishart(9, m, dtype="float64"))),
    "InverseWishart": ("scale", lambda m: drawn(el.InverseWishart(9, m, dtype="float64"))),
    "WishartCorrelation": ("center", lambda m: drawn(el.WishartCorrelation(9, m, dtype="float64"))),
    "ConditionalLKJ": ("known", lambda m: drawn(el.ConditionalLKJ(m, dtype="float64"))),
    "nearest_correlation": ("matrix", repaired),
}
OF_CORRELATIONS = [entry for entry, (name, _) in ENTRY_POINTS.items() if name != "scale"]
COMPLETE = [entry for entry in ENTRY_POINTS if entry != "ConditionalLKJ"]


def read(text, **options):
    return pd.read_csv(io.BytesIO(text.encode()), **options)


def changed(matrix, value, *places):
    matrix = matrix.copy()
    for place in places:
        (matrix.loc if isinstance(matrix, pd.DataFrame) else matrix)[place] = value
    return matrix


def observations():
    """Rows whose sample correlation is the clean matrix, but for rounding."""
    noise = np.random.default_rng(0).normal(size=(30, 4))
    return np.linalg.qr(noise - noise.mean(0))[0] @ np.linalg.cholesky(CLEAN).T * [1, 3, 0.1, 7]


ARRAYS = {
    "list": CLEAN.tolist(),
    "Fortran order": np.asfortranarray(CLEAN),
    "big-endian": CLEAN.astype(">f8"),
    "strided": CLEAN.repeat(2, 1)[:, ::2],
    "upper blank": np.where(LOWER, CLEAN, np.nan),
    "lower blank": np.where(LOWER.T, CLEAN, np.nan),
}
TABLES = {
    "table": TABLE,
    "columns in another order": TABLE[MOVED],
    "blank triangle in another order": TABLE.where(LOWER)[MOVED],
    "nullable": TABLE.where(LOWER).astype("Float64"),
    "objects": TABLE.where(LOWER).astype(object),
    "CSV": read(TABLE.to_csv(), index_col=0),
    "spreadsheet": read(SPREADSHEET, index_col=0),
}
FORMS = ARRAYS | TABLES


@pytest.mark.parametrize("entry", ENTRY_POINTS)
@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_result(entry, form):
    _, call = ENTRY_POINTS[entry]
    result, labels = call(FORMS[form])
    assert_array_equal(result, call(CLEAN)[0])
    assert labels == (tuple(NAMES) if form in TABLES else None)


@pytest.mark.parametrize("entry", ENTRY_POINTS)
def test_other_labels(entry):
    _, call = ENTRY_POINTS[entry]
    numbered = read(pd.DataFrame(CLEAN, TICKERS, TICKERS).to_csv(), index_col=0)
    assert call(numbered)[1] == tuple(TICKERS)
    for held in numbered, read(TABLE.to_csv(index=False)), xr.DataArray(TABLE[MOVED]):
        assert_array_equal(call(held)[0], call(CLEAN)[0])


@pytest.mark.parametrize("entry", ENTRY_POINTS)
def test_rounding_is_forgiven(entry):
    _, call = ENTRY_POINTS[entry]
    computed = np.corrcoef(observations().T)
    assert (computed != computed.T).any()
    for held in computed, pd.DataFrame(observations()).corr():
        assert_allclose(call(held)[0], call(CLEAN)[0], rtol=0, atol=1e-10)
    single = CLEAN.astype(np.float32)
    assert_array_equal(call(single)[0], call(single.astype(float))[0])


@pytest.mark.parametrize("entry", OF_CORRELATIONS)
def test_a_correlation_matrix_may_lack_its_diagonal(entry):
    _, call = ENTRY_POINTS[entry]
    assert_array_equal(call(np.where(LOWER, np.nan, CLEAN))[0], call(CLEAN)[0])


def assert_is_refused(entry, held, message):
    name, call = ENTRY_POINTS[entry]
    with pytest.raises((TypeError, ValueError), match=message.replace("NAME", name)):
        call(held)


EUROPEAN = TABLE.to_csv(sep=";", decimal=",")
BARE = TABLE.to_csv(header=False, index=False)
FAULTS = {
    "zeros": (TABLE.where(LOWER, 0), r"NAME\['bond', 'stock'\] is 0.0, .* triangle is all zeros"),
    "halves": (changed(CLEAN, 0.5, (3, 1)), r"NAME\[1, 3\] is 0.45, but .* 0.5. The halves dis"),
    "infinite": (
        changed(CLEAN, np.inf, (2, 1)),
        r"NAME\[2, 1\] is inf: it must be finite",
    ),
    "observations": (observations(), r"NAME has shape \(30, 4\).* rows are observations"),
    "vector": (CLEAN[0], r"NAME has shape \(4,\), but must be a square matrix"),
    "other names": (TABLE.rename({"oil": "gas"}), "'gas' only in the rows of NAME"),
    "no index_col": (read(SPREADSHEET), "index_col=0"),
    "numbers and no index_col": (read(pd.DataFrame(CLEAN, TICKERS, TICKERS).to_csv()), "index_c"),
    "no names": (read(BARE), "header=None"),
    "no names but index_col": (read(BARE, index_col=0), "header=None"),
    "semicolons": (read(TABLE.to_csv(sep=";"), index_col=0), "sep=';'"),
    "decimal commas": (read(EUROPEAN, sep=";", index_col=0), 'decimal=","'),
    "title": (read("Correlations,,,,\n" + TABLE.to_csv(), index_col=0), "skiprows"),
    "empty row": (read(TABLE.to_csv() + ",,,,\n", index_col=0), "dropna"),
    "percent signs": (TABLE.map("{:.0%}".format), r"'100%', which is text. These are percentages"),
    "dashes": (read(TABLE.where(LOWER).to_csv(na_rep="-"), index_col=0), r"na_values=\['-'\]"),
    "stars": (
        read(SPREADSHEET.replace("0.45", "0.45**"), index_col=0),
        r"NAME\['oil', 'stock'\] is '0.45\*\*', which is text",
    ),
}
NOT_CORRELATIONS = {
    "percentages": (TABLE * 100, r"NAME\['bond', 'bond'\] is 100.0, .* pass NAME / 100"),
    "percentages around ones": (np.where(np.eye(4), 1, CLEAN * 100), "look like percentages"),
    "covariance": (np.cov(observations().T), r"covariance matrix, \w+ el.\w+_covariance"),
    "zero diagonal": (CLEAN - np.eye(4), "set the diagonal to 1"),
}
BLANKS = {
    "one cell": (changed(CLEAN, np.nan, (0, 2)), r"NAME\[0, 2\] is NaN: only a whole triangle"),
    "pair": (changed(CLEAN, np.nan, (0, 2), (2, 0)), r"NAME\[0, 2\] is NaN: only a whole triangle"),
    "constant": (pd.DataFrame(observations(), columns=NAMES).assign(gold=1).corr(), "'gold', as"),
}


@pytest.mark.parametrize("entry", ENTRY_POINTS)
@pytest.mark.parametrize("fault", FAULTS)
def test_faults_are_named(entry, fault):
    assert_is_refused(entry, *FAULTS[fault])


@pytest.mark.parametrize("entry", OF_CORRELATIONS)
@pytest.mark.parametrize("fault", NOT_CORRELATIONS)
def test_what_is_no_correlation_matrix_is_named(entry, fault):
    assert_is_refused(entry, *NOT_CORRELATIONS[fault])


@pytest.mark.parametrize("entry", [entry for entry in COMPLETE if entry != "nearest_correlation"])
@pytest.mark.parametrize("fault", BLANKS)
def test_stray_blanks_are_named(entry, fault):
    assert_is_refused(entry, *BLANKS[fault])


def test_a_blank_on_the_diagonal_is_1_but_no_variance():
    held = changed(CLEAN, np.nan, (1, 1))
    assert_array_equal(el.WishartCorrelation(9, held).center, CLEAN)
    assert_is_refused("Wishart", held, r"NAME\[1, 1\] is NaN: write the variance")


@pytest.mark.parametrize("entry", COMPLETE)
def test_a_fault_deep_in_a_stack_has_its_index(entry):
    stack = changed(np.tile(CLEAN, (3, 2000, 1, 1)), 0.9, (2, 1500, 3, 0))
    assert_is_refused(entry, stack, r"NAME\[2, 1500\]\[0, 3\] is -0.3, but")


def test_a_known_entry_may_stand_in_either_triangle():
    scattered = np.full((4, 4), np.nan)
    scattered[0, 1], scattered[2, 1] = CLEAN[0, 1], CLEAN[2, 1]
    expected = np.where(np.eye(4), 1, np.fmax(scattered, scattered.T))
    assert_array_equal(el.ConditionalLKJ(scattered).known, expected)


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_halves_of_a_covariance_are_compared_on_its_own_scale(unit):
    assert el.Wishart(9, changed(CLEAN, 0.45 + 1e-8, (3, 1)) * unit).dim == 4
    assert_is_refused("Wishart", changed(CLEAN, 0.451, (3, 1)) * unit, "halves disagree")


def test_a_broadcast_stack_is_not_spelled_out():
    stack = np.broadcast_to(ARRAYS["upper blank"], (10**11, 4, 4))
    assert el.Wishart(9, stack).batch_shape == (10**11,)


@pytest.mark.parametrize("law", [partial(el.WishartCorrelation, 40), el.ConditionalLKJ])
@pytest.mark.parametrize("floor", [0, 1e-8])
def test_the_laws_take_a_repaired_matrix_or_name_a_floor_that_does(law, floor):
    upper = np.triu(np.random.default_rng(3).uniform(-1, 1, (30, 30)), 1)
    invalid = upper + upper.T + np.eye(30)
    valid = el.nearest_correlation(invalid, min_eigenvalue=floor)
    assert el.constraints.corr_matrix.check(law(valid).sample(20, rng=1)).all()
    with pytest.raises(ValueError, match="min_eigenvalue=") as error:
        law(valid, dtype="float32")
    named = float(str(error.value).split("min_eigenvalue=")[1].split(")")[0])
    single = law(el.nearest_correlation(invalid, min_eigenvalue=named), dtype="float32")
    assert el.constraints.corr_matrix.check(single.sample(20, rng=1)).all()


HUGE = np.broadcast_to(0.5, (40_000, 40_000))
READERS = {name: call for name, (_, call) in ENTRY_POINTS.items()} | {
    "fixed": lambda m: el.nearest_correlation(CLEAN, fixed=m),
    "scale_tril": lambda m: el.MultivariateNormal(0.0, scale_tril=m),
    "covariance_matrix": lambda m: el.MultivariateNormal(0.0, covariance_matrix=m),
    "split_covariance": el.split_covariance,
    "log_prob": el.LKJ(4).log_prob,
    "log_prob_grad": el.Wishart(9, CLEAN).log_prob_grad,
    "inverse": el.LKJCholesky(4).bijector.inverse,
    "check": el.constraints.positive_definite.check,
    "explain": el.constraints.corr_cholesky.explain,
}


@pytest.mark.parametrize("reader", READERS.values(), ids=READERS)
def test_too_large_a_matrix_is_refused_before_it_is_spelled_out(reader):
    names = np.arange(1, len(HUGE) + 1)
    swapped = np.broadcast_to(np.array(0.5, ">f4"), HUGE.shape)
    for held in (HUGE, swapped, xr.DataArray(HUGE, [names, names[::-1]])):
        tracemalloc.start()
        with pytest.raises(ValueError, match="40000"):
            reader(held)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 32 << 20
