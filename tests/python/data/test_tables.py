"""Tables as files and other libraries hand them over: index columns, nulls, dtypes and structs."""

import datetime
import decimal
import io

import elliptope as el
import numpy as np
import pytest
from cases import assert_same
from optional import require

pd, xr = require("pandas"), require("xarray")
pl, pa, parquet = require("polars"), require("pyarrow"), require("pyarrow.parquet")

NAMES = ["bond", "stock", "gold"]
MOVED = ["stock", "gold", "bond"]
NUMBERS = np.random.default_rng(0).uniform(0.1, 0.9, (6, 3))
TABLE = pd.DataFrame(NUMBERS, columns=NAMES)
SCALES = pd.Series([0.2, 0.3, 0.5], NAMES)


def in_parquet(table):
    file = io.BytesIO()
    table.to_parquet(file)
    return io.BytesIO(file.getvalue())


CONVERSIONS = {
    "Arrow": pa.Table.from_pandas,
    "a record batch": pa.RecordBatch.from_pandas,
    "Polars from Arrow": lambda table: pl.from_arrow(pa.Table.from_pandas(table)),
    "Parquet in Arrow": lambda table: parquet.read_table(in_parquet(table)),
    "Parquet in Polars": lambda table: pl.read_parquet(in_parquet(table)),
}
each_conversion = pytest.mark.parametrize("convert", CONVERSIONS.values(), ids=CONVERSIONS)


@each_conversion
@pytest.mark.parametrize("rows", [[0, 1, 5], [0, 2, 3, 5]])
def test_the_index_of_a_filtered_table_is_not_data(convert, rows):
    dist = el.HalfNormal(convert(TABLE.loc[rows]))
    assert dist.labels == tuple(NAMES)
    assert_same(dist.scale, NUMBERS[rows])


def test_a_named_index_in_arrow_is_not_data():
    table = pa.Table.from_pandas(TABLE.set_axis(pd.Index([3, 1, 4, 15, 9, 2], name="id")))
    assert_same(el.HalfNormal(table).scale, NUMBERS)


@each_conversion
def test_the_index_of_a_matrix_names_its_rows(convert):
    matrix = TABLE.cov().loc[MOVED]
    dist = el.Wishart(5, convert(matrix))
    assert dist.labels == tuple(MOVED)
    assert_same(dist.scale, matrix[MOVED].to_numpy())


ENCODED = pa.array([1.0, None, 0.0, 1.0]).dictionary_encode()
WITH_A_NULL = {
    "dictionary": ENCODED,
    "chunks of dictionaries": pa.chunked_array([ENCODED[:2], ENCODED[2:]]),
    "Arrow integers": pa.array([1, None, 0, 1]),
    "Arrow bools": pa.array([True, None, False, True]),
    "Arrow decimals": pa.array([decimal.Decimal(1), None, 0, 1], pa.decimal128(3)),
    "Polars integers": pl.Series([1, None, 0, 1]),
    "Polars bools": pl.Series([True, None, False, True]),
    "pandas dictionary": pd.Series(pd.arrays.ArrowExtensionArray(ENCODED)),
    "pandas categories": pd.Series([1.0, None, 0.0, 1.0], dtype="category"),
    "pandas integers": pd.Series([1, None, 0, 1], dtype="Int64"),
    "pandas bools": pd.Series([True, None, False, True], dtype="boolean"),
}


@pytest.mark.parametrize("column", WITH_A_NULL.values(), ids=WITH_A_NULL)
def test_a_null_is_nan(column):
    make = {"pyarrow": pa.table, "polars": pl.DataFrame, "pandas": pd.DataFrame}
    table = make[type(column).__module__.partition(".")[0]]({"x": column, "y": [2.0] * 4})
    cdf, expected = el.HalfCauchy(1.0).cdf, [0.5, np.nan, 0, 0.5]
    np.testing.assert_array_equal(cdf(column), expected)
    np.testing.assert_array_equal(cdf(table)[:, 0], expected)


def test_a_blank_column_may_be_of_no_type():
    columns = {"a": [None, 0.5], "b": [None, None]}
    for table in (pa.table(columns), pl.DataFrame(columns)):
        assert el.WishartCorrelation(5, table).center.tolist() == [[1, 0.5], [0.5, 1]]


def test_float32_is_float32_in_any_library():
    single = TABLE.astype("float32")
    for table in (single.astype("float32[pyarrow]"), single.astype("Float32")):
        assert el.HalfNormal(table).dtype == el.HalfNormal(table["bond"]).dtype == np.float32
    for convert in CONVERSIONS.values():
        assert el.HalfNormal(convert(single.loc[[0, 1, 5]])).dtype == np.float32


DAY = datetime.date(2020, 1, 1)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    "cell", [DAY, datetime.datetime(2020, 1, 1, 9), datetime.time(9), DAY - DAY, "closed"], ids=str
)
def test_a_column_that_is_not_numbers_is_refused_by_name(make, cell):
    with pytest.raises(TypeError, match=r"scale\['when'\]\[0\] is .* must be a real number"):
        el.HalfNormal(make({"gain": [0.1, 0.3], "when": [cell] * 2}))


def test_a_column_of_structs_is_a_table():
    dist, moved = el.OneHotCategorical(SCALES), pl.DataFrame(np.eye(3), NAMES)[MOVED]
    structs = moved.to_struct()
    for held in (structs, structs.to_arrow(), pa.chunked_array([structs.to_arrow()])):
        assert_same(dist.log_prob(held), dist.log_prob(np.eye(3)))


def test_columns_that_were_read_without_a_header_have_no_labels():
    text = TABLE.to_csv(header=False, index=False)
    frame = pd.read_csv(io.StringIO(text), header=None)
    from_one = pl.DataFrame(NUMBERS, ["column_1", "column_2", "column_3"])
    for table in (frame, pl.read_csv(io.StringIO(text), has_header=False), from_one):
        assert el.HalfNormal(table).labels is None
        assert_same(*map(el.HalfNormal(SCALES).cdf, (table, table.to_numpy())))
    assert el.Wishart(5, frame.cov()).labels is el.HalfNormal(frame.std()).labels is None
    with pytest.raises(ValueError, match="ambiguous"):
        el.HalfNormal(frame).cdf(from_one[:, ::-1])


def test_numbers_from_one_are_not_paired_with_numbers_from_zero():
    dist = el.HalfNormal(pd.Series([1.0, 2.0, 3.0], [1, 2, 3]))
    with pytest.raises(ValueError, match="ambiguous"):
        dist.cdf(pd.Series({0: 1.0, 1: 2.0, 2: 3.0}))


def test_an_index_of_xarray_need_not_have_the_name_of_its_dimension():
    held = xr.DataArray(SCALES[MOVED].to_numpy(), {"name": ("asset", MOVED)}, ["asset"])
    held = held.set_xindex("name")
    assert el.HalfNormal(held).labels == tuple(MOVED)
    result = el.HalfCauchy(SCALES).cdf(held * xr.DataArray([0, 1, 1], dims="asset"))
    assert result.dims == ("asset",)
    assert result.sel(name=NAMES).values.tolist() == [0.5, 0, 0.5]
