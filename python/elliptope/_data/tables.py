"""Why a table that pandas read from a file is not the matrix that the file holds."""

from __future__ import annotations

import re
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from .._extras import imported
from .axes import text

if TYPE_CHECKING:
    from collections.abc import Iterator

#: What a cell of text may be, and what to do about it.
_CELLS = (
    (r".*\d\s*%", "These are percentages: remove the % signs and divide by 100"),
    (r"[-+]?\d*,\d+", 'Read a file that has decimal commas with decimal=","'),
    (r"\W*", "If it stands for a blank, read the file with na_values=[{cell!r}]"),
    (r".*", "Write it as a plain number, or leave it blank"),
)


def is_table(value: Any) -> bool:
    return isinstance(value, imported("pandas", "DataFrame"))


@contextmanager
def read_as_matrix(name: str, value: Any) -> Iterator[None]:
    """Where the block refuses a table whose fault has a known cause, raises that instead."""
    # A file of bare numbers, read as if it had names, is a good matrix less its first variable.
    if value.index.dtype.kind == "f" and _is_number(value.index.name):
        raise ValueError(_no_header(name))
    try:
        yield
    except (TypeError, ValueError):
        if cause := _wrong_layout(name, value):
            raise ValueError(cause) from None
        if cause := _text_cell(name, value):
            raise TypeError(cause) from None
        raise


def _wrong_layout(name: str, table: Any) -> str | None:
    rows, columns = table.shape
    headers = list(map(text, table.columns))
    has = f"{name} has shape {table.shape}"
    for separator in ";\t|":
        if rows > columns and separator in "".join([text(table.index.name), *headers]):
            return f"{has}, and {separator!r} in its header: read the file with sep={separator!r}"
    if columns == rows + 1 and all(isinstance(c, str) and _is_number(c) for c in table.columns):
        return _no_header(name)
    if rows and columns > 1 and _holds_names(table.iloc[:, 0], headers):
        return (
            f"{has}, and its first column, {headers[0]!r}, holds the names of its rows: "
            "read the file with index_col=0"
        )
    if columns > 1 and all(header.startswith("Unnamed: ") for header in headers[1:]):
        return f"{name} has no column names. If lines stand above them, read the file with skiprows"
    blank = table.isna().to_numpy()
    if blank.size and (blank.all(0).any() or blank.all(1).any()) and rows != columns:
        return (
            f"{has}, with a row or column that is all blank. If that is no variable, pass "
            f'{name}.dropna(how="all").dropna(how="all", axis=1)'
        )
    return None


def _holds_names(column: Any, headers: list[str]) -> bool:
    cells = set(map(text, column))
    are_words = len(cells) == len(headers) - 1 and not any(map(_is_number, cells))
    return are_words or cells == set(headers[1:])


def _text_cell(name: str, table: Any) -> str | None:
    # One cell of text makes text of its whole column, so the first is seldom the one at fault.
    for column, cells in table.select_dtypes(exclude="number").items():
        for row, cell in cells.items():
            if isinstance(cell, str) and not _is_number(cell):
                mend = next(m for form, m in _CELLS if re.fullmatch(form, cell.strip(), re.DOTALL))
                place = f"{name}[{text(row)!r}, {text(column)!r}]"
                return f"{place} is {cell!r}, which is text. {mend.format(cell=cell)}"
    return None


def _no_header(name: str) -> str:
    return (
        f"{name} has numbers where the names of its variables belong. If the file has no names, "
        "read it with header=None and no index_col"
    )


def _is_number(cell: Any) -> bool:
    try:
        float(text(cell))
    except ValueError:
        return False
    return True
