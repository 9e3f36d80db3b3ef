"""Table serialization as CSV or xlsx, such that a spreadsheet does not reinterpret the values."""

import csv
import io
import math
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

import numpy as np

from cellqc.core.errors import LimitExceededError

OUTPUT_MARKER = b"Written by CellQC"
_MAX_SHEET_ROWS, _MAX_SHEET_COLUMNS = 2**20, 2**14
_FORMULA_PREFIXES = frozenset("=+-@\t\r")


def _escape_formulas(values: Iterable[Any]) -> list[Any]:
    # A spreadsheet would run such text as a formula; the apostrophe keeps it text.
    return [
        f"'{value}" if isinstance(value, str) and value.lstrip(" ")[:1] in _FORMULA_PREFIXES else value
        for value in values
    ]


def _resolve_columns(
    rows: Iterable[Mapping[str, Any]], columns: Sequence[str] | None
) -> tuple[Iterable[Mapping[str, Any]], Sequence[str]]:
    if columns is None:
        rows = list(rows)
        columns = list(dict.fromkeys(key for row in rows for key in row))
    return rows, columns


def to_csv(rows: Iterable[Mapping[str, Any]], columns: Sequence[str] | None = None) -> bytes:
    """Serialize `rows`. `columns` defaults to their keys in order of first occurrence. A missing value is
    empty.
    """
    rows, columns = _resolve_columns(rows, columns)
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(_escape_formulas(columns))
    writer.writerows(_escape_formulas(map(row.get, columns)) for row in rows)
    # Excel misreads accents without a byte-order mark, and scripts prefer none where none is needed.
    return buffer.getvalue().encode("ascii" if buffer.getvalue().isascii() else "utf-8-sig", "replace")


def to_workbook(rows: Iterable[Mapping[str, Any]], columns: Sequence[str] | None = None) -> bytes:
    """Serialize `rows` as an xlsx workbook, in which text is never a formula, a number or a date."""
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, Cell

    rows, columns = _resolve_columns(rows, columns)
    rows = list(rows)
    if len(rows) >= _MAX_SHEET_ROWS or len(columns) > _MAX_SHEET_COLUMNS:
        raise LimitExceededError(
            f"A sheet cannot hold {len(rows):,} rows of {len(columns):,} columns. Ask for a .csv file instead."
        )
    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet("CellQC")
    sheet.freeze_panes = "A2"

    def create_cell(value: Any) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, float):
            return value if math.isfinite(value) else None
        if value is None or isinstance(value, int) or (isinstance(value, datetime) and not value.tzinfo):
            return value
        text = ILLEGAL_CHARACTERS_RE.sub("?", str(value).encode(errors="replace").decode())
        text_cell = Cell(sheet, row=1, column=1, value=text)
        text_cell.data_type = "s"
        return text_cell if text else None

    sheet.append([create_cell(column) for column in columns])
    for row in rows:
        sheet.append([create_cell(row.get(column)) for column in columns])
    workbook.save(buffer := io.BytesIO())
    # Spreadsheet programs drop a zip's comment on saving, so an edited workbook has no marker.
    with zipfile.ZipFile(buffer, "a") as archive:
        archive.comment = OUTPUT_MARKER
    return buffer.getvalue()
