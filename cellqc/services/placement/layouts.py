"""Read, preview and apply plate layout tables."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from cellqc.core.errors import InvalidTableError
from cellqc.cultures.succession import CULTURE_KEYS
from cellqc.cultures.types import ImageLocation, MetadataAssignment
from cellqc.cultures.vessels import RENAME_KEY, PlateRenames
from cellqc.metadata.table_matching import (
    DETAIL_ROLES,
    FileIndex,
    describe_columns,
    format_list,
    join_table,
    normalize_column,
    normalize_short_plate_name,
)
from cellqc.metadata.tables import Table, read_table
from cellqc.metadata.times import parse_time
from cellqc.metadata.well_locations import normalize_plate_name, normalize_well_name
from cellqc.services.placement.synchronization import (
    build_image_assignments,
    edit_cultures,
    is_valid_value,
    record_change,
)
from cellqc.services.writes import write_service
from cellqc.storage.cultures import CultureRepository
from cellqc.storage.placements import PlacementRepository
from cellqc.storage.project import Project

# The roles that a user can assign to a column.
COLUMN_ROLES = (*DETAIL_ROLES, "seeded")
_MAX_SAMPLED_IMAGES = 2000
_WELL_KEYS = (*CULTURE_KEYS, "seeded")


@dataclass
class PlateLayout:
    """A parsed layout table. `unused_columns` are the headings that have no role."""

    name: str
    assignments: list[MetadataAssignment] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unused_columns: list[str] = field(default_factory=list)
    # A plate name that has no images, and so could be the new name of the selected plate.
    new_name: str = ""
    is_rename: bool = False


def read_layout(
    project: Project,
    name: str,
    content: bytes,
    vessel_key: str | None = None,
    roles: Mapping[str, str] | None = None,
    is_rename: bool | None = None,
) -> PlateLayout:
    """Parse a table with a row per file or well, or one shaped like a plate. Nothing is stored.

    Rows without a plate belong to `vessel_key`. `roles` maps the headings of unrecognized columns to
    roles. `is_rename` says whether an unknown plate name is the new name of `vessel_key`; None infers it.
    """
    with TemporaryDirectory() as directory:
        path = Path(directory, "The table")
        path.write_bytes(content)
        table = read_table(path, grid_heading="line")
    role_by_heading = roles or {}
    overridden_columns = {table.find_column(role) for role in role_by_heading.values()}
    header = [
        role_by_heading.get(heading)
        or (f"{heading} (unused)" if column_index in overridden_columns else heading)
        for column_index, heading in enumerate(table.header)
    ]
    table, layout = replace(table, header=header), PlateLayout(name)
    placements = PlacementRepository(project.database)
    # A sample of images suffices to detect file names under an unknown heading, and a project can hold
    # 100,000.
    sampled_locations = [
        *placements.list_locations(vessel_key=vessel_key or ""),
        *placements.list_unplaced(_MAX_SAMPLED_IMAGES),
    ]
    locations = (
        sampled_locations
        if table.find_column("file") is None and table.find_column("well") is not None
        else placements.list_locations()
    )
    file_column = (
        FileIndex([location.path for location in locations]).find_file_column(table) if table.rows else None
    )
    used_columns = {file_column, *(table.find_column(role) for role in (*COLUMN_ROLES, "row", "column"))}
    layout.unused_columns = [
        heading
        for column_index, heading in enumerate(header)
        if heading
        and column_index not in used_columns | overridden_columns
        and any(row[column_index] for row in table.rows)
    ]
    if file_column is not None:
        _read_file_rows(project, table, placements.list_locations(), vessel_key, layout)
    elif normalize_column(table, "well") is not None or table.find_column("plate") is not None:
        _read_well_rows(project, table, vessel_key, is_rename, layout)
    elif not layout.unused_columns or not table.rows:
        raise InvalidTableError(
            f"The table needs rows, and a 'well' or a 'file' column. {describe_columns(table)}"
        )
    else:
        layout.notes.append(
            "The table needs a column of wells, plates or file names. Say which column that is."
        )
    return layout


def _read_file_rows(
    project: Project,
    table: Table,
    locations: Sequence[ImageLocation],
    vessel_key: str | None,
    layout: PlateLayout,
) -> None:
    join_result = join_table(table, [location.path for location in locations], COLUMN_ROLES)
    vessel_locations = [location for location in locations if location.vessel == vessel_key]
    # Different plates can have files with the same name. A row then refers to the selected plate's file.
    if vessel_locations:
        with suppress(InvalidTableError):
            vessel_join_result = join_table(
                table, [location.path for location in vessel_locations], COLUMN_ROLES
            )
            if sum(map(bool, vessel_join_result.details)) > sum(map(bool, join_result.details)):
                join_result, locations = vessel_join_result, vessel_locations
    details = {
        location.image: cells for location, cells in zip(locations, join_result.details, strict=True) if cells
    }
    scans_by_well_time: dict[tuple[object, ...], set[int | None]] = defaultdict(set)
    for location in locations:
        if (
            location.well
            and (parsed_time := parse_time(details.get(location.image, {}).get("time", "")))
            and parsed_time.timestamp
        ):
            scans_by_well_time[location.vessel, location.well, parsed_time].add(location.scan)
    if any(len(scan_ids) > 1 for scan_ids in scans_by_well_time.values()) and len(
        {key[:2] for key in scans_by_well_time}
    ) == len(scans_by_well_time):
        layout.notes.append(
            "Each well has one date for all its scans, so that is taken as the day it was seeded."
        )
        details = {
            image_id: {
                "seeded" if cell_key == "time" else cell_key: value for cell_key, value in cells.items()
            }
            for image_id, cells in details.items()
        }
    for role in ("well", "site", "time", "seeded"):
        if invalid_values := sorted(
            {
                cells[role]
                for cells in details.values()
                if role in cells and not is_valid_value(role, cells[role])
            }
        ):
            layout.notes.append(
                f"These cells of the {role} column make no sense, and are not used: {format_list(invalid_values)}."
            )
    layout.assignments = build_image_assignments(project, details)
    layout.notes += join_result.notes


def _read_well_rows(
    project: Project,
    table: Table,
    vessel_key: str | None,
    is_rename: bool | None,
    layout: PlateLayout,
) -> None:
    rows = pd.DataFrame(
        {role: normalize_column(table, role) or [""] * len(table.rows) for role in COLUMN_ROLES},
        table.line_numbers,
    )
    if rows.empty:
        raise InvalidTableError("The table has a header but no rows.")
    # In a spreadsheet, a plate is often named only on its first row.
    plate_names = rows.plate.mask(rows.plate == "").ffill().fillna("")
    rows["plate"] = plate_names.map(
        _resolve_plate_keys(project, list(plate_names.unique()), vessel_key, is_rename, layout)
    )
    if normalize_column(table, "well") is not None:
        is_invalid_well = rows.well.map(normalize_well_name) == ""
        if is_invalid_well.all():
            raise InvalidTableError(
                f"No row names a well such as A1 or B03. The first says {rows.well.iloc[0]!r}."
            )
        if is_invalid_well.any():
            layout.notes.append(
                f"These lines name no well, and are not used: {format_list(list(map(str, rows.index[is_invalid_well])))}."
            )
        rows = rows[~is_invalid_well]
    has_row_per_scan = rows.groupby(["plate", "well"]).time.nunique().max() > 1
    if not has_row_per_scan and rows.time.any():
        has_seeding_dates = (
            rows.time.map(lambda cell: is_valid_value("seeded", cell)).any() and not rows.seeded.any()
        )
        rows["seeded"] = rows.time if has_seeding_dates else rows.seeded
        usage_text = "is taken as the day that it was seeded" if has_seeding_dates else "is not used"
        layout.notes.append(
            f"The {'date' if has_seeding_dates else 'time'} of each well {usage_text}. Images keep their own times."
        )
    cells = rows.assign(time=rows.time if has_row_per_scan else "").melt(
        ["plate", "well", "time"], _WELL_KEYS, "key", "text"
    )
    cells = cells[
        [is_valid_value(key, text) for key, text in zip(cells.key, cells.text, strict=True)]
    ].drop_duplicates()
    if (is_conflicting := cells.duplicated(["plate", "well", "time", "key"], keep=False)).any():
        conflicting_wells = (cells.well + " (" + cells.key + ")")[is_conflicting].unique()
        layout.notes.append(
            f"Rows disagree about these wells, so those cells are not used: {format_list(list(conflicting_wells))}."
        )
    locations = [
        location
        for key in rows.plate.unique()
        for location in PlacementRepository(project.database).list_locations(vessel_key=key)
    ]
    image_ids: dict[tuple[object, ...], list[int]] = defaultdict(list)
    for location in locations if has_row_per_scan else ():
        for time in {location.time, location.time.removeprefix("time "), location.clock[:10]}:
            image_ids[location.vessel, location.well, time].append(location.image)
    unmatched_rows = set()
    for plate, well, time, key, text in cells[~is_conflicting].itertuples(index=False):
        if not time:
            layout.assignments.append(MetadataAssignment(key, text, plate_key=plate, well=well))
        elif (plate, well, time) in image_ids:
            layout.assignments += [
                MetadataAssignment(key, text, image_id) for image_id in image_ids[plate, well, time]
            ]
        else:
            unmatched_rows.add(f"{well} at {time}")
    if unmatched_rows:
        layout.notes.append(f"No image matches these rows: {format_list(sorted(unmatched_rows))}.")
    imaged_wells = {(location.vessel, location.well) for location in locations}
    if (
        unimaged_wells := {
            (assignment.plate_key, assignment.well) for assignment in layout.assignments if assignment.well
        }
        - imaged_wells
    ):
        layout.notes.append(
            f"Wells that have no images yet, and take their details when images arrive: {len(unimaged_wells):,}."
        )


def _resolve_plate_keys(
    project: Project,
    names: Sequence[str],
    vessel_key: str | None,
    is_rename: bool | None,
    layout: PlateLayout,
) -> dict[str, str]:
    """Map each of the table's plate `names` to a vessel key."""
    name_by_key = {
        summary.key: summary.name for summary in CultureRepository(project.database).list_vessels()
    }
    selected_key = (
        vessel_key
        if vessel_key in name_by_key
        else next(iter(name_by_key))
        if len(name_by_key) == 1
        else None
    )
    if "" in names and selected_key is None:
        raise InvalidTableError(
            "The table does not say which plate it describes. Choose one, or add a 'plate' column."
        )
    renames = PlateRenames(PlacementRepository(project.database).list_assignments_by_key(RENAME_KEY))
    key_by_name = {}
    for name in names:
        key = (
            normalize_plate_name(name)
            if normalize_plate_name(name) in name_by_key
            else renames.resolve_key(normalize_plate_name(name))
        )
        similar_keys = [
            candidate
            for candidate in name_by_key
            if normalize_short_plate_name(candidate).removesuffix("plate") == normalize_short_plate_name(name)
        ]
        key_by_name[name] = (
            (selected_key or "")
            if not name
            else similar_keys[0]
            if key not in name_by_key and len(similar_keys) == 1
            else key
        )
    if len(names) == 1 and selected_key and key_by_name[names[0]] not in name_by_key:
        # If "Plate 2" is selected, "Plate 3" is another plate rather than its new name.
        is_sibling_plate = re.sub(r"\d+|(?<=plate)[a-z]$", "", key_by_name[names[0]]) in (
            "",
            re.sub(r"\d+|(?<=plate)[a-z]$", "", selected_key),
        )
        layout.new_name, layout.is_rename = names[0], not is_sibling_plate if is_rename is None else is_rename
        if layout.is_rename:
            layout.assignments.append(MetadataAssignment(RENAME_KEY, names[0], plate_key=selected_key))
    return key_by_name


class _Rollback(Exception):
    """Raised to roll back the transaction of a preview."""

    pass


def preview_layout(project: Project, layout: PlateLayout) -> pd.DataFrame:
    """Return what `layout` would change: a row per plate, well and key, with the old and new values.

    The layout is applied in a transaction that is rolled back, so the preview respects manual corrections.
    """
    placements = PlacementRepository(project.database)
    image_ids = {assignment.image_id for assignment in layout.assignments if assignment.image_id}
    plate_keys = {assignment.plate_key for assignment in layout.assignments} | {
        location.vessel for location in placements.list_locations(image_ids)
    }
    image_ids |= {
        import_record.image_id
        for plate in plate_keys
        if plate
        for import_record in placements.list_imports_in_plate(plate)
    }
    with suppress(_Rollback), edit_cultures(project):
        metadata_before = _snapshot_metadata(project, image_ids)
        record_change(project, "table", layout.name, "", layout.assignments)
        metadata_after = _snapshot_metadata(project, image_ids)
        raise _Rollback
    changed_cells = (
        metadata_before.stack()
        .to_frame("now")
        .join(metadata_after.stack().rename("afterwards"))
        .query("now != afterwards")
    )
    rows = (
        changed_cells.rename_axis(["path", "image", "detail"])
        .reset_index()
        .join(metadata_before[["plate", "well"]], ["path", "image"])
    )
    return (
        rows.groupby(["plate", "well", "detail", "now", "afterwards"]).size().rename("images").reset_index()
    )


def _snapshot_metadata(project: Project, image_ids: set[int]) -> pd.DataFrame:
    locations = pd.DataFrame(
        PlacementRepository(project.database).list_locations(image_ids),
        columns=ImageLocation._fields,
        dtype=object,
    )
    locations["seeded"] = locations.culture.map(
        CultureRepository(project.database).get_culture_table().seeded
    )
    locations = locations.drop_duplicates(["path", "image"]).set_index(["path", "image"])[list(COLUMN_ROLES)]
    return locations.where(locations.notna(), "").astype(str)


@write_service
def apply_layout(project: Project, layout: PlateLayout, author: str) -> int | None:
    """Apply `layout` and return the change id, or None if it is empty or repeats the last change."""
    with edit_cultures(project) as placements:
        last_changes = placements.list_changes("table", "correction", "action", "undo", limit=1)
        last_assignments = [
            assignment[:6]
            for change in last_changes
            for assignment in placements.list_change_assignments(change.id)
        ]
        if not layout.assignments or last_assignments == [
            assignment[:6] for assignment in layout.assignments
        ]:
            return None
        return record_change(project, "table", layout.name, author, layout.assignments)
