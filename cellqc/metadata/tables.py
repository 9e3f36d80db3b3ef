"""Tolerant reading of CSV and xlsx tables."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from pathlib import Path
from zipfile import ZipFile

from cellqc.core.errors import CellQCError, InvalidTableError
from cellqc.io import limits

# The accepted headings of each column role, in order of preference, as `normalize_heading` returns them.
HEADINGS: Mapping[str, Sequence[str]] = {
    "file": [
        "file",
        "filename",
        "filepath",
        "path",
        "imagefile",
        "imagefilename",
        "imagename",
        "imagepath",
        "image",
        "img",
        "files",
        "images",
        "picture",
        "photo",
        "name",
    ],
    "label": [
        "label",
        "grade",
        "class",
        "category",
        "quality",
        "classification",
        "phenotype",
        "annotation",
        "labels",
        "classname",
    ],
    "group": ["group", "groupid", "groups"],
    "plate": ["plate", "plateid", "platename", "platebarcode", "platenumber", "plateno", "barcode", "vessel"],
    "well": ["well", "wellid", "wellname", "wellposition", "wellnumber", "wellno", "wells"],
    "row": ["row", "wellrow"],
    "column": ["column", "col", "wellcolumn"],
    "site": ["site", "field", "fov", "view"],
    "time": ["time", "timepoint", "day", "days", "hour", "hours", "timeh", "datetime", "timestamp", "date"],
    "line": [
        f"{kind}line{ending}"
        for ending in ("", "id", "name")
        for kind in ("", "cell", "stemcell", "ipsc", "hipsc", "ips", "ipscell", "psc", "hpsc", "esc", "hesc")
    ],
    "passage": [f"passage{ending}" for ending in ("", "number", "no", "nr", "num")],
    "operator": [
        f"{who}{ending}"
        for who in ("operator", "technician", "user", "tech", "scientist", "researcher")
        for ending in ("", "name", "id", "initials")
    ],
    "seeded": [
        *(f"{done}{ending}" for done in ("seeded", "plated") for ending in ("", "on", "date")),
        *("seedingdate", "seeddate", "dateseeded", "dateofseeding", "platingdate", "dateplated"),
    ],
}
_MAX_HEADER_SEARCH_LINES = 100
_MISSING_VALUES = frozenset(["na", "n/a", "#n/a", "nan", "null", "<na>", "-", "?", "\\n"])
_MISSING_VALUES |= {"#div/0!", "#ref!", "#value!", "#name?", "#num!"}
_SUMMARY_LABEL = re.compile(r"(?:(?:grand )?totals?|sum|mean|average|median|sd|stdev):?", re.IGNORECASE)
_INVISIBLE_CHARACTERS = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\x1a"))
NumberedRow = tuple[int, list[str]]


@dataclass(frozen=True)
class Table:
    """Stripped text cells. Every row has the header's length, and an entry in `line_numbers`."""

    header: list[str]
    rows: list[list[str]]
    line_numbers: list[int]

    def find_column(self, role: str) -> int | None:
        """Return the index of the column for `role`, a key of `HEADINGS`, or None if there is none."""
        keys = [normalize_heading(heading) for heading in self.header]
        column_indices = next(
            (
                [index for index, key in enumerate(keys) if key == name]
                for name in HEADINGS[role]
                if name in keys
            ),
            [],
        )
        if len(column_indices) > 1 and any(
            len({row[index] for index in column_indices}) > 1 for row in self.rows
        ):
            raise InvalidTableError(
                f"The table has two columns called '{self.header[column_indices[0]]}'. Remove or rename one."
            )
        return column_indices[0] if column_indices else None

    def get_column(self, role: str) -> list[str] | None:
        """Return the cells of the column for `role`, with "" for missing values such as NA."""
        column_index = self.find_column(role)
        if column_index is None:
            return None
        cells = [row[column_index] for row in self.rows]
        has_plus_sign = "+" in cells  # If so, "-" is a class and not a missing value.
        return [cell if has_plus_sign and cell == "-" else clear_if_missing(cell) for cell in cells]


def clear_if_missing(cell: str) -> str:
    return "" if cell.casefold() in _MISSING_VALUES else cell


def normalize_heading(heading: str) -> str:
    return re.sub(r"^metadata|[\W_]", "", heading.casefold())


def normalize_text(text: str) -> str:
    """Return a key that is equal for texts that differ only in case, whitespace or Unicode composition."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def read_table(path: Path, grid_heading: str = "") -> Table:
    """Read a table, dropping title, summary and empty rows.

    The header is the row with the most recognized headings. In a workbook, the sheet with the best header
    is read. If `grid_heading` is set, a table laid out as a plate grid becomes a well column and a value
    column, which has that heading unless the corner cell names another role.
    """
    path = Path(path)
    try:
        limits.check_limit(limits.MAX_TABLE_BYTES, path.stat().st_size, "bytes", "Split the table.")
        data = path.read_bytes()
        readers = _create_sheet_readers(data) if data.startswith(b"PK\x03\x04") else _create_csv_readers(data)
        # Of readers with equal header scores, the first wins.
        best_reader = max(
            readers,
            key=lambda reader: _find_header(
                list(islice(_iter_nonempty_rows(reader()), _MAX_HEADER_SEARCH_LINES))
            )[0],
        )
        lines = list(_iter_nonempty_rows(best_reader()))
    except CellQCError as error:
        raise InvalidTableError(f"{path.name} cannot be read. {error}") from error
    except OSError as error:
        raise InvalidTableError(
            f"{path.name} cannot be opened: {error.strerror or 'it is damaged'}."
        ) from error
    except Exception as error:  # openpyxl raises many exception types on a damaged file.
        raise InvalidTableError(
            f"{path.name} is not a table that can be read. Save it as CSV or xlsx."
        ) from error
    if not lines:
        raise InvalidTableError(f"{path.name} is empty.")
    if grid_heading and (grid := _parse_plate_grid(lines, grid_heading)):
        return grid
    return _build_table(lines[_find_header(lines[:_MAX_HEADER_SEARCH_LINES])[1] :])


def _parse_plate_grid(lines: list[NumberedRow], heading: str) -> Table | None:
    header_indices = (
        index
        for index, (_, row) in enumerate(lines[:_MAX_HEADER_SEARCH_LINES])
        if row[1:4] == ["1", "2", "3"] or row[1:3] == ["01", "02"]
    )
    if (header_index := next(header_indices, None)) is None:
        return None
    header, body = (
        lines[header_index][1],
        [line for line in lines[header_index + 1 :] if not _is_comment_row(line[1])],
    )
    if not body or not all(re.fullmatch("[A-Pa-p]", row[0]) for _, row in body):
        return None
    cells = [
        (line, [row[0] + column, cell])
        for line, row in body
        for column, cell in zip(header[1:], row[1:], strict=False)
        if cell
    ]
    has_corner_heading = any(
        normalize_heading(header[0]) in HEADINGS[role] for role in ("line", "passage", "operator", "seeded")
    )
    return Table(
        ["well", header[0] if has_corner_heading else heading],
        [row for _, row in cells],
        [line_number for line_number, _ in cells],
    )


def _iter_nonempty_rows(lines: Iterable[NumberedRow]) -> Iterator[NumberedRow]:
    cell_count = 0
    for line_number, row in lines:
        cell_count += len(row)
        limits.check_limit(limits.MAX_TABLE_CELLS, cell_count, "cells", "Split the table.")
        row = [cell.strip() for cell in row]
        while row and not row[-1]:
            row.pop()
        if row:
            yield line_number, row


def _find_header(lines: list[NumberedRow]) -> tuple[tuple[int, int], int]:
    """Return the best header's score, as (recognized heading count, width), and its index in `lines`."""
    role_by_heading = {name: role for role, role_count in HEADINGS.items() for name in role_count}
    scores = [
        (
            len({role_by_heading.get(normalize_heading(cell)) for cell in row[:20_000]} - {None}),
            sum(map(bool, row)),
        )
        for _, row in lines
    ]
    widths = [width for _, width in scores]
    # A comment that contains commas can be wider than the table, so use the most common width.
    typical_width = max(sorted(set(widths), reverse=True), key=widths.count, default=0)
    scores = [
        (role_count if 2 * width >= typical_width else 0, min(width, typical_width))
        for role_count, width in scores
    ]
    best_score = max(scores, default=(0, 0))
    return best_score, scores.index(best_score) if scores else 0


def _is_comment_row(row: list[str]) -> bool:
    return len(row) == 1 and row[0][0] in "#`"


def _is_summary_row(last_row: list[str], previous_rows: list[list[str]]) -> bool:
    """Return whether `last_row` is a total or mean of `previous_rows`. "Average" can also be a grade."""
    first_cell, *value_cells = filter(None, last_row)
    if not _SUMMARY_LABEL.fullmatch(first_cell) or any(re.search(r"[^\W\deE]", cell) for cell in value_cells):
        return False
    return not any(
        normalize_text(first_cell) in map(normalize_text, row[: last_row.index(first_cell) + 1])
        for row in previous_rows
    )


def _build_table(lines: list[NumberedRow]) -> Table:
    (_, header), *body = lines
    # Concatenated tables repeat their header, and comments occupy a single cell.
    body = [(line_number, row) for line_number, row in body if row != header and not _is_comment_row(row)]
    while body and _is_summary_row(body[-1][1], [row for _, row in body[:-1]]):
        body.pop()
    if body and all(len(row) == len(header) + 1 and row[0].isdecimal() for _, row in body):
        header = ["", *header]  # R writes row numbers with no heading above them.
    for line_number, row in body:
        if len(row) > len(header):
            raise InvalidTableError(
                f"Line {line_number} has more cells than the header ('{row[-1][:40]}' has no column). "
                "Name every column, and put quotes around cells that contain the separator."
            )
    return Table(
        header,
        [row + [""] * (len(header) - len(row)) for _, row in body],
        [line_number for line_number, _ in body],
    )


def _create_csv_readers(data: bytes) -> list[Callable[[], Iterator[NumberedRow]]]:
    from bs4 import UnicodeDammit

    text = (UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or "").translate(
        _INVISIBLE_CHARACTERS
    )
    if "\0" in text:
        raise InvalidTableError("It is neither text nor an xlsx workbook. Save it as CSV or xlsx.")

    def iter_rows(separator: str) -> Iterator[NumberedRow]:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        line_number = 1
        for row in reader:
            if row and reader.line_num > line_number and text.count('"') % 2:
                raise InvalidTableError(f"Line {line_number} opens a quote that is never closed.")
            yield line_number, row
            line_number = reader.line_num + 1

    return [lambda separator=separator: iter_rows(separator) for separator in "\t;,|"]  # type: ignore[misc]


def _create_sheet_readers(data: bytes) -> list[Callable[[], Iterator[NumberedRow]]]:
    from openpyxl import load_workbook

    with ZipFile(io.BytesIO(data)) as archive:
        uncompressed_bytes = sum(member.file_size for member in archive.infolist())
    limits.check_limit(limits.MAX_TABLE_BYTES, uncompressed_bytes, "bytes when unpacked", "Save it as CSV.")
    workbook = load_workbook(io.BytesIO(data), read_only=True, data_only=True)

    def iter_rows(title: str) -> Iterator[NumberedRow]:
        workbook[title].reset_dimensions()  # Some programs write incorrect sheet dimensions.
        for line_number, row in enumerate(workbook[title].iter_rows(values_only=True), 1):
            yield line_number, [_format_cell(cell) for cell in row]

    visible_titles = [sheet.title for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
    return [lambda title=title: iter_rows(title) for title in visible_titles]  # type: ignore[misc]


def _format_cell(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, datetime):
        return cell.isoformat(" ").removesuffix(" 00:00:00")
    return "" if cell is None else str(cell).translate(_INVISIBLE_CHARACTERS)
