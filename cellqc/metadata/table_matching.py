"""Join the rows of a table to images, by file name or by well."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cellqc.core.errors import InvalidTableError
from cellqc.io.source import split_plane_suffix
from cellqc.metadata.tables import Table, clear_if_missing, normalize_heading, normalize_text
from cellqc.metadata.times import convert_serial_date, normalize_times
from cellqc.metadata.well_locations import (
    normalize_plate_name,
    normalize_well_name,
    parse_locations,
    strip_image_extension,
)

DETAIL_ROLES = ("plate", "well", "site", "time", "line", "passage", "operator")
_MAX_LISTED_ITEMS = 5


@dataclass(frozen=True)
class TableJoinResult:
    """The non-empty cells of each image, by column role, and notes on rows that did not match."""

    details: list[dict[str, str]]
    notes: list[str]


def describe_columns(table: Table) -> str:
    return f"Its columns are: {format_list([heading for heading in table.header if heading], 12)}."


def format_list(items: Sequence[str], max_items: int = _MAX_LISTED_ITEMS) -> str:
    text = ", ".join(item[:120] for item in items[:max_items])
    return f"{text} and {len(items) - max_items:,} more" if len(items) > max_items else text


def unify_spellings(texts: Sequence[str]) -> list[str]:
    """Replace each text with its most common spelling, so that "Good" and "good " become equal."""
    counts = Counter(texts)
    cleaned = {text: _clean_value(text) for text in counts}
    spellings: Counter[str] = Counter()
    for text, count in counts.items():
        spellings[cleaned[text]] += count
    # Later entries win: the most common spelling, with ties going to lowercase.
    spelling_by_key = {
        normalize_text(text): text for text in sorted(spellings, key=lambda text: (spellings[text], text))
    }
    canonical = {text: spelling_by_key[normalize_text(cleaned[text])] for text in counts}
    return [canonical[text] for text in texts]


def _clean_value(text: str) -> str:
    """Remove extra spaces, a period after a word, and the ".0" that spreadsheets append to integers."""
    text = unicodedata.normalize("NFC", " ".join(text.split()))
    return re.sub(r"(?<=[^\W\d])\.$", "", re.sub(r"^(-?\d+)[.,]0+$", r"\1", text))


def join_table(
    table: Table, names: Sequence[str], roles: Sequence[str], partner_names: Sequence[str] = ()
) -> TableJoinResult:
    """Return the cells of `roles` for each image. Conflicting rows produce a note and no value.

    `partner_names` holds the name of each image's second channel file, which a row may also use.
    """
    columns = {role: cells for role in roles if (cells := normalize_column(table, role)) is not None}
    if "time" in columns and FileIndex(names, partner_names).find_file_column(table) is None:
        # In a layout by well, the time column selects images or gives the seeding time. It is not an
        # acquisition time.
        del columns["time"]
    notes: list[str] = []
    rows_by_image: list[list[int]] = [[] for _ in names]
    for row_index, image_indices in _iter_row_matches(table, names, partner_names, notes):
        for image_index in image_indices:
            rows_by_image[image_index].append(row_index)
    details: list[dict[str, str]] = [{} for _ in names]
    for role, cells in columns.items():
        conflicts = []
        for image_index, row_indices in enumerate(rows_by_image):
            values = {cells[row_index] for row_index in row_indices} - {""}
            if len(values) == 1:
                details[image_index][role] = values.pop()
            elif values:
                conflicts.append(
                    f"{names[image_index]} (lines {' and '.join(str(table.line_numbers[row_index]) for row_index in row_indices[:3])})"
                )
        if conflicts:
            notes.append(
                f"Rows disagree on the {role} of these images, so they have none: {format_list(conflicts)}."
            )
    return TableJoinResult(details, notes)


def normalize_column(table: Table, role: str) -> list[str] | None:
    """Return the column for `role` with normalized values, or None if the table has none."""
    if role == "well":
        return _read_well_column(table)
    if (cells := table.get_column(role)) is None:
        return None
    if role == "time":
        # Plain numbers take their unit from the heading.
        heading = normalize_heading(table.header[table.find_column(role) or 0])
        template = (
            "day {}"
            if heading.startswith("day")
            else "{} h"
            if heading in ("hour", "hours", "timeh")
            else "{}"
        )
        cells = [template.format(cell) if cell.isdecimal() else cell for cell in unify_spellings(cells)]
        if heading.startswith("date") or all(convert_serial_date(cell) != cell for cell in cells if cell):
            cells = list(map(convert_serial_date, cells))
        return normalize_times(_prepend_dates(table, cells), table.line_numbers)
    if role == "seeded":
        return normalize_times(list(map(convert_serial_date, unify_spellings(cells))), table.line_numbers)
    return (
        list(map(normalize_passage, unify_spellings(cells))) if role == "passage" else unify_spellings(cells)
    )


def normalize_passage(text: str) -> str:
    """Normalize "P31", "p 31" and "031" to "31". A compound such as "P12+5" keeps its parts."""
    if re.fullmatch(r"\d(?:\.\d+)?E\+0[0-2]", text := unicodedata.normalize("NFKC", text)):
        return f"{float(text):g}"
    return re.sub(r"^(?:p(?:assage)?[ .#]*)?0*(?=\d)", "", text, flags=re.IGNORECASE)


def _prepend_dates(table: Table, cells: list[str]) -> list[str]:
    """Prefix a column of times of day with the values of the table's date column."""
    keys = [normalize_heading(heading) for heading in table.header]
    if "date" not in keys or not all(re.fullmatch(r"(\d\d?:[\d:]+( ?[AaPp][Mm])?)?", cell) for cell in cells):
        return cells
    dates = (convert_serial_date(clear_if_missing(row[keys.index("date")])) for row in table.rows)
    return [
        f"{date.removesuffix(' 00:00:00')} {cell}".strip() for date, cell in zip(dates, cells, strict=True)
    ]


def _read_well_column(table: Table) -> list[str] | None:
    cells, rows, columns = table.get_column("well"), table.get_column("row"), table.get_column("column")
    if cells is None and rows is not None and columns is not None:
        cells = [
            f"r{row}c{column}" if row.isdecimal() else row + column
            for row, column in zip(unify_spellings(rows), unify_spellings(columns), strict=True)
        ]
    # A value that is not a letter and a number, such as well "3" of six, is kept unchanged.
    return None if cells is None else [normalize_well_name(cell) or cell for cell in cells]


def _iter_row_matches(
    table: Table, names: Sequence[str], partner_names: Sequence[str], notes: list[str]
) -> Iterator[tuple[int, list[int]]]:
    file_index = FileIndex(names, partner_names)
    file_column = file_index.find_file_column(table)
    if file_column is not None:
        cells = [clear_if_missing(row[file_column]) for row in table.rows]
        images_by_row = file_index.find_all(cells)
    elif (wells := _read_well_column(table)) is not None:
        cells, images_by_row = wells, _match_rows_by_well(table, wells, names)
    else:
        raise InvalidTableError(
            f"The table needs a 'file' column with the images' names, or a 'well' column. {describe_columns(table)}"
        )
    unmatched_rows, ambiguous_rows = [], []
    for row, (cell, image_indices) in enumerate(zip(cells, images_by_row, strict=True)):
        if (
            file_column is not None
            and len({split_plane_suffix(names[image_index])[0] for image_index in image_indices}) > 1
        ):
            ambiguous_rows.append(f"{cell} (line {table.line_numbers[row]})")
        elif image_indices:
            yield row, image_indices
        else:
            unmatched_rows.append(f"{cell or 'an empty cell'} (line {table.line_numbers[row]})")
    if len(unmatched_rows) == len(cells):
        example = f" The images have names such as {names[0]}." if names else ""
        raise InvalidTableError(
            f"No row of the table matches an image: {format_list(unmatched_rows, 2) or 'it has no rows'}.{example}"
        )
    if unmatched_rows:
        notes.append(f"These rows of the table match no image: {format_list(unmatched_rows)}.")
    if ambiguous_rows:
        notes.append(
            f"These rows match several images and were not used; add the folder to the name: {format_list(ambiguous_rows)}."
        )


def _match_rows_by_well(table: Table, wells: list[str], names: Sequence[str]) -> list[list[int]]:
    locations = parse_locations(names)
    images_by_well: dict[str, list[int]] = defaultdict(list)
    for image_index, location in enumerate(locations):
        images_by_well[location.well].append(image_index)
    images_by_well.pop("", None)
    row_plate_keys = [
        normalize_short_plate_name(plate) for plate in table.get_column("plate") or [""] * len(wells)
    ]
    image_plate_keys = [normalize_short_plate_name(location.plate) for location in locations]
    # If the table and the images each have a single plate, the plate names need not match.
    is_single_plate = (
        len(set(row_plate_keys) - {""}) <= 1
        and len(
            {
                image_plate_keys[image_index]
                for image_indices in images_by_well.values()
                for image_index in image_indices
            }
        )
        <= 1
    )
    sites, times = (
        table.get_column("site") or [""] * len(wells),
        normalize_column(table, "time") or [""] * len(wells),
    )
    # Match on time only if it distinguishes rows of the same well.
    matches_time = len(set(zip(row_plate_keys, wells, sites, strict=True))) < len(
        set(zip(row_plate_keys, wells, sites, times, strict=True))
    )

    def is_match(image_index: int, plate: str, site: str, time: str) -> bool:
        location = locations[image_index]
        return (
            (is_single_plate or plate in ("", image_plate_keys[image_index]))
            and (
                not site.isdecimal()
                or location.site is None
                or site.lstrip("0") == str(location.site).lstrip("0")
            )
            and (
                not matches_time
                or location.time is not None
                and location.time.label in (time, f"time {time}")
            )
        )

    return [
        [image_index for image_index in images_by_well.get(well, ()) if is_match(image_index, *cells)]
        for well, *cells in zip(wells, row_plate_keys, sites, times, strict=True)
    ]


def normalize_short_plate_name(plate: str) -> str:
    """Normalize `plate` and drop the prefix "plate", since a table may write "3" for "Plate 3"."""
    return normalize_plate_name(plate).removeprefix("plate")


class FileIndex:
    """Looks up images by a name from a table, which may have more or fewer directories, or no extension."""

    def __init__(self, names: Sequence[str], partner_names: Sequence[str] = ()) -> None:
        self._by_name: dict[str, list[int]] = defaultdict(list)
        self._by_path_key: dict[str, list[int]] = defaultdict(list)
        self._by_path_suffix: dict[str, list[int]] = defaultdict(list)
        for image_index, name in [*enumerate(names), *enumerate(partner_names)]:
            self._by_name[name].append(image_index)
            file, plane = split_plane_suffix(_normalize_path(name))
            for variant in {file, _normalize_stem(file)} if name else ():
                for key in (variant, f"{variant} [{plane}]") if plane else (variant,):
                    self._by_path_key[key].append(image_index)
                    for suffix in _list_path_suffixes(key)[1:]:
                        self._by_path_suffix[suffix].append(image_index)

    def find(self, cell: str) -> list[int]:
        if not cell or cell in self._by_name:
            return self._by_name[cell] if cell else []
        key = _normalize_path(cell)
        for variant in (key, _normalize_stem(key)):
            if image_indices := self._by_path_key.get(variant) or self._by_path_suffix.get(variant):
                return image_indices
            if image_indices := next(
                filter(None, map(self._by_path_key.get, _list_path_suffixes(variant))), None
            ):
                return image_indices
        return []

    def find_all(self, cells: list[str]) -> list[list[int]]:
        matches = [self.find(cell) for cell in cells]
        if any(matches):
            return matches
        # No path matched: assume that the images were moved to other directories after the table was written.
        suffix_lists = (_list_path_suffixes(_normalize_path(cell))[1:] for cell in cells)
        return [next(filter(None, map(self._by_path_suffix.get, suffixes)), []) for suffixes in suffix_lists]

    def find_file_column(self, table: Table) -> int | None:
        """Return the index of the column with a file heading, or else of the one matching most images."""
        file_column = table.find_column("file")
        sample_rows = table.rows[:: len(table.rows) // 200 + 1]
        if file_column is not None and any(self.find(row[file_column]) for row in sample_rows):
            return file_column
        reserved_columns = {
            table.find_column(role) for role in (*DETAIL_ROLES, "label", "group", "row", "column")
        }
        match_counts = {
            column_index: sum(bool(self.find(row[column_index])) for row in sample_rows)
            for column_index, heading in enumerate(table.header[:50])
            if heading and column_index not in reserved_columns
        }
        if any(match_counts.values()):
            return max(match_counts, key=match_counts.__getitem__)
        return None if _read_well_column(table) else file_column


def _normalize_path(name: str) -> str:
    return normalize_text(name).replace("\\", "/").removeprefix("./")


def _normalize_stem(key: str) -> str:
    """Remove the extension, and the leading zeros of a numeric name, which spreadsheets drop."""
    return re.sub(r"(?<![^/])0+(?=\d+$)", "", strip_image_extension(key))


def _list_path_suffixes(path: str) -> list[str]:
    parts = path.split("/")[-50:]
    return ["/".join(parts[start:]) for start in range(len(parts))]
