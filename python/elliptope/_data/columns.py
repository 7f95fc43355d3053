"""The columns of pandas, Polars and Arrow tables, which NumPy misreads as a whole."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from .._extras import imported


def unnested(value: Any) -> Any:
    """The table that a column of structs stands for. Anything else is left as it is."""
    if isinstance(value, imported("polars", "Series")) and hasattr(value.dtype, "fields"):
        return value.struct.unnest()
    if isinstance(value, imported("pyarrow", "Array", "ChunkedArray")):
        import pyarrow

        if pyarrow.types.is_struct(value.type):
            return pyarrow.table(value.flatten(), [field.name for field in value.type])
    return value


def split(table: Any) -> tuple[list[tuple[str, Any]], list[Any]]:
    """The named data columns of a Polars or Arrow table, and those that were pandas' index."""
    if isinstance(table, imported("polars", "DataFrame")):
        columns, declared = [(column.name, column) for column in table], []
    else:
        columns = list(zip(table.schema.names, table.columns, strict=True))
        declared = (table.schema.pandas_metadata or {}).get("index_columns", [])

    def is_index(name: str) -> bool:
        return name in declared or bool(re.fullmatch(r"__index_level_\d+__", name))

    data = [(name, column) for name, column in columns if not is_index(name)]
    return data, [column for name, column in columns if is_index(name)]


def to_read_singly(value: Any) -> list[tuple[Any, Any]]:
    """The named data columns of a table, or none if NumPy can read the value whole."""
    if isinstance(value, imported("pandas", "DataFrame")):
        are_numbers = all(
            isinstance(it, np.dtype) and it.kind in "biuf" for it in set(value.dtypes)
        )
        return [] if are_numbers else list(value.items())
    tables = imported("polars", "DataFrame") + imported("pyarrow", "Table", "RecordBatch")
    return split(value)[0] if isinstance(value, tables) else []


def with_nan(column: Any) -> Any:
    """A column of numbers in a form whose nulls NumPy reads as NaN. Anything else is left."""
    if isinstance(getattr(column, "dtype", None), imported("pandas", "ArrowDtype")):
        column = getattr(column, "array", column).__arrow_array__()
    if isinstance(column, imported("pyarrow", "Array", "ChunkedArray")):
        from pyarrow import types

        if types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        is_boxed = any(
            it(column.type) for it in (types.is_boolean, types.is_decimal, types.is_null)
        )
        return column.cast("float64") if is_boxed and column.null_count else column
    if isinstance(column, imported("polars", "Series")):
        import polars

        is_boxed = column.dtype in (polars.Boolean, polars.Decimal, polars.Null)
        return column.cast(float) if is_boxed and column.null_count() else column
    if isinstance(column, imported("pandas", "Series")) and hasattr(column.dtype, "numpy_dtype"):
        dtype = column.dtype.numpy_dtype
        return column.to_numpy(
            dtype if dtype.kind == "f" or not column.hasnans else float, na_value=np.nan
        )
    return column
