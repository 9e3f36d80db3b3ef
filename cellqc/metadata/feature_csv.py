"""Read a table of precomputed features, with one sample per row, as an alternative to images."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cellqc.core.errors import InvalidTableError
from cellqc.metadata.table_matching import format_list, unify_spellings
from cellqc.metadata.tables import Table, clear_if_missing, normalize_heading, read_table

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
# Sequential ids often correlate with the class and would leak the label.
_IDENTIFIER_HEADING = re.compile(
    r"|id|index|no|region|unnamed\d+|(?:sample|image|object|row|colony)(?:id|number|no)?"
)
_NON_FEATURE_ROLES = ("label", "group", "file", "plate", "well", "site", "line", "passage", "operator")
_NUMBER = re.compile(r"[+\u2212-]?(?=[.,]?\d)[\d.,' \u00a0\u202f]*(?:[eE][+-]?\d+)?%?")
_THOUSANDS_PATTERNS = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(?:\.\d{3})+(?:,\d*)?"),
}
_FLOAT32_MAX = float(np.finfo(np.float32).max)
_NUMBER_TRANSLATION = str.maketrans(
    {"\u2212": "-", "'": None, " ": None, "\u00a0": None, "\u202f": None, "%": None}
)


def is_table(path: Path) -> bool:
    return path.suffix.lower() in TABLE_SUFFIXES and path.is_file()


@dataclass(frozen=True, eq=False)
class FeatureTable:
    # From a `file` or `name` column, else "line 2" and so on.
    names: list[str]
    # float32, of shape (len(names), len(columns)).
    values: np.ndarray
    columns: list[str]
    labels: list[str | None]
    groups: list[str] | None
    notes: list[str]


def read_feature_csv(path: Path) -> FeatureTable:
    """Read a table in which every numeric column is a feature, except labels, groups and identifiers."""
    table = read_table(path)
    labels, groups, names = table.get_column("label"), table.get_column("group"), table.get_column("file")
    labels = labels or [""] * len(table.rows)
    reserved_indices = {table.find_column(role) for role in _NON_FEATURE_ROLES}
    candidate_indices = [
        column_index for column_index in range(len(table.header)) if column_index not in reserved_indices
    ]
    cells_by_column = dict(enumerate(zip(*table.rows, strict=True)))
    feature_indices = [
        column_index
        for column_index in candidate_indices
        if not _IDENTIFIER_HEADING.fullmatch(normalize_heading(table.header[column_index]))
        and _is_numeric_column(cells_by_column.get(column_index, ()))
    ]
    if not feature_indices:
        raise InvalidTableError(
            "The table has no columns of numbers. If it labels images, give their folder, with the table as --labels."
        )
    try:
        values = np.array(
            [cells_by_column[column_index] for column_index in feature_indices], dtype=np.float64
        ).T
        is_parsed = bool((np.abs(values) <= _FLOAT32_MAX).all())
    except ValueError:
        is_parsed = False
    if not is_parsed:
        decimal_separator = _detect_decimal_separator(table, feature_indices)
        values = np.array(
            [
                [
                    _parse_number(table, row_index, column_index, decimal_separator)
                    for column_index in feature_indices
                ]
                for row_index in range(len(labels))
            ]
        )
    unused_indices = sorted(
        set(cells_by_column) - {*feature_indices, *map(table.find_column, ("label", "group", "file"))}
    )
    unused_headings = [
        table.header[column_index] for column_index in unused_indices if table.header[column_index]
    ]
    return FeatureTable(
        [names and names[row_index] or f"line {line}" for row_index, line in enumerate(table.line_numbers)],
        np.ascontiguousarray(values, dtype=np.float32),
        [table.header[column_index] for column_index in feature_indices],
        [label or None for label in unify_spellings(labels)],
        unify_spellings(groups) if groups and any(groups) else None,
        [f"These columns are not used as features: {format_list(unused_headings)}."]
        if unused_headings
        else [],
    )


def _is_numeric_column(cells: tuple[str, ...]) -> bool:
    sample = [cell for cell in cells[:: len(cells) // 50 + 1] if clear_if_missing(cell)]
    return 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in sample) >= max(len(sample), 1)


def _detect_decimal_separator(table: Table, feature_indices: list[int]) -> str:
    """Detect the decimal separator from the whole table, since "1,234" alone is ambiguous."""
    ambiguous_cell_message = None
    for line, row in zip(table.line_numbers, table.rows, strict=True):
        for cell in (row[column_index].translate(_NUMBER_TRANSLATION) for column_index in feature_indices):
            separators = re.findall(r"[.,]", cell)
            if not separators or not _NUMBER.fullmatch(cell):
                continue
            if len(separators) > 1:
                return separators[-1] if separators[0] != separators[-1] else ".,"[separators[0] == "."]
            if not any(pattern.fullmatch(cell) for pattern in _THOUSANDS_PATTERNS.values()):
                return separators[0]
            if separators == [","]:
                ambiguous_cell_message = ambiguous_cell_message or f"Line {line}: in {cell}"
    if ambiguous_cell_message:
        raise InvalidTableError(
            f"{ambiguous_cell_message}, the comma may mark decimals or thousands. Write numbers as 1234.5."
        )
    return "."


def _parse_number(table: Table, row_index: int, column_index: int, decimal_separator: str) -> float:
    cell = table.rows[row_index][column_index]
    text = cell.translate(_NUMBER_TRANSLATION)
    thousands_separator = ".,"[decimal_separator == "."]
    if _THOUSANDS_PATTERNS[decimal_separator].fullmatch(text):
        text = text.replace(thousands_separator, "")
    try:
        value = np.nan if thousands_separator in text else float(text.replace(decimal_separator, "."))
    except ValueError:
        value = np.nan
    if not abs(value) <= _FLOAT32_MAX:
        problem = f"'{cell[:40]}', which is not a usable number" if cell else "empty"
        raise InvalidTableError(
            f"Line {table.line_numbers[row_index]}: '{table.header[column_index]}' is {problem}. Correct it or remove the row."
        )
    return value
